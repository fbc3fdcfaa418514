"""Find the directions in which rows do not vary: constant columns, and totals of other columns.

A Gaussian gives such a direction the floor of its variances, and is otherwise unchanged. But it
must not count as a dimension of a t distribution, and simulated rows must not vary in it.
"""

from typing import NamedTuple

import numpy as np

from ..._data.observations import SAMPLED_ROWS
from ..._estimator.arguments import generator_for
from ..._parallel import Source
from ..._types import Array
from ..covariances import COVARIANCE_MODELS, SPHERICAL

# A combination of columns is flat if its standard deviation is under this, in units of their local
# spreads. It allows for totals that were rounded to float32.
_FLAT_DEVIATION = 1e-5
# With fewer complete rows for each column, a combination may be flat only by lack of rows.
_ROWS_PER_COLUMN = 2


class FlatDirections(NamedTuple):
    """The flat directions of some rows, as a sample of them shows."""

    is_constant: Array  # by column
    centre: Array  # a point among the rows, which has the constant columns' values
    units: Array  # the columns' local spreads, or 1 for a constant one
    combinations: Array  # orthonormal rows, in those units. They are 0 in the constant columns.

    @staticmethod
    def of(source: Source, with_combinations: bool) -> "FlatDirections":
        """Find the constant columns, and if asked the combinations of the others that are flat."""
        X = np.asarray(source.sample(SAMPLED_ROWS, generator_for(0)).X, np.float64)
        n_columns = X.shape[1]
        lows = np.fmin.reduce(X)
        is_constant = lows == np.fmax.reduce(X)
        complete = X[np.isfinite(X).all(axis=1)]
        if not with_combinations or len(complete) < _ROWS_PER_COLUMN * n_columns:
            return FlatDirections(is_constant, lows, np.ones(n_columns), np.zeros((0, n_columns)))

        centre = np.where(is_constant, lows, complete.mean(axis=0))
        spreads = np.array([_local_spread(column) for column in complete.T])
        varies = spreads > 0
        units = np.where(varies, spreads, 1)
        standardised = ((complete - centre) / units)[:, varies]
        # An SVD of the rows would wake BLAS's threads, which then compete with the fit's.
        covariance = np.einsum("ij,ik->jk", standardised, standardised) / len(complete)
        variances, axes = np.linalg.eigh(covariance)
        flat_axes = axes.T[np.abs(variances) < _FLAT_DEVIATION**2]
        combinations = np.zeros((len(flat_axes), n_columns))
        combinations[:, varies] = flat_axes
        return FlatDirections(is_constant, centre, units, combinations)

    def n_floored_by(self, covariance_type: str) -> int:
        """Count the directions in which a covariance of this type can shrink to its floor."""
        if covariance_type in SPHERICAL:
            return 0
        has_products = COVARIANCE_MODELS[covariance_type].has_products
        n_flat = int(self.is_constant.sum()) + has_products * len(self.combinations)
        return min(n_flat, len(self.is_constant) - 1)  # a t distribution needs one dimension

    def flattened(self, X: Array) -> Array:
        """Return complete rows without their parts in these directions."""
        standardised = (X - self.centre) / self.units
        parts = np.einsum("ij,cj->ic", standardised, self.combinations)
        shifts = np.einsum("ic,cj->ij", parts, self.combinations) * self.units
        return np.where(self.is_constant, self.centre, X - shifts)


def _local_spread(values: Array) -> float:
    """Return the range that the values would span without the wide gaps between their groups.

    By the standard deviation, groups that lie far apart along one line would seem to have no width.
    """
    gaps = np.diff(np.unique(values))
    return float(np.median(gaps)) * len(gaps) if len(gaps) else 0.0
