# The <level>_float32 and <level>_float64 modules. Both have the first part.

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
    def totals(self) -> tuple[Array, ...]: ...

class Scorer:
    prior: Array
    n_components: int
    background: Density | None
    def __init__(
        self,
        densities: Iterable[Density],
        log_prior: Array,
        add_prior: bool = True,
        background: Density | None = None,
    ) -> None: ...
    def evaluate(self, inputs: Rows | tuple[Rows, ...], name: str, out: Array) -> int: ...
    def expect(
        self,
        inputs: Rows | tuple[Rows, ...],
        weights: Array | None,
        accumulators: Iterable[Accumulator],
        values: Iterable[Rows],
    ) -> tuple[float, Array, int]: ...

class StackedScorer(Scorer):
    def __init__(self, densities: Iterable[Density], log_prior: Array, n_mixtures: int) -> None: ...

class GivenScores(Density):
    def __init__(self, n_components: int) -> None: ...

class KnownLabels(Density):
    def __init__(self, n_components: int) -> None: ...

class SquaredDistance(Density):
    def __init__(self, centres: Array) -> None: ...

class DiagonalGaussian(Density):
    def __init__(
        self, means: Array, scales: Array, log_norms: Array, skip_missing: bool
    ) -> None: ...

class FullGaussian(Density):
    def __init__(self, means: Array, factors: Array, offset: Array) -> None: ...

class TiedGaussian(Density):
    def __init__(self, means: Array, factor: Array, offset: float) -> None: ...

class Scatter(Accumulator):
    def __init__(
        self, centres: Array, full: bool, skips_missing: bool = False, pooled: bool = False
    ) -> None: ...

class Centres:
    def __init__(self, centres: Array) -> None: ...
    def nearest(self, values: Rows, out: Array) -> None: ...
    def squared_distances(self, values: Rows, labels: Array) -> Array: ...

class CentreTiles:
    def __init__(self, centres: Centres) -> None: ...
    def distances(self, values: Rows) -> Array | None: ...

Shortlists = tuple[Array, Array, Array]

class SeveralNearest:
    def __init__(self, tiles: CentreTiles, values: Rows, n: int, prices: Array | None) -> None: ...
    def write(
        self, squares: Array, indices: Array, shortlists: Shortlists | None = None
    ) -> None: ...

def write_product_codes(codebooks: tuple[Centres, ...], values: Rows, out: Array) -> None: ...
def bound_rows(
    centres: Centres, values: Rows, labels: Array, upper: Array, lower: Array
) -> int: ...

class Neighbourhoods:
    def __init__(self, centres: Centres, points: Array, drifts: Array) -> None: ...
    def relabel(self, values: Rows, labels: Array, upper: Array, lower: Array) -> float: ...

class Pulls:
    def __init__(
        self,
        values: Rows,
        labels: Array,
        weights: Array | None,
        lowest: int,
        centres: Array,
        axes: Array | None,
        axis_lengths: Array | None,
    ) -> None: ...
    def write(self, sums: Array, turns: Array | None, errors: Array) -> None: ...

def blend(
    table: Array, kept: float, added: Array, rates: Array, lengths: Array | None = None
) -> None: ...
def try_on_rows(
    centre: Array,
    values: Rows,
    rows: Array,
    weights: Array | None,
    closest: Array,
    potentials: Array,
) -> Array: ...
def trial_potentials(
    distances: Density, values: Rows, weights: Array | None, closest: Array
) -> Array: ...
def tiles_reaching(
    potentials: Array, fractions: Array
) -> tuple[float, list[tuple[int, float]]]: ...
def draw_row(
    distances: Density | None,
    winner: int,
    values: Rows,
    weights: Array | None,
    closest: Array,
    target: float,
) -> int: ...
def add_moves(sums: Array, flows: Array, more_sums: Array, more_flows: Array) -> bool: ...
def cluster_means(sums: Array, flows: Array, centres: Array) -> tuple[Array, float]: ...
def cluster_errors(errors: Array, weights: Array | None, labels: Array, k: int) -> Array: ...

class TiledRows:
    def __init__(self, values: Rows, weights: Array | None) -> None: ...
    def spread_rows(self, weights: Array | None, first_row: int, draws: Array) -> Array | None: ...
    def lloyd(
        self, start: Array, max_iter: int, tolerance: float
    ) -> tuple[Array, Array, Array, Array, int] | None: ...

def order_on_curve(values: Rows, corner: Array, side: float) -> Array: ...

