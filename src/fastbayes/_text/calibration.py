"""Calibrate a text model's probabilities, and choose its smoothing, from leave-one-out scores.

Naive Bayes counts correlated words as independent evidence, so it is overconfident, and more so on
long texts. The remedy here is temperature scaling (Guo et al., 2017), with a temperature that
depends on the text's length, and with a shift for each class. These few parameters maximise the
posterior of the labels of training texts that were scored as if they had not been learned.
"""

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
# A complement model's large margins are less sure than their size says, so they are flattened.
_LEAST_SPREAD = 0.3  # `least_spread`, as a heuristic share of the texts' median spread

# The three *scaling parameters* are log scale, damping and flattening. Their Gaussian priors, and
# that of the shifts, decide only where there are few texts.
_DEFAULT_SCALE = 4.0  # about the median over seven public sets. It serves if no text can be used.
_DEFAULT_DAMPING = 0.75  # the prior's mean: about the median over the same sets
_SCALING_VARIANCES = np.array([1.0, 0.1, 0.25])  # the scaling parameters' heuristic prior variances
_SCALING_PRECISIONS = np.diag(1 / _SCALING_VARIANCES)  # the Hessian of their penalty
_SHIFT_VARIANCE = 2.0  # a shift's heuristic prior variance
_LOWEST_SCALING = np.array([-100, -3, 0])  # bounds that keep the factors within range
_HIGHEST_SCALING = np.array([100, 3, 1])  # the upper ends of those bounds

# These heuristics trade the optimiser's time against its precision.
_MOST_STEPS = 30  # for one alpha
_LEAST_GAIN = 2  # a step that gains fewer nats, over all texts, is the last
_MOST_GAIN_OVER_PREDICTED = 2  # all later steps seldom gain more than is predicted for the next

# Old scores hold for a class if it then had this heuristic fraction of its present share of texts.
_LEAST_SHARE = 0.25

NO_CALIBRATION = 1.0, 0.0, 1.0, 0.0, 0.0  # the `scalars` that give every text a factor of 1


class TextCalibration(Record):
    """Turns a text's evidence into calibrated scores. For a text with L known terms,

        score[c] = log prior[c] + shifts[c] · L / (L + shift_length) + factor · evidence[c],
        factor = scale · (1 + L)^-damping · (least_spread + spread)^-flattening,

    where the spread is the evidence's standard deviation over the classes. With a `shift_length`
    above 0, a text without known terms gets the prior.
    """

    shifts: Array = saved("class_shifts", "k", within=FINITE)
    scale: float = saved("trust", within=(0, 1e100), default=1.0)  # its name in files is fixed
    damping: float = saved("damping", within=(-5, 5), default=0.5)
    least_spread: float = saved("least_spread", within=(1e-9, 1e100), default=1.0)
    flattening: float = saved("flattening", within=(0, 1), default=0.0)
    shift_length: float = saved("shift_length", within=AMOUNT, default=0.0)

    @property
    def scalars(self) -> tuple[float, float, float, float, float]:
        """All parameters but the shifts, in the order that `TextScorer` takes them."""
        return self.scale, self.damping, self.least_spread, self.flattening, self.shift_length

    def for_classes(self, positions: Array) -> "TextCalibration":
        """Return the calibration for other classes, given their positions here, or -1 if new."""
        return replace(self, shifts=np.where(positions < 0, 0, self.shifts[positions]))


def fit_calibration(
    scores: HeldOutScores, class_count: Array, flattens: bool, first_alpha: int
) -> tuple[int, TextCalibration]:
    """Return the index of the best of the scores' alphas, and the best calibration under it.

    The search starts at the index `first_alpha`, and walks toward smaller or else larger alphas for
    as long as the loss falls. Unless it `flattens`, the flattening stays at 0.
    """
    has_texts = class_count > 0
    if not has_texts.all():  # a class that is only declared takes no part
        best_alpha, calibration = fit_calibration(
            scores.for_classes(np.flatnonzero(has_texts)),
            class_count[has_texts],
            flattens,
            first_alpha,
        )
        positions = np.where(has_texts, np.cumsum(has_texts) - 1, -1)
        return best_alpha, calibration.for_classes(positions)

    texts = _CalibrationSet.of(scores, class_count)
    if texts is None:
        shifts = np.zeros(len(class_count))
        default = TextCalibration(
            shifts, _DEFAULT_SCALE, _DEFAULT_DAMPING, shift_length=_SHIFT_LENGTH
        )
        return first_alpha, default

    n_alphas = scores.evidence.shape[1]
    best_alpha = first_alpha
    best_objective = _CalibrationObjective(texts, first_alpha, flattens)
    best_point = best_objective.minimise()
    for direction in -1, 1:
        while 0 <= best_alpha + direction < n_alphas:
            objective = _CalibrationObjective(texts, best_alpha + direction, flattens)
            point = objective.minimise(best_point.deviations, to_beat=best_point.loss)
            if point.loss > best_point.loss - 1:  # a gain of under a nat may be chance
                break
            best_alpha += direction
            best_objective = objective
            best_point = point
        if best_alpha != first_alpha:
            break
    return best_alpha, best_objective.calibration_at(best_point.deviations)


