"""How far to trust a text's evidence, from how it fares on training texts that are left out."""

from dataclasses import replace
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from .._kernels import float64
from .._record import AMOUNT, FINITE, Record, saved
from .._types import Array
from .leave_one_out import HeldOutScores

# A text with so many known terms gets half of the shifts. The default model did equally well from
# 0.2 to 20, and the Bernoulli and tf-idf ones lost up to 5% above 1.
_SHIFT_LENGTH = 1.0
# The priors of log trust, damping and flattening, which decide only where there are few texts.
# The means are about the medians of what seven public sets give.
_USUAL_TRUST, _USUAL_DAMPING = 4.0, 0.75
_VARIANCES, _SHIFT_VARIANCE = np.array([1.0, 0.1, 0.25]), 2.0
_PRECISIONS = np.diag(1 / _VARIANCES)
_LOWEST, _HIGHEST = np.array([-100, -3, 0]), np.array([100, 3, 1])
# A complement model's large margins are less sure than their size says, so they are flattened.
_LEAST_SPREAD = 0.3  # of the median spread
_MOST_STEPS, _LEAST_GAIN = 30, 2  # the gain is in nats, over all texts
_MOST_OVER_PROMISE = 2  # All the later steps seldom gain more than the next one promises.
_LEAST_SHARE = 0.25  # of its present share of the texts, that a class had when it was a rival


class Trust(Record):
    """A class's score for a text of length L is

        log prior + shift · L / (L + shift length) + factor · evidence,
        factor = trust · (1 + L)^-damping · (least spread + the evidence's spread)^-flattening.

    With a shift length above 0, a text without known terms gets the prior.
    """

    shifts: Array = saved("class_shifts", "k", within=FINITE)
    trust: float = saved("trust", within=(0, 1e100), default=1.0)
    damping: float = saved("damping", within=(-5, 5), default=0.5)
    least_spread: float = saved("least_spread", within=(1e-9, 1e100), default=1.0)
    flattening: float = saved("flattening", within=(0, 1), default=0.0)
    shift_length: float = saved("shift_length", within=AMOUNT, default=0.0)

    @property
    def numbers(self) -> tuple[float, float, float, float, float]:
        return self.trust, self.damping, self.least_spread, self.flattening, self.shift_length

    def over(self, positions: Array) -> "Trust":
        """For other classes, by their positions among these. -1 is a new one."""
        return replace(self, shifts=np.where(positions < 0, 0, self.shifts[positions]))


def fitted_trust(
    scores: HeldOutScores, class_count: Array, flattens: bool, usual_alpha: int
) -> tuple[int, Trust]:
    """The place of the best of the scores' alphas, and the most probable calibration under it.

    It walks from the usual alpha toward smaller or larger ones, for as long as the loss falls.
    """
    has_texts = class_count > 0
    if not has_texts.all():  # a class that is only declared has no say
        own_scores = scores.over(np.flatnonzero(has_texts))
        best_alpha, trust = fitted_trust(own_scores, class_count[has_texts], flattens, usual_alpha)
        return best_alpha, trust.over(np.where(has_texts, np.cumsum(has_texts) - 1, -1))

    contests = _Contests.of(scores, class_count)
    if contests is None:
        shifts = np.zeros(len(class_count))
        return usual_alpha, Trust(shifts, _USUAL_TRUST, _USUAL_DAMPING, shift_length=_SHIFT_LENGTH)
    best_alpha, best = usual_alpha, _Loss(contests, usual_alpha, flattens)
    lowest = best.minimum()
    for direction in -1, 1:
        while 0 <= best_alpha + direction < scores.evidence.shape[1]:
            trial = _Loss(contests, best_alpha + direction, flattens)
            point = trial.minimum(lowest.moves, to_beat=lowest.loss)
            if point.loss > lowest.loss - 1:  # a gain of under a nat may be chance
                break
            best_alpha, best, lowest = best_alpha + direction, trial, point
        if best_alpha != usual_alpha:
            break
    return best_alpha, best.trust_at(lowest.moves)


