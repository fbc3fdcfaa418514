"""Naive Bayes over raw texts: the counting families, behind a tokeniser."""

from typing import Any

import numpy as np

from .._data.texts import count_all_terms, in_blocks
from .._kernels.text import TextScorer
from .._parallel import for_each, thread_count
from .._record import Record, derived, saved
from .._types import Array, Rows
from .bernoulli import Bernoulli
from .counts import Counts
from .model import Components, Given, Model
from .multinomial import Complement, Multinomial
from .words import Layer, TermCounts

_CELLS_IN_CACHE = 2**16


class TextModel(Record):
    statistics: TermCounts = saved()
    class_count: Array = saved("class_count", "k")
    prior: Array = saved("prior", "k")
    variant: str = saved("variant")
    alpha: float = saved("alpha")
    add_prior: bool = saved("adds_prior")

    def is_sound(self) -> Any:
        self.prepare(1)
        return True

    @derived
    def log_prior(self) -> Array:
        return self._normaliser.log_prior

    @derived
    def on_counts(self) -> Model[Any]:
        """The same model, over rows that the statistics' dictionary has encoded."""
        counts, alpha = Counts(self.statistics.flat.counts), np.array(self.alpha)
        family: Components = Multinomial(counts, alpha)
        if self.variant == "complement":
            family = Complement(counts, alpha, False)
        elif self.variant == "bernoulli":
            family = Bernoulli(counts, self.class_count, alpha, 0.0)
        return Model(family, self.prior, add_prior=self.add_prior)

    @property
    def log_probabilities(self) -> Array:
        if not self.statistics.n_terms:
            return self.statistics.flat.counts
        family = self.on_counts.family
        return family.log_present if self.variant == "bernoulli" else family.weights

    @derived
    def _normaliser(self) -> Model[Given]:
        return Model(Given(len(self.prior)), self.prior, add_prior=False)

    @derived
    def _scorer(self) -> TextScorer | None:
        """None without smoothing: only the counting families keep 0 · log 0 at 0."""
        terms, k = self.statistics, len(self.prior)
        offsets = self.log_prior if self.add_prior else np.zeros(k)
        weighting, normalisers = terms.weighting.name, np.zeros(k)
        if not terms.n_terms:
            layers, weighting = [], "count"
        elif not self.alpha:
            return None
        elif self.variant == "bernoulli":
            family, weighting = self.on_counts.family, "presence"
            layers = [(terms.flat.vocabulary, (family.log_present - family.log_absent).T)]
            offsets = offsets + family.log_absent.sum(axis=1)
        else:
            layers = [(layer.vocabulary, self._table(layer)) for layer in terms.layers]
            normalisers = self._log_counts(terms.totals[None], self.alpha * terms.n_terms)[0] * -1
            if not np.isfinite(normalisers).all():
                raise ValueError("The counts are so large that their sum overflows.")
        scale = terms.weighting.scale if weighting in ("tfidf", "length") else 1.0
        return TextScorer(
            terms.tokenising.tokeniser, layers, offsets, normalisers, weighting, scale
        )

    def _log_counts(self, counts: Array, smoothing: float, out: Array | None = None) -> Array:
        """A term's share of each class's score, from its counts by class along the last axis."""
        if self.variant == "complement":
            counts = counts.sum(axis=1, keepdims=True) - counts
        out = np.add(counts, smoothing, out=out, order="C")
        np.log(out, out=out)
        return np.negative(out, out=out) if self.variant == "complement" else out

    def _table(self, layer: Layer, n_threads: int | None = 1) -> Array:
        key = self.variant, self.alpha
        if key not in layer.tables:
            counts = layer.counts.T
            table, step = np.empty(counts.shape), 1 + _CELLS_IN_CACHE // counts.shape[1]
            for_each(
                lambda at: self._log_counts(
                    counts[at : at + step], self.alpha, table[at : at + step]
                ),
                range(0, max(len(table), 1), step),
                thread_count(n_threads),
            )
            layer.tables[key] = table
        return layer.tables[key]

    def prepare(self, n_threads: int | None) -> TextScorer | None:
        """Build the scorer's tables now, on threads."""
        if self.alpha and self.variant != "bernoulli":
            self._table(self.statistics.layers[-1], n_threads)
        return self._scorer

    def encode(self, texts: list[Any], n_threads: int | None) -> Rows:
        bags = count_all_terms(self.statistics.tokenising, texts, n_threads)
        return self.statistics.dictionary.encode(bags)

    def evaluate(self, texts: list[Any], output: str, n_threads: int | None) -> Array:
        scorer = self._scorer
        if scorer is None:
            return self.on_counts.evaluate(self.encode(texts, n_threads), output, n_threads)
        if len(texts) == 1:
            return self._answers(scorer, output, texts)
        # A block's joint scores are made and used at once, so that they stay small.
        blocks = in_blocks(texts, 16, 1 + _CELLS_IN_CACHE // len(self.prior))
        if len(blocks) == 1:
            return self._answers(scorer, output, texts)
        out = (
            np.empty(len(texts), np.intp)
            if output == "label"
            else np.empty((len(texts), len(self.prior)))
        )

        def fill(rows: slice) -> None:
            out[rows] = self._answers(scorer, output, texts[rows])

        for_each(fill, blocks, thread_count(n_threads))
        return out

    def _answers(self, scorer: TextScorer, output: str, texts: list[Any]) -> Array:
        joint = scorer.joint(texts)
        if output == "label":
            return joint.argmax(1)
        return joint if output == "joint" else self._normaliser.evaluate(joint, output, 1)
