"""The terms of a scorecard while it is fitted: their bases, their coefficients and their priors."""

import numpy as np

from .._kernels import float64
from .._types import Array
from .axes import BasisKind, TrainingAxis, constant_basis
from .cells import BinnedRows, CellLayout
from .descent import LabelLikelihood, descend
from .pairs import CandidatePair
from .shrinkage import Shrinkage, log_bayes_factors, sum_by_group

# A column keeps its term if the data favour that over no term: a Bayes factor of at least 1.
_LEAST_LOG_BAYES_FACTOR = 0.0


class TrainableTerms:
    """The mutable state of a fit. It starts with a term for each column, whose scores are all 0.

    Every term's table is spanned by the products of two bases. For a term of one column, the first
    basis is just the constant 1. `coefficients` has the shape (n_coefficients, width), with the
    terms one after another. Coefficient 0 is the intercept, which belongs to the first term.
    """

    def __init__(self, axes: list[TrainingAxis], axis_sizes: Array, width: int) -> None:
        self.first_bases = [constant_basis()] * len(axes)
        self.second_bases = []
        groups = []
        for position, axis in enumerate(axes):
            basis, basis_groups = axis.basis(in_pair=False, with_intercept=position == 0)
            self.second_bases.append(basis)
            groups += basis_groups

        each_axis_twice = np.repeat(np.arange(len(axes)), 2).reshape(-1, 2)
        self.layout = CellLayout(axis_sizes, each_axis_twice)
        self.shrinkage = Shrinkage(groups)
        self.coefficients = np.zeros((self.shrinkage.n_coefficients, width))

    @property
    def expansion(self) -> float64.Expansion:
        """The linear map from the coefficients to the cells' scores."""
        return float64.Expansion(self.first_bases, self.second_bases)

    @property
    def table(self) -> Array:
        """The scores of all terms' cells, of shape (n_cells, width)."""
        return self.expansion.tables(self.coefficients)

    def optimise(self, rows: BinnedRows, max_rounds: int) -> None:
        """Improve the coefficients and their priors, starting from the present ones."""
        likelihood = LabelLikelihood(rows, self.layout, self.expansion)
        start = likelihood.evaluate(self.coefficients)
        self.coefficients = descend(likelihood, start, self.shrinkage, max_rounds).coefficients

    def optimise_and_prune(self, rows: BinnedRows, max_rounds: int) -> bool:
        """Fit the columns' terms from 0, and fix at 0 those that could be noise.

        A column is tested twice: alone, before the fit, and beside the others, after it. It is
        pruned only if it fails both. Related columns share their evidence, so the second test by
        itself could prune them all. Returns whether any column was pruned.
        """
        likelihood = LabelLikelihood(rows, self.layout, self.expansion)
        alone = likelihood.evaluate(self.coefficients)
        together = descend(likelihood, alone, self.shrinkage, max_rounds)

        variances = self.shrinkage.kind_variance_by_coefficient
        is_prunable = np.arange(len(variances)) > 0  # all but the intercept
        by_coefficient = [
            log_bayes_factors(point.slope_at_zero, point.curvature, variances) * is_prunable
            for point in (alone, together)
        ]
        term_sizes = np.array([len(basis) for basis in self.second_bases])
        by_term = sum_by_group(np.array(by_coefficient), term_sizes)
        fails_both_tests = by_term.max(axis=0) < _LEAST_LOG_BAYES_FACTOR

        is_pruned = np.repeat(fails_both_tests, term_sizes) & is_prunable
        self.shrinkage.is_free = ~is_pruned
        self.coefficients = together.coefficients * ~is_pruned[:, None]
        return bool(is_pruned.any())

    def keep_directions(self, axes: list[TrainingAxis]) -> None:
        """Clip the factor on each monotone curve at 0. It is the last coefficient of its term."""
        ends = np.cumsum([len(basis) for basis in self.second_bases])
        factors = [
            end - 1
            for end, each in zip(ends, axes, strict=False)
            if each.monotone_curve is not None
        ]
        self.coefficients = self.coefficients.copy()
        self.coefficients[factors] = self.coefficients[factors].clip(0)

    def add_pairs(self, pairs: list[CandidatePair], bases: dict[int, float64.Basis]) -> None:
        """Add a term for each pair, with coefficients of 0. `bases` has those of their axes."""
        for pair in pairs:
            first, second = (bases[axis] for axis in pair.axes)
            self.first_bases.append(first)
            self.second_bases.append(second)
            self.shrinkage.add_group(BasisKind.PAIR, len(first) * len(second), pair.variance)
        term_axes = np.vstack([self.layout.term_axes, *(pair.axes for pair in pairs)])
        self.layout = CellLayout(self.layout.axis_sizes, term_axes)
        n_new = self.shrinkage.n_coefficients - len(self.coefficients)
        self.coefficients = np.pad(self.coefficients, [(0, n_new), (0, 0)])
