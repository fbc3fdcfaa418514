"""Naive Bayes over raw texts: the counting families, behind a tokeniser."""

from dataclasses import replace
from math import isfinite
from typing import Any, Self

import numpy as np

from .._data.sparse import SparseRows
from .._families.bernoulli import Bernoulli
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
from .calibration import Trust
from .leave_one_out import HeldOutScores
from .reader import Dictionary, count_all_terms, in_blocks
from .term_counts import Layer, TermCounts

_CELLS_IN_CACHE = 2**16


def smoothing_shares(variant: str, totals: Array) -> Array:
    """Each class's share of the smoothing, with a mean of 1, from its total count of terms.

    One alpha for all would swamp a small class. With a share in proportion to its counts, a term
    that says nothing is as likely in every class.
    """
    sizes = totals.sum() - totals if variant == "complement" else totals
    has_terms = sizes > 0
    if variant == "bernoulli" or not has_terms.any():
        return np.ones(len(totals))
    return np.where(has_terms, np.maximum(sizes / sizes[has_terms].mean(), 1e-100), 1)


class Words(Distribution):
    """Its rows are texts that the statistics' dictionary has encoded."""

    variant: str = saved("variant")
    alpha: float | Array = saved("alpha", "?k", within=AMOUNT)  # one number, or one for each class
    class_count: Array = saved("class_count", "k", within=AMOUNT, default=PENDING)
    statistics: TermCounts = saved(default=PENDING)
    is_shared_out: bool = False  # whether `estimate` shares `alpha` out by the classes' sizes

    @property
    def adds_prior(self) -> bool:  # type: ignore[override]
        return self.variant != "complement"

    @property
    def is_smoothed(self) -> bool:
        return isinstance(self.alpha, np.ndarray) or self.alpha > 0

    def is_sound(self) -> Any:
        return not np.ndim(self.alpha) or (self.variant != "bernoulli" and np.min(self.alpha) > 0)

    @derived
    def on_counts(self) -> Any:
        counts, alpha = Counts(self.statistics.flat.counts), np.array(self.alpha)
        alpha = alpha[:, None] if alpha.ndim else alpha
        if self.variant == "bernoulli":
            return Bernoulli(alpha, 0.0, self.class_count, counts)
        return (Multinomial if self.adds_prior else Complement)(alpha, counts)

    @property
    def log_probabilities(self) -> Array:
        if not self.statistics.n_terms:
            return self.statistics.flat.counts
        return self.on_counts.log_present if self.variant == "bernoulli" else self.on_counts.weights

    def tally(self, block: Block, k: int, layout: Dictionary) -> TermCounts:
        return TermCounts.of(block, k, layout, presence=self.variant == "bernoulli")

    def less(
        self, statistics: TermCounts, taken: TermCounts, weight: Array, largest_taken: float
    ) -> TermCounts:
        left = statistics.less(taken, largest_taken)
        if left.presence:  # what is absent is counted too
            subtracted(weight, left.flat.counts.max(axis=1, initial=0), largest_taken)
        return left

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: None) -> Accumulators:
        threshold = 0.0 if self.statistics.presence else None
        return [(kernels.CountSums(k, X.shape[1], True, threshold, False), X)]

    def collect(self, weight: Array, totals: Totals, origins: None) -> Collected:
        layer = Layer(self.statistics.flat.vocabulary, totals[0][0])
        sums = layer.counts.sum(axis=1)
        return Collected(replace(self.statistics, newest=layer, older=(), totals=sums))

    def estimate(self, weight: Array, statistics: TermCounts) -> Self:
        alpha = self.alpha
        if self.is_shared_out and self.variant != "bernoulli":
            alpha = np.mean(alpha) * smoothing_shares(self.variant, statistics.totals)
        return type(self)(self.variant, alpha, weight, statistics, self.is_shared_out)

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return self.on_counts.densities(kernels, sparse)


