from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from .._data.arrays import Columns
from .._data.columns import is_missing
from .._data.reader import Batch
from .._estimator.arguments import (
    Auto,
    ClassPrior,
    Count,
    Function,
    Natural,
    NonNegative,
    Rule,
    check_arguments,
    number,
)
from .._estimator.base import FittedAttribute, estimator
from .._kernels.text import Vocabulary
from .._text.model import TextModel, Words
from .._text.reader import (
    MOST_WORDS_IN_A_TERM,
    TextReader,
    Tokenising,
    as_list,
    count_all_terms,
    tokenising_for,
)
from .._text.term_counts import TermCounts
from .._types import Array
from ._shared.base import chosen_prior
from ._shared.contributions import Contest, sparse_shares
from ._shared.explanation import Terms
from ._shared.on_arrays import counted_terms
from ._shared.state import Learned, NaiveBayesState
from ._shared.text_tuning import TextTuning
from ._shared.unlearning import CountingNB

_NGRAM_RANGE = Rule(
    f"a pair of integers with 1 <= first <= second <= {MOST_WORDS_IN_A_TERM}",
    lambda value: (
        isinstance(value, tuple | list)
        and len(value) == 2
        and all(isinstance(end, Integral) for end in value)
        and 1 <= value[0] <= value[1] <= MOST_WORDS_IN_A_TERM
    ),
)
_WORDS = Rule(
    "a collection of strings",
    lambda value: (
        isinstance(value, Collection)
        and not isinstance(value, str)
        and all(isinstance(word, str) for word in value)
    ),
)

# Only `SemiSupervisedNB`'s EM runs under it. On seven public sets it beat 1 and 6 there.
_ALPHA_BEFORE_TUNING = 0.2
_PLAIN_LABELS = str, int, np.integer, np.bool_


def _is_one_item(values: Any) -> bool:
    return (
        values.shape == (1,)
        if type(values) is np.ndarray
        else type(values) is list and len(values) == 1
    )


def _alphabetical(path: str) -> FittedAttribute[Array]:
    return FittedAttribute(lambda it: attrgetter(path)(it)[:, it.model.statistics.alphabetical])