class BoxTree:
    n_points: int
    is_sound: bool
    def __init__(self, values: Rows, weights: Array | None, rows: Array) -> None: ...

class BoxLabels:
    def __init__(self, tree: BoxTree, k: int, labels: Array | None) -> None: ...
    def write(self, out: Array) -> None: ...
    def relabel(self, centres: Centres, sums: Array, flows: Array) -> int: ...

class BoxSeeds:
    def __init__(self, tree: BoxTree, closest: Array, unit: float) -> None: ...
    def gains(self, candidates: Array) -> Array: ...
    def take(
        self, centre: Array, closest: Array, weights: Array | None, potentials: Array
    ) -> None: ...

class Silhouettes:
    def __init__(self, values: Rows, order: Array, labels: Array, rivals: Array) -> None: ...
    def meet(self, first: int, second: int, length: int) -> None: ...
    def totals(self) -> tuple[Array, Array]: ...

# Only in float32.

dot_routes: tuple[str, str]
centres_per_cell: int
most_rounded_columns: int

Doubts = tuple[Array, Array | None]
Relabelling = tuple[Array, Array | None, tuple[int, int, int]]

class Frame:
    d: int
    stretch: float
    def __init__(self, origin: Array, stretch: float) -> None: ...

class RoundedCentres:
    is_sound: bool
    def __init__(
        self,
        frame: Frame,
        centres: Array,
        fused: bool,
        factors: Array | None = None,
        order: Array | None = None,
    ) -> None: ...

class RoundedSearch:
    def __init__(self, centres: RoundedCentres, values: Rows, labels: Array) -> None: ...
    def label_all(self) -> Doubts: ...

def rounded_shortlists(
    centres: RoundedCentres, values: Rows, n: int, prices: Array | None, capacity: int
) -> Shortlists: ...

class Groups:
    def __init__(
        self, centres: RoundedCentres, drifts: Array, travelled: Array, most_rivals: int
    ) -> None: ...
    def bound_all(self, values: Rows, labels: Array, upper: Array, lower: Array) -> Relabelling: ...
    def relabel(self, values: Rows, labels: Array, upper: Array, lower: Array) -> Relabelling: ...

class ApproximateKernel:
    def __init__(
        self, centres: RoundedCentres, values: Rows, means: RoundedCentres | None, n_visits: int
    ) -> None: ...
    def two_nearest(self) -> tuple[Array, Array, Array, Array]: ...

class MarginProblems:
    def __init__(
        self,
        rows: Rows,
        labels: Array,
        folds: Array,
        weights: Array,
        classes: Array,
        held_out_folds: Array,
    ) -> None: ...
    def solve(self, visits: Array, cost: float, smoothing: float) -> tuple[Array, Array]: ...

def round_rows(frame: Frame, values: Rows, codes: Array, notes: Array) -> int: ...
def mark_rows(
    candidates: RoundedCentres, codes: Rows, notes: Array, reaches: Array, weights: Array | None
) -> tuple[Array, Array]: ...
def compact_rows(frame: Frame, values: Rows, codes: Array, lengths: Array) -> float: ...

class CompactCentres:
    is_sound: bool
    def __init__(self, frame: Frame, centres: Array) -> None: ...
    def label(self, codes: Array, lengths: Array, blur: float, labels: Array) -> Array: ...

# Only in float64.

def take_logarithms(table: Array) -> Array: ...
def new_padded_table(n_lines: int, n_columns: int) -> Array: ...

N_FLOWS: int

class Linear(Density):
    def __init__(
        self,
        weights: Array,
        offset: Array | float,
        threshold: float | None = None,
        missing_weights: Array | None = None,
    ) -> None: ...

class ZeroProbability(Density):
    def __init__(self, objections: Density) -> None: ...

class CategoricalDensity(Density):
    def __init__(self, sizes: Array, log_probabilities: Array) -> None: ...

class SparseGaussian(Density):
    def __init__(
        self,
        means: Array,
        scales: Array | None = None,
        log_norms: Array | None = None,
        slots: Array | None = None,
    ) -> None: ...

class SparseCentres:
    density: Density
    def __init__(self, centres: Array) -> None: ...
    def nearest(self, values: Rows, out: Array) -> None: ...
    def squared_distances(self, values: Rows, labels: Array) -> Array: ...

class SparseFilter:
    def __init__(self, scales: Array, norms: Array, slopes: Array, slacks: Array) -> None: ...

class SumChanges:
    def __init__(
        self,
        values: Rows,
        weights: Array | None,
        rows: Array,
        labels: Array,
        previous: Array,
        k: int,
    ) -> None: ...
    def add_to(self, values: Rows, dots: Array) -> None: ...