class TextModel(Model[Words]):
    """It evaluates lists of texts."""

    family: Words = saved()
    trust: Trust | None = saved(default=None)
    held_out: HeldOutScores | None = saved("held_out", default=None)  # for later batches
    # By class, the weight that was added or taken since alpha and the trust were last fitted.
    changes: Array | None = saved("changes", "k", within=AMOUNT, default=None)

    def is_sound(self) -> Any:
        has_both_or_neither = (self.held_out is None) == (self.changes is None)
        return has_both_or_neither and (self._scorer or not self.trust)

    @property
    def offsets(self) -> Array:
        return super().offsets if self.trust is None else self.log_prior

    def row_offsets(self, X: list[Any]) -> Array:
        if self.trust is None or self._scorer is None:
            return self.offsets
        return self.offsets + np.outer(self._scorer.scalings(X)[:, 1], self.trust.shifts)

    def factors(self, texts: list[Any]) -> Array:
        """How much of each text's evidence counts."""
        if self.trust is None or self._scorer is None:
            return np.ones(len(texts))
        return self._scorer.scalings(texts)[:, 0]

    @derived
    def _normaliser(self) -> Model[Given]:
        return Model(Given(len(self.prior)), self.prior, add_prior=False)

    @derived
    def _scorer(self) -> TextScorer | None:
        """None without smoothing: only the counting families keep 0 · log 0 at 0."""
        terms, k = self.family.statistics, len(self.prior)
        by_class, weighting = np.zeros((4, k)), terms.weighting.name
        by_class[0], by_class[3] = self.offsets, 0 if self.trust is None else self.trust.shifts
        layers: list[tuple[Vocabulary, Array, Array | None]]
        if not terms.n_terms:
            layers, weighting = [], "count"
        elif not self.family.is_smoothed:
            return None
        elif self.family.variant == "bernoulli":
            family, weighting = self.family.on_counts, "presence"
            layers = [(terms.flat.vocabulary, (family.log_present - family.log_absent).T, None)]
            # Sorted, so that saving, which reorders the terms, changes no bit.
            by_class[1] = np.sort(family.log_absent, axis=1).copy("C").sum(axis=1)
        else:
            layers = [(it.vocabulary, self._table(it), it.dead) for it in terms.layers]
            smoothing = self.family.alpha * terms.n_terms
            by_class[2] = -self._log_counts(terms.totals[None], smoothing)
            if not isfinite(sum(by_class[2].tolist())):
                raise ValueError("The counts are so large that their sum overflows.")
        scale = terms.weighting.scale if weighting in ("tfidf", "length") else 1.0
        trust = (1, 0, 1, 0, 0) if self.trust is None else self.trust.numbers
        return TextScorer(terms.tokenising.tokeniser, layers, by_class, weighting, scale, trust)

    def _log_counts(
        self, counts: Array, smoothing: float | Array, out: Array | None = None
    ) -> Array:
        """A term's share of each class's score, from its counts by class along the last axis."""
        if self.family.variant == "complement":
            counts = counts.sum(axis=1, keepdims=True) - counts
        out = np.add(counts, smoothing, out=out, order="C")
        np.log(out, out=out)
        return np.negative(out, out=out) if self.family.variant == "complement" else out

    def _table(self, layer: Layer, n_threads: int | None = 1) -> Array:
        alpha, counts = self.family.alpha, layer.counts.T
        key = self.family.variant, alpha.tobytes() if isinstance(alpha, np.ndarray) else alpha
        if (table := layer.tables.get(key)) is not None:
            return table
        if counts.size <= _CELLS_IN_CACHE:
            table = self._log_counts(counts, alpha)
        else:
            table, step = np.empty(counts.shape), 1 + _CELLS_IN_CACHE // counts.shape[1]
            for_each(
                lambda at: self._log_counts(counts[at : at + step], alpha, table[at : at + step]),
                range(0, len(table), step),
                thread_count(n_threads),
            )
        layer.tables.clear()  # of any earlier alpha
        layer.tables[key] = table
        return table

    def plan(self, X: Shaped) -> Any:
        """A fit's source builds the tables for texts, on its threads."""
        if not self.family.is_smoothed:
            return super().plan(X) if self.family.statistics.n_terms else None
        if self.family.variant != "bernoulli":
            self._table(self.family.statistics.layers[-1], getattr(X, "n_threads", 1))
        return self._scorer

    def encode(self, texts: list[Any], n_threads: int | None) -> SparseRows:
        bags = count_all_terms(self.family.statistics.tokenising, texts, n_threads)
        return self.family.statistics.dictionary.encode(bags)

    def evaluate(self, X: Any, output: str, n_threads: int | None) -> Array:
        texts, scorer = X, self._scorer
        if scorer is None:
            return super().evaluate(self.encode(texts, n_threads), output, n_threads)
        if len(texts) == 1:
            return self._answers(scorer, output, texts)
        # A block's joint scores are made and used at once, so that they stay small.
        blocks = in_blocks(texts, 16, 1 + _CELLS_IN_CACHE // len(self.prior))
        if len(blocks) == 1:
            return self._answers(scorer, output, texts)
        n, k = len(texts), len(self.prior)
        out = np.empty(n, np.intp) if output == "label" else np.empty((n, k))

        def fill(rows: slice) -> None:
            out[rows] = self._answers(scorer, output, texts[rows])

        is_users = callable(self.family.statistics.tokenising.analyzer)
        for_each(fill, blocks, 1 if is_users else thread_count(n_threads))
        return out

    def _answers(self, scorer: TextScorer, output: str, texts: list[Any]) -> Array:
        joint = scorer.joint(texts)
        if output == "label":
            return joint.argmax(1)
        return joint if output == "joint" else self._normaliser.evaluate(joint, output, 1)
