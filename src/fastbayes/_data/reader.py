"""Define the steps that turn a user's input into rows, in memory or on Dask's workers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from .._parallel import Source
from .._types import Array, Rows
from .weights import read_weights

# Takes y and the number of rows. Returns the classes, if there are any, and each row's label.
LabelReader = Callable[[object, int], tuple[Array | None, Array]]


class OpenedInput(Protocol):
    """Input that a reader has validated, but not yet encoded."""

    @property
    def n_rows(self) -> int: ...


class Reader:
    """Reads one form of input, in steps that also serve data that comes in parts.

    Each part is opened and surveyed. The surveys add up with `+`, and settle into one layout: the
    columns, the levels or the vocabulary. Each part is then encoded by that layout. Every subclass
    has its own types for the opened input, the survey and the layout.
    """

    def open(self, X: Any) -> OpenedInput:
        """Validate X, and return it in the form that `survey` and `encode` take."""
        raise NotImplementedError

    def survey(self, opened: Any, weights: Array | None) -> object:
        """Return what one part shows of the columns, levels or terms."""
        raise NotImplementedError

    def layout_from(self, survey: Any) -> object:
        """Turn the sum of all the surveys into a layout. By default it is the survey itself."""
        return survey

    def encode(self, opened: Any, layout: Any) -> Rows:
        """Return one part as rows in the layout."""
        raise NotImplementedError


class Batch(NamedTuple):
    """The data of one call to `fit` or `partial_fit`, ready for an algorithm."""

    source: Source  # the rows, weights and labels
    layout: Any  # whatever the reader's `layout_from` returns
    classes: Any  # an array if the fit has classes, and otherwise None


class ReadOptions(NamedTuple):
    """How a fit takes its labels and weights, and how often it reads its rows."""

    labelling: LabelReader | None = None  # None if the fit ignores y
    may_be_weightless: bool = False  # whether every weight may be 0
    drops_unlabelled: bool = False  # whether rows without a label get a weight of 0
    one_pass: bool = False  # whether the rows are read only once, so that Dask need not keep them

    def read_labels_and_weights(
        self, n_rows: int, y: object, sample_weight: object
    ) -> tuple[Array | None, Array | None, Array | None]:
        """Return the classes, each row's label and each row's weight. Each may be None."""
        classes, labels = self.labelling(y, n_rows) if self.labelling else (None, None)
        weights = read_weights(sample_weight, n_rows, self.may_be_weightless)
        if self.drops_unlabelled and labels is not None:
            has_label = labels >= 0
            weights = has_label * (1.0 if weights is None else weights)
        return classes, labels, weights
