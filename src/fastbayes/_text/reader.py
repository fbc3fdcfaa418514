"""From raw texts to weighted counts of terms."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._data.containers import as_array
from .._data.reader import Reader
from .._data.sparse import SparseRows
from .._kernels.encoding import recode
from .._kernels.text import (
    Tokeniser,
    Vocabulary,
    count_terms,
    in_normal_form,
    running_lengths,
    universal_form,
)
from .._parallel import ordered_reduce, thread_count
from .._record import AMOUNT, Record, derived, saved
from .._types import Array
from ..exceptions import InvalidInputError

MOST_WORDS_IN_A_TERM = 16
_LEAST_BLOCK, _LARGEST_BLOCK = 2**16, 2**21  # in characters


def as_list(texts: Any) -> list[Any]:
    """The kernels check the items."""
    if isinstance(texts, str | bytes | bytearray | Mapping | Set) or not isinstance(
        texts, Iterable
    ):
        raise InvalidInputError(
            f"Pass a list or a Series of strings, not a bare {type(texts).__name__}. For one "
            "text, pass [text], decoded to str."
        )
    if hasattr(type(texts), "__array__"):
        texts = as_array(texts)
        if texts.shape[1:] not in ((), (1,)):
            raise InvalidInputError(
                f"Pass one column of texts, not a table of shape {texts.shape}."
            )
        texts = texts.ravel().tolist()
    items = list(texts)
    if not items:
        raise ValueError("Found 0 sample(s), while a minimum of 1 text is required.")
    return items


def in_blocks(texts: list[Any], n_blocks: int, most_texts: int = 2**31) -> list[slice]:
    """About so many runs of texts, of equal length, as far as the limits on a block allow."""
    ends = running_lengths(texts)
    total = int(ends[-1])
    n_blocks = max(min(n_blocks, total // _LEAST_BLOCK), (total // _LARGEST_BLOCK + 1) // 2 * 2)
    edges = [0, len(texts)]
    if n_blocks > 1:
        edges = np.searchsorted(ends, np.linspace(0, total, n_blocks + 1), side="right").tolist()
    return [
        slice(first, min(first + most_texts, stop))
        for start, stop in pairwise(edges)
        for first in range(start, stop, most_texts)
    ]


class Tokenising(Record):
    lowercase: bool = saved("lowercase")
    ngram_range: tuple[int, int] = saved("ngram_range", "2")
    stop_words: Vocabulary = saved("stop_words")
    analyzer: str | Callable[[str], Any] = saved("analyzer", default="word")

    def is_sound(self) -> Any:
        return 1 <= self.ngram_range[0] <= self.ngram_range[1] <= MOST_WORDS_IN_A_TERM

    def same_as(self, other: "Tokenising") -> bool:
        """A function may have been copied, as by Dask, and so cannot be compared."""
        return self is other or (
            (self.lowercase, self.ngram_range) == (other.lowercase, other.ngram_range)
            and (
                self.analyzer == other.analyzer
                or all(map(callable, (self.analyzer, other.analyzer)))
            )
            and self.stop_words.spelling() == other.stop_words.spelling()
        )

    @derived
    def tokeniser(self) -> Tokeniser:
        return Tokeniser(self.lowercase, *self.ngram_range, self.stop_words, self.analyzer)


@lru_cache(maxsize=16)
def tokenising_for(
    analyzer: str, lowercase: bool, shortest: int, longest: int, stop_words: frozenset[str]
) -> Tokenising:
    if analyzer == "universal":
        words = {universal_form(word, lowercase) for word in stop_words}
    else:
        words = {in_normal_form("NFC", word) for word in stop_words}
        words = {word.lower() if lowercase else word for word in words}
    spelling = "".join(f"{word}\n" for word in sorted(words) if word and word.isprintable())
    return Tokenising(lowercase, (shortest, longest), Vocabulary(spelling.encode()), analyzer)


class Bags(NamedTuple):
    """Texts as counts, over a vocabulary of their own."""

    vocabulary: Vocabulary
    counts: SparseRows

    @property
    def n_rows(self) -> int:
        return self.counts.shape[0]


def count_all_terms(tokenising: Tokenising, texts: list[Any], n_threads: int | None) -> Bags:
    Counted = tuple[Vocabulary, list[list[Array]]]

    def count(block: slice) -> Counted:
        vocabulary, *arrays = count_terms(tokenising.tokeniser, texts[block])
        return vocabulary, [arrays]

    def merge(total: Counted, block: Counted) -> Counted:
        vocabulary, [arrays] = block
        recode(arrays[0], total[0].extend(vocabulary), -1, out=arrays[0])
        total[1].append(arrays)
        return total

    if callable(tokenising.analyzer):  # which need not be safe on threads
        n_threads = 1
    # Blocks are few, because each must find the common terms anew.
    vocabulary, blocks = ordered_reduce(count, in_blocks(texts, 4), merge, thread_count(n_threads))
    joined = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
    numbers, counts, sizes = joined
    indptr = np.zeros(len(texts) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=indptr[1:])
    return Bags(vocabulary, SparseRows(counts, numbers, indptr, (len(texts), len(vocabulary))))


class Weighting(Record):
    """`scale` is each term's idf for "tfidf", and the mean length for "length"."""

    name: str = saved("weighting")
    scale: Array | float = saved("weighting_scale", "?t", within=AMOUNT, default=1.0)

    def applied(self, counts: SparseRows) -> SparseRows:
        if self.name == "count":
            return counts
        if self.name == "length":
            values = counts.data.astype(np.float64)
            norms = counts.row_sums(values) / (self.scale or 1)
        else:
            values = np.log(counts.data, dtype=np.float64)
            values += 1
            values *= np.take(self.scale, counts.indices)
            norms = np.sqrt(counts.row_sums(values * values))
        values /= np.repeat(norms, np.diff(counts.indptr))
        return SparseRows(values, counts.indices, counts.indptr, counts.shape)


