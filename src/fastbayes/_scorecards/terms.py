"""The terms of a scorecard while it is fitted: their bases, coefficients and priors."""

from typing import Any

import numpy as np

from .._kernels import float64
from .._types import Array
from .axes import Part, Ruler
from .cells import Counting, Grid
from .descent import Likelihood, descend
from .pairs import Pair
from .shrinkage import Shrinkage, log_bayes_factors

_LEAST_SUPPORT = 0.0  # for a column's term, as the logarithm of a Bayes factor


class Terms:
    """At first one for each column. The first of those also holds the offset."""

    def __init__(self, rulers: list[Ruler], sizes: Array, width: int) -> None:
        constant = float64.Basis(1)
        constant.add(np.ones(1))
        bases = [ruler.basis(False, with_offset=not at) for at, ruler in enumerate(rulers)]
        self.firsts, self.seconds = [constant] * len(rulers), [basis for basis, _ in bases]
        self.grid = Grid(sizes, np.repeat(np.arange(len(rulers)), 2).reshape(-1, 2))
        self.shrinkage = Shrinkage([part for _, parts in bases for part in parts])
        self.coefficients = np.zeros((len(self.shrinkage.of_coefficients), width))

    @property
    def expansion(self) -> Any:
        return float64.Expansion(self.firsts, self.seconds)

    @property
    def table(self) -> Array:
        return self.expansion.tables(self.coefficients)

    def improve(self, rows: Counting, most_rounds: int) -> None:
        likelihood = Likelihood(rows, self.grid, self.expansion)
        start = likelihood.at(self.coefficients)
        self.coefficients = descend(likelihood, start, self.shrinkage, most_rounds).coefficients

    def improve_and_prune(self, rows: Counting, most_rounds: int) -> bool:
        """Silences the columns that could be noise, both alone and beside the others. Related
        columns share their evidence, so the second test alone could silence them all."""
        likelihood = Likelihood(rows, self.grid, self.expansion)
        alone = likelihood.at(self.coefficients)
        together = descend(likelihood, alone, self.shrinkage, most_rounds)
        sizes, variances = np.array(list(map(len, self.seconds))), self.shrinkage.of_kinds_spread
        each = [log_bayes_factors(it.evidence, it.curvature, variances) for it in (alone, together)]
        is_offset = np.arange(len(variances)) == 0
        factors = np.add.reduceat(each * ~is_offset, np.cumsum(sizes) - sizes, axis=1)
        is_silent = np.repeat(factors.max(axis=0) < _LEAST_SUPPORT, sizes) & ~is_offset
        self.shrinkage.is_free = ~is_silent
        self.coefficients = together.coefficients * ~is_silent[:, None]
        return bool(is_silent.any())

    def add_pairs(self, pairs: list[Pair], bases: dict[int, Any]) -> None:
        for _, variance, (first, second) in pairs:
            self.firsts.append(bases[first])
            self.seconds.append(bases[second])
            self.shrinkage.add(Part.PAIR, len(bases[first]) * len(bases[second]), variance)
        self.grid = Grid(self.grid.sizes, np.vstack([self.grid.terms, *(it.axes for it in pairs)]))
        n_new = len(self.shrinkage.of_coefficients) - len(self.coefficients)
        self.coefficients = np.pad(self.coefficients, [(0, n_new), (0, 0)])