class _Contests(NamedTuple):
    """The sampled texts that say something of the present model, each against its rival classes."""

    evidence: Array  # texts × alphas × classes
    log_priors: Array  # texts × classes, with -inf where a class is no rival; or one line for all
    labels: Array
    lengths: Array
    weights: Array

    @staticmethod
    @np.errstate(divide="ignore")
    def of(scores: HeldOutScores, class_count: Array) -> "_Contests | None":
        k, prior = len(class_count), class_count / class_count.sum()
        sizes = scores.class_counts.sum(axis=1, dtype=np.float64)
        # A text counts once however many copies it has, and less if its model was of another size.
        growth = np.maximum(sizes, 1e-30) / class_count.sum()
        freshness = np.minimum(growth, 1 / growth)
        weights = freshness**2 * np.minimum(scores.weights / usual_weight(scores.weights), 1)
        is_rival = _rivals(scores, sizes[:, None] * prior, weights)
        (used,) = (is_rival.sum(axis=1) > 1).nonzero()
        if not (len(used) and scores.lengths[used].any()):
            return None

        # The classes were sampled equally. They weigh as in the model, and together as much as
        # Kish's effective number of texts. Scores that are all old leave more to the priors.
        labels, weights = scores.labels[used], np.maximum(weights[used], 1e-100)
        weights *= prior[labels] / np.bincount(labels, weights, k)[labels]
        weights *= weights.sum() / np.square(weights).sum() * freshness[used].max()
        log_priors = np.log(prior)[None]
        if is_rival.all():
            return _Contests(scores.evidence, log_priors, labels, scores.lengths, weights)
        log_priors = np.where(is_rival[used], log_priors, -inf)
        return _Contests(scores.evidence[used], log_priors, labels, scores.lengths[used], weights)