@estimator
class TextNB(CountingNB):
    """Naive Bayes for raw text. X is a list, Series or other iterable of strings.

    It reads any script, chooses its own smoothing, and gives calibrated probabilities. A missing
    text is an empty one, and unknown terms are skipped. The textbook model, which is
    scikit-learn's, is `TextNB(analyzer="word", alpha=1.0, calibrate=False)`.

    Parameters
    ----------
    variant : {"multinomial", "complement", "bernoulli"}, default="multinomial"
    alpha : float or "auto", default="auto"
        Added to every count. "auto" chooses it by leave-one-out scores, and gives each class a
        share in proportion to its size.
    class_prior : "uniform", array-like or dict, default=None
        By default, the classes' frequencies. The complement variant uses a prior only if it is
        calibrated.
    calibrate : bool or "auto", default="auto"
        Whether to scale the evidence, so that probabilities can be read as chances. "auto" does
        unless `alpha` is 0.
    analyzer : {"universal", "word", "char", "char_wb"} or callable, default="universal"
        "universal" finds words and emoji in any script. "word" finds words of two or more
        characters, between spaces. The next two are `CountVectorizer`'s. A callable gives a text's
        list of terms, and `ngram_range`, `stop_words` and `lowercase` then do not apply.
    ngram_range : (int, int), default=(1, 1)
        The fewest and the most consecutive words or characters in a term, up to 16.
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
    alpha_ : ndarray of shape (n_classes,)
        What is added to each count of a class.
    vocabulary_ : mapping
        From each term to its column. The columns are in alphabetical order.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_terms)
        As in the variant's own class.
    """

    variant: Literal["multinomial", "complement", "bernoulli"] = "multinomial"
    alpha: NonNegative | Auto = "auto"
    class_prior: ClassPrior | None = None
    calibrate: bool | Auto = "auto"
    analyzer: Literal["word", "universal", "char", "char_wb"] | Function = "universal"
    ngram_range: Annotated[tuple[int, int], _NGRAM_RANGE] = (1, 1)
    min_df: Count | Annotated[float, number("a float from 0 to 1", lambda it: 0 <= it <= 1)] = 1
    stop_words: Literal["english"] | Annotated[Collection[str], _WORDS] | None = None
    lowercase: bool = True
    weighting: Literal["count", "tfidf", "length"] = "count"
    n_threads: Count | None = None

    _input_tags: ClassVar = dict.fromkeys(["allow_nan", "string", "one_d_array"], True)
    _input_tags["two_d_array"] = False
    _classes_may_grow = True
    _model_type = TextModel
    _state_type = NaiveBayesState[TextModel]

    class_count_ = FittedAttribute[Array]("class_count")
    class_log_prior_ = FittedAttribute[Array]("model.log_prior")
    alpha_ = FittedAttribute[Array](lambda it: np.full(len(it.classes), it.model.family.alpha))
    vocabulary_ = FittedAttribute[Mapping[str, int]]("model.statistics.columns")
    feature_count_ = _alphabetical("model.statistics.flat.counts")
    feature_log_prob_ = _alphabetical("model.family.log_probabilities")

    def top_words(self, n: Natural = 10) -> dict[Any, list[str]]:
        """For each class, the n terms that are most likely in it relative to all the others."""
        state = self._fitted()
        check_arguments(TextNB.top_words, locals())
        statistics = state.model.statistics
        counts = statistics.flat.counts[:, statistics.alphabetical]
        overall, terms = counts.sum(axis=0), sorted(statistics.terms)
        alpha = np.mean(state.model.family.alpha) or 1e-10
        top = {}
        for label, own in zip(state.classes.tolist(), counts, strict=True):
            # The classes' totals scale every term's ratio alike, so they change no rank.
            (seen,) = own.nonzero()
            ratios = (own[seen] + alpha) / (overall[seen] - own[seen] + alpha)
            top[label] = [terms[at] for at in seen[np.argsort(-ratios, kind="stable")[:n]]]
        return top

    def _reader(self, state: NaiveBayesState[Any] | None, more_to_come: bool) -> TextReader:
        min_df = int(self.min_df) if isinstance(self.min_df, Integral) else float(self.min_df)
        reader = TextReader(
            self._tokenising(), self.weighting, min_df, self.n_threads, more_to_come
        )
        if self.alpha == 0 and self._calibrates:
            raise ValueError("calibrate=True needs an alpha above 0, or the evidence is infinite.")
        if more_to_come and not reader.allows_batches:
            setting = f"min_df={min_df}" if reader.prunes else f"weighting={self.weighting!r}"
            raise ValueError(
                f"With {setting}, each text's counts depend on all the other texts, so batches or "
                "shards cannot end at the model that one fit gives. Use fit on all the texts."
            )
        return reader

    def _tokenising(self) -> Tokenising:
        if callable(self.analyzer):
            return Tokenising(False, (1, 1), Vocabulary(), self.analyzer)
        given = ENGLISH_STOP_WORDS if isinstance(self.stop_words, str) else self.stop_words
        stop_words = frozenset(() if given is None else given)
        if stop_words and self.analyzer.startswith("char"):
            raise ValueError(
                f"analyzer={self.analyzer!r} finds no words, so it takes no stop_words."
            )
        shortest, longest = map(int, self.ngram_range)
        return tokenising_for(self.analyzer, bool(self.lowercase), shortest, longest, stop_words)

    def _one_row(self, state: NaiveBayesState[Any], reader: Any, X: Any, y: Any) -> Learned | None:
        if not (_is_one_item(X) and _is_one_item(y) and isinstance(y[0], _PLAIN_LABELS)):
            return None
        labels = state.classes.tolist()
        if y[0] not in labels or not isinstance(X[0], str):
            return None
        label, weight = labels.index(y[0]), np.zeros(len(labels))
        weight[label] = 1
        terms = TermCounts.of_text(X[0], weight, reader.tokenising, self.variant == "bernoulli")
        held_out = state.model.held_out
        if held_out is not None and held_out.admits(label, terms.newest.vocabulary):
            return None  # it must be scored, as the texts of a batch are
        return Learned(None, state.classes, weight, terms)

    @property
    def _calibrates(self) -> bool:
        return self.alpha != 0 if isinstance(self.calibrate, str) else bool(self.calibrate)

    def _calibrated(
        self,
        state: NaiveBayesState[Any],
        pasts: Sequence[NaiveBayesState[Any]] = (),
        added: Batch | None = None,
        removed: Batch | None = None,
    ) -> NaiveBayesState[Any]:
        tuning = TextTuning(chooses_alpha=isinstance(self.alpha, str), calibrates=self._calibrates)
        if not any(tuning):
            return state
        if pasts:
            return tuning.updated(state, pasts, added, removed)
        assert added is not None
        return tuning.first(state, added, self._reader(None, more_to_come=False).allows_batches)

    def _read(self, state: NaiveBayesState[Any], X: Any) -> list[Any]:
        return X if type(X) is list and X else as_list(X)

    def _family(self, columns: Columns | None) -> Words:
        if isinstance(self.alpha, str):
            return Words(self.variant, _ALPHA_BEFORE_TUNING, is_shared_out=True)
        return Words(self.variant, float(self.alpha))

    def _prior(self, classes: Array) -> Array | None:
        return chosen_prior(self.class_prior, classes)

    def _as_batch(self, row: Any) -> Any:
        return [row] if isinstance(row, str) or is_missing(row) else row

    def _terms(self, state: NaiveBayesState[Any], row: list[Any], given: Any) -> Terms:
        statistics = state.model.statistics
        bags = count_all_terms(statistics.tokenising, row, 1)
        known = statistics.flat.vocabulary.numbers_of(bags.vocabulary) >= 0
        unknown = bags.vocabulary.subset(~known).terms()
        terms = Terms([], np.empty((len(state.classes), 0)), {})
        if statistics.n_terms:
            values = statistics.dictionary.encode(bags).take_dense(np.zeros(1, np.intp))[0]
            terms = counted_terms(state, state.model.family.on_counts, values, statistics.terms)
            terms = terms._replace(shares=terms.shares * state.model.factors(row))
        skipped = np.full((len(state.classes), len(unknown)), np.nan)
        return Terms([*terms.names, *unknown], np.hstack([terms.shares, skipped]), {})

    def _contributions(
        self, state: NaiveBayesState[Any], X: Any, rows: Any, contest: Contest
    ) -> Any:
        statistics, counts = state.model.statistics, state.model.encode(rows, self.n_threads)
        shares = sparse_shares(
            state.model.family.on_counts, counts, contest, state.model.factors(rows)
        )
        return shares[:, np.append(statistics.alphabetical, statistics.n_terms)]
