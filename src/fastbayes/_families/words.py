"""Counts of terms, kept in layers so that learning from one message costs only its own terms."""

from dataclasses import replace

import numpy as np

from .._data.texts import Dictionary, Tokenising, Weighting, terms_of
from .._kernels.text import Vocabulary
from .._parallel import Source
from .._record import Record, derived
from .._types import Array
from .counts import Counts
from .tally import regrouped

# A layer is folded into the one below until that is this many times larger. So there are few
# layers to search, and a term is copied only a few times on average.
_LAYER_RATIO = 8


class Layer(Record):
    """Some terms' whole counts, by class and term."""

    vocabulary: Vocabulary
    counts: Array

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
    tokenising: Tokenising
    weighting: Weighting
    presence: bool  # whether a term counts once in each text that has it
    layers: tuple[Layer, ...]  # a term's newest layer, which is the first, hides the others
    totals: Array  # by class
    n_terms: int

    @staticmethod
    def of(source: Source, n_labels: int, dictionary: Dictionary, presence: bool) -> "TermCounts":
        tokenising, vocabulary, weighting = dictionary
        counts = np.zeros((n_labels, 0))
        if len(vocabulary):
            counts = Counts.of(source, n_labels, 0.0 if presence else None).sums
        layers = (Layer(vocabulary, counts),)
        return TermCounts(
            tokenising, weighting, presence, layers, counts.sum(axis=1), len(vocabulary)
        )

    @derived
    def flat(self) -> Layer:
        """All terms in one layer, in order of first appearance."""
        flat = self.layers[0]
        for older in self.layers[1:]:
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
        return replace(self, layers=(layer,), totals=regrouped(self.totals, positions, n_labels))

    def __add__(self, other: "TermCounts") -> "TermCounts":
        if (self.presence, self.weighting.name) != (other.presence, other.weighting.name):
            raise ValueError("The variant or the weighting has changed since fitting. Call fit.")
        if not self.tokenising.same_as(other.tokenising):
            raise ValueError(
                "lowercase, ngram_range or stop_words has changed since fitting. Call fit."
            )
        vocabulary, counts = other.flat.vocabulary, other.flat.counts.copy()
        if vocabulary is self.layers[0].vocabulary and len(self.layers) == 1:
            counts += self.layers[0].counts
            return replace(
                self, layers=(Layer(vocabulary, counts),), totals=self.totals + other.totals
            )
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
        totals = self.totals + other.totals
        return TermCounts(
            self.tokenising, self.weighting, self.presence, (top, *older), totals, n_terms
        )