class _CalibrationSet(NamedTuple):
    """The sampled texts whose scores still say something of the present model, with weights."""

    evidence: Array  # of shape (n_texts, n_alphas, n_classes)
    # Of shape (n_texts, n_classes), with -inf for a class that is no rival; or one row for all.
    log_priors: Array
    labels: Array
    lengths: Array
    weights: Array

    @staticmethod
    @np.errstate(divide="ignore")
    def of(scores: HeldOutScores, class_count: Array) -> "_CalibrationSet | None":
        """Choose and weigh the texts. Returns None if none has both a rival and a known term."""
        prior = class_count / class_count.sum()

        # A text counts once however many copies it has, and less if its model was of another size.
        model_sizes = scores.class_counts.sum(axis=1, dtype=np.float64)
        relative_sizes = np.maximum(model_sizes, 1e-30) / class_count.sum()
        freshness = np.minimum(relative_sizes, 1 / relative_sizes)
        weights = freshness**2 * np.minimum(scores.weights / median_weight(scores.weights), 1)

        is_rival = _rival_classes(scores, model_sizes[:, None] * prior, weights)
        (used,) = (is_rival.sum(axis=1) > 1).nonzero()
        if not (len(used) and scores.lengths[used].any()):
            return None

        # The classes were sampled equally. They weigh as in the model, and together as much as
        # Kish's effective number of texts. Scores that are all old leave more to the priors.
        labels = scores.labels[used]
        weights = np.maximum(weights[used], 1e-100)
        weights *= prior[labels] / np.bincount(labels, weights, len(class_count))[labels]
        weights *= weights.sum() / np.square(weights).sum() * freshness[used].max()

        log_priors = np.log(prior)[None]
        if is_rival.all():
            return _CalibrationSet(scores.evidence, log_priors, labels, scores.lengths, weights)
        log_priors = np.where(is_rival[used], log_priors, -inf)
        evidence = scores.evidence[used]
        return _CalibrationSet(evidence, log_priors, labels, scores.lengths[used], weights)


