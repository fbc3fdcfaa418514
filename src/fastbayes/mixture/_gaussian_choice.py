"""The candidates among which a Gaussian mixture's size and type are chosen.

Every pair of a size and a type gets a start. The best pairs then get more: fresh ones, and the best
fits of other types and of neighbouring sizes, whose components are often nearly right.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from math import inf
from typing import Any

import numpy as np

from .._families.covariances import CHOICES, COVARIANCE_MODELS
from .._families.model import Model
from .._families.multivariate import Gaussians
from .._feedback import progress_bar
from .._types import Array
from ._gaussian_starts import Starts
from ._gaussian_training import Training
from ._selection import Candidate, Choice, Rules, select

_FEW_ROWS = 2000  # below this, optima are many and starts are cheap
_ROUNDS, _SIZES_IN_A_ROUND, _PAIRS_IN_A_ROUND = 3, 3, 8  # with few rows
_PAIRS_WITH_MANY_ROWS = 3
_CLOSE_SCORE, _CLOSE_GAIN = 15, 2e-3

Start = Callable[[], Model[Gaussians]]


def chosen(settings: Any, data: Training, sizes: range, random: np.random.RandomState) -> Choice:
    given = settings.weights_init, settings.means_init, settings.precisions_init
    if any(part is not None for part in given):
        raise ValueError("weights_init, means_init and precisions_init do not go with 'auto'.")
    names = CHOICES.get(settings.covariance_type, (settings.covariance_type,))
    if data.common is not None:  # only matrices have slopes
        names = tuple(name for name in names if COVARIANCE_MODELS[name].has_products)
    are_few = data.source.n_weighted_rows < _FEW_ROWS
    field = _Field(settings, data, sizes[-1], are_few, random)
    n_rounds, n_pairs = (_ROUNDS, _PAIRS_IN_A_ROUND) if are_few else (1, _PAIRS_WITH_MANY_ROWS)
    title, n_steps = f"Choosing by {settings.criterion.upper()}", len(sizes) * len(names)
    with progress_bar(settings.verbose, title, n_steps, "best") as report:
        for k in sizes:
            for at, name in enumerate(names):
                for turn in range(settings.n_init if k > 1 else 1):
                    field.enter(name, k, field.fresh(name, k, turn + at % (1 + are_few)))
                report(field.ranked()[0].score(data.weight))
        for turn in range(n_rounds):
            field.bar = field.ranked()[0].score(data.weight) + _CLOSE_SCORE
            good_sizes = list(dict.fromkeys(it.size for it in field.ranked() if it.size > 1))
            for k, name in product(good_sizes[: _SIZES_IN_A_ROUND * are_few], names):
                field.enter(name, k, *field.borrowed(name, k, k, among=1))
            for leader in [it for it in field.ranked() if it.size > 1][:n_pairs]:
                name, k = leader.kind, leader.size
                for size in k, k + 1, k - 1:
                    field.enter(name, k, *field.borrowed(name, k, size, among=len(names)))
                if are_few:
                    field.enter(name, k, field.fresh(name, k, settings.n_init + 1 + turn))
        most = settings.max_components if settings.n_components == "auto" else 0
        return select(field.candidates, data.weight, most, lambda _: None)


class _Field:
    def __init__(
        self, settings: Any, data: Training, k: int, are_few: bool, random: np.random.RandomState
    ) -> None:
        self.settings, self.data, self.random = settings, data, random
        self.rules = Rules.of(settings)._replace(accelerate=True)
        # Neither the user's units nor standard ones suit all data, so starts take turns.
        is_scaled = bool(settings.standardize)
        scalings = sorted({is_scaled, is_scaled or are_few or settings.n_init > 1}, reverse=True)
        self.views = [Starts(data, k, scaled, random) for scaled in scalings]
        self.bar = -inf  # a new start that scores under it is run on at once
        self.candidates: list[Candidate] = []
        self.best: dict[tuple[str, int], tuple[tuple[bool, float], Candidate]] = {}
        self.borrowings: set[tuple[str, int, float]] = set()
        self.clusterings: dict[tuple[int, int], Any] = {}

    def enter(self, name: str, k: int, *starts: Start) -> None:
        for start in starts:
            candidate = Candidate(self.data.source, name, k, self.rules).start(start)
            rank = candidate.rank(self.data.weight)
            if rank < (False, self.bar):  # a loose run may only have paused on a plateau
                candidate.advance(_CLOSE_GAIN / self.data.weight)
                rank = candidate.rank(self.data.weight)
            self.candidates.append(candidate)
            if (name, k) not in self.best or rank < self.best[name, k][0]:
                self.best[name, k] = rank, candidate

    def ranked(self) -> list[Candidate]:
        """Each pair's best."""
        return [candidate for _, candidate in sorted(self.best.values(), key=lambda it: it[0])]

    def fresh(self, name: str, k: int, turn: int) -> Start:
        starts, method = self.views[turn % len(self.views)], self.settings.init_params
        if method != "kmeans":
            return partial(starts.draw, method, k, name, self.settings.reg_covar)
        if (k, turn) not in self.clusterings:  # one serves every type
            self.clusterings = {key: it for key, it in self.clusterings.items() if key[0] == k}
            self.clusterings[k, turn] = starts.clusters(k, max_iter=25)
        return partial(
            starts.from_clusters, self.clusterings[k, turn], name, self.settings.reg_covar
        )

    def borrowed(self, name: str, k: int, size: int, among: int) -> list[Start]:
        """From the first of the best few fits of some size that this pair has not tried."""
        for donor in [it for it in self.ranked() if it.size == size][:among]:
            key = name, k, round(donor.score(self.data.weight), 0)
            if donor.run and (donor.kind, size) != (name, k) and key not in self.borrowings:
                self.borrowings.add(key)
                return [partial(self._adapted, donor.run.model, name, k)]
        return []

    def _adapted(self, donor: Model[Gaussians], name: str, k: int) -> Model[Gaussians]:
        blank, own = self.data.blank(name, self.settings.reg_covar), donor.family
        spreads = own.kind.as_matrices(own.covariances, *own.means.shape)
        prior, means, spreads = _resized(donor.prior, own.means, spreads, k, self.random)
        kind, squares = blank.family.kind, prior[:, None, None] * spreads
        squares = squares if kind.has_products else squares.diagonal(0, 1, 2)
        squares = squares.sum(axis=0, keepdims=True) if kind.is_shared else squares
        covariances = kind.estimate(prior, squares, blank.family.units)
        family = blank.family.floored(means, covariances, blank.family.floor * 1e-9, prior)
        return donor.with_shares(family, np.append(prior, donor.shares[len(donor.prior) :]))


def _resized(
    prior: Array, means: Array, spreads: Array, k: int, random: np.random.RandomState
) -> tuple[Array, Array, Array]:
    """Less a component, the smaller the likelier; or with one split in a random direction."""
    at = np.arange(len(prior))
    if k < len(prior):
        at = np.delete(at, (prior * random.uniform(0.3, 1, len(prior))).argmin())
    elif k > len(prior):
        at = np.append(at, (prior * random.uniform(0.3, 1, len(prior))).argmax())
    shares, means, spreads = prior[at] / np.bincount(at)[at], means[at], spreads[at]
    if k > len(prior):
        direction = random.standard_normal(means.shape[1]) / np.sqrt(spreads[-1].diagonal())
        shift = np.einsum("ij,j", spreads[-1], direction)
        shift *= 0.8 / np.sqrt(np.einsum("i,i", shift, direction))  # to each half's mean
        means[[at[-1], -1]] += shift, -shift
        spreads[[at[-1], -1]] -= np.outer(shift, shift)
    return shares * (prior.sum() / shares.sum()), means, spreads
