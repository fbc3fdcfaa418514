"""Turn raw texts into sparse rows of weighted counts of terms.

Texts are first counted over a vocabulary of their own (`BagsOfTerms`). In fitting, a survey of
those counts settles which terms are kept and how they are weighted (`TextEncoding`). That encoding
then turns any bags into rows.
"""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, cast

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

MOST_WORDS_IN_A_TERM = 16  # the longest n-gram that `ngram_range` may ask for
# Heuristic limits on the characters in a block of texts.
_LEAST_BLOCK = 2**16  # a shorter block is not worth a thread
_LARGEST_BLOCK = 2**21  # about the longest, so that no call of a kernel takes long
_BLOCKS_TO_COUNT = 4  # few, because each block must find the common terms anew

Texts = list[object]  # strings and missing values. The kernels refuse anything else.


def as_list(texts: object) -> Texts:
    """Return the user's texts as a list that is not empty. The kernels check the items."""
    is_one_value = isinstance(texts, str | bytes | bytearray | Mapping | Set)
    is_array_like = hasattr(type(texts), "__array__") and not isinstance(texts, np.generic)
    if is_one_value or not (is_array_like or isinstance(texts, Iterable)):
        raise InvalidInputError(
            f"Pass a list or a Series of strings, not a bare {type(texts).__name__}. For one "
            "text, pass [text], decoded to str."
        )
    if is_array_like:
        array = as_array(texts)
        if array.shape[1:] not in ((), (1,)):
            raise InvalidInputError(
                f"Pass one column of texts, not a table of shape {array.shape}."
            )
        items = array.ravel().tolist()
    else:
        items = list(cast("Iterable[object]", texts))
    if not items:
        raise ValueError("Found 0 sample(s), while a minimum of 1 text is required.")
    return items


