from collections.abc import Collection, Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, ClassVar
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from .._arguments import (
    BOOLEAN,
    CLASS_PRIOR,
    NON_NEGATIVE,
    NONE,
    Rule,
    check_arguments,
    integer,
    one_of,
)
from .._data.arrays import Columns
from .._data.columns import is_gap
from .._data.texts import (
    MOST_WORDS_IN_A_TERM,
    TextReader,
    Tokenising,
    as_list,
    count_all_terms,
    terms_of,
)
from .._estimator import FittedAttribute
from .._families.text_model import TextModel, Words
from .._kernels.text import Vocabulary
from .._types import Array
from ._base import NaiveBayes, chosen_prior
from ._explanation import Terms
from ._on_arrays import counted_terms
from ._state import NaiveBayesState

_NGRAM_RANGE = Rule(
    f"a pair of integers with 1 <= first <= second <= {MOST_WORDS_IN_A_TERM}",
    lambda value: (
        isinstance(value, tuple | list)
        and len(value) == 2
        and all(isinstance(end, Integral) for end in value)
        and 1 <= value[0] <= value[1] <= MOST_WORDS_IN_A_TERM
    ),
)
_SHARE = Rule(
    "a float from 0 to 1", lambda value: isinstance(value, Real) and 0 <= float(value) <= 1
)
_WORDS = Rule(
    "a collection of strings",
    lambda value: (
        isinstance(value, Collection)
        and not isinstance(value, str)
        and all(isinstance(word, str) for word in value)
    ),
)


@lru_cache(maxsize=16)
def _tokenising(
    lowercase: bool, shortest: int, longest: int, stop_words: frozenset[str]
) -> Tokenising:
    words = {normalize("NFC", word) for word in stop_words}
    words = {word.lower() if lowercase else word for word in words}
    spelling = "".join(f"{word}\n" for word in sorted(words) if word and word.isprintable())
    return Tokenising(lowercase, (shortest, longest), Vocabulary(spelling.encode()))


def _alphabetical(state: NaiveBayesState[Any], table: Array) -> Array:
    return table[:, state.model.statistics.alphabetical]


