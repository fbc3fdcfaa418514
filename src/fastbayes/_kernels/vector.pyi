# Every <level>_float64 module. The <level>_float32 modules have the first part only.

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._types import Array, Rows

dtype: np.dtype[Any]
lanes: int
tile_rows: int

class Density:
    n_components: int
    n_columns: int

class Accumulator:
    n_components: int
    n_columns: int

class Scorer:
    prior: Array
    n_components: int
    def __init__(
        self, densities: Iterable[Density], log_prior: Array, add_prior: bool = True
    ) -> None: ...
    def evaluate(self, inputs: Rows | tuple[Rows, ...], name: str, out: Array) -> int: ...
    def expect(
        self,
        inputs: Rows | tuple[Rows, ...],
        weights: Array | None,
        accumulators: Iterable[Accumulator],
        values: Iterable[Rows],
    ) -> tuple[float, Array]: ...

class GivenScores(Density):
    def __init__(self, n_components: int) -> None: ...

class KnownLabels(Density):
    def __init__(self, n_components: int) -> None: ...

class SquaredDistance(Density):
    def __init__(self, centres: Array) -> None: ...

class DiagonalGaussian(Density):
    def __init__(self, means: Array, scales: Array, log_norms: Array, skip_gaps: bool) -> None: ...

class FullGaussian(Density):
    def __init__(self, means: Array, factors: Array, offset: Array) -> None: ...

class TiedGaussian(Density):
    def __init__(self, means: Array, factor: Array, offset: float) -> None: ...

class Scatter(Accumulator):
    def __init__(self, centres: Array, full: bool) -> None: ...
    def totals(self) -> tuple[Array, Array]: ...

class Centres:
    def __init__(self, centres: Array) -> None: ...
    def nearest(self, values: Rows, out: Array) -> None: ...
    def pull(
        self, values: Rows, labels: Array, weights: Array | None
    ) -> tuple[Array, Array, float]: ...
    def squared_distances(self, values: Rows, labels: Array) -> Array: ...

def bound_rows(
    centres: Centres, values: Rows, labels: Array, upper: Array, lower: Array, span: int
) -> None: ...

class Neighbourhoods:
    def __init__(self, centres: Centres, points: Array, drifts: Array) -> None: ...
    def relabel(self, values: Rows, labels: Array, upper: Array, lower: Array) -> float: ...

class Groups:
    def __init__(self, centres: Centres, drifts: Array, travelled: Array, span: int) -> None: ...
    def relabel(self, values: Rows, labels: Array, upper: Array, lower: Array) -> float: ...

class Projection(Density):
    def __init__(self, directions: Array, origin: Array) -> None: ...

def pruned_potentials(
    distances: Density,
    values: Rows,
    weights: Array | None,
    closest: Array,
    sketch_distances: Density,
    sketch: Array,
    margins: Array,
) -> Array: ...
def trial_potentials(
    distances: Density, values: Rows, weights: Array | None, closest: Array
) -> Array: ...
def draw_row(
    distances: Density,
    winner: int,
    values: Rows,
    weights: Array | None,
    closest: Array,
    target: float,
) -> int: ...

# Only in float64.

LINE_MULTIPLE: int

class Linear(Density):
    def __init__(
        self,
        weights: Array,
        offset: Array | float,
        threshold: float | None = None,
        gap_weights: Array | None = None,
    ) -> None: ...

class Veto(Density):
    def __init__(self, objections: Density) -> None: ...

class Categorical(Density):
    def __init__(self, sizes: Array, log_probabilities: Array) -> None: ...

class SparseGaussian(Density):
    def __init__(
        self, means: Array, scales: Array | None = None, log_norms: Array | None = None
    ) -> None: ...

class MarginalGaussian(Density):
    def __init__(self, means: Array, roots: Array) -> None: ...
    def impute(self, values: Rows, posteriors: Array) -> tuple[Array, Array]: ...

class CompletedScatter(Accumulator):
    def __init__(self, gaussian: MarginalGaussian, shifts: Array) -> None: ...
    def totals(self) -> tuple[Array, Array]: ...

class GappyScatter(Accumulator):
    def __init__(self, centres: Array) -> None: ...
    def totals(self) -> tuple[Array, Array, Array]: ...

class LevelSums(Accumulator):
    def __init__(self, sizes: Array, k: int) -> None: ...
    def totals(self) -> tuple[Array]: ...

class Tally:
    def __init__(
        self, values: Rows, labels: Array, weights: Array | None, lowest: int, n_labels: int
    ) -> None: ...
    def add_counts(
        self, sums: Array, threshold: float | None = None, gaps: bool = False
    ) -> bool: ...
    def move_rows(self, previous: Array, sums: Array, flows: Array) -> None: ...
    def add_moments(self, weight: Array, mean: Array, squares: Array, skip_gaps: bool) -> None: ...

def count_levels(values: Rows, weights: Array | None) -> Array: ...
def count_codes(
    values: Rows, sizes: Array, labels: Array, weights: Array | None, k: int
) -> Array: ...
def inverse_roots(matrices: Array, tolerance: float) -> tuple[Array, Array]: ...

class SortedColumns:
    def __init__(
        self, values: Array, rows: Array, starts: Array, labels: Array, k: int
    ) -> None: ...
    def best_splits(self, weights: Array, totals: Array, first: int, stop: int) -> Array: ...

class StumpVotes(Density):
    def __init__(
        self,
        shape: tuple[int, int],
        columns: Array,
        thresholds: Array,
        gaps_go_left: Array,
        votes: Array,
        weights: Array,
    ) -> None: ...
