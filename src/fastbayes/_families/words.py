"""Counts of terms, kept in layers so that learning from one message costs only its own terms."""

from dataclasses import replace
from typing import Self

import numpy as np

from .._data.texts import Dictionary, Tokenising, Weighting, terms_of
from .._kernels.text import Vocabulary
from .._parallel import Block
from .._record import AMOUNT, Record, derived, saved
from .._types import Array
from .counts import Counts
from .tally import regrouped

# A layer is folded into the one below until that is this many times larger. So there are few
# layers to search, and a term is copied only a few times on average.
_LAYER_RATIO = 8


class Layer(Record):
    """Some terms' whole counts, by class and term."""

    vocabulary: Vocabulary = saved("terms", "d")
    counts: Array = saved("counts", "kd", within=AMOUNT)

    @derived
    def tables(self) -> dict[tuple[str, float], Array]:
        """The scorer's tables by variant and alpha, which later states share."""
        return {}

    def under(self, newer: "Layer") -> "Layer":
        vocabulary = self.vocabulary.copy()
        numbers = vocabulary.extend(newer.vocabulary)
        counts = np.empty((len(self.counts), len(vocabulary)))
        counts[:, : len(self.vocabulary)] = self.counts
        counts[:, numbers] = newer.counts
        return Layer(vocabulary, counts)


class TermCounts(Record):
    tokenising: Tokenising = saved()
    weighting: Weighting = saved()
    presence: bool = saved("presence")  # whether a term counts once in each text that has it
    newest: Layer = saved()
    totals: Array = saved("term_totals", "k", within=AMOUNT)  # by class
    n_terms: int = saved("n_terms", "d")
    older: tuple[Layer, ...] = ()  # a term's newest layer, which is the first, hides the others

    def to_save(self) -> Self:
        return replace(self, newest=self.flat, older=())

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

    @derived
    def flat(self) -> Layer:
        """All terms in one layer, in order of first appearance."""
        flat = self.newest
        for older in self.older:
            flat = older.under(flat)
        return flat

    @derived
    def terms(self) -> list[str]:
        return terms_of(self.flat.vocabulary)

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

    def regrouped(self, positions: Array, n_labels: int) -> "TermCounts":
        layer = Layer(self.flat.vocabulary, regrouped(self.flat.counts, positions, n_labels))
        totals = regrouped(self.totals, positions, n_labels)
        return replace(self, newest=layer, older=(), totals=totals)

    def __add__(self, other: "TermCounts") -> "TermCounts":
        if (self.presence, self.weighting.name) != (other.presence, other.weighting.name):
            raise ValueError("The variant or the weighting has changed since fitting. Call fit.")
        if not self.tokenising.same_as(other.tokenising):
            raise ValueError(
                "lowercase, ngram_range or stop_words has changed since fitting. Call fit."
            )
        vocabulary, counts = other.flat.vocabulary, other.flat.counts.copy()
        totals = self.totals + other.totals
        if vocabulary is self.newest.vocabulary and not self.older:
            counts += self.newest.counts
            return replace(self, newest=Layer(vocabulary, counts), totals=totals)
        new = np.ones(len(vocabulary), bool)
        for layer in self.layers:
            numbers = layer.vocabulary.numbers_of(vocabulary)
            (found,) = (new & (numbers >= 0)).nonzero()
            counts[:, found] += layer.counts[:, numbers[found]]
            new[found] = False
        top, older = Layer(vocabulary, counts), list(self.layers)
        while older and len(older[0].vocabulary) <= _LAYER_RATIO * len(top.vocabulary) + 64:
            top = older.pop(0).under(top)
        n_terms = self.n_terms + int(np.count_nonzero(new))
        return replace(self, newest=top, totals=totals, n_terms=n_terms, older=tuple(older))