def in_blocks(texts: Texts, n_blocks: int, most_texts: int = 2**31) -> list[slice]:
    """Split the texts into about `n_blocks` runs with equal numbers of characters.

    The limits on a block's length come first, and no run has more than `most_texts` texts.
    """
    ends = running_lengths(texts)
    total = int(ends[-1])
    most_blocks = total // _LEAST_BLOCK
    fewest_blocks = (total // _LARGEST_BLOCK + 1) // 2 * 2  # rounded up to an even number
    n_blocks = max(min(n_blocks, most_blocks), fewest_blocks)
    edges = [0, len(texts)]
    if n_blocks > 1:
        edges = np.searchsorted(ends, np.linspace(0, total, n_blocks + 1), side="right").tolist()
    return [
        slice(first, min(first + most_texts, stop))
        for start, stop in pairwise(edges)
        for first in range(start, stop, most_texts)
    ]


class TokeniserSettings(Record):
    """The settings that decide which terms a text has."""

    lowercase: bool = saved("lowercase")
    ngram_range: tuple[int, int] = saved("ngram_range", "2")
    stop_words: Vocabulary = saved("stop_words")
    analyzer: str | Callable[[str], Any] = saved("analyzer", default="word")

    def is_sound(self) -> bool:
        return 1 <= self.ngram_range[0] <= self.ngram_range[1] <= MOST_WORDS_IN_A_TERM

    def same_as(self, other: "TokeniserSettings") -> bool:
        """Return whether both find the same terms, as far as can be told.

        Any two callable analyzers pass, since a function may have been copied, as by Dask.
        """
        if self is other:
            return True
        are_both_callable = callable(self.analyzer) and callable(other.analyzer)
        return (
            self.lowercase == other.lowercase
            and self.ngram_range == other.ngram_range
            and (self.analyzer == other.analyzer or are_both_callable)
            and self.stop_words.spelling() == other.stop_words.spelling()
        )

    @derived
    def tokeniser(self) -> Tokeniser:
        """The compiled tokeniser for these settings."""
        shortest, longest = self.ngram_range
        return Tokeniser(self.lowercase, shortest, longest, self.stop_words, self.analyzer)


@lru_cache(maxsize=16)
def tokenising_for(
    analyzer: str, lowercase: bool, shortest: int, longest: int, stop_words: frozenset[str]
) -> TokeniserSettings:
    """Return the settings for a named analyzer, with the stop words normalised as texts will be.

    The result is cached, so that each `partial_fit` reuses one compiled tokeniser.
    """
    if analyzer == "universal":
        words = {universal_form(word, lowercase) for word in stop_words}
    else:
        words = {in_normal_form("NFC", word) for word in stop_words}
        words = {word.lower() if lowercase else word for word in words}
    spelling = "".join(f"{word}\n" for word in sorted(words) if word and word.isprintable())
    return TokeniserSettings(
        lowercase, (shortest, longest), Vocabulary(spelling.encode()), analyzer
    )


def check_texts(texts: Texts) -> None:
    """Raise the kernels' error for any item that is neither a string nor missing."""
    count_terms(tokenising_for("word", False, 1, 1, frozenset()).tokeniser, texts)


class BagsOfTerms(NamedTuple):
    """Texts as rows of counts, whose columns are the terms of just those texts."""

    vocabulary: Vocabulary
    counts: SparseRows

    @property
    def n_rows(self) -> int:
        return self.counts.shape[0]


# A vocabulary, and for each block of texts three arrays: the column and the count of each distinct
# term in each text, and each text's number of distinct terms.
_CountedBlocks = tuple[Vocabulary, list[list[Array]]]


def count_all_terms(
    tokenising: TokeniserSettings,
    texts: Texts,
    n_threads: int | None,
    n_blocks: int = _BLOCKS_TO_COUNT,
) -> BagsOfTerms:
    """Tokenise the texts and count their terms, which are numbered in order of first appearance.

    Each block of texts builds its own vocabulary on a thread, and those are merged in order.
    """

    def count(block: slice) -> _CountedBlocks:
        vocabulary, columns, counts, sizes = count_terms(tokenising.tokeniser, texts[block])
        return vocabulary, [[columns, counts, sizes]]

    def merge(total: _CountedBlocks, block: _CountedBlocks) -> _CountedBlocks:
        vocabulary, blocks = total
        block_vocabulary, [[columns, counts, sizes]] = block
        merged_columns = vocabulary.extend(block_vocabulary)
        recode(columns, merged_columns, -1, out=columns)
        blocks.append([columns, counts, sizes])
        return total

    if callable(tokenising.analyzer):  # which need not be safe on threads
        n_threads = 1
    runs = in_blocks(texts, n_blocks)
    vocabulary, blocks = ordered_reduce(count, runs, merge, thread_count(n_threads))
    if len(blocks) == 1:
        columns, counts, sizes = blocks[0]
    else:
        columns, counts, sizes = map(np.concatenate, zip(*blocks, strict=True))
    indptr = np.zeros(len(texts) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=indptr[1:])
    shape = len(texts), len(vocabulary)
    return BagsOfTerms(vocabulary, SparseRows(counts, columns, indptr, shape))


class Weighting(Record):
    """How a text's counts are weighted: "count", "length" or "tfidf".

    `scale` is each term's idf for "tfidf", and the training texts' mean length for "length".
    """

    name: str = saved("weighting")
    scale: Array | float = saved("weighting_scale", "?t", within=AMOUNT, default=1.0)

    def apply(self, counts: SparseRows) -> SparseRows:
        """Return the weighted rows. Tf-idf is (1 + log count) · idf, scaled to a norm of 1."""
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


class TextEncoding(NamedTuple):
    """All that turns a text into a row of numbers."""

    tokenising: TokeniserSettings
    vocabulary: Vocabulary
    weighting: Weighting

    def encode(self, bags: BagsOfTerms) -> SparseRows:
        """Return weighted rows with this vocabulary's columns. Unknown terms are dropped."""
        counts = bags.counts
        if bags.vocabulary is not self.vocabulary:
            numbers = self.vocabulary.numbers_of(bags.vocabulary)
            counts = counts.with_columns(numbers, len(self.vocabulary))
        return self.weighting.apply(counts)


@dataclass
class TermSurvey:
    """What some training texts say about which terms to keep, and how to weight them."""

    vocabulary: Vocabulary
    weight: float  # of all the texts
    # Of shape (2, n_terms): the weight of the texts that have each term, and that of its
    # occurrences, which only the "length" weighting fills in. None if neither is needed.
    tallies: Array | None

    def __add__(self, other: "TermSurvey") -> "TermSurvey":
        vocabulary = self.vocabulary.copy()
        other_columns = vocabulary.extend(other.vocabulary)
        tallies = None
        if self.tallies is not None and other.tallies is not None:
            tallies = np.pad(self.tallies, [(0, 0), (0, len(vocabulary) - len(self.vocabulary))])
            tallies[:, other_columns] += other.tallies
        return TermSurvey(vocabulary, self.weight + other.weight, tallies)


@dataclass(frozen=True)
class TextReader(Reader):
    """Reads training texts, in the steps that `Reader` describes."""

    tokenising: TokeniserSettings
    weighting: str
    min_df: float  # a number of texts if it is an int, and else a share of them
    n_threads: int | None
    more_to_come: bool = False  # whether later batches may bring terms, so that none are needed yet

    @property
    def prunes(self) -> bool:
        """Whether `min_df` can drop any term."""
        return self.min_df > (1 if isinstance(self.min_df, int) else 0)

    @property
    def allows_batches(self) -> bool:
        """Whether a text's counts are independent of the other texts."""
        return self.weighting == "count" and not self.prunes

    def open(self, X: object) -> BagsOfTerms:
        return count_all_terms(self.tokenising, as_list(X), self.n_threads)

    def survey(self, opened: BagsOfTerms, weights: Array | None) -> TermSurvey:
        """Tally each term's texts and occurrences, if the settings or the weights need that."""
        vocabulary, counts = opened
        if weights is None and self.allows_batches:
            return TermSurvey(vocabulary, opened.n_rows, None)
        entry_weights = None if weights is None else np.repeat(weights, np.diff(counts.indptr))
        tallies = np.zeros((2, len(vocabulary)))
        tallies[0] = np.bincount(counts.indices, entry_weights, len(vocabulary))
        if self.weighting == "length":
            occurrences = counts.data if entry_weights is None else entry_weights * counts.data
            tallies[1] = np.bincount(counts.indices, occurrences, len(vocabulary))
        weight = opened.n_rows if weights is None else weights.sum()
        return TermSurvey(vocabulary, weight, tallies)

    def layout_from(self, survey: TermSurvey) -> TextEncoding:
        """Choose the terms to keep, and work out the scale of their weighting."""
        vocabulary = survey.vocabulary
        scale: Array | float = 1.0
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
        return TextEncoding(self.tokenising, vocabulary, Weighting(self.weighting, scale))

    def encode(self, opened: BagsOfTerms, layout: TextEncoding) -> SparseRows:
        return layout.encode(opened)
