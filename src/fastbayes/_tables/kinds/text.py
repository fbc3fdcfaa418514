"""Model a column of prose by multinomial distributions over its words, as `TextNB` does.

Its cells are the strings themselves, with None for a missing or a blank one.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._data.columns import Column
from ..._data.sparse import SparseRows
from ..._families.distribution import Accumulators, Collected, Totals
from ..._kernels import Density, Kernels
from ..._parallel import Block
from ..._record import derived
from ..._text.model import TextDistribution, TextModel
from ..._text.reader import TextReader, count_all_terms, tokenising_for
from ..._text.term_counts import CountLayer, TermCounts
from ..._types import Array, Rows
from .kind import ColumnKind, GroupStatistics, Use

_SUMMARISED_WORDS = 50  # the commonest ones
# Without smoothing, nearly every new text would be impossible in every class.
_LEAST_ALPHA = 1e-10


def _reader() -> TextReader:
    tokenising = tokenising_for("universal", True, 1, 1, frozenset())
    return TextReader(tokenising, "count", min_df=1, n_threads=1, more_to_come=True)


def texts_in(matrix: Rows) -> list[object]:
    """Return the cells of a text column's matrix."""
    return np.asarray(matrix)[:, 0].tolist()


class TextColumn(ColumnKind):
    """A group of one column of texts, whose statistics are the counts of its words."""

    name: ClassVar[str] = "text"

    @property
    def identity(self) -> Hashable:
        return self.keys

    # Encoding.

    @property
    def dtype(self) -> type:
        return object

    @derived
    def missing_cells(self) -> Array:
        return np.array([None])

    def encode(self, index: int, column: Column, out: Array, use: Use) -> None:
        codes, levels = column.levels()
        texts = (None if level is None else str(level).strip() or None for level in [*levels, None])
        out[:] = np.fromiter(texts, object)[codes]  # the last is for the code -1

    def plain_cell(self, index: int, value: object) -> Any:
        return value.strip() or None if type(value) is str else None

    def is_usable(self, index: int, cell: object) -> bool:
        return cell is not None

    def describe(self, index: int, cell: float, column: Column) -> str:
        return "has no known word"  # or else the explanation lists its words

    # Statistics.

    def tally(self, block: Block, k: int, layout: object) -> TermCounts:
        reader = _reader()
        bags = reader.open(texts_in(block.X))
        encoding = reader.layout_from(reader.survey(bags, block.weights))
        return TermCounts.of(replace(block, X=encoding.encode(bags)), k, encoding, presence=False)

    def realigned(self, old: Self | None, statistics: GroupStatistics | None, k: int) -> TermCounts:
        if isinstance(statistics, TermCounts):
            return statistics
        return self.tally(Block(self.missing_cells[None]), k, None)

    def matches(self, statistics: GroupStatistics) -> bool:
        if not isinstance(statistics, TermCounts):
            return False
        is_counted = statistics.weighting.name == "count" and not statistics.presence
        return is_counted and statistics.tokenising.same_as(_reader().tokenising)

    def with_words_of(self, others: TermCounts) -> TermCounts:
        """Return the statistics, with a count of 0 for each new word among the other counts."""
        k = len(self.statistics.totals)
        layer = CountLayer(others.flat.vocabulary, np.zeros((k, others.n_terms)))
        return self.statistics + replace(others, newest=layer, older=(), totals=np.zeros(k))

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: None) -> Accumulators:
        counts = self.model.encode(texts_in(X), n_threads=1)
        shape = counts.shape[0], max(counts.shape[1], 1)  # the kernel needs a column
        rows = SparseRows(counts.data, counts.indices, counts.indptr, shape)
        return self.model.family.accumulators(kernels, rows, k, origins)

    def collect(self, weight: Array, totals: Totals, origins: None) -> Collected:
        if not self.statistics.n_terms:
            return Collected(self.statistics)
        return self.model.family.collect(weight, totals, origins)

    # The density.

    @derived
    def model(self) -> TextModel:
        """The same distributions as a model of raw texts, which adds no prior."""
        counts, m = self.statistics, self.smoothing.m
        alpha = self.smoothing.alpha if m is None else m / max(counts.n_terms, 1)
        family = TextDistribution("multinomial", max(alpha, _LEAST_ALPHA), counts.totals, counts)
        return TextModel(family, np.ones(len(counts.totals)), add_prior=False)

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.GivenScores(len(self.statistics.totals))]

    def inputs(self, X: Rows) -> Array:
        """Return the log-densities, of shape (n_rows, n_components), with 0 for missing values."""
        return self.model.evaluate(texts_in(X), "joint", 1)

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        scores = self.inputs(values)[np.arange(len(values))[:, None], components]
        return np.where(np.equal(values, None), np.nan, scores)  # type: ignore[call-overload]

    def word_evidence(self, text: str) -> tuple[list[str], Array]:
        """Return a text's words, and their log-densities by class. An unknown word's are NaN."""
        bags = count_all_terms(self.statistics.tokenising, [text], n_threads=1)
        numbers = self.statistics.flat.vocabulary.numbers_of(bags.vocabulary)
        evidence = np.full((len(self.statistics.totals), len(numbers)), np.nan)
        evidence[:, numbers >= 0] = self.model.family.log_probabilities[:, numbers[numbers >= 0]]
        return bags.vocabulary.terms(), evidence * bags.counts.data

    def parameters(self, index: int) -> dict[str, Array]:
        order = self.statistics.alphabetical
        words = np.array(self.statistics.terms, object)[order]
        probabilities = np.exp(self.model.family.log_probabilities[:, order])
        return {"words": words, "probabilities": probabilities}

    def summary_rows(self, index: int) -> Iterator[tuple[str, Array]]:
        words, probabilities = self.parameters(index).values()
        for word in np.argsort(-probabilities.sum(axis=0), kind="stable")[:_SUMMARISED_WORDS]:
            yield f"P({words[word]})", probabilities[:, word]
