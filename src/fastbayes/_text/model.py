"""Naive Bayes over raw texts: from the counts of terms to the classes' scores.

In the multinomial model, with V terms, a text that has the term t x_t times gives class c the
*evidence*

    Σ_t x_t · log((count[c, t] + alpha) / (total[c] + alpha · V)).

Learning any text changes the denominator, and so every log-probability of its class. To spare
recomputing them all, the logarithm is split:

    evidence[c] = base[c] + Σ_t x_t · table[t, c] + (Σ_t x_t) · normaliser[c],
    table[t, c] = log(count[c, t] + alpha),
    normaliser[c] = -log(total[c] + alpha · V).

A row of the table now depends on its own term's counts alone. So each layer of `TermCounts` has a
table of its own, and after a small batch only the new layer's table and the normaliser are
computed, unless `alpha` is chosen anew. The `TextScorer` kernel evaluates that formula straight
from strings. A class's score is its log prior plus its evidence, which a `TextCalibration` may
scale and shift.

The complement variant (Rennie et al., 2003) is the same with all other classes' counts, and with
the signs reversed. Two cases cannot use the layers:

- In the Bernoulli variant, the table is log P(present) - log P(absent), and the base, which is
  otherwise 0, is Σ_t log P(absent). Both depend on the class sizes, so each batch rebuilds them.
- With alpha = 0 the table would hold log 0. Texts are then encoded as sparse rows, and are scored
  by the families of the array classifiers, which keep 0 · log 0 at 0.
"""

from dataclasses import replace
from math import isfinite
from typing import Any, Self

import numpy as np

from .._data.sparse import SparseRows
from .._families.bernoulli import Bernoulli
from .._families.capabilities import LearnsByEM, LearnsFromLabels
from .._families.counts import Counts
from .._families.distribution import PENDING, Accumulators, Collected, Distribution, Given, Totals
from .._families.model import Model
from .._families.multinomial import Complement, Multinomial
from .._families.tally import subtracted
from .._kernels import Density, Kernels
from .._kernels.text import TextScorer, Vocabulary
from .._parallel import Block, for_each, thread_count
from .._record import AMOUNT, derived, saved
from .._types import Array, Rows, Shaped
from .calibration import NO_CALIBRATION, TextCalibration
from .leave_one_out import HeldOutScores
from .reader import TextEncoding, Texts, count_all_terms
from .scoring import VALUES_IN_CACHE, normaliser_for, score_texts
from .term_counts import CountLayer, TermCounts

# The rows of the array of per-class numbers that `TextScorer` takes. The kernel sets their order.
_OFFSETS = 0  # the log prior, if it is used
_BASES = 1  # `base` in the formula above
_NORMALISERS = 2  # `normaliser` in the formula above
_SHIFTS = 3  # the calibration's shifts


def smoothing_shares(variant: str, totals: Array) -> Array:
    """Return each class's share of the smoothing, with a mean of 1, from its total count of terms.

    One alpha for all would swamp a small class. With a share in proportion to its counts, a term
    that says nothing is as likely in every class.
    """
    sizes = totals.sum() - totals if variant == "complement" else totals
    has_terms = sizes > 0
    if variant == "bernoulli" or not has_terms.any():
        return np.ones(len(totals))
    shares = np.maximum(sizes / sizes[has_terms].mean(), 1e-100)
    return np.where(has_terms, shares, 1)


