"""The coefficients' Gaussian priors, whose variances are learned from the data (MacKay, 1992).

In MacKay's update, a variance is the coefficients' sum of squares, divided by the effective number
of them that the data determine. Here that is worked out at three levels:

1. for each coefficient;
2. for each *group*, which is the coefficients of one kind in one term, such as a column's wavelets;
3. for each kind of group, over all terms.

Each level is pulled toward the next, and the last toward fixed defaults. So a column that says
little is flattened as a whole, while one large coefficient, such as a sharp step, stays large.
"""

import numpy as np

from .._types import Array
from .axes import BasisKind

# The default variance of each `BasisKind`, in order. They are heuristics, chosen on public tables.
# The intercept's is so wide that it hardly matters.
_DEFAULT_VARIANCES = np.array([100, 0.3, 0.03, 0.1, 0.01, 0.15])
# A pull is the number of determined coefficients that the next level counts for: a heuristic.
_PULL_OF_GROUP = 6.0  # on a coefficient's variance
_PULL_OF_KIND = 1.0  # on a group's variance
_PULL_OF_DEFAULT = 2.0  # on a kind's variance
# Where a few rows of a rare class can be set apart, the curvature vanishes, and the quadratic model
# would let a variance and its coefficients drive each other up without end.
_LARGEST_VARIANCE = 400.0


class Shrinkage:
    """The prior variances at all three levels. `groups` lists each group's kind and size."""

    def __init__(self, groups: list[tuple[BasisKind, int]]) -> None:
        self.group_kinds, self.group_sizes = np.array(groups).T
        self.kind_variances = _DEFAULT_VARIANCES
        self.group_variances = self.kind_variances[self.group_kinds]
        self.coefficient_variances = np.repeat(self.group_variances, self.group_sizes)
        self.is_free = np.ones(self.n_coefficients, bool)  # the others were pruned, and stay at 0

    @property
    def n_coefficients(self) -> int:
        return len(self.coefficient_variances)

    @property
    def kind_variance_by_coefficient(self) -> Array:
        """The variance of each coefficient's kind, of shape (n_coefficients, 1)."""
        return np.repeat(self.kind_variances[self.group_kinds], self.group_sizes)[:, None]

    def add_group(self, kind: BasisKind, size: int, variance: float) -> None:
        """Append a group of `size` free coefficients, which all start with this variance."""
        self.group_kinds = np.append(self.group_kinds, kind)
        self.group_sizes = np.append(self.group_sizes, size)
        self.group_variances = np.append(self.group_variances, variance)
        self.coefficient_variances = np.append(self.coefficient_variances, np.full(size, variance))
        self.is_free = np.append(self.is_free, np.ones(size, bool))

    def update(self, slope: Array, curvature: Array) -> None:
        """Re-estimate all variances once.

        Each coefficient β is taken alone, with the log-likelihood slope · β - curvature · β² / 2.
        Both arrays have the shape (n_coefficients, width).
        """
        # Each coefficient's squared posterior mean, and how far the data determine it.
        variances = self.coefficient_variances
        posterior_variances = self.is_free[:, None] / (curvature + 1 / variances[:, None])
        posterior_means = slope * posterior_variances
        squares = np.einsum("jc,jc->j", posterior_means, posterior_means)
        determined = np.einsum("jc,jc->j", curvature, posterior_variances)

        # The same by group, with each square rescaled from its own variance to the group's.
        starts = np.cumsum(self.group_sizes) - self.group_sizes
        group_squares = np.add.reduceat(squares / variances, starts) * self.group_variances
        group_determined = np.add.reduceat(determined, starts)

        # The same by kind. However large a group is, it has at most one vote.
        votes = 1 / (group_determined + _PULL_OF_KIND)
        kind_squares = np.bincount(self.group_kinds, group_squares * votes, len(BasisKind))
        kind_determined = np.bincount(self.group_kinds, group_determined * votes, len(BasisKind))

        self.kind_variances = _pulled_variance(
            kind_squares, kind_determined, _DEFAULT_VARIANCES, _PULL_OF_DEFAULT
        )
        self.group_variances = _pulled_variance(
            group_squares, group_determined, self.kind_variances[self.group_kinds], _PULL_OF_KIND
        )
        self.coefficient_variances = _pulled_variance(
            squares, determined, np.repeat(self.group_variances, self.group_sizes), _PULL_OF_GROUP
        )
        # The intercept comes first, and its prior is not learned.
        self.group_variances[0] = _DEFAULT_VARIANCES[BasisKind.INTERCEPT]
        self.coefficient_variances[0] = _DEFAULT_VARIANCES[BasisKind.INTERCEPT]


def _pulled_variance(squares: Array, determined: Array, toward: Array, pull: float) -> Array:
    """Return squares / determined, as if `pull` more coefficients had the variance `toward`."""
    return np.minimum((squares + pull * toward) / (determined + pull), _LARGEST_VARIANCE)


def log_bayes_factors(slope: Array, curvature: Array, variances: Array | float) -> Array:
    """Return each coefficient's log Bayes factor for a Gaussian prior, against its being 0.

    It integrates exp(slope · β - curvature · β² / 2) over the prior, and sums over the width.
    """
    ratios = variances * curvature
    return 0.5 * (variances * slope**2 / (1 + ratios) - np.log1p(ratios)).sum(axis=1)


def sum_by_group(values: Array, sizes: Array) -> Array:
    """Sum a matrix's columns in consecutive runs of the given sizes."""
    return np.add.reduceat(values, np.cumsum(sizes) - sizes, axis=1)
