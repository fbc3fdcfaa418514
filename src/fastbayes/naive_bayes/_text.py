"""`TextNB`, which classifies raw texts. The `_text` package has its counts and its model."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from numbers import Integral
from operator import attrgetter
from typing import Annotated, ClassVar, Literal, cast

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from .._data.arrays import Columns
from .._data.columns import is_missing
from .._data.reader import Batch, Reader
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
from .._text.model import TextDistribution, TextModel
from .._text.reader import (
    MOST_WORDS_IN_A_TERM,
    TextReader,
    Texts,
    TokeniserSettings,
    as_list,
    count_all_terms,
    tokenising_for,
)
from .._text.term_counts import TermCounts
from .._types import Array, Data, Rows
from ._shared.base import chosen_prior
from ._shared.contributions import ClassComparison, sparse_shares
from ._shared.explanation import RowEvidence
from ._shared.on_arrays import column_evidence
from ._shared.state import ClassifierState, ClassStatistics, NaiveBayesState
from ._shared.text_tuning import TextState, TextTuning
from ._shared.unlearning import CountingNB

# The rules that the arguments `ngram_range` and `stop_words` are checked by.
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

# The smoothing until alpha="auto" has chosen one, which only `SemiSupervisedNB`'s EM runs under. On
# seven public sets it beat 1 and 6 there.
_ALPHA_BEFORE_TUNING = 0.2
_PLAIN_LABELS = str, int, np.integer, np.bool_  # the types of label that the one-text path takes


def _only_item(values: object) -> object:
    """Return the item of a plain list or 1-D array that has just one, and else None."""
    if type(values) is np.ndarray:
        return values[0] if values.shape == (1,) else None
    return values[0] if type(values) is list and len(values) == 1 else None


def _in_alphabetical_order(path: str) -> FittedAttribute[Array]:
    """Return an attribute that shows the state's matrix at `path` with `vocabulary_`'s columns."""
    matrix_of = attrgetter(path)
    return FittedAttribute(lambda state: matrix_of(state)[:, state.model.statistics.alphabetical])


@estimator
class TextNB(CountingNB):
    """Naive Bayes for raw text. X is a list, Series or other iterable of strings.

    It reads any script, chooses its own smoothing, and gives calibrated probabilities. A missing
    text is an empty one, and unknown terms are skipped. The textbook model, which is
    scikit-learn's, is `TextNB(analyzer="word", alpha=1.0, calibrate=False)`.

    Parameters
    ----------
    variant : {"multinomial", "complement", "bernoulli"}, default="multinomial"
        The model of the counts, as in `MultinomialNB`, `ComplementNB` or `BernoulliNB`.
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
        "universal" finds words and emoji in any script. In scripts without spaces it also counts
        pairs of characters. "word" finds runs of two or more letters, digits or underscores. The
        next two are `CountVectorizer`'s. A callable gives a text's list of terms, and
        `ngram_range`, `stop_words` and `lowercase` then do not apply.
    ngram_range : (int, int), default=(1, 1)
        The fewest and the most consecutive words or characters in a term, up to 16.
    min_df : int or float, default=1
        A term must be in this many training texts, or in this share of them.
    stop_words : "english" or collection of str, default=None
        Words that are dropped before terms are formed.
    lowercase : bool, default=True
        Whether texts are lower-cased first.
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

    References
    ----------
    McCallum and Nigam (1998), "A comparison of event models for naive Bayes text classification".

    Rennie, Shih, Teevan and Karger (2003), "Tackling the poor assumptions of naive Bayes text
    classifiers".

    Examples
    --------
    >>> from fastbayes import TextNB
    >>> texts = ["win a free prize", "free prize inside", "lunch at noon", "see you at lunch"]
    >>> model = TextNB().fit(texts, ["spam", "spam", "ham", "ham"])
    >>> model.predict(["claim your free prize", "lunch tomorrow?"]).tolist()
    ['spam', 'ham']
    >>> model.top_words(2)
    {'ham': ['at', 'lunch'], 'spam': ['free', 'prize']}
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
    alpha_ = FittedAttribute[Array](
        lambda state: np.full(len(state.classes), state.model.family.alpha)
    )
    vocabulary_ = FittedAttribute[Mapping[str, int]]("model.statistics.columns")
    feature_count_ = _in_alphabetical_order("model.statistics.flat.counts")
    feature_log_prob_ = _in_alphabetical_order("model.family.log_probabilities")

    def top_words(self, n: Natural = 10) -> dict[Hashable, list[str]]:
        """Return, for each class, the terms that are most likely in it relative to the others.

        Parameters
        ----------
        n : int, default=10
            The most terms for each class.

        Returns
        -------
        dict
            From each class to a list of its terms, the most telling first.
        """
        state = self._fitted()
        check_arguments(TextNB.top_words, locals())
        statistics = state.model.statistics
        terms = sorted(statistics.terms)
        counts = statistics.flat.counts[:, statistics.alphabetical]
        overall_counts = counts.sum(axis=0)
        alpha = np.mean(state.model.family.alpha) or 1e-10
        top = {}
        for label, class_counts in zip(state.classes.tolist(), counts, strict=True):
            (seen,) = class_counts.nonzero()
            in_class = class_counts[seen]
            # The classes' totals scale every term's ratio alike, so they change no rank.
            ratios = (in_class + alpha) / (overall_counts[seen] - in_class + alpha)
            best = seen[np.argsort(-ratios, kind="stable")[:n]]
            top[label] = [terms[column] for column in best]
        return top

    def _reader(self, state: ClassifierState | None, more_to_come: bool) -> TextReader:
        """Return the reader of training texts, and refuse settings that do not go together."""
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

    def _tokenising(self) -> TokeniserSettings:
        """Gather the arguments that decide a text's terms."""
        if callable(self.analyzer):
            return TokeniserSettings(False, (1, 1), Vocabulary(), self.analyzer)
        given = ENGLISH_STOP_WORDS if isinstance(self.stop_words, str) else self.stop_words
        stop_words = frozenset(() if given is None else given)
        if stop_words and self.analyzer.startswith("char"):
            raise ValueError(
                f"analyzer={self.analyzer!r} finds no words, so it takes no stop_words."
            )
        shortest, longest = map(int, self.ngram_range)
        return tokenising_for(self.analyzer, bool(self.lowercase), shortest, longest, stop_words)

    def _count_one_row(
        self, state: ClassifierState, reader: Reader, X: Data, y: Data
    ) -> ClassStatistics | None:
        """Count one string of a known class directly, unless it belongs in the held-out sample."""
        text = _only_item(X)
        if not isinstance(text, str):
            return None
        label = _only_item(y)
        labels = state.classes.tolist()
        if not isinstance(label, _PLAIN_LABELS) or label not in labels:
            return None
        position = labels.index(label)
        class_weights = np.zeros(len(labels))
        class_weights[position] = 1
        tokenising = cast(TextReader, reader).tokenising
        counts = TermCounts.of_text(text, class_weights, tokenising, self.variant == "bernoulli")
        held_out = cast(TextModel, state.model).held_out
        if held_out is not None and held_out.admits(position, counts.newest.vocabulary):
            return None  # it must be scored, as the texts of a batch are
        return ClassStatistics(None, state.classes, class_weights, counts)

    @property
    def _calibrates(self) -> bool:
        """The argument `calibrate`, with "auto" resolved."""
        return self.alpha != 0 if isinstance(self.calibrate, str) else bool(self.calibrate)

    def _tuned(
        self,
        state: ClassifierState,
        previous: Sequence[ClassifierState] = (),
        added: Batch | None = None,
        removed: Batch | None = None,
    ) -> ClassifierState:
        """Choose the smoothing and the calibration, as far as the arguments ask for them."""
        tuning = TextTuning(chooses_alpha=isinstance(self.alpha, str), calibrates=self._calibrates)
        if not (tuning.chooses_alpha or tuning.calibrates):
            return state
        counted = cast(TextState, state)
        if previous:
            before = cast("Sequence[TextState]", previous)
            return tuning.tune_update(counted, before, added, removed)
        assert added is not None
        allows_batches = self._reader(None, more_to_come=False).allows_batches
        return tuning.tune_first(counted, added, allows_batches)

    def _read(self, state: ClassifierState, X: Data) -> Texts:
        return X if type(X) is list and X else as_list(X)

    def _family(self, columns: Columns | None) -> TextDistribution:
        if isinstance(self.alpha, str):
            return TextDistribution(self.variant, _ALPHA_BEFORE_TUNING, shares_out_alpha=True)
        return TextDistribution(self.variant, float(self.alpha))

    def _prior(self, classes: Array) -> Array | None:
        return chosen_prior(self.class_prior, classes)

    def _as_batch(self, row: object) -> Data:
        return [row] if isinstance(row, str) or is_missing(row) else cast(Data, row)

    def _row_evidence(self, state: ClassifierState, row: Rows | Texts, given: Data) -> RowEvidence:
        """List the text's known terms with their calibrated evidence, and then its unknown ones."""
        model = cast(TextModel, state.model)
        texts = cast(Texts, row)
        statistics = model.family.statistics
        n_classes = len(state.classes)
        bags = count_all_terms(statistics.tokenising, texts, n_threads=1)

        names: list[Hashable] = []
        terms = np.empty((n_classes, 0))
        if statistics.n_terms:
            values = statistics.encoding.encode(bags).take_dense(np.zeros(1, np.intp))[0]
            known = column_evidence(model.family.array_family, n_classes, values, statistics.terms)
            names = known.names
            terms = known.terms * model.evidence_factors(texts)

        is_known = statistics.flat.vocabulary.numbers_of(bags.vocabulary) >= 0
        unknown_names = bags.vocabulary.subset(~is_known).terms()
        skipped = np.full((n_classes, len(unknown_names)), np.nan)
        return RowEvidence([*names, *unknown_names], np.hstack([terms, skipped]), {})

    def _contributions(
        self, state: ClassifierState, X: Data, rows: Rows | Texts, comparison: ClassComparison
    ) -> object:
        """Return sparse shares in the columns of `vocabulary_`, followed by the prior's."""
        model = cast(TextModel, state.model)
        texts = cast(Texts, rows)
        statistics = model.family.statistics
        counts = model.encode(texts, self.n_threads)
        factors = model.evidence_factors(texts)
        shares = sparse_shares(model.family.array_family, counts, comparison, factors)
        return shares[:, np.append(statistics.alphabetical, statistics.n_terms)]