class TextDistribution(Distribution, LearnsFromLabels[TermCounts], LearnsByEM[TermCounts, None]):
    """The classes' distributions over terms: the counts, the variant and the smoothing.

    Its rows are texts that have been encoded as sparse counts, as in fitting and in semi-supervised
    EM. `TextModel` scores raw texts.
    """

    variant: str = saved("variant")
    alpha: float | Array = saved("alpha", "?k", within=AMOUNT)  # one number, or one for each class
    class_count: Array = saved("class_count", "k", within=AMOUNT, default=PENDING)
    statistics: TermCounts = saved(default=PENDING)
    shares_out_alpha: bool = False  # whether `estimate` scales `alpha` by `smoothing_shares`

    @property
    def adds_prior(self) -> bool:  # type: ignore[override]
        return self.variant != "complement"

    @property
    def is_smoothed(self) -> bool:
        return isinstance(self.alpha, np.ndarray) or self.alpha > 0

    def is_sound(self) -> bool:
        if not np.ndim(self.alpha):
            return True
        return self.variant != "bernoulli" and bool(np.min(self.alpha) > 0)

    @derived
    def array_family(self) -> Bernoulli | Multinomial | Complement:
        """The same model as the array classifiers have it, with a column for each term."""
        counts = Counts(self.statistics.flat.counts)
        alpha = np.array(self.alpha)
        if alpha.ndim:
            alpha = alpha[:, None]  # by class, and not by term
        if self.variant == "bernoulli":
            return Bernoulli(alpha, 0.0, self.class_count, counts)
        if self.variant == "complement":
            return Complement(alpha, counts)
        return Multinomial(alpha, counts)

    @property
    def log_probabilities(self) -> Array:
        """The variant's `feature_log_prob_`, with the terms in order of first appearance."""
        if not self.statistics.n_terms:
            return self.statistics.flat.counts  # which has no columns
        family = self.array_family
        return family.log_present if isinstance(family, Bernoulli) else family.weights

    def tally(self, block: Block, k: int, layout: TextEncoding) -> TermCounts:
        return TermCounts.of(block, k, layout, presence=self.variant == "bernoulli")

    def less(
        self, statistics: TermCounts, taken: TermCounts, weight: Array, largest_taken: float
    ) -> TermCounts:
        """Subtract some texts' counts, and raise if any count would become negative."""
        remaining = statistics.less(taken, largest_taken)
        if remaining.presence:
            # Absences are counts too, so this raises if a term outweighs its class's texts.
            subtracted(weight, remaining.flat.counts.max(axis=1, initial=0), largest_taken)
        return remaining

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: None) -> Accumulators:
        threshold = 0.0 if self.statistics.presence else None
        return [(kernels.CountSums(k, X.shape[1], True, threshold, False), X)]

    def collect(self, weight: Array, totals: Totals, origins: None) -> Collected:
        """Wrap the expected counts of an E-step as `TermCounts` of one layer."""
        counts = totals[0][0]
        layer = CountLayer(self.statistics.flat.vocabulary, counts)
        class_totals = counts.sum(axis=1)
        return Collected(replace(self.statistics, newest=layer, older=(), totals=class_totals))

    def estimate(self, weight: Array, statistics: TermCounts) -> Self:
        alpha = self.alpha
        if self.shares_out_alpha and self.variant != "bernoulli":
            alpha = np.mean(alpha) * smoothing_shares(self.variant, statistics.totals)
        return type(self)(self.variant, alpha, weight, statistics, self.shares_out_alpha)

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return self.array_family.densities(kernels, sparse)


