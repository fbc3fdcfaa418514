"""Search for a Gaussian mixture's number of components (its size) and its covariance type.

EM finds only local optima, so one start for each (type, size) pair could misjudge the pairs, and
many starts for each would be slow. The search spends its starts on the pairs that look best:

1. Every pair gets at least one fresh start, and a loose run of EM from it.
2. With `max_components="auto"`, larger sizes are added for as long as they find more groups, or a
   rough fit of the largest size shows that many groups are yet to be found.
3. The best pairs get more starts. Most are *borrowed*: the fit of another type, or of a size one
   larger or smaller, is adapted to the pair, because its components are often nearly right. On few
   rows this takes several rounds, and also reaches pairs that are not yet among the best.
4. `select` resumes EM for the candidates that could still win, and picks the winner.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from math import inf

import numpy as np

from ..._families.covariances import CHOICES, COVARIANCE_MODELS
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._feedback import Report, progress_bar
from .._candidate import Candidate, Rank, SearchRules
from .._selection import USUAL_MAX_COMPONENTS, Choice, select
from .._settings import GaussianSettings
from .moves import Components
from .starts import BRIEF_K_MEANS_ITER, GaussianStarts, Scaling, StartClusters, unit_free_scalings
from .training import Training

# With fewer rows than this, optima are many and starts are cheap, so the search is thorough.
_FEW_ROWS = 2000

# The effort of step 3 on few rows. Together, these four reach mclust's BIC on the crabs, wines and
# irises from every seed tried.
_N_ROUNDS = 3
_SIZES_PER_ROUND = 5  # the best sizes, whose fits are lent to other types
_TYPES_PER_ROUND = 8  # the best types, which borrow those fits
_PAIRS_PER_ROUND = 8  # the best pairs, which get more starts of their own

# On many rows there is one round, for this many pairs. A heuristic that limits the time.
_PAIRS_WITH_MANY_ROWS = 3
# In step 3, a new candidate that scores within this of the leader is resumed at once, because its
# loose run may only have paused on a plateau. A heuristic, in BIC's units.
_CLOSE_SCORE = 15
# Such a candidate runs until an iteration gains less than this over all the rows, in nats. It is
# the gain at which a fit with `tol="auto"` stops.
_CLOSE_TOTAL_GAIN = 2e-3

# Step 2 never passes this size. A heuristic that limits the time.
_MAX_AUTO_COMPONENTS = 32
# Step 2 looks back over this many sizes, so that one poor fit does not end it. A heuristic.
_RECENT_SIZES = 3
# Step 2 goes on while those sizes have gained this many nats a row. More groups gain far more, and
# a closer fit of the same groups gains less.
_GAIN_OF_MORE_GROUPS = 0.1
# If the rough fit of the largest size leads by this many nats a row, step 2 goes on until it is
# matched. It leads by more on a grid of 25 groups that are 6 deviations apart.
_LEAD_OF_MANY_GROUPS = 0.2
# The iterations of EM in that rough fit. Groups that are well apart need hardly any after k-means.
_ROUGH_ITER = 2

DrawStart = Callable[[], Model[Gaussians]]


def choose_size_and_type(
    settings: GaussianSettings, data: Training, sizes: range, random: np.random.RandomState
) -> Choice[Gaussians]:
    """Search the sizes and the covariance types that the settings allow, and return the best."""
    given = settings.weights_init, settings.means_init, settings.precisions_init
    if any(part is not None for part in given):
        raise ValueError("weights_init, means_init and precisions_init do not go with 'auto'.")
    types = CHOICES.get(settings.covariance_type, (settings.covariance_type,))
    if data.common_columns is not None:  # a regression asks for these, and needs matrices' slopes
        types = tuple(name for name in types if COVARIANCE_MODELS[name].has_products)
    pool = _CandidatePool(settings, data, types, sizes[-1], random)

    title = f"Choosing by {settings.criterion.upper()}"
    with progress_bar(settings.verbose, title, len(sizes) * len(types), "best") as report:
        for k in sizes:
            pool.try_size(k, report)

        if settings.n_components != "auto":
            max_components = 0  # the size was given, so no warning about it is due
        elif isinstance(settings.max_components, str):
            max_components = _MAX_AUTO_COMPONENTS
            pool.try_larger_sizes(report)
        else:
            max_components = settings.max_components

        for _ in range(_N_ROUNDS if pool.has_few_rows else 1):
            pool.refine()
        return select(pool.candidates, pool.n, max_components)


class _CandidatePool:
    """The candidates of one search so far, and the steps that add more."""

    def __init__(
        self,
        settings: GaussianSettings,
        data: Training,
        types: tuple[str, ...],
        largest_size: int,
        random: np.random.RandomState,
    ) -> None:
        self.settings = settings
        self.data = data
        self.types = types
        self.random = random
        self.rules = SearchRules.of(settings, accelerate=True)
        self.n = data.n_observations()
        self.has_few_rows = data.source.n_weighted_rows < _FEW_ROWS
        self.scalings = self._scalings_to_try()
        self.starts = GaussianStarts(
            data, largest_size, random, rescales=self.scalings != ["given"]
        )

        self.candidates: list[Candidate[Gaussians]] = []
        # The best candidate of each (type, size) pair, with its rank.
        self.best_of_pair: dict[tuple[str, int], tuple[Rank, Candidate[Gaussians]]] = {}
        # A new candidate that scores under this is resumed at once. None does before step 3.
        self.close_score = -inf
        # (type, size, the lender's rounded score) for every start that has been borrowed.
        self.borrowed: set[tuple[str, int, float]] = set()
        # The number of fresh starts that each size has had in step 3.
        self.n_extra_starts: Counter[int] = Counter()
        # The k-means clusterings of the latest size, by (size, number of the start).
        self.clusterings: dict[tuple[int, int], StartClusters] = {}

    def _scalings_to_try(self) -> list[Scaling]:
        """List the scalings of the columns that fresh starts take in turn, as none suits all."""
        if self.data.scales is not None or self.settings.standardize:  # the fit is free of units
            return unit_free_scalings(self.data)
        if self.has_few_rows or self.settings.n_init > 1:
            return ["given", *unit_free_scalings(self.data)]
        return ["given"]

    def try_size(self, k: int, report: Report) -> None:
        """Give every type its first starts with k components (step 1).

        On few rows, the types take the scalings in turn. If the types are few, each gets several
        starts, so that the scalings are still covered. On many rows, they share the same starts.
        """
        n_types = len(self.types)
        n_scalings = len(self.scalings) if self.has_few_rows or n_types == 1 else 1
        n_starts = max(self.settings.n_init, n_scalings // n_types) if k > 1 else 1
        for position, covariance_type in enumerate(self.types):
            first_number = position % n_scalings
            for start_number in range(first_number, first_number + n_starts):
                self._add_fresh(covariance_type, k, start_number)
            report(self._ranked()[0].score(self.n))

    def try_larger_sizes(self, report: Report) -> None:
        """Go past the usual sizes, for as long as there seem to be more groups (step 2).

        The latest sizes may gain nothing although many groups remain: if those are evenly spaced,
        each small size spreads its components over several. A rough fit of the largest size
        reveals that.
        """
        limit = min(_MAX_AUTO_COMPONENTS, self.data.source.n_weighted_rows)
        if limit <= USUAL_MAX_COMPONENTS:
            return
        nat_per_row = 2 * self.n  # in a score's units
        rough_score = self._rough_score(limit)
        rough_lead = self._best_score_up_to(USUAL_MAX_COMPONENTS) - rough_score
        has_many_groups = rough_lead >= _LEAD_OF_MANY_GROUPS * nat_per_row
        for k in range(USUAL_MAX_COMPONENTS + 1, limit + 1):
            best_score = self._best_score_up_to(k - 1)
            earlier_score = self._best_score_up_to(k - 1 - _RECENT_SIZES)
            # If all the earlier sizes collapsed, there is no gain to measure.
            recent_gain = earlier_score - best_score if earlier_score < inf else 0
            is_gaining = recent_gain >= _GAIN_OF_MORE_GROUPS * nat_per_row
            is_behind = has_many_groups and best_score > rough_score
            if not (is_gaining or is_behind):
                break
            self.try_size(k, report)

    def _best_score_up_to(self, size: int) -> float:
        """Return the best score of the fits that have at most this size, and have not collapsed."""
        scores = [
            rank.score
            for rank, candidate in self.best_of_pair.values()
            if candidate.n_components <= size and not rank.is_collapsed
        ]
        return min(scores, default=inf)

    def _rough_score(self, k: int) -> float:
        """Return the score of a very short fit of k components, or infinity if it collapses."""
        covariance_type = self._ranked()[0].covariance_type
        clusters = self.starts.k_means(k, self.scalings[0], BRIEF_K_MEANS_ITER)
        rules = self.rules._replace(max_iter=_ROUGH_ITER)
        rough: Candidate[Gaussians] = Candidate(self.data.source, covariance_type, k, rules)
        rough.start(partial(self.starts.from_clusters, clusters, covariance_type))
        if rough.rank(self.n).is_collapsed:
            rough = rough.widened(self.n) or rough
        rank = rough.rank(self.n)
        return inf if rank.is_collapsed else rank.score

    def refine(self) -> None:
        """Give the most promising pairs one round of further starts (step 3)."""
        self.close_score = self._ranked()[0].rank(self.n).score + _CLOSE_SCORE
        if self.has_few_rows:
            self._lend_to_neighbouring_sizes()
            self._lend_to_other_types()
        n_pairs = _PAIRS_PER_ROUND if self.has_few_rows else _PAIRS_WITH_MANY_ROWS
        for leader in self._ranked_mixtures()[:n_pairs]:
            covariance_type, k = leader.covariance_type, leader.n_components
            for lender_size in k, k + 1, k - 1:
                self._add_borrowed(covariance_type, k, lender_size, n_lenders=len(self.types))
            if self.has_few_rows:
                # Numbering on from beyond step 1's starts ensures a new clustering.
                self.n_extra_starts[k] += 1
                start_number = self.settings.n_init + len(self.scalings) + self.n_extra_starts[k]
                self._add_fresh(covariance_type, k, start_number)

    def _lend_to_neighbouring_sizes(self) -> None:
        """Start each size from the best fit of the size above, and then of the size below."""
        sizes = sorted({k for _, k in self.best_of_pair if k > 1})
        for lender_size, k in (*pairwise(reversed(sizes)), *pairwise(sizes)):
            best_type = self._ranked_of_size(lender_size)[0].covariance_type
            self._add_borrowed(best_type, k, lender_size, n_lenders=1)

    def _lend_to_other_types(self) -> None:
        """Start each of the best types from the best fit of each of the best sizes."""
        ranked = self._ranked_mixtures()
        sizes = list(dict.fromkeys(candidate.n_components for candidate in ranked))
        types = list(dict.fromkeys(candidate.covariance_type for candidate in ranked))
        for k, covariance_type in product(sizes[:_SIZES_PER_ROUND], types[:_TYPES_PER_ROUND]):
            self._add_borrowed(covariance_type, k, lender_size=k, n_lenders=1)

    def _add_fresh(self, covariance_type: str, k: int, start_number: int) -> None:
        """Add a candidate that starts as `init_params` says.

        `start_number` picks the scaling. Starts of one size that have the same number share one
        k-means clustering, whatever their types.
        """
        scaling = self.scalings[start_number % len(self.scalings)]
        method = self.settings.init_params
        if method != "kmeans":
            draw = partial(self.starts.draw, method, k, covariance_type, scaling)
            self._add(covariance_type, k, draw)
            return
        if (k, start_number) not in self.clusterings:
            # A clustering has a label for every row, so those of other sizes are dropped.
            self.clusterings = {key: kept for key, kept in self.clusterings.items() if key[0] == k}
            self.clusterings[k, start_number] = self.starts.k_means(k, scaling, BRIEF_K_MEANS_ITER)
        clusters = self.clusterings[k, start_number]
        self._add(covariance_type, k, partial(self.starts.from_clusters, clusters, covariance_type))

    def _add_borrowed(self, covariance_type: str, k: int, lender_size: int, n_lenders: int) -> None:
        """Add a candidate that starts from another pair's fit, if one is left to try.

        The lender is the first of the `n_lenders` best fits of `lender_size` components that this
        pair has not borrowed yet. Fits whose scores round alike count as the same fit.
        """
        for lender in self._ranked_of_size(lender_size)[:n_lenders]:
            is_same_pair = lender.covariance_type == covariance_type and lender_size == k
            # A difference of scores, unlike a score, does not depend on the columns' units.
            relative_score = lender.score(self.n) - self.candidates[0].score(self.n)
            loan = covariance_type, k, round(relative_score, 0)
            if lender.run is None or is_same_pair or loan in self.borrowed:
                continue
            self.borrowed.add(loan)
            draw = partial(self._adapt, lender.run.model, covariance_type, k)
            self._add(covariance_type, k, draw)
            return

    def _adapt(self, lender: Model[Gaussians], covariance_type: str, k: int) -> Model[Gaussians]:
        """Turn a fit into a start of this type and size, by dropping or splitting a component."""
        components = Components.of(lender).resized(k, self.random)
        return components.as_start(self.data, covariance_type, lender)

    def _add(self, covariance_type: str, k: int, draw_start: DrawStart) -> None:
        """Run a new candidate loosely, and note whether it is its pair's best."""
        candidate: Candidate[Gaussians] = Candidate(
            self.data.source, covariance_type, k, self.rules
        )
        rank = candidate.start(draw_start).rank(self.n)
        if not rank.is_collapsed and rank.score < self.close_score:
            candidate.resume(_CLOSE_TOTAL_GAIN / self.n)
            rank = candidate.rank(self.n)
        self.candidates.append(candidate)
        pair = covariance_type, k
        if pair not in self.best_of_pair or rank < self.best_of_pair[pair][0]:
            self.best_of_pair[pair] = rank, candidate

    def _ranked(self) -> list[Candidate[Gaussians]]:
        """List each pair's best candidate, from the best rank down."""
        entries = sorted(self.best_of_pair.values(), key=lambda entry: entry[0])
        return [candidate for _, candidate in entries]

    def _ranked_mixtures(self) -> list[Candidate[Gaussians]]:
        """List the ranked candidates except single Gaussians, which more starts cannot improve."""
        return [candidate for candidate in self._ranked() if candidate.n_components > 1]

    def _ranked_of_size(self, k: int) -> list[Candidate[Gaussians]]:
        """List the ranked candidates that have k components."""
        return [candidate for candidate in self._ranked() if candidate.n_components == k]
