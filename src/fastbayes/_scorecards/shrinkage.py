"""The coefficients' Gaussian priors, whose variances are learned with them (MacKay, 1992).

A variance is the coefficients' sum of squares over the number of them that the data determine.
That is worked out for each coefficient, for each part of a term, and for each kind of part.
Each of these leans on the next. So a column that says little is flattened, and a step stays a step.
"""

import numpy as np

from .._types import Array
from .axes import Part

_USUAL_VARIANCES = np.array([100, 0.3, 0.03, 0.1, 0.01])  # by Part
# How many determined coefficients the next level counts for.
_PULL_OF_PART, _PULL_OF_KIND, _PULL_OF_USUAL = 6.0, 1.0, 2.0


class Shrinkage:
    def __init__(self, parts: list[tuple[Part, int]]) -> None:
        self.kinds, self.sizes = np.array(parts).T
        self.of_kinds = _USUAL_VARIANCES
        self.of_parts = self.of_kinds[self.kinds]
        self.of_coefficients = np.repeat(self.of_parts, self.sizes)
        self.is_free = np.ones(len(self.of_coefficients), bool)  # the others are held at 0

    def add(self, kind: Part, size: int, variance: float) -> None:
        self.kinds, self.sizes = np.append(self.kinds, kind), np.append(self.sizes, size)
        self.of_parts = np.append(self.of_parts, variance)
        self.of_coefficients = np.append(self.of_coefficients, np.full(size, variance))
        self.is_free = np.append(self.is_free, np.ones(size, bool))

    @property
    def of_kinds_spread(self) -> Array:
        """For each coefficient, the variance of its kind of part."""
        return np.repeat(self.of_kinds[self.kinds], self.sizes)[:, None]

    def adapt(self, evidence: Array, curvature: Array) -> None:
        """By itself, a coefficient's log-likelihood is evidence · β - curvature · β² / 2."""
        own, starts = self.of_coefficients, np.cumsum(self.sizes) - self.sizes
        posterior = self.is_free[:, None] / (curvature + 1 / own[:, None])
        means = evidence * posterior
        squares = np.einsum("jc,jc->j", means, means)
        determined = np.einsum("jc,jc->j", curvature, posterior)
        part_squares = np.add.reduceat(squares / own, starts) * self.of_parts
        part_determined = np.add.reduceat(determined, starts)
        votes = 1 / (part_determined + _PULL_OF_KIND)  # so that a large part has only one
        kind_squares = np.bincount(self.kinds, part_squares * votes, len(Part))
        kind_determined = np.bincount(self.kinds, part_determined * votes, len(Part))
        self.of_kinds = _leaning(kind_squares, kind_determined, _USUAL_VARIANCES, _PULL_OF_USUAL)
        of_kinds = self.of_kinds[self.kinds]
        self.of_parts = _leaning(part_squares, part_determined, of_kinds, _PULL_OF_KIND)
        of_parts = np.repeat(self.of_parts, self.sizes)
        self.of_coefficients = _leaning(squares, determined, of_parts, _PULL_OF_PART)
        self.of_parts[0] = self.of_coefficients[0] = _USUAL_VARIANCES[Part.OFFSET]


def _leaning(squares: Array, determined: Array, toward: Array, pull: float) -> Array:
    return (squares + pull * toward) / (determined + pull)


def log_bayes_factors(evidence: Array, curvature: Array, variances: Array | float) -> Array:
    """For each coefficient: of a Gaussian prior, against its being 0."""
    ratios = variances * curvature
    return 0.5 * (variances * evidence**2 / (1 + ratios) - np.log1p(ratios)).sum(axis=1)
