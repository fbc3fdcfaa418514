"""Each class's counts of terms, in layers, so that a new text usually costs only its own terms.

A fitted state is immutable, so that one thread can predict while another learns. With one table of
counts, every `partial_fit` would therefore copy the whole vocabulary. Instead the counts are a
stack of immutable layers, as in a log-structured merge tree (O'Neil et al., 1996):

- A layer holds the *whole* counts of some terms, not increments. A term's counts are those in the
  newest layer that has it, which hides the older ones.
- Learning a batch pushes a layer with the new totals of just the batch's terms. The layers below
  are shared with the previous state.
- Unlearning pushes a layer too. A term whose counts have all fallen to 0 is marked *dead* there, so
  that it is unknown again although an older layer still lists it.
- A new layer is merged with the one below unless that is much larger. So sizes grow geometrically
  down the stack, and a look-up searches few layers.

For example, with one class, after learning "free lunch" on top of a large model:

    newest   free: 8   lunch: 1
    older    free: 7   prize: 3   ...   (its 7 is hidden)
"""

from dataclasses import replace
from typing import Self

import numpy as np

from .._families.counts import Counts
from .._families.tally import regrouped, subtracted
from .._kernels.text import Vocabulary, count_terms, counts_in
from .._parallel import Block
from .._record import AMOUNT, Record, derived, saved
from .._types import Array
from .reader import TextEncoding, TokeniserSettings, Weighting

# A layer stays apart only if it is over this many times larger than the one above. It is a
# heuristic: a higher ratio leaves fewer layers to search, but copies each term more often.
_LAYER_RATIO = 8
_SMALL_LAYER = 64  # a heuristic allowance of terms on top of that, so tiny layers always merge
_UNWEIGHTED = Weighting("count")


class CountLayer(Record):
    """The whole counts of some terms, of shape (n_classes, len(vocabulary))."""

    vocabulary: Vocabulary = saved("terms", "d")
    counts: Array = saved("counts", "kd", within=AMOUNT)
    dead: Array | None = None  # marks the terms that were unlearned. None if there are none.

    @derived
    def score_tables(self) -> dict[tuple[str, float | bytes], Array]:
        """A cache of the layer's table of scores, by variant and alpha, which `TextModel` fills.

        It lives on the layer, so that later states that share the layer need not compute it again.
        """
        return {}

    def overlaid_with(self, newer: "CountLayer") -> "CountLayer":
        """Merge two layers into one. Where both have a term, `newer` wins."""
        n_old_terms = len(self.vocabulary)
        vocabulary = self.vocabulary.copy()
        newer_columns = vocabulary.extend(newer.vocabulary)  # unknown terms go at the end
        counts = np.empty((len(self.counts), len(vocabulary)))
        counts[:, :n_old_terms] = self.counts
        counts[:, newer_columns] = newer.counts
        if self.dead is None and newer.dead is None:
            return CountLayer(vocabulary, counts)

        dead = np.zeros(len(vocabulary), bool)
        if self.dead is not None:
            dead[:n_old_terms] = self.dead
        dead[newer_columns] = False if newer.dead is None else newer.dead
        return CountLayer(vocabulary, counts, dead if dead.any() else None)

    def without_dead_terms(self) -> "CountLayer":
        """Drop the dead terms. Only a bottom layer may, since they have nothing left to hide."""
        if self.dead is None:
            return self
        is_alive = ~self.dead
        return CountLayer(self.vocabulary.subset(is_alive), self.counts[:, is_alive])