class TextNB(NaiveBayes):
    r"""Naive Bayes for raw text. X is a list, Series or other iterable of strings.

    A word is a `\w` character followed by one or more `\w` characters or combining marks, after
    NFC and `str.lower()`. A missing text is an empty one, and unknown words are skipped.

    Parameters
    ----------
    variant : {"multinomial", "complement", "bernoulli"}, default="multinomial"
    alpha : float, default=1.0
        Added to every count.
    class_prior : "uniform", array-like or dict, default=None
        By default, the classes' frequencies. The complement variant uses no prior.
    ngram_range : (int, int), default=(1, 1)
        The fewest and the most consecutive words in a term, up to 16.
    min_df : int or float, default=1
        A term must be in this many training texts, or in this share of them.
    stop_words : "english" or collection of str, default=None
        Words that are dropped before terms are formed.
    lowercase : bool, default=True
    weighting : {"count", "tfidf", "length"}, default="count"
        "tfidf" is `TfidfVectorizer(sublinear_tf=True)`'s. "length" scales each text's counts
        to the training texts' mean length.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weights and their log-probabilities.
    vocabulary_ : mapping
        From each term to its column. The columns are in alphabetical order.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_terms)
        As in the variant's own class.
    """

    _classes_may_grow = True
    _model_type = TextModel
    _state_type = NaiveBayesState[TextModel]
    _rules: ClassVar[dict[str, Rule]] = NaiveBayes._rules | {
        "variant": one_of("multinomial", "complement", "bernoulli"),
        "alpha": NON_NEGATIVE,
        "class_prior": CLASS_PRIOR,
        "ngram_range": _NGRAM_RANGE,
        "min_df": integer(1) | _SHARE,
        "stop_words": NONE | one_of("english") | _WORDS,
        "lowercase": BOOLEAN,
        "weighting": one_of("count", "tfidf", "length"),
    }

    class_count_ = FittedAttribute[Array]("class_count")
    class_log_prior_ = FittedAttribute[Array]("model.log_prior")
    vocabulary_ = FittedAttribute[Mapping[str, int]]("model.statistics.columns")
    feature_count_ = FittedAttribute[Array](
        lambda state: _alphabetical(state, state.model.statistics.flat.counts)
    )
    feature_log_prob_ = FittedAttribute[Array](
        lambda state: _alphabetical(state, state.model.family.log_probabilities)
    )

    def __init__(
        self,
        *,
        variant: str = "multinomial",
        alpha: float = 1.0,
        class_prior: str | ArrayLike | Mapping[Any, float] | None = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        stop_words: str | Collection[str] | None = None,
        lowercase: bool = True,
        weighting: str = "count",
        n_threads: int | None = None,
    ) -> None:
        self.variant = variant
        self.alpha = alpha
        self.class_prior = class_prior
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.stop_words = stop_words
        self.lowercase = lowercase
        self.weighting = weighting
        self.n_threads = n_threads

    def top_words(self, n: int = 10) -> dict[Any, list[str]]:
        """For each class, the n terms that are most likely in it relative to all the others."""
        state = self._fitted()
        check_arguments("top_words", {"n": integer(0)}, {"n": n})
        statistics = state.model.statistics
        counts = _alphabetical(state, statistics.flat.counts)
        overall, alpha, terms = (
            counts.sum(axis=0),
            state.model.family.alpha or 1e-10,
            sorted(statistics.terms),
        )
        top = {}
        for label, own in zip(state.classes.tolist(), counts, strict=True):
            # The classes' totals scale every term's ratio alike, so they change no rank.
            (seen,) = own.nonzero()
            ratios = (own[seen] + alpha) / (overall[seen] - own[seen] + alpha)
            top[label] = [terms[at] for at in seen[np.argsort(-ratios, kind="stable")[:n]]]
        return top

    def _reader(self, state: NaiveBayesState[Any] | None, more_to_come: bool) -> TextReader:
        min_df = int(self.min_df) if isinstance(self.min_df, Integral) else float(self.min_df)
        given = ENGLISH_STOP_WORDS if isinstance(self.stop_words, str) else self.stop_words
        stop_words = frozenset(() if given is None else given)
        shortest, longest = map(int, self.ngram_range)
        tokenising = _tokenising(bool(self.lowercase), shortest, longest, stop_words)
        reader = TextReader(tokenising, self.weighting, min_df, self.n_threads, more_to_come)
        if more_to_come and (reader.prunes or self.weighting != "count"):
            setting = f"min_df={min_df}" if reader.prunes else f"weighting={self.weighting!r}"
            raise ValueError(
                f"With {setting}, each text's counts depend on all the other texts, so batches or "
                "shards cannot end at the model that one fit gives. Use fit on all the texts."
            )
        return reader

    def _read(self, state: NaiveBayesState[Any], X: Any) -> list[Any]:
        return X if type(X) is list and X else as_list(X)

    def _family(self, columns: Columns | None) -> Words:
        return Words(self.variant, float(self.alpha))

    def _prior(self, classes: Array) -> Array | None:
        return chosen_prior(self.class_prior, classes)

    def _as_batch(self, row: Any) -> Any:
        return [row] if isinstance(row, str) or is_gap(row) else row

    def _terms(self, state: NaiveBayesState[Any], row: list[Any]) -> Terms:
        statistics = state.model.statistics
        bags = count_all_terms(statistics.tokenising, row, 1)
        known = statistics.flat.vocabulary.numbers_of(bags.vocabulary) >= 0
        unknown = terms_of(bags.vocabulary.subset(~known))
        names, shares = Terms([], np.empty((len(state.classes), 0)))
        if statistics.n_terms:
            values = statistics.dictionary.encode(bags).take_dense(np.zeros(1, np.intp))[0]
            names, shares = counted_terms(state.model.family.on_counts, values, statistics.terms)
        skipped = np.full((len(shares), len(unknown)), np.nan)
        return Terms([*names, *unknown], np.hstack([shares, skipped]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags
