"""mclust's models (Celeux and Govaert, 1995): Σ = volume · axes · shape · axesᵀ.

A name has a letter for each of volume, shape and axes: Equal in all components, Varying, or the
Identity. Each class finds its axes, and `constrained_spectra` fits the variances along them. Where
the M-step has no closed form it climbs from the previous covariances, so the likelihood still
rises. A *spectrum* is a component's variances along its axes.
"""

import numpy as np

from ..._kernels import float64
from ..._types import Array
from .matrices import Full, Tied
from .model import BaseCovariance
from .variances import Diagonal

# These four are heuristics, which trade the time of an iterative M-step against its accuracy.
_FIRST_ROUNDS = 10  # rounds of updates when there are no previous covariances
_LATER_ROUNDS = 2  # rounds when it starts from the previous covariances
_SWEEPS_IN_A_ROUND = 2  # sweeps of Jacobi rotations that count as one round
_LEAST_GAIN = 1e-10  # the gain under which the sweeps stop early


def constrained_spectra(name: str, shares: Array, spectra: Array, volumes: Array | None) -> Array:
    """Return the likeliest (k, d) spectra that have the volume and shape of the model `name`.

    "VE" has no closed form. It alternates between the shape and the volumes, from any given ones.
    """
    match name[:2]:
        case "EI":
            spectra = np.full(spectra.shape, _pooled(shares, spectra).mean())
        case "VI":
            spectra = spectra.mean(axis=1, keepdims=True) * np.ones(spectra.shape[1])
        case "EE":
            spectra = _pooled(shares, spectra) * np.ones((len(shares), 1))
        case "EV":
            spectra = spectra * _to_one_volume(shares, np.log(spectra).mean(axis=1))[:, None]
        case "VE":
            n_rounds = _FIRST_ROUNDS if volumes is None else _LATER_ROUNDS
            volumes = np.ones(len(shares)) if volumes is None else volumes
            for _ in range(n_rounds):
                shape = _pooled(shares / volumes, spectra)
                volumes = (spectra / shape).mean(axis=1)
            spectra = np.outer(volumes, shape)
    return spectra


def _pooled(shares: Array, values: Array) -> Array:
    """Return the sum of `values` over the components, weighted by `shares`."""
    return np.einsum("c,c...->...", shares, values)


def _to_one_volume(shares: Array, log_volumes: Array) -> Array:
    """Return the factor that brings each component to the weighted mean of the volumes."""
    volumes = np.exp(log_volumes)
    return _pooled(shares, volumes) / volumes


def _traces(covariances: Array | None) -> Array | None:
    """Return the traces, which are in proportion to the volumes where the shapes are equal."""
    if covariances is None:
        return None
    return covariances.sum(axis=1) if covariances.ndim == 2 else covariances.trace(0, 1, 2)


class _Pattern(BaseCovariance):
    """The base of the models that have one of mclust's three-letter names."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_constrained = name not in ("VVI", "EEE", "VVV")  # these are diag, tied and full

    def n_parameters(self, k: int, d: int) -> int:
        """Count 1 for each volume, d - 1 for each shape and d (d - 1) / 2 for each set of axes."""
        copies = {"I": 0, "E": 1, "V": k}
        n_volumes, n_shapes, n_axis_sets = (copies[letter] for letter in self.name)
        return n_volumes + n_shapes * (d - 1) + n_axis_sets * (d * (d - 1) // 2)


class EqualMatrices(_Pattern, Tied):
    """EEE: all components share one matrix, as with "tied"."""


class FreeMatrices(_Pattern, Full):
    """VVV: each component has any matrix, as with "full"."""


class AxisAligned(_Pattern, Diagonal):
    """The six models whose names end in I: the axes are the columns."""

    def constrained(self, shares: Array, empirical: Array, previous: Array | None) -> Array:
        return constrained_spectra(self.name, shares, empirical, _traces(previous))


class OwnAxes(_Pattern, Full):
    """EEV and VEV: each component keeps its principal axes, and spectra are matched in order."""

    def constrained(self, shares: Array, empirical: Array, previous: Array | None) -> Array:
        spectra, axes = np.linalg.eigh(empirical)
        spectra = constrained_spectra(self.name, shares, np.abs(spectra), _traces(previous))
        return _from_axes(axes.mT, spectra)


class EqualVolumes(_Pattern, Full):
    """EVV: each matrix is rescaled so that all have the same determinant."""

    def constrained(self, shares: Array, empirical: Array, previous: Array | None) -> Array:
        log_volumes = np.linalg.slogdet(empirical).logabsdet / empirical.shape[1]
        return empirical * _to_one_volume(shares, log_volumes)[:, None, None]


class _SharedAxes(_Pattern, Full):
    """The base of the models whose components share their axes, and so need fewer rows each."""

    def fewest_rows(self, d: int) -> int:
        return 3


class Proportional(_SharedAxes):
    """VEE: one matrix, times a volume for each component."""

    def constrained(self, shares: Array, empirical: Array, previous: Array | None) -> Array:
        volumes = np.ones(len(shares)) if previous is None else previous.trace(0, 1, 2)
        for _ in range(_FIRST_ROUNDS if previous is None else _LATER_ROUNDS):
            matrix = _pooled(shares / volumes, empirical)
            precision = self.precisions(self.roots(matrix)[0])
            volumes = np.einsum("cij,ij->c", empirical, precision) / len(matrix)
        return volumes[:, None, None] * matrix


class CommonAxes(_SharedAxes):
    """EVE and VVE: the components share their axes, which Jacobi rotations find."""

    def constrained(self, shares: Array, empirical: Array, previous: Array | None) -> Array:
        # Matrices that share their axes have the same axes as their sum.
        pooled = _pooled(shares, empirical if previous is None else previous)
        start = np.linalg.eigh(pooled).eigenvectors.T
        n_sweeps = _SWEEPS_IN_A_ROUND * (_FIRST_ROUNDS if previous is None else _LATER_ROUNDS)
        has_equal_volumes = self.name[0] == "E"
        axes, spectra = float64.common_axes(
            empirical, shares, start, has_equal_volumes, n_sweeps, _LEAST_GAIN
        )
        return _from_axes(axes, constrained_spectra(self.name, shares, spectra, None))


def _from_axes(axes: Array, spectra: Array) -> Array:
    """Build covariance matrices from axes, one to a row, and the variances along them."""
    halves = np.sqrt(spectra)[:, :, None] * axes
    return halves.mT @ halves


PATTERNS: list[Diagonal | Full] = [
    *map(AxisAligned, ["EII", "VII", "EEI", "VEI", "EVI", "VVI"]),
    EqualMatrices("EEE"),
    Proportional("VEE"),
    CommonAxes("EVE"),
    CommonAxes("VVE"),
    OwnAxes("EEV"),
    OwnAxes("VEV"),
    EqualVolumes("EVV"),
    FreeMatrices("VVV"),
]
