from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ._shared.base import NaiveBayes, estimated
from ._shared.state import Learned, NaiveBayesState

Bayes = TypeVar("Bayes", bound=NaiveBayes)


def merge(models: Iterable[Bayes]) -> Bayes:
    """The naive Bayes model that one fit on the rows of all these models would give.

    They must be of one class, with the same settings and columns. They may have seen different
    classes, levels and words. They are left as they are. A `TextNB` gets that fit's counts, and is
    calibrated anew from the scores that the models have kept.
    """
    models = list(models)
    if not models:
        raise ValueError("merge needs at least one model.")
    kinds = sorted({type(model).__name__ for model in models})
    if not all(isinstance(model, NaiveBayes) for model in models):
        raise TypeError(
            f"merge takes the naive Bayes models of fastbayes that have partial_fit; got "
            f"{', '.join(kinds)}."
        )
    if len(kinds) > 1:
        raise ValueError(f"The models differ in their class: {', '.join(kinds)}.")
    merged, states = copy(models[0]), [model._fitted() for model in models]
    merged._check_arguments()
    merged._reader(None, more_to_come=True)  # refuses the settings that batches cannot follow
    for model, state in zip(models, states, strict=True):
        for name, value in merged.get_params().items():
            if name != "n_threads" and not _same(value, other := getattr(model, name), name):
                raise ValueError(f"The models differ in {name}: {value!r:.200} and {other!r:.200}.")
        _check_columns(states[0], state)
    learned = _total([state.learned for state in states])
    if learned.columns is not None:
        is_float32 = all(state.columns and state.columns.is_float32 for state in states)
        learned.columns = replace(learned.columns, is_float32=is_float32)
    merged._state = merged._calibrated(estimated(merged, learned), states)
    return merged


def _total(parts: list[Learned]) -> Learned:
    """By halves. One by one, each would cost as much as all the levels before it."""
    half = len(parts) // 2
    return _total(parts[:half]) + _total(parts[half:]) if half else parts[0]


def _same(first: Any, second: Any, name: str) -> bool:
    if hasattr(first, "items") and hasattr(second, "items"):
        return dict(first.items()) == dict(second.items())
    if name == "stop_words" and not any(isinstance(it, str | None) for it in (first, second)):
        return set(first) == set(second)
    return np.array_equal(first, second)


def _check_columns(first: NaiveBayesState[Any], second: NaiveBayesState[Any]) -> None:
    ours, theirs = _columns(first), _columns(second)
    if ours is not None and theirs is not None and ours != theirs:
        odd = sorted(set(ours) ^ set(theirs), key=str)
        if len(ours) == len(theirs) == len(odd) / 2:
            raise ValueError(
                f"The models' columns have other names: {ours!r:.200}, {theirs!r:.200}."
            )
        cause = f"only some have {odd!r:.300}" if odd else "they are in another order"
        raise ValueError(
            f"The models differ in their {len(ours)} and {len(theirs)} columns: {cause}."
        )


def _columns(state: NaiveBayesState[Any]) -> list[Any] | set[Any] | None:
    """None for texts and dicts, which may each have their own."""
    if state.columns is not None:
        names = state.columns.names
        return list(range(state.columns.count)) if names is None else names.tolist()
    schema = getattr(state.model.statistics, "schema", None)
    return None if schema is None or schema.form == "dicts" else set(schema.keys)
