"""From the arguments of `fit` to a source, for arrays, tables and texts alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._parallel import Source
from .._types import Array, Rows
from .weights import read_weights

Labelling = Callable[[Any, int], tuple[Array, Array]]  # (y, n_rows) -> classes, codes


class Reader:
    """Reads one form of input, in steps that also serve data that comes in parts.

    Each part is opened and surveyed. The surveys add up, and settle into one layout: the
    columns, the levels or the vocabulary. Each part is then encoded by that layout.
    """

    def open(self, X: Any) -> Any:
        """X, validated. The result has `n_rows`."""
        raise NotImplementedError

    def survey(self, opened: Any, weights: Array | None) -> Any:
        raise NotImplementedError

    def settle(self, survey: Any) -> Any:
        return survey

    def encode(self, opened: Any, layout: Any) -> Rows:
        raise NotImplementedError


class Batch(NamedTuple):
    source: Source
    layout: Any
    classes: Array | None


def read_batch(
    reader: Reader,
    X: Any,
    sample_weight: Any,
    n_threads: int | None,
    y: Any = None,
    labelling: Labelling | None = None,
    may_be_weightless: bool = False,
    drops_unlabelled: bool = False,
) -> Batch:
    opened = reader.open(X)
    classes, labels = labelling(y, opened.n_rows) if labelling else (None, None)
    weights = read_weights(sample_weight, opened.n_rows, may_be_weightless)
    if drops_unlabelled and labels is not None:
        weights = (labels >= 0) * (1.0 if weights is None else weights)
    layout = reader.settle(reader.survey(opened, weights))
    return Batch(Source(reader.encode(opened, layout), weights, labels, n_threads), layout, classes)
