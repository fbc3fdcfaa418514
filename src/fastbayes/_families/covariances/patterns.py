"""mclust's models (Celeux and Govaert, 1995): Σ = volume · axes · shape · axesᵀ.

A name has a letter for each of volume, shape and axes: Equal in all components, Varying, or the
Identity. Each class finds its axes, and `constrained_spectra` fits the variances along them. Where
the M-step has no closed form it climbs from the last covariances, so the likelihood still rises.
"""

import numpy as np

from ..._kernels import float64
from ..._types import Array
from .matrices import Full, Tied
from .model import BaseCovariance
from .variances import Diagonal

_FIRST_ROUNDS, _LATER_ROUNDS = 10, 2
_SWEEPS_IN_A_ROUND, _LEAST_GAIN = 2, 1e-10


def constrained_spectra(name: str, shares: Array, spectra: Array, volumes: Array | None) -> Array:
    """By component and axis, the likeliest variances with the name's volume and shape."""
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
    return np.einsum("c,c...->...", shares, values)


def _to_one_volume(shares: Array, log_volumes: Array) -> Array:
    volumes = np.exp(log_volumes)
    return _pooled(shares, volumes) / volumes


def _traces(covariances: Array | None) -> Array | None:
    """Where the shape is equal, they are in proportion to the volumes."""
    if covariances is None:
        return None
    return covariances.sum(axis=1) if covariances.ndim == 2 else covariances.trace(0, 1, 2)


class _Pattern(BaseCovariance):
    def __init__(self, name: str) -> None:
        self.name, self.is_constrained = name, name not in ("VVI", "EEE", "VVV")

    def n_parameters(self, k: int, d: int) -> int:
        copies = ({"I": 0, "E": 1, "V": k}[letter] for letter in self.name)
        return sum(n * size for n, size in zip(copies, (1, d - 1, d * (d - 1) // 2), strict=True))


class Pooled(_Pattern, Tied):
    """EEE"""


class Free(_Pattern, Full):
    """VVV"""


class Upright(_Pattern, Diagonal):
    """The axes are the columns."""

    def constrained(self, shares: Array, own: Array, last: Array | None) -> Array:
        return constrained_spectra(self.name, shares, own, _traces(last))


class OwnAxes(_Pattern, Full):
    """Each component keeps its principal axes, and the spectra are matched in order."""

    def constrained(self, shares: Array, own: Array, last: Array | None) -> Array:
        spectra, axes = np.linalg.eigh(own)
        spectra = constrained_spectra(self.name, shares, np.abs(spectra), _traces(last))
        return _composed(axes.mT, spectra)


class OneVolume(_Pattern, Full):
    """EVV, which needs only determinants."""

    def constrained(self, shares: Array, own: Array, last: Array | None) -> Array:
        log_volumes = np.linalg.slogdet(own).logabsdet / own.shape[1]
        return own * _to_one_volume(shares, log_volumes)[:, None, None]


class _SharedAxes(_Pattern, Full):
    def fewest_rows(self, d: int) -> int:
        return 3


class Proportional(_SharedAxes):
    """VEE: one matrix, times a volume for each component."""

    def constrained(self, shares: Array, own: Array, last: Array | None) -> Array:
        volumes = np.ones(len(shares)) if last is None else last.trace(0, 1, 2)
        for _ in range(_FIRST_ROUNDS if last is None else _LATER_ROUNDS):
            matrix = _pooled(shares / volumes, own)
            precision = self.precisions(self.roots(matrix)[0])
            volumes = np.einsum("cij,ij->c", own, precision) / len(matrix)
        return volumes[:, None, None] * matrix


class CommonAxes(_SharedAxes):
    """EVE and VVE. Matrices with the same axes have those of their sum."""

    def constrained(self, shares: Array, own: Array, last: Array | None) -> Array:
        start = np.linalg.eigh(_pooled(shares, own if last is None else last))[1].T
        n_sweeps = _SWEEPS_IN_A_ROUND * (_FIRST_ROUNDS if last is None else _LATER_ROUNDS)
        how = self.name[0] == "E", n_sweeps, _LEAST_GAIN
        axes, spectra = float64.common_axes(own, shares, start, *how)
        return _composed(axes, constrained_spectra(self.name, shares, spectra, None))


def _composed(axes: Array, spectra: Array) -> Array:
    """From axes in rows, and the variances along them."""
    halves = np.sqrt(spectra)[:, :, None] * axes
    return halves.mT @ halves


PATTERNS: list[Diagonal | Full] = [
    *map(Upright, ["EII", "VII", "EEI", "VEI", "EVI", "VVI"]),
    *(Pooled("EEE"), Proportional("VEE"), CommonAxes("EVE"), CommonAxes("VVE")),
    *(OwnAxes("EEV"), OwnAxes("VEV"), OneVolume("EVV"), Free("VVV")),
]
