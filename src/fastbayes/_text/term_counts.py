"""Counts of terms, kept in layers so that learning from one message costs only its own terms."""

from dataclasses import replace
from typing import Self

import numpy as np

from .._families.counts import Counts
from .._families.tally import regrouped, subtracted
from .._kernels.text import Vocabulary, count_terms, counts_in
from .._parallel import Block
from .._record import AMOUNT, Record, derived, saved
from .._types import Array
from .reader import Dictionary, Tokenising, Weighting

# A layer is folded into the one below until that is this many times larger. So there are few
# layers to search, and a term is copied only a few times on average.
_LAYER_RATIO = 8
_UNWEIGHTED = Weighting("count")


class Layer(Record):
    """Some terms' whole counts, by class and term."""

    vocabulary: Vocabulary = saved("terms", "d")
    counts: Array = saved("counts", "kd", within=AMOUNT)
    dead: Array | None = None  # marks the terms that were unlearned, and so are unknown again

    @derived
    def tables(self) -> dict[tuple[str, float | bytes], Array]:
        """The scorer's table, under its variant and alpha. Later states share it."""
        return {}

    def under(self, newer: "Layer") -> "Layer":
        vocabulary = self.vocabulary.copy()
        numbers = vocabulary.extend(newer.vocabulary)
        counts = np.empty((len(self.counts), len(vocabulary)))
        counts[:, : len(self.vocabulary)] = self.counts
        counts[:, numbers] = newer.counts
        if self.dead is None and newer.dead is None:
            return Layer(vocabulary, counts)
        dead = np.zeros(len(vocabulary), bool)
        dead[: len(self.vocabulary)] = False if self.dead is None else self.dead
        dead[numbers] = False if newer.dead is None else newer.dead
        return Layer(vocabulary, counts, dead if dead.any() else None)

    def living(self) -> "Layer":
        if self.dead is None:
            return self
        return Layer(self.vocabulary.subset(~self.dead), self.counts[:, ~self.dead])


class TermCounts(Record):
    tokenising: Tokenising = saved()
    weighting: Weighting = saved()
    presence: bool = saved("presence")  # whether a term counts once in each text that has it
    newest: Layer = saved()
    totals: Array = saved("term_totals", "k", within=AMOUNT)  # by class
    n_terms: int = saved("n_terms", "d")
    older: tuple[Layer, ...] = ()  # a term's newest layer, which is the first, hides the others

    def to_save(self) -> Self:
        """In alphabetical order. That of first appearance would spell out the first texts."""
        order, weighting = self.alphabetical, self.weighting
        layer = Layer(self.flat.vocabulary.picked(order), self.flat.counts.take(order, axis=1))
        if isinstance(weighting.scale, np.ndarray):
            weighting = replace(weighting, scale=weighting.scale[order])
        return replace(self, weighting=weighting, newest=layer, older=())

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.newest, *self.older

    @staticmethod
    def of(source: Block, n_labels: int, dictionary: Dictionary, presence: bool) -> "TermCounts":
        tokenising, vocabulary, weighting = dictionary
        counts = np.zeros((n_labels, 0))
        if len(vocabulary):
            counts = Counts.of(source, n_labels, 0.0 if presence else None).sums
        layer = Layer(vocabulary, counts)
        return TermCounts(tokenising, weighting, presence, layer, counts.sum(1), len(vocabulary))

    @staticmethod
    def of_text(text: str, weight: Array, tokenising: Tokenising, presence: bool) -> "TermCounts":
        """`weight` is by class. One text's terms are numbered in the order of its bag."""
        vocabulary, _, counts, _ = count_terms(tokenising.tokeniser, [text])
        counts = np.ones(len(counts)) if presence else counts.astype(np.float64)
        layer, totals = Layer(vocabulary, weight[:, None] * counts), weight * sum(counts.tolist())
        return TermCounts(tokenising, _UNWEIGHTED, presence, layer, totals, len(counts))

    @derived
    def flat(self) -> Layer:
        """All terms in one layer, in order of first appearance."""
        flat = self.newest
        for older in self.older:
            flat = older.under(flat)
        return flat.living()

    @derived
    def terms(self) -> list[str]:
        return self.flat.vocabulary.terms()

    @derived
    def alphabetical(self) -> Array:
        return np.array(sorted(range(self.n_terms), key=self.terms.__getitem__), np.intp)

    @derived
    def columns(self) -> dict[str, int]:
        """Each term's place in alphabetical order. It is for users: no prediction reads it."""
        return {self.terms[number]: at for at, number in enumerate(self.alphabetical.tolist())}

    @property
    def dictionary(self) -> Dictionary:
        return Dictionary(self.tokenising, self.flat.vocabulary, self.weighting)

    def counts_of(self, vocabulary: Vocabulary) -> Array:
        """By class, the counts of some terms."""
        if vocabulary is self.newest.vocabulary:
            return self.newest.counts
        return counts_in(self.layers, vocabulary, len(self.totals))[0]

    def regrouped(self, positions: Array, n_labels: int) -> "TermCounts":
        layer = Layer(self.flat.vocabulary, regrouped(self.flat.counts, positions, n_labels))
        totals = regrouped(self.totals, positions, n_labels)
        return replace(self, newest=layer, older=(), totals=totals)

    def of_classes(self, kept: Array) -> "TermCounts":
        layer = Layer(self.flat.vocabulary, self.flat.counts[kept])
        return replace(self, newest=layer, older=(), totals=self.totals[kept])

    @property
    def class_totals(self) -> Array:
        return self.totals

    def __add__(self, other: "TermCounts") -> "TermCounts":
        batch, totals = self._alike(other).flat, self.totals + other.totals
        if batch.vocabulary is self.newest.vocabulary and not self.older:
            layer = Layer(batch.vocabulary, batch.counts + self.newest.counts)
            return replace(self, newest=layer, totals=totals)
        counts, n_unknown = counts_in(self.layers, batch.vocabulary, len(totals))
        counts += batch.counts
        return self._topped(Layer(batch.vocabulary, counts), totals, n_unknown)

    def less(self, other: "TermCounts", largest_taken: float) -> "TermCounts":
        batch = self._alike(other).flat
        totals = subtracted(self.totals, other.totals, largest_taken)
        counts = subtracted(self.counts_of(batch.vocabulary), batch.counts, largest_taken)
        dead = np.asarray(~counts.any(axis=0))
        n_dead = int(np.count_nonzero(dead))
        return self._topped(
            Layer(batch.vocabulary, counts, dead if n_dead else None), totals, -n_dead
        )

    def _alike(self, other: "TermCounts") -> "TermCounts":
        if (self.presence, self.weighting.name) != (other.presence, other.weighting.name):
            raise ValueError("The variant or the weighting has changed since fitting. Call fit.")
        if not self.tokenising.same_as(other.tokenising):
            raise ValueError(
                "analyzer, lowercase, ngram_range or stop_words has changed since fitting. "
                "Call fit."
            )
        return other

    def _topped(self, top: Layer, totals: Array, n_more: int) -> "TermCounts":
        older = list(self.layers)
        while older and len(older[0].vocabulary) <= _LAYER_RATIO * len(top.vocabulary) + 64:
            top = older.pop(0).under(top)
        settings = self.tokenising, self.weighting, self.presence
        top = top if older else top.living()
        return TermCounts(*settings, top, totals, self.n_terms + n_more, tuple(older))