class Dictionary(NamedTuple):
    """All that turns a text into a row of numbers."""

    tokenising: Tokenising
    vocabulary: Vocabulary
    weighting: Weighting

    def encode(self, bags: Bags) -> SparseRows:
        counts = bags.counts
        if bags.vocabulary is not self.vocabulary:
            numbers = self.vocabulary.numbers_of(bags.vocabulary)
            counts = counts.with_columns(numbers, len(self.vocabulary))
        return self.weighting.applied(counts)


@dataclass
class TermSurvey:
    """The weight of all texts, and for each term that of its texts and of its occurrences."""

    vocabulary: Vocabulary
    weight: float
    tallies: Array | None  # None where nothing depends on them

    def __add__(self, other: "TermSurvey") -> "TermSurvey":
        vocabulary, tallies = self.vocabulary.copy(), None
        numbers = vocabulary.extend(other.vocabulary)
        if self.tallies is not None and other.tallies is not None:
            tallies = np.pad(self.tallies, [(0, 0), (0, len(vocabulary) - len(self.vocabulary))])
            tallies[:, numbers] += other.tallies
        return TermSurvey(vocabulary, self.weight + other.weight, tallies)


@dataclass(frozen=True)
class TextReader(Reader):
    tokenising: Tokenising
    weighting: str
    min_df: float  # a number of texts if it is an int, and else a share of them
    n_threads: int | None
    more_to_come: bool = False

    @property
    def prunes(self) -> bool:
        return self.min_df > (1 if isinstance(self.min_df, int) else 0)

    @property
    def allows_batches(self) -> bool:
        """Whether a text's counts are independent of the other texts."""
        return self.weighting == "count" and not self.prunes

    def open(self, X: Any) -> Bags:
        return count_all_terms(self.tokenising, as_list(X), self.n_threads)

    def survey(self, opened: Bags, weights: Array | None) -> TermSurvey:
        vocabulary, counts = opened
        if weights is None and self.allows_batches:
            return TermSurvey(vocabulary, opened.n_rows, None)
        shares = None if weights is None else np.repeat(weights, np.diff(counts.indptr))
        tallies = np.zeros((2, len(vocabulary)))
        tallies[0] = np.bincount(counts.indices, shares, len(vocabulary))
        if self.weighting == "length":
            occurrences = counts.data if shares is None else shares * counts.data
            tallies[1] = np.bincount(counts.indices, occurrences, len(vocabulary))
        weight = opened.n_rows if weights is None else weights.sum()
        return TermSurvey(vocabulary, weight, tallies)

    def layout_from(self, survey: TermSurvey) -> Dictionary:
        vocabulary, scale = survey.vocabulary, 1.0
        if survey.tallies is not None:
            least = self.min_df * (1 if isinstance(self.min_df, int) else survey.weight)
            least *= 1 - 1e-12  # sums of weights round
            kept = survey.tallies[0] >= least if self.prunes else survey.tallies[0] > 0
            vocabulary = vocabulary if kept.all() else vocabulary.subset(kept)
            frequencies, occurrences = survey.tallies[:, kept]
            if self.weighting == "tfidf":
                scale = 1 + np.log((1 + survey.weight) / (1 + frequencies))
            elif self.weighting == "length":
                scale = float(occurrences.sum() / survey.weight)
        if not len(vocabulary) and not self.more_to_come:
            raise ValueError(
                "The texts leave an empty vocabulary. With analyzer='word' a word has at least two "
                "characters. A term is no stop word, and is in at least min_df texts, by weight."
            )
        return Dictionary(self.tokenising, vocabulary, Weighting(self.weighting, scale))

    def encode(self, opened: Bags, layout: Dictionary) -> SparseRows:
        return layout.encode(opened)
