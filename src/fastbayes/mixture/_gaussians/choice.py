"""The candidates among which a Gaussian mixture's size and type are chosen.

Every pair of a size and a type gets a start. The best pairs then get more: fresh ones, and the best
fits of other types and of neighbouring sizes, whose components are often nearly right.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from math import inf
from typing import Any

import numpy as np

from ..._families.covariances import CHOICES, COVARIANCE_MODELS
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._feedback import Report, progress_bar
from .._selection import USUAL_MOST_COMPONENTS, Candidate, Choice, Rules, select
from .moves import Components
from .starts import Starts, View, unit_free_views
from .training import Training

_FEW_ROWS = 2000  # below this, optima are many and starts are cheap
# With few rows. These reach mclust's BIC on the crabs, wines and irises from every seed tried.
_ROUNDS, _SIZES_IN_A_ROUND, _TYPES_IN_A_ROUND, _PAIRS_IN_A_ROUND = 3, 5, 8, 8
_PAIRS_WITH_MANY_ROWS = 3
_CLOSE_SCORE, _CLOSE_GAIN = 15, 2e-3
# With `max_components="auto"`, sizes past the usual ones are tried for as long as the last three
# have gained so many nats a row. More groups gain far more, and a closer fit of the same ones less.
_MOST_COMPONENTS, _GAIN_OF_MORE_GROUPS = 32, 0.1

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
            field.try_size(k, names, report)
        most = settings.max_components if settings.n_components == "auto" else 0
        if most == "auto":
            most = _MOST_COMPONENTS
            for k in range(USUAL_MOST_COMPONENTS + 1, min(most, data.source.n_weighted_rows) + 1):
                if field.gain_since(k - 4) < _GAIN_OF_MORE_GROUPS:
                    break
                field.try_size(k, names, report)
        for _ in range(n_rounds):
            field.bar = field.ranked()[0].rank(field.n)[1] + _CLOSE_SCORE
            if are_few:
                field.spread_to_neighbouring_sizes()
                field.spread_to_other_types()
            for leader in [it for it in field.ranked() if it.size > 1][:n_pairs]:
                name, k = leader.kind, leader.size
                for size in k, k + 1, k - 1:
                    field.enter(name, k, *field.borrowed(name, k, size, among=len(names)))
                if are_few:
                    field.enter(name, k, field.fresh(name, k, field.next_turn(k)))
        return select(field.candidates, field.n, most, lambda _: None)


class _Field:
    def __init__(
        self, settings: Any, data: Training, k: int, are_few: bool, random: np.random.RandomState
    ) -> None:
        self.settings, self.data, self.random = settings, data, random
        self.rules = Rules.of(settings)._replace(accelerate=True)
        self.n, self.are_few = data.n_observations(), are_few
        # No one view suits all data, so starts take turns.
        self.views: list[View] = unit_free_views(data)
        if data.scales is None and not settings.standardize:
            self.views = ["given", *self.views] if are_few or settings.n_init > 1 else ["given"]
        self.starts = Starts(data, k, self.views != ["given"], random)
        self.bar = -inf  # a new start that scores under it is run on at once
        self.candidates: list[Candidate] = []
        self.best: dict[tuple[str, int], tuple[tuple[bool, float], Candidate]] = {}
        self.borrowings: set[tuple[str, int, float]] = set()
        self.n_later_turns: Counter[int] = Counter()
        self.clusterings: dict[tuple[int, int], Any] = {}

    def try_size(self, k: int, names: tuple[str, ...], report: Report) -> None:
        """Give every type its first starts. Where the types are few, each gets every view."""
        n_views = len(self.views) if self.are_few or len(names) == 1 else 1
        n_turns = max(self.settings.n_init, n_views // len(names)) if k > 1 else 1
        for at, name in enumerate(names):
            for turn in range(n_turns):
                self.enter(name, k, self.fresh(name, k, turn + at % n_views))
            report(self.ranked()[0].score(self.n))

    def spread_to_neighbouring_sizes(self) -> None:
        """Start each size from the best fit of the size above, and then of the one below."""
        sizes = sorted({k for _, k in self.best if k > 1})
        downward = zip(sizes[::-1], sizes[-2::-1], strict=False)
        for size, k in (*downward, *pairwise(sizes)):
            name = next(it.kind for it in self.ranked() if it.size == size)
            self.enter(name, k, *self.borrowed(name, k, size, among=1))

    def spread_to_other_types(self) -> None:
        """Start the better types from the best fit of each of the better sizes."""
        ranked = [it for it in self.ranked() if it.size > 1]
        sizes = list(dict.fromkeys(it.size for it in ranked))[:_SIZES_IN_A_ROUND]
        names = list(dict.fromkeys(it.kind for it in ranked))[:_TYPES_IN_A_ROUND]
        for k, name in product(sizes, names):
            self.enter(name, k, *self.borrowed(name, k, k, among=1))

    def gain_since(self, size: int) -> float:
        """By the criterion, what a row has gained from the sizes above this one."""
        ranks = [(k, rank) for (_, k), (rank, _) in self.best.items() if not rank[0]]
        before = min((score for k, (_, score) in ranks if k <= size), default=-inf)
        return (before - min((score for _, (_, score) in ranks), default=inf)) / (2 * self.n)

    def enter(self, name: str, k: int, *starts: Start) -> None:
        for start in starts:
            candidate = Candidate(self.data.source, name, k, self.rules).start(start)
            rank = candidate.rank(self.n)
            if rank < (False, self.bar):  # a loose run may only have paused on a plateau
                candidate.advance(_CLOSE_GAIN / self.n)
                rank = candidate.rank(self.n)
            self.candidates.append(candidate)
            if (name, k) not in self.best or rank < self.best[name, k][0]:
                self.best[name, k] = rank, candidate

    def ranked(self) -> list[Candidate]:
        """Each pair's best."""
        return [candidate for _, candidate in sorted(self.best.values(), key=lambda it: it[0])]

    def fresh(self, name: str, k: int, turn: int) -> Start:
        view, method = self.views[turn % len(self.views)], self.settings.init_params
        if method != "kmeans":
            return partial(self.starts.draw, method, k, name, view)
        if (k, turn) not in self.clusterings:  # one serves every type
            self.clusterings = {key: it for key, it in self.clusterings.items() if key[0] == k}
            self.clusterings[k, turn] = self.starts.clusters(k, view, max_iter=25)
        return partial(self.starts.from_clusters, self.clusterings[k, turn], name)

    def next_turn(self, k: int) -> int:
        """One that no start of this size has had."""
        self.n_later_turns[k] += 1
        return self.settings.n_init + len(self.views) + self.n_later_turns[k]

    def borrowed(self, name: str, k: int, size: int, among: int) -> list[Start]:
        """From the first of the best few fits of some size that this pair has not tried."""
        for donor in [it for it in self.ranked() if it.size == size][:among]:
            key = name, k, round(donor.score(self.n) - self.candidates[0].score(self.n), 0)
            if donor.run and (donor.kind, size) != (name, k) and key not in self.borrowings:
                self.borrowings.add(key)
                return [partial(self._adapted, donor.run.model, name, k)]
        return []

    def _adapted(self, donor: Model[Gaussians], name: str, k: int) -> Model[Gaussians]:
        return Components.of(donor).resized(k, self.random).as_start(self.data, name, donor)