def label_by_dots(
    sieve: SparseFilter, dots: Array, lengths: Array, rounding: float, out: Array
) -> Array: ...
def repeats_a_column(values: Rows) -> bool: ...
def column_moments(values: Rows, weights: Array | None) -> Array: ...

class MarginalGaussian(Density):
    def __init__(
        self, means: Array, roots: Array, with_peak: bool = True, with_distance: bool = True
    ) -> None: ...
    def impute(self, values: Rows, posteriors: Array) -> tuple[Array, Array]: ...

class CompletedScatter(Accumulator):
    def __init__(self, gaussian: MarginalGaussian, shifts: Array) -> None: ...

class StudentDensity(Density):
    def __init__(
        self,
        distances: Density,
        peaks: Density | None,
        dofs: Array,
        constants: Array,
        n_flat: int,
        remembers: bool,
    ) -> None: ...

class StudentScatter(Accumulator):
    gaussian: Accumulator
    def __init__(self, density: StudentDensity, gaussian: Accumulator) -> None: ...

class SparseScatter(Accumulator):
    def __init__(self, centres: Array) -> None: ...

class CountSums(Accumulator):
    def __init__(
        self, k: int, d: int, sparse: bool, threshold: float | None, counts_missing: bool
    ) -> None: ...

class LevelSums(Accumulator):
    def __init__(self, sizes: Array, k: int) -> None: ...

class Tally:
    def __init__(
        self, values: Rows, labels: Array, weights: Array | None, lowest: int, n_labels: int
    ) -> None: ...
    def add_counts(
        self, sums: Array, threshold: float | None = None, missing: bool = False
    ) -> bool: ...
    def move_rows(self, previous: Array, sums: Array, flows: Array) -> None: ...
    def add_moments(
        self, weight: Array, mean: Array, squares: Array, skip_missing: bool
    ) -> None: ...

def count_levels(values: Rows, weights: Array | None) -> Array: ...
def count_codes(
    values: Rows, sizes: Array, labels: Array, weights: Array | None, k: int
) -> Array: ...
def inverse_roots(matrices: Array, tolerance: float) -> tuple[Array, Array]: ...
def common_axes(
    covariances: Array,
    weights: Array,
    start: Array,
    same_volume: bool,
    most_sweeps: int,
    least_gain: float,
) -> tuple[Array, Array]: ...
def whitening(roots: Array) -> tuple[Array, Array]: ...
def centre_sums(
    weight: Array, about_centres: Array, squares: Array, floor: Array | float
) -> tuple[Array, Array, float]: ...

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

class CellGrid:
    def __init__(self, sizes: Array, terms: Array) -> None: ...

class CellScores(Density):
    def __init__(self, cells: CellGrid, table: Array, k: int) -> None: ...

class CellSums(Accumulator):
    def __init__(self, cells: CellGrid, k: int, with_variances: bool) -> None: ...

class Basis:
    size: int
    def __init__(self, size: int) -> None: ...
    def __len__(self) -> int: ...
    def add(self, values: Array) -> None: ...
    def add_wavelets(self, shares: Array, masses: Array, blur: float, decay: float) -> None: ...

class Expansion:
    n_cells: int
    n_coefficients: int
    def __init__(self, firsts: list[Basis], seconds: list[Basis]) -> None: ...
    def tables(self, coefficients: Array) -> Array: ...
    def project(self, tables: Array, squared: bool = False) -> Array: ...

class HeldOutTerms:
    def __init__(
        self,
        counts: Array,
        alphas: Array,
        variant: str,
        class_totals: Array,
        log_absences: Array,
        n_terms: int,
        weighting: str,
        mean_length: float,
    ) -> None: ...
    def score(
        self, values: Rows, labels: Array, weights: Array | None, evidence: Array, lengths: Array
    ) -> None: ...

class CalibrationLoss:
    def __init__(
        self, evidence: Array, log_priors: Array, shift_shares: Array, weights: Array
    ) -> None: ...
    def sums(self, factors: Array, shifts: Array) -> tuple[float, Array, Array]: ...

n_local: int
n_knots: int

class NeighbourSearch:
    def __init__(self, points: Array, is_core: Array | bool = True) -> None: ...
    def nearest(self, rows: Array) -> tuple[Array, Array]: ...

def normal_scores(rows: Array, knots: Array, scores: Array, widths: Array) -> Array: ...
def local_residuals(rows: Array, points: Array, numbers: Array, ridge: float) -> Array: ...
