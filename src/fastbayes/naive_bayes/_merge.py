"""Merge naive Bayes models that learned from separate rows, by adding their statistics."""

from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ._shared.base import NaiveBayes, estimated
from ._shared.state import ClassifierState, ClassStatistics

Bayes = TypeVar("Bayes", bound=NaiveBayes)


def merge(models: Iterable[Bayes]) -> Bayes:
    """Return the naive Bayes model that one fit on the rows of all these models would give.

    A `TextNB` gets that fit's counts, and is calibrated anew from the scores that the models have
    kept.

    Parameters
    ----------
    models : iterable of fitted naive Bayes classifiers
        They must be of one class, with the same settings and columns. They may have seen different
        classes, levels and words. They are left as they are.

    Returns
    -------
    estimator
        A new, fitted model of the same class.

    Examples
    --------
    >>> from fastbayes import MultinomialNB, merge
    >>> first = MultinomialNB().fit([[2, 0], [0, 1]], ["a", "b"])
    >>> second = MultinomialNB().fit([[1, 1], [0, 4]], ["a", "c"])
    >>> merged = merge([first, second])
    >>> merged.classes_.tolist()
    ['a', 'b', 'c']
    >>> merged.feature_count_.tolist()
    [[3.0, 1.0], [0.0, 1.0], [0.0, 4.0]]
    """
    models = list(models)
    if not models:
        raise ValueError("merge needs at least one model.")
    class_names = sorted({type(model).__name__ for model in models})
    if not all(isinstance(model, NaiveBayes) for model in models):
        raise TypeError(
            f"merge takes the naive Bayes models of fastbayes that have partial_fit; got "
            f"{', '.join(class_names)}."
        )
    if len(class_names) > 1:
        raise ValueError(f"The models differ in their class: {', '.join(class_names)}.")

    merged = copy(models[0])
    states = [model._fitted() for model in models]
    merged._check_arguments()
    merged._reader(None, more_to_come=True)  # refuses the settings that batches cannot follow
    for model, state in zip(models, states, strict=True):
        _check_same_arguments(merged, model)
        _check_same_columns(states[0], state)

    learned = _sum_by_halves([state.learned for state in states])
    if learned.columns is not None:
        is_float32 = all(state.columns and state.columns.is_float32 for state in states)
        learned.columns = replace(learned.columns, is_float32=is_float32)
    merged._state = merged._tuned(estimated(merged, learned), states)
    return merged


def _sum_by_halves(parts: list[ClassStatistics]) -> ClassStatistics:
    """Add statistics in a tree. One by one, each would cost as much as all the levels before it."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return _sum_by_halves(parts[:half]) + _sum_by_halves(parts[half:])


def _check_same_arguments(first: NaiveBayes, second: NaiveBayes) -> None:
    """Raise if the models differ in any argument but `n_threads`."""
    for name, value in first.get_params().items():
        if name == "n_threads":
            continue
        other = getattr(second, name)
        if not _are_equal(value, other, name):
            raise ValueError(f"The models differ in {name}: {value!r:.200} and {other!r:.200}.")


def _are_equal(first: Any, second: Any, name: str) -> bool:
    """Compare two values of the argument `name`. Mappings and stop words may be in any order."""
    if hasattr(first, "items") and hasattr(second, "items"):
        return dict(first.items()) == dict(second.items())
    if name == "stop_words" and not any(isinstance(each, str | None) for each in (first, second)):
        return set(first) == set(second)
    return np.array_equal(first, second)


def _check_same_columns(first: ClassifierState, second: ClassifierState) -> None:
    """Raise if the models have different columns, and say how they differ."""
    ours = _column_keys(first)
    theirs = _column_keys(second)
    if ours is None or theirs is None or ours == theirs:
        return
    unshared = sorted(set(ours) ^ set(theirs), key=str)
    if len(ours) == len(theirs) == len(unshared) / 2:  # no name is shared
        raise ValueError(f"The models' columns have other names: {ours!r:.200}, {theirs!r:.200}.")
    cause = f"only some have {unshared!r:.300}" if unshared else "they are in another order"
    raise ValueError(f"The models differ in their {len(ours)} and {len(theirs)} columns: {cause}.")


def _column_keys(state: ClassifierState) -> list[Hashable] | set[Hashable] | None:
    """Return an array's columns as a list, or a table's, whose order is free, as a set.

    Returns None for texts and dicts, where each model may have its own.
    """
    if state.columns is not None:
        names = state.columns.names
        return list(range(state.columns.count)) if names is None else names.tolist()
    schema = getattr(state.model.statistics, "schema", None)
    return None if schema is None or schema.form == "dicts" else set(schema.keys)