def median_weight(weights: Array) -> float:
    """Return the median weight of some distinct texts, which is what one text counts as."""
    return float(np.sort(weights)[len(weights) // 2]) if len(weights) else 1.0


def _rival_classes(scores: HeldOutScores, fair_counts: Array, weights: Array) -> Array:
    """Mark, for each text, the classes that its model knew well enough for its scores to hold now.

    `fair_counts` are the class counts that each text's model would have had under today's prior.

    If texts come sorted by class, those of the second meet the first class, but not the reverse.
    Fitted to them, the shifts would favour the second without end. So two classes are rivals only
    where the texts of both have met the other.
    """
    is_known = scores.class_counts > _LEAST_SHARE * fair_counts
    knew_own_class = is_known[np.arange(len(is_known)), scores.labels, None]
    is_known &= knew_own_class
    if is_known.all():
        return is_known
    classes, class_starts, class_of_text, _ = np.unique_all(scores.labels)
    # meetings[a, b] is the weight of the texts of class a whose models knew class b.
    meetings = np.add.reduceat(is_known[:, classes] * weights[:, None], class_starts)
    has_met = meetings > meetings.diagonal()[:, None] / 2
    is_known[:, classes] &= (has_met & has_met.T)[class_of_text]
    return is_known


class _CalibrationPoint(NamedTuple):
    """One evaluation of the objective."""

    deviations: Array  # from the priors' means: the three scaling parameters, and then the shifts
    loss: float
    step: Array  # toward the minimum
    predicted_gain: float  # what the step would gain, were the loss quadratic


class _CalibrationObjective:
    """The labels' negative log-posterior under one alpha, as a function of the calibration.

    A text's log factor is linear in the scaling parameters, with the three `features` 1,
    -log(1 + L) and -log(least_spread + spread). The last two are centred, so that the parameters
    hardly interact.
    """

    def __init__(self, texts: _CalibrationSet, alpha_index: int, flattens: bool) -> None:
        evidence = texts.evidence[:, alpha_index]
        self.n_classes = evidence.shape[1]
        means = np.einsum("ic->i", evidence) / self.n_classes
        mean_squares = np.einsum("ic,ic->i", evidence, evidence) / self.n_classes
        spreads = np.sqrt(np.maximum(mean_squares - means**2, 0), dtype=np.float64)

        self.least_spread = 1.0
        self.features = np.zeros((3, len(texts.labels)))
        self.features[1] = -np.log1p(texts.lengths)
        if flattens:
            self.least_spread = max(_LEAST_SPREAD * float(np.median(spreads)), 1e-9)
            self.features[2] = -np.log(self.least_spread + spreads)
        self.feature_means = self.features.mean(axis=1)
        self.features -= self.feature_means[:, None]
        self.features[0] = 1

        # The variants and weightings give evidence on very different scales. The prior's mean is
        # the scale that spreads a typical text's scores by 2.
        damped_spreads = spreads * np.exp(_DEFAULT_DAMPING * self.features[1])
        typical_spread = np.sqrt(np.mean(np.square(damped_spreads)))
        log_scale = log(2 / typical_spread) if typical_spread > 1e-9 else 0
        self.prior_means = np.array([log_scale, _DEFAULT_DAMPING, 0])

        self.has_terms = texts.lengths > 0
        shift_shares = texts.lengths / (texts.lengths + _SHIFT_LENGTH)
        self.observed = np.bincount(texts.labels, texts.weights * shift_shares, self.n_classes)
        self.kernel = float64.CalibrationLoss(
            evidence, texts.log_priors, shift_shares, texts.weights
        )

    def minimise(self, start: Array | None = None, to_beat: float = inf) -> _CalibrationPoint:
        """Minimise the loss by Fisher scoring, halving any step that raises it.

        It gives up early if it is unlikely to get under `to_beat`.
        """
        best = self.evaluate(np.zeros(3 + self.n_classes) if start is None else start)
        step = best.step
        for _ in range(_MOST_STEPS):
            if best.loss - _MOST_GAIN_OVER_PREDICTED * best.predicted_gain > to_beat:
                break
            # In one step a shift moves by at most 2, and a scaling parameter by at most 1.
            shortening = max(1, np.abs(step).max() / 2, np.abs(step[:3]).max())
            deviations = best.deviations + step / shortening
            scaling = (self.prior_means + deviations[:3]).clip(_LOWEST_SCALING, _HIGHEST_SCALING)
            deviations[:3] = scaling - self.prior_means
            if best.predicted_gain < _LEAST_GAIN:  # so short a step needs no check
                return best._replace(deviations=deviations, loss=best.loss - best.predicted_gain)

            trial = self.evaluate(deviations)
            gain = best.loss - trial.loss
            if gain > 0:
                best = trial
                step = trial.step
            else:
                step = (deviations - best.deviations) / 2
            if abs(gain) < _LEAST_GAIN:
                break
        return best

    def evaluate(self, deviations: Array) -> _CalibrationPoint:
        """Compute the loss, and the step of Fisher scoring, at these deviations from the priors."""
        scaling, shifts = deviations[:3], deviations[3:]
        log_factors = np.einsum("t,ti->i", self.prior_means + scaling, self.features)
        factors = np.exp(np.minimum(log_factors, 100)) * self.has_terms
        log_loss, by_text, by_class = self.kernel.sums(factors, shifts)

        # The kernel's loss lacks the priors' penalties, and the shift of each text's own class.
        scaling_penalty_slopes = scaling / _SCALING_VARIANCES
        shift_penalty_slopes = shifts / _SHIFT_VARIANCE
        loss = log_loss + (scaling * scaling_penalty_slopes).sum() / 2
        loss += (shifts * (shift_penalty_slopes / 2 - self.observed)).sum()

        # By a text's log factor, the slope and curvature are the mean and variance of its margins.
        means, variances = by_text
        gradient = np.einsum("ti,i->t", self.features, means) + scaling_penalty_slopes
        information = np.einsum("ti,ui->tu", self.features * variances, self.features)
        scaling_step = np.linalg.solve(information + _SCALING_PRECISIONS, -gradient)

        # Each shift steps as if it were alone. Its rivals step against it, so all are shortened.
        expected, shift_information = by_class
        shortening = 1.2 * self.n_classes / (self.n_classes - 1)
        curvatures = shift_information * shortening + 1 / _SHIFT_VARIANCE
        shift_step = (self.observed - expected - shift_penalty_slopes) / curvatures
        shift_step *= self.observed > 0

        gain = ((curvatures * shift_step**2).sum() - (gradient * scaling_step).sum()) / 2
        step = np.concatenate([scaling_step, shift_step])
        return _CalibrationPoint(deviations, float(loss), step, float(gain))

    def calibration_at(self, deviations: Array) -> TextCalibration:
        """Return the calibration that some deviations stand for, with the centring undone."""
        scaling = self.prior_means + deviations[:3]
        log_scale = scaling[0] - (scaling * self.feature_means).sum()
        return TextCalibration(
            shifts=deviations[3:].copy(),
            scale=exp(min(log_scale, 200)),
            damping=float(scaling[1]),
            least_spread=self.least_spread,
            flattening=float(scaling[2].clip(0, 1)),
            shift_length=_SHIFT_LENGTH,
        )