class TermCounts(Record):
    """The sufficient statistics of `TextNB`: a stack of layers, and how texts were counted."""

    tokenising: TokeniserSettings = saved()
    weighting: Weighting = saved()
    presence: bool = saved("presence")  # whether a term counts once in each text that has it
    newest: CountLayer = saved()
    totals: Array = saved("term_totals", "k", within=AMOUNT)  # each class's count of all terms
    n_terms: int = saved("n_terms", "d")  # the distinct living terms of all layers
    older: tuple[CountLayer, ...] = ()  # the other layers, from newer to older

    # Counting texts.

    @staticmethod
    def of(block: Block, n_classes: int, encoding: TextEncoding, presence: bool) -> "TermCounts":
        """Count a block of labelled, encoded texts into one layer."""
        tokenising, vocabulary, weighting = encoding
        if len(vocabulary):
            threshold = 0.0 if presence else None  # a value above it counts as 1
            counts = Counts.of(block, n_classes, threshold).sums
        else:
            counts = np.zeros((n_classes, 0))
        layer = CountLayer(vocabulary, counts)
        totals = counts.sum(axis=1)
        return TermCounts(tokenising, weighting, presence, layer, totals, len(vocabulary))

    @staticmethod
    def of_text(
        text: str, class_weights: Array, tokenising: TokeniserSettings, presence: bool
    ) -> "TermCounts":
        """Count one raw text, which has the given weight in each class, into one layer."""
        # A single text's counts come in the order of its vocabulary.
        vocabulary, _, counts, _ = count_terms(tokenising.tokeniser, [text])
        counts = np.ones(len(counts)) if presence else counts.astype(np.float64)
        layer = CountLayer(vocabulary, class_weights[:, None] * counts)
        totals = class_weights * sum(counts.tolist())
        return TermCounts(tokenising, _UNWEIGHTED, presence, layer, totals, len(counts))

    # Adding and subtracting, at a cost that usually depends on the batch alone.

    def __add__(self, other: "TermCounts") -> "TermCounts":
        """Return these counts plus a batch's."""
        self._check_same_settings(other)
        batch = other.flat
        totals = self.totals + other.totals
        if batch.vocabulary is self.newest.vocabulary and not self.older:
            # Counts over the very same vocabulary add column by column, and need no new layer.
            layer = CountLayer(batch.vocabulary, batch.counts + self.newest.counts)
            return replace(self, newest=layer, totals=totals)
        counts, n_new_terms = counts_in(self.layers, batch.vocabulary, len(totals))
        counts += batch.counts
        return self._push(CountLayer(batch.vocabulary, counts), totals, self.n_terms + n_new_terms)

    def less(self, other: "TermCounts", largest_taken: float) -> "TermCounts":
        """Return these counts less a batch's. `largest_taken` is as for `subtracted`."""
        self._check_same_settings(other)
        batch = other.flat
        totals = subtracted(self.totals, other.totals, largest_taken)
        counts = subtracted(self.counts_of(batch.vocabulary), batch.counts, largest_taken)
        dead = np.asarray(~counts.any(axis=0))
        n_dead = int(np.count_nonzero(dead))
        layer = CountLayer(batch.vocabulary, counts, dead if n_dead else None)
        return self._push(layer, totals, self.n_terms - n_dead)

    def _push(self, top: CountLayer, totals: Array, n_terms: int) -> "TermCounts":
        """Put a layer on the stack, and merge it downward until it meets a much larger one."""
        older = list(self.layers)
        while older and (
            len(older[0].vocabulary) <= _LAYER_RATIO * len(top.vocabulary) + _SMALL_LAYER
        ):
            top = older.pop(0).overlaid_with(top)
        if not older:
            top = top.without_dead_terms()
        return TermCounts(
            self.tokenising, self.weighting, self.presence, top, totals, n_terms, tuple(older)
        )

    def _check_same_settings(self, other: "TermCounts") -> None:
        """Raise unless the other texts were tokenised and counted as these were."""
        if self.presence != other.presence or self.weighting.name != other.weighting.name:
            raise ValueError("The variant or the weighting has changed since fitting. Call fit.")
        if not self.tokenising.same_as(other.tokenising):
            raise ValueError(
                "analyzer, lowercase, ngram_range or stop_words has changed since fitting. "
                "Call fit."
            )

    # Reading the layers as they are.

    @property
    def layers(self) -> tuple[CountLayer, ...]:
        """All layers, from the newest to the oldest."""
        return self.newest, *self.older

    @property
    def class_totals(self) -> Array:
        """`totals`, under the name that all statistics of counts share."""
        return self.totals

    def counts_of(self, vocabulary: Vocabulary) -> Array:
        """Return some terms' counts, of shape (n_classes, len(vocabulary)). Unknown ones are 0."""
        if vocabulary is self.newest.vocabulary:
            return self.newest.counts
        counts, _ = counts_in(self.layers, vocabulary, len(self.totals))
        return counts

    # Whatever needs the whole vocabulary reads `flat`, a merged copy. The stack stays as it is.

    @derived
    def flat(self) -> CountLayer:
        """One layer with all living terms, as first learned, or alphabetically after loading."""
        merged = self.newest
        for layer in self.older:
            merged = layer.overlaid_with(merged)
        return merged.without_dead_terms()

    @derived
    def terms(self) -> list[str]:
        """The terms of `flat`, as strings."""
        return self.flat.vocabulary.terms()

    @derived
    def alphabetical(self) -> Array:
        """The indices that put the terms of `flat` in alphabetical order."""
        return np.array(sorted(range(self.n_terms), key=self.terms.__getitem__), np.intp)

    @derived
    def columns(self) -> dict[str, int]:
        """Each term's place in alphabetical order. It is for users: no prediction reads it."""
        order = self.alphabetical.tolist()
        return {self.terms[index]: column for column, index in enumerate(order)}

    @property
    def encoding(self) -> TextEncoding:
        """What turns new texts into rows with the columns of `flat`."""
        return TextEncoding(self.tokenising, self.flat.vocabulary, self.weighting)

    def regrouped(self, positions: Array, n_classes: int) -> "TermCounts":
        """Return the counts over more classes, among which the present ones have `positions`."""
        layer = CountLayer(self.flat.vocabulary, regrouped(self.flat.counts, positions, n_classes))
        totals = regrouped(self.totals, positions, n_classes)
        return replace(self, newest=layer, older=(), totals=totals)

    def of_classes(self, kept: Array) -> "TermCounts":
        """Return the counts of just the marked classes."""
        layer = CountLayer(self.flat.vocabulary, self.flat.counts[kept])
        return replace(self, newest=layer, older=(), totals=self.totals[kept])

    def to_save(self) -> Self:
        """Return the counts as one layer, in alphabetical order.

        The order of first appearance would spell out the first training texts in the file.
        """
        order = self.alphabetical
        layer = CountLayer(self.flat.vocabulary.picked(order), self.flat.counts.take(order, axis=1))
        weighting = self.weighting
        if isinstance(weighting.scale, np.ndarray):
            weighting = replace(weighting, scale=weighting.scale[order])
        return replace(self, weighting=weighting, newest=layer, older=())
