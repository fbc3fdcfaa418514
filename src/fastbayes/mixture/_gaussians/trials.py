"""The default start of a Gaussian mixture: the best of a few brief runs on a sample.

No one scaling of the columns suits all data, so each run starts from k-means in another view. The
best is then improved by splitting and merging its components.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np

from ..._families.covariances import COVARIANCE_MODELS, SPHERICAL
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._parallel import Block, joined
from ...exceptions import CollapseError
from .._selection import Candidate, Rules
from .far_rows import HANDFUL, Extremes, Fences, rows_beyond
from .moves import split_and_merged
from .starts import Starts, View, unit_free_views
from .training import Training

_FEWEST_ROWS, _ROWS_PER_COMPONENT, _ROWS_PER_COVARIANCE_ROW = 3000, 200, 10
_N_TRIALS, _K_MEANS_STEPS = 3, 25
_MOST_COLUMNS_FOR_MOVES = 64  # A move needs whole matrices, and their eigenvectors.
_SPLITS_TRIED = 3
# In BIC's units. By fitting noise, moves on 40 columns gained up to 0.08 for each parameter.
_LEAST_GAIN_OF_A_MOVE, _LEAST_GAIN_OF_A_PARAMETER = 10, 0.25
_BRIEF = Rules(max_iter=20, least_tol=0, most_tol=np.inf, criterion="bic")


def best_trial(
    data: Training, k: int, covariance_type: str, random: np.random.RandomState
) -> Model[Gaussians]:
    """The likeliest of the runs, of those that have not collapsed if there are any."""
    fewest = COVARIANCE_MODELS[covariance_type].fewest_rows(data.source.n_columns)
    n_rows = max(_FEWEST_ROWS, k * max(_ROWS_PER_COMPONENT, _ROWS_PER_COVARIANCE_ROW * fewest))
    on_sample = data
    if data.source.n_weighted_rows > 2 * n_rows:
        on_sample = data._replace(source=_sample(data, n_rows, random))

    starts, trials = Starts(on_sample, k, True, random), []
    for view in islice(cycle(_views(data, covariance_type)), _N_TRIALS):
        clusters = starts.clusters(k, view, _K_MEANS_STEPS)
        starts.views.clear()  # each is a copy of the rows, and is seldom needed again
        start = partial(starts.from_clusters, clusters, covariance_type)
        trials.append(Candidate(on_sample.source, covariance_type, k, _BRIEF).start(start))
    # Runs that reach one optimum may number its components differently. The first is kept, so
    # that rounding does not decide among them.
    n = on_sample.source.n_weighted_rows
    best = trials[0]
    for trial in trials[1:]:
        collapsed, score = trial.rank(n)
        best = trial if (collapsed, score + 0.1) < best.rank(n) else best
    if best.run is None:  # every run has failed, and the fit is to say why
        return start()
    if k < 3 or data.source.n_columns > _MOST_COLUMNS_FOR_MOVES or data.common is not None:
        return best.run.model
    rows = on_sample.source.sample(2 * n_rows, random)
    for _ in range(k):
        moved = _better_move(on_sample, rows, best)
        if moved is None:
            break
        best = moved
    assert best.run is not None
    return best.run.model


def _better_move(data: Training, rows: Block, best: Candidate) -> Candidate | None:
    assert best.run is not None
    model, n = best.run.model, data.source.n_weighted_rows
    least_gain = _LEAST_GAIN_OF_A_MOVE + _LEAST_GAIN_OF_A_PARAMETER * model.n_parameters
    with suppress(CollapseError):
        for components in islice(split_and_merged(data, rows, model), _SPLITS_TRIED):
            start = partial(components.as_start, data, best.kind, model)
            trial = Candidate(data.source, best.kind, best.size, _BRIEF).start(start)
            collapsed, score = trial.rank(n)
            if not collapsed and (False, score + least_gain) < best.rank(n):
                return trial
    return None


def _views(data: Training, covariance_type: str) -> list[View]:
    if data.overall is None and covariance_type in SPHERICAL:
        return ["given"]
    views = unit_free_views(data)
    if not COVARIANCE_MODELS[covariance_type].has_products:
        views = [view for view in views if view != "whitened"]
    return views


def _sample(data: Training, n_rows: int, random: np.random.RandomState) -> Block:
    """Random rows, and some of any group so small and so far off that they would miss it."""
    source, sample = data.source, data.source.sample(n_rows, random)
    fences = Fences.around(*Extremes.of(sample).range_without(HANDFUL), n_widths=1)
    if data.ranges is None or not fences.are_crossed(data.ranges).any():
        return sample
    beyond = rows_beyond(source, fences)
    if not beyond.n_rows:
        return sample
    is_inside = ~fences.exclude(np.asarray(sample.X))
    far = beyond.sample(n_rows // 10, random)
    # Each keeps the weight that it would have, on average, in a random sample.
    share = n_rows / source.n_weighted_rows * beyond.n_rows / far.n_rows
    weights = share * (np.ones(far.n_rows) if far.weights is None else far.weights)
    return joined([sample.subset(is_inside), replace(far, weights=weights)], source.n_threads)
