"""Check and translate the arguments of `WeightedNB` that depend on the table or the classes."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from ..._estimator.arguments import finite_array
from ..._scorecards.reading.reader import keyed
from ..._tables.reader import ColumnKinds
from ..._tables.schema import IGNORED, Schema
from ..._types import Array
from ...family import Family


def scorecard_kinds(kinds: ColumnKinds | None) -> ColumnKinds:
    """Return `column_kinds` with "binned" in place of each of `MixedNB`'s kinds for numbers."""
    if isinstance(kinds, str):
        return _scorecard_kind("all", kinds)
    return {key: _scorecard_kind(key, kind) for key, kind in (kinds or {}).items()}


def _scorecard_kind(key: Hashable, kind: Any) -> Any:
    if isinstance(kind, Family | type):
        raise ValueError(f"WeightedNB takes no Family, but column {key!r} has one. Use 'binned'.")
    return kind if kind in (None, "categorical", "text", "ignore") else "binned"


def read_directions(given: object, schema: Schema, n_classes: int) -> dict[Hashable, int]:
    """Return the nonzero directions of `monotonic_cst`, by the columns' keys."""
    if given is None:
        return {}
    if hasattr(given, "items"):  # a Series has its names in any order, too
        by_key = keyed(dict(given.items()), schema.keys, "monotonic_cst")
    else:
        listed = finite_array(given, "monotonic_cst", (schema.count,)).tolist()
        by_key = dict(zip(schema.keys, listed, strict=True))
    directions = {}
    for key, direction in by_key.items():
        if not np.isscalar(direction) or direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst must be -1, 0 or 1, but column {key!r} has {direction!r}."
            )
        if direction:
            directions[key] = 1 if direction == 1 else -1
    if directions and n_classes > 2:
        raise ValueError(f"monotonic_cst needs two classes, but y has {n_classes}.")
    for key in directions:
        kind = schema.kind_of[key]
        levels = set(schema.levels_of[key].values)
        is_ordered = levels <= set(schema.orders.get(key, ()))
        if kind == "text" or not (is_ordered or kind in (None, IGNORED)):
            raise ValueError(
                f"monotonic_cst names column {key!r}, whose values have no order. Give it numbers, "
                "or an ordered categorical dtype."
            )
    return directions


def with_absent_levels(schema: Schema, keys: Iterable[Hashable]) -> list[Hashable]:
    """Return those of the columns whose ordered dtype declares a level that no row has."""
    return [
        key
        for key in keys
        if schema.kind_of[key] == "categorical"
        and len(schema.orders.get(key, ())) > len(schema.levels_of[key].values)
    ]


def read_class_weights(given: object, classes: Array, prior: Array) -> Array | None:
    """Return the factor that `class_weight` gives each class, if that argument is given."""
    if given is None:
        return None
    if not isinstance(given, Mapping):
        return np.divide(1, prior, out=np.zeros(len(classes)), where=prior > 0)
    labels = classes.tolist()
    unknown = [label for label in given if label not in labels]
    if unknown and not all(label in given for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not among {labels!r:.300}.")
    weights = finite_array([given.get(label, 1) for label in labels], "class_weight", classes.shape)
    if weights.min() <= 0:
        raise ValueError(f"class_weight must be above 0 for every class, but is {given!r:.300}.")
    return weights