def usual_weight(weights: Array) -> float:
    """The median weight of some distinct texts, which is what one text counts as."""
    return float(np.sort(weights)[len(weights) // 2]) if len(weights) else 1.0


def _rivals(scores: HeldOutScores, fair_counts: Array, weights: Array) -> Array:
    """By text, the classes that its model knew well enough for its scores to hold today.

    If texts come sorted by class, those of the second meet the first class, but not the reverse.
    Fitted to them, the shifts would favour the second without end. So two classes are rivals only
    where the texts of both have met the other.
    """
    is_known = scores.class_counts > _LEAST_SHARE * fair_counts
    is_known &= is_known[np.arange(len(is_known)), scores.labels, None]
    if is_known.all():
        return is_known
    present, firsts, places, _ = np.unique_all(scores.labels)
    met = np.add.reduceat(is_known[:, present] * weights[:, None], firsts)
    has_met = met > met.diagonal()[:, None] / 2
    is_known[:, present] &= (has_met & has_met.T)[places]
    return is_known


class _Point(NamedTuple):
    moves: Array  # from the priors' means: log trust, damping, flattening, and each class's shift
    loss: float
    step: Array  # toward the minimum
    promise: float  # what the step would gain, were the loss quadratic


class _Loss:
    """The labels' negative log-posterior under one alpha, as a function of the calibration.

    log factor = (log trust, damping, flattening) · traits. The traits are centred, so that the
    three hardly interact.
    """

    def __init__(self, contests: _Contests, alpha: int, flattens: bool) -> None:
        evidence, self.k = contests.evidence[:, alpha], contests.evidence.shape[2]
        labels, lengths, weights = contests.labels, contests.lengths, contests.weights
        means = np.einsum("ic->i", evidence) / self.k
        squares = np.einsum("ic,ic->i", evidence, evidence) / self.k
        spreads = np.sqrt(np.maximum(squares - means**2, 0), dtype=np.float64)
        self.least_spread, self.traits = 1.0, np.zeros((3, len(labels)))
        self.traits[1] = -np.log1p(lengths)
        if flattens:
            self.least_spread = max(_LEAST_SPREAD * float(np.median(spreads)), 1e-9)
            self.traits[2] = -np.log(self.least_spread + spreads)
        self.centres = self.traits.mean(axis=1)
        self.traits -= self.centres[:, None]
        self.traits[0] = 1

        # The variants and weightings give evidence on very different scales. The prior's mean is
        # the trust that spreads a typical text's scores by 2.
        typical = np.sqrt(np.mean(np.square(spreads * np.exp(_USUAL_DAMPING * self.traits[1]))))
        self.usual = np.array([log(2 / typical) if typical > 1e-9 else 0, _USUAL_DAMPING, 0])
        self.has_terms = lengths > 0
        shift_shares = lengths / (lengths + _SHIFT_LENGTH)
        self.observed = np.bincount(labels, weights * shift_shares, self.k)
        self.kernel = float64.CalibrationLoss(evidence, contests.log_priors, shift_shares, weights)

    def minimum(self, start: Array | None = None, to_beat: float = inf) -> _Point:
        """By Fisher scoring. A step that raises the loss is halved. It gives up early if it is
        unlikely to get under `to_beat`."""
        best = self.at(np.zeros(3 + self.k) if start is None else start)
        step = best.step
        for _ in range(_MOST_STEPS):
            if best.loss - _MOST_OVER_PROMISE * best.promise > to_beat:
                break
            moves = best.moves + step / max(1, np.abs(step).max() / 2, np.abs(step[:3]).max())
            moves[:3] = (self.usual + moves[:3]).clip(_LOWEST, _HIGHEST) - self.usual
            if best.promise < _LEAST_GAIN:  # so short a step needs no check
                return best._replace(moves=moves, loss=best.loss - best.promise)
            trial = self.at(moves)
            gain = best.loss - trial.loss
            best, step = (trial, trial.step) if gain > 0 else (best, (moves - best.moves) / 2)
            if abs(gain) < _LEAST_GAIN:
                break
        return best

    def at(self, moves: Array) -> _Point:
        scaling, shifts = moves[:3], moves[3:]
        log_factors = np.einsum("t,ti->i", self.usual + scaling, self.traits)
        factors = np.exp(np.minimum(log_factors, 100)) * self.has_terms
        total, (means, variances), (expected, bends) = self.kernel.sums(factors, shifts)
        scaling_pulls, shift_pulls = scaling / _VARIANCES, shifts / _SHIFT_VARIANCE
        loss = total + (scaling * scaling_pulls).sum() / 2
        loss += (shifts * (shift_pulls / 2 - self.observed)).sum()

        # By a text's log factor, the slope and curvature are the mean and variance of its margins.
        gradient = np.einsum("ti,i->t", self.traits, means) + scaling_pulls
        curvature = np.einsum("ti,ui->tu", self.traits * variances, self.traits) + _PRECISIONS
        scaling_step = np.linalg.solve(curvature, -gradient)

        # Each shift steps as if it were alone. Its rivals step against it, so all are shortened.
        curvatures = bends * (1.2 * self.k / (self.k - 1)) + 1 / _SHIFT_VARIANCE
        shift_step = (self.observed - expected - shift_pulls) / curvatures * (self.observed > 0)
        promise = ((curvatures * shift_step**2).sum() - (gradient * scaling_step).sum()) / 2
        step = np.concatenate([scaling_step, shift_step])
        return _Point(moves, float(loss), step, float(promise))

    def trust_at(self, moves: Array) -> Trust:
        found = self.usual + moves[:3]
        trust = exp(min(found[0] - (found * self.centres).sum(), 200))
        damping, flattening = float(found[1]), float(found[2].clip(0, 1))
        return Trust(moves[3:].copy(), trust, damping, self.least_spread, flattening, _SHIFT_LENGTH)
