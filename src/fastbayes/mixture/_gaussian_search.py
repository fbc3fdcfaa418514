"""Find a Gaussian mixture: the best of several starts, or of several sizes and types."""

from collections.abc import Iterator
from functools import partial
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from .._arguments import finite_array
from .._em import Run, expectation_maximisation
from .._families.covariances import COVARIANCE_NAMES
from .._families.model import Model
from .._families.multivariate import Gaussians
from .._progress import progress_bar
from .._random import generator_for
from .._record import derived
from .._types import Array
from ._gaussian_starts import Starts
from ._gaussian_state import spread_from
from ._gaussian_steps import Data, GaussianSteps, Mixed
from ._selection import Candidate, select

if TYPE_CHECKING:
    from ._gaussian import GaussianMixture

_ROWS_FOR_MORE_STARTS = 2000  # below this, optima are many and starts are cheap


class Search:
    def __init__(self, settings: "GaussianMixture", data: Data, sizes: range) -> None:
        self.settings, self.data, self.sizes = settings, data, sizes
        self.random = generator_for(settings.random_state)
        chosen = settings.covariance_type
        names = COVARIANCE_NAMES if chosen == "auto" else [chosen]
        self.all_steps = [GaussianSteps(data, name, settings.reg_covar) for name in names]

    @derived
    def starts(self) -> Starts:
        return Starts(self.data, self.sizes[-1], self.settings.standardize, self.random)

    def run(self, start: Mixed, title: str, bound: float = -inf) -> Run[Mixed]:
        s = self.settings
        with progress_bar(
            s.verbose, title, s.max_iter, "log-likelihood", s.verbose_interval
        ) as bar:
            return expectation_maximisation(
                self.all_steps[0].step, start, s.max_iter, s.tol, bar, bound
            )

    def best_start(self) -> Run[Mixed]:
        n_init = self.settings.n_init
        runs = (self.run(self._start(), f"EM, start {at + 1} of {n_init}") for at in range(n_init))
        if not self.settings.max_iter:  # with nothing to compare, scikit-learn keeps the last start
            return list(runs)[-1]
        return max(runs, key=lambda run: run.lower_bound)

    def best_model(self) -> tuple[Run[Mixed], Array]:
        s = self.settings
        if any(given is not None for given in (s.weights_init, s.means_init, s.precisions_init)):
            raise ValueError("weights_init, means_init and precisions_init do not go with 'auto'.")
        candidates = list(self._candidates())
        with progress_bar(s.verbose, "Choosing by BIC", len(candidates), "best BIC") as report:
            return select(candidates, self.data.weight, s.tol, report)

    def _candidates(self) -> Iterator[Candidate]:
        s = self.settings
        n_starts = max(s.n_init, 4 if self.all_steps[0].n_rows < _ROWS_FOR_MORE_STARTS else 1)
        # Neither the user's units nor standard ones suit all data, so starts take turns.
        views = [self.starts]
        if not s.standardize and n_starts > 1:
            views.append(Starts(self.data, self.sizes[-1], True, self.random))
        for k in self.sizes:
            for at in range(n_starts if k > 1 else 1):
                starts = views[at % len(views)]
                draw = partial(starts.draw, s.init_params, k)
                if s.init_params == "kmeans":  # one clustering serves every type
                    draw = partial(starts.from_clusters, starts.clusters(k, max_iter=25))
                for steps in self.all_steps:
                    yield Candidate.started(steps, k, partial(draw, steps))

    def _start(self) -> Mixed:
        s, steps = self.settings, self.all_steps[0]
        k, d = self.sizes[0], steps.source.n_columns
        weights = means = spread = None
        if s.weights_init is not None:
            weights = finite_array(s.weights_init, "weights_init", (k,))
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
                raise ValueError(f"'weights_init' should be at least 0 and sum to 1: {weights}.")
        if s.means_init is not None:
            means = finite_array(s.means_init, "means_init", (k, d))
        if s.precisions_init is not None:
            given = np.asarray(s.precisions_init)
            if steps.stored_type != steps.covariance_type and np.shape(given) == (k,):
                given = np.outer(given, np.ones(d))
            given = finite_array(given, "precisions_init", steps.kind.shape(k, d))
            spread = spread_from(steps.kind, "precisions_init", given)
        if weights is None or means is None or spread is None:
            drawn = self.starts.draw(s.init_params, k, steps)
            weights = drawn.prior if weights is None else weights
            means = drawn.family.means if means is None else means
            spread = spread or (drawn.family.covariances, drawn.family.roots)
        return Model(Gaussians(steps.stored_type, means, *spread), weights, steps.single)