class TextModel(Model[TextDistribution]):
    """A prior, the classes' distributions and a calibration, which together score raw texts."""

    family: TextDistribution = saved()
    calibration: TextCalibration | None = saved(default=None)
    # Leave-one-out scores, from which later batches choose alpha and the calibration again.
    held_out: HeldOutScores | None = saved("held_out", default=None)
    # By class, the weight that was added or removed since those two were last chosen.
    changes: Array | None = saved("changes", "k", within=AMOUNT, default=None)

    def is_sound(self) -> bool:
        """Check the loaded fields, partly by building the scorer, which a calibration needs."""
        if (self.held_out is None) != (self.changes is None):
            return False
        return self._scorer is not None or self.calibration is None

    # Predicting.

    def evaluate(self, X: Any, output: str, n_threads: int | None) -> Array:
        """Return the labels, the joint scores or the (log-)probabilities of a list of texts."""
        texts: Texts = X
        scorer = self._scorer
        if scorer is None:
            return super().evaluate(self.encode(texts, n_threads), output, n_threads)
        # A user's own analyzer need not be safe on threads.
        if len(texts) > 1 and callable(self.family.statistics.tokenising.analyzer):
            n_threads = 1
        return score_texts(scorer, self._normaliser, texts, output, n_threads)

    @derived
    def _normaliser(self) -> Model[Given]:
        return normaliser_for(self.prior)

    def encode(self, texts: Texts, n_threads: int | None) -> SparseRows:
        """Return the texts' weighted counts of the known terms, as sparse rows."""
        statistics = self.family.statistics
        bags = count_all_terms(statistics.tokenising, texts, n_threads)
        return statistics.encoding.encode(bags)

    # The parts of a score, for explanations.

    @property
    def offsets(self) -> Array:
        """The scores before a text is seen. Once calibrated, a complement model has a prior too."""
        return super().offsets if self.calibration is None else self.log_prior

    def row_offsets(self, X: Texts) -> Array:
        """Return the part of each text's scores that no term explains: the prior and the shifts."""
        if self.calibration is None or self._scorer is None:
            return self.offsets
        shift_shares = self._scorer.scalings(X)[:, 1]
        return self.offsets + np.outer(shift_shares, self.calibration.shifts)

    def evidence_factors(self, texts: Texts) -> Array:
        """Return the factor by which the calibration multiplies each text's evidence."""
        if self.calibration is None or self._scorer is None:
            return np.ones(len(texts))
        return self._scorer.scalings(texts)[:, 0]

    # Building the scorer.

    def plan(self, X: Shaped) -> Any:
        """Build the kernel's tables now. `fit` passes its source, whose threads do the work."""
        statistics = self.family.statistics
        if not self.family.is_smoothed:
            return super().plan(X) if statistics.n_terms else None
        if self.family.variant != "bernoulli":
            largest_layer = statistics.layers[-1]
            self._score_table(largest_layer, getattr(X, "n_threads", 1))
        return self._scorer

    @derived
    def _scorer(self) -> TextScorer | None:
        """The kernel that evaluates the module's formula, or None if there is no smoothing."""
        family = self.family
        statistics = family.statistics
        weighting = statistics.weighting.name
        by_class = np.zeros((4, len(self.prior)))
        by_class[_OFFSETS] = self.offsets

        layers: list[tuple[Vocabulary, Array, Array | None]]  # the terms, the table, the dead marks
        if not statistics.n_terms:
            layers = []
            weighting = "count"
        elif not family.is_smoothed:
            return None
        elif family.variant == "bernoulli":
            bernoulli = family.array_family
            assert isinstance(bernoulli, Bernoulli)
            table = (bernoulli.log_present - bernoulli.log_absent).T
            layers = [(statistics.flat.vocabulary, table, None)]
            weighting = "presence"
            # The sum is sorted, so that saving, which reorders the terms, changes no bit.
            by_class[_BASES] = np.sort(bernoulli.log_absent, axis=1).copy("C").sum(axis=1)
        else:
            layers = [
                (layer.vocabulary, self._score_table(layer), layer.dead)
                for layer in statistics.layers
            ]
            total_smoothing = family.alpha * statistics.n_terms
            by_class[_NORMALISERS] = -self._log_counts(statistics.totals[None], total_smoothing)
            if not isfinite(sum(by_class[_NORMALISERS].tolist())):
                raise ValueError("The counts are so large that their sum overflows.")

        calibration = NO_CALIBRATION
        if self.calibration is not None:
            calibration = self.calibration.scalars
            by_class[_SHIFTS] = self.calibration.shifts
        scale = statistics.weighting.scale if weighting in ("tfidf", "length") else 1.0
        tokeniser = statistics.tokenising.tokeniser
        return TextScorer(tokeniser, layers, by_class, weighting, scale, calibration)

    def _score_table(self, layer: CountLayer, n_threads: int | None = 1) -> Array:
        """Return a layer's table, of shape (n_terms, n_classes), from its cache if it is there."""
        alpha = self.family.alpha
        key = self.family.variant, alpha.tobytes() if isinstance(alpha, np.ndarray) else alpha
        cached = layer.score_tables.get(key)
        if cached is not None:
            return cached

        counts = layer.counts.T
        if counts.size <= VALUES_IN_CACHE:
            table = self._log_counts(counts, alpha)
        else:
            table = np.empty(counts.shape)
            step = 1 + VALUES_IN_CACHE // counts.shape[1]

            def fill(start: int) -> None:
                terms = slice(start, start + step)
                self._log_counts(counts[terms], alpha, out=table[terms])

            for_each(fill, range(0, len(table), step), thread_count(n_threads))
        layer.score_tables.clear()  # any table for an earlier alpha is no longer needed
        layer.score_tables[key] = table
        return table

    def _log_counts(
        self, counts: Array, smoothing: float | Array, out: Array | None = None
    ) -> Array:
        """Return log(counts + smoothing), for counts with a column for each class.

        For the complement variant, return -log(the other classes' counts + smoothing).
        """
        is_complement = self.family.variant == "complement"
        if is_complement:
            counts = counts.sum(axis=1, keepdims=True) - counts
        out = np.add(counts, smoothing, out=out, order="C")
        np.log(out, out=out)
        if is_complement:
            np.negative(out, out=out)
        return out
