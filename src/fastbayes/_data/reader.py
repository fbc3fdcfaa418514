"""What turns one form of input into rows, in memory or on Dask's workers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._parallel import Source
from .._types import Array, Rows
from .weights import read_weights

Labelling = Callable[[Any, int], tuple[Array | None, Array]]  # (y, n_rows) -> classes, codes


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

    def layout_from(self, survey: Any) -> Any:
        return survey

    def encode(self, opened: Any, layout: Any) -> Rows:
        raise NotImplementedError


class Batch(NamedTuple):
    source: Source
    layout: Any
    classes: Any  # an array, if there are labels


class Reading(NamedTuple):
    """How a fit takes its labels and weights, and how often it reads its rows."""

    labelling: Labelling | None = None
    may_be_weightless: bool = False
    drops_unlabelled: bool = False
    one_pass: bool = False

    def annotations(self, n_rows: int, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """The classes, the labels and the weights."""
        classes, labels = self.labelling(y, n_rows) if self.labelling else (None, None)
        weights = read_weights(sample_weight, n_rows, self.may_be_weightless)
        if self.drops_unlabelled and labels is not None:
            weights = (labels >= 0) * (1.0 if weights is None else weights)
        return classes, labels, weights
