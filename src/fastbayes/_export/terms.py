"""The form in which every model is exported: each class's score is an offset plus some terms.

The label is that of the highest score, and the probabilities are the softmax of the scores. A
*class* may also be a component or a cluster. Columns are given by their positions.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._data.columns import Level
from .._types import Array

STRINGS = "strings"  # what a column of string levels holds. Others hold one of `SCALES`.
BOOLEANS = "booleans"


class InputColumn(NamedTuple):
    """A column that the model was fitted on."""

    name: str
    holds: str | None  # None if the model ignores it


class Intervals(NamedTuple):
    """Finds a number's bin by the interval that it lies in."""

    column: int
    lower_edges: Array  # the least value of each interval after the first
    bins: Array  # of each interval
    missing_bin: int


class Cycle(NamedTuple):
    """Reads a moment as (floor(seconds / step) + first) mod length, such as its hour."""

    step: int
    first: int
    length: int


class Matches(NamedTuple):
    """Finds a value's bin by the level that it equals."""

    column: int
    bins: Mapping[Level, int]
    other_bin: int
    missing_bin: int
    # The bins of strings that equal no level, by their spelling without case or padding.
    folded_bins: Mapping[str, int]
    cycle: Cycle | None = None


class LookupTerm(NamedTuple):
    """A table of scores, by the bins of one or two columns and then by class."""

    binnings: tuple[int, ...]  # positions in `Formula.binnings`
    scores: Array


class LinearTerm(NamedTuple):
    """The sum over some columns of intercept + slope · (x - origin)."""

    columns: Sequence[int]
    slopes: Array  # of shape (n_classes, n_columns), like the intercepts
    intercepts: Array
    origins: Array | None = None
    threshold: float | None = None  # if given, x is first replaced by whether it is over this


class NormalTerm(NamedTuple):
    """The sum over some columns of log_norm - ((x - mean) · scale)²."""

    columns: Sequence[int]
    means: Array  # of shape (n_classes, n_columns), like the next two
    scales: Array
    log_norms: Array
    takes_logarithms: bool = False


class CorrelatedTerm(NamedTuple):
    """Gaussian log-densities of all the columns, for the first classes. Any others get 0."""

    means: Array
    covariances: Array  # of shape (n_gaussians, n_columns, n_columns), like the roots
    roots: Array  # upper-triangular U, with U Uᵀ = precision


ExportedTerm = LookupTerm | LinearTerm | NormalTerm | CorrelatedTerm


class Formula(NamedTuple):
    """All that is needed to predict."""

    columns: Sequence[InputColumn]
    labels: Array
    offsets: Array
    terms: Sequence[ExportedTerm]
    binnings: Sequence[Intervals | Matches] = ()
    array_dtype: type | None = None  # None for a model of tables
    has_probabilities: bool = True
    skips_missing: bool = True  # or else a row with a missing value gets no answer
    normalises_rows: bool = False  # whether rows are first scaled to length 1

    def renamed(self, names: Sequence[str]) -> "Formula":
        """Return the formula with other names for its columns."""
        if isinstance(names, str) or len(names) != len(self.columns):
            raise ValueError(f"columns must be a list of {len(self.columns)} names.")
        pairs = zip(self.columns, names, strict=True)
        return self._replace(columns=[column._replace(name=name) for column, name in pairs])
