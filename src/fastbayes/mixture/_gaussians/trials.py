"""Find the default start of a Gaussian mixture: the best of a few brief runs on a sample.

No one scaling of the columns suits all data, so each trial run starts from k-means in another. The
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
from .._base import row_weights
from .._candidate import Candidate, Rank, SearchRules
from .far_rows import HANDFUL, Extremes, FarLimits, rows_beyond
from .moves import split_and_merge_moves
from .starts import BRIEF_K_MEANS_ITER, GaussianStarts, Scaling, unit_free_scalings
from .training import Training

# The sample is as large as the most demanding of these three heuristics asks. A larger one would
# rank the trials more surely, and cost more.
_MIN_SAMPLED_ROWS = 3000
_ROWS_PER_COMPONENT = 200
_ROWS_PER_NEEDED_ROW = 10  # for each row that a component's covariance needs

# The number of trial runs: one for each scaling that is free of units.
_N_TRIALS = 3
# The rules of a trial run. Its 20 iterations are a heuristic: enough to rank the starts.
_BRIEF = SearchRules(max_iter=20, min_tol=0, max_tol=np.inf, criterion="bic")
# A later trial must lower BIC by this much. Runs that reach one optimum may number its components
# differently, and rounding should not decide among them.
_TIE_MARGIN = 0.1
# Wider rows get no moves, because a move needs whole matrices and their eigenvectors.
_MAX_COLUMNS_FOR_MOVES = 64
# The splits that are tried with each merge. A heuristic that limits the time.
_SPLITS_TRIED = 3
# A move must lower BIC by this much, which is "very strong" evidence (Kass and Raftery, 1995).
_MIN_GAIN_OF_A_MOVE = 10
# It must also lower BIC by this much for each parameter. By fitting noise, moves on 40 columns
# gained up to 0.08 for each.
_MIN_GAIN_PER_PARAMETER = 0.25


def best_trial(
    data: Training, k: int, covariance_type: str, random: np.random.RandomState
) -> Model[Gaussians]:
    """Return the model of the best trial run, after any moves that improve it."""
    n_columns = data.source.n_columns
    needed_rows = COVARIANCE_MODELS[covariance_type].fewest_rows(n_columns)
    rows_per_component = max(_ROWS_PER_COMPONENT, _ROWS_PER_NEEDED_ROW * needed_rows)
    n_rows = max(_MIN_SAMPLED_ROWS, k * rows_per_component)
    if data.source.n_weighted_rows > 2 * n_rows:
        data = data._replace(source=_sample_with_far_rows(data, n_rows, random))

    starts = GaussianStarts(data, k, random, rescales=True)
    trials = []
    for scaling in islice(cycle(_scalings_for(data, covariance_type)), _N_TRIALS):
        clusters = starts.k_means(k, scaling, BRIEF_K_MEANS_ITER)
        starts.scaled_copies.clear()  # each is a copy of the rows, and is seldom needed again
        trial: Candidate[Gaussians] = Candidate(data.source, covariance_type, k, _BRIEF)
        trials.append(trial.start(partial(starts.from_clusters, clusters, covariance_type)))

    n = data.source.n_weighted_rows
    best = trials[0]
    for trial in trials[1:]:
        rank = trial.rank(n)
        if Rank(rank.is_collapsed, rank.score + _TIE_MARGIN) < best.rank(n):
            best = trial
    if best.run is None:  # every run has failed, so the fit gets a plain start and reports why
        return starts.from_clusters(clusters, covariance_type)

    # A move merges two components and splits a third.
    if k >= 3 and n_columns <= _MAX_COLUMNS_FOR_MOVES and data.common_columns is None:
        rows = data.source.sample(2 * n_rows, random)
        for _ in range(k):
            moved = _find_better_move(data, rows, best)
            if moved is None:
                break
            best = moved
    assert best.run is not None
    return best.run.model


def _find_better_move(
    data: Training, rows: Block, best: Candidate[Gaussians]
) -> Candidate[Gaussians] | None:
    """Return the first split-and-merge move whose brief run clearly beats the best, or None."""
    assert best.run is not None
    model, covariance_type = best.run.model, best.covariance_type
    n = data.source.n_weighted_rows
    min_gain = _MIN_GAIN_OF_A_MOVE + _MIN_GAIN_PER_PARAMETER * model.n_parameters
    with suppress(CollapseError):
        for components in islice(split_and_merge_moves(data, rows, model), _SPLITS_TRIED):
            trial: Candidate[Gaussians] = Candidate(
                data.source, covariance_type, best.n_components, _BRIEF
            )
            rank = trial.start(partial(components.as_start, data, covariance_type, model)).rank(n)
            if not rank.is_collapsed and Rank(False, rank.score + min_gain) < best.rank(n):
                return trial
    return None


def _scalings_for(data: Training, covariance_type: str) -> list[Scaling]:
    """List the scalings in which k-means finds clusters that this type could fit."""
    if data.overall is None and covariance_type in SPHERICAL:
        return ["given"]
    scalings = unit_free_scalings(data)
    if not COVARIANCE_MODELS[covariance_type].has_products:
        scalings = [scaling for scaling in scalings if scaling != "whitened"]
    return scalings


def _sample_with_far_rows(data: Training, n_rows: int, random: np.random.RandomState) -> Block:
    """Sample random rows, and add some of any group so small and far off that they miss it."""
    source = data.source
    sample = source.sample(n_rows, random)
    lows, highs = Extremes.of(sample).range_without(HANDFUL)
    limits = FarLimits.around(lows, highs, n_widths=1)
    if data.ranges is None or not limits.far_values(data.ranges).any():
        return sample
    all_far = rows_beyond(source, limits)
    if not all_far.n_rows:
        return sample
    near = sample.subset(~limits.far_rows(np.asarray(sample.X)))
    far = all_far.sample(n_rows // 10, random)
    # Together, the far rows keep the weight that they would have on average in a random sample.
    factor = n_rows / source.n_weighted_rows * all_far.n_rows / far.n_rows
    return joined([near, replace(far, weights=factor * row_weights(far))], source.n_threads)
