"""`WeightedTextNB`, the accurate classifier of raw texts. `_text.weighted` has its model."""

from collections.abc import Hashable, Mapping
from typing import ClassVar, Self, cast

import numpy as np
from scipy.sparse import csr_array, hstack

from .._data.batches import in_memory
from .._data.columns import is_missing
from .._data.labels import read_labels
from .._data.reader import ReadOptions
from .._estimator.arguments import ClassPrior, Count, Natural, check_arguments
from .._estimator.base import FittedAttribute, estimator
from .._text.reader import Texts, as_list
from .._text.weighted.fit import fit_weighted_terms
from .._text.weighted.model import WeightedTerms, WeightedTextModel
from .._types import Array, Data, Rows
from ._shared.base import chosen_prior
from ._shared.classifier import BayesClassifier
from ._shared.contributions import ClassComparison
from ._shared.explanation import RowEvidence
from ._shared.state import ClassifierState, NaiveBayesState


@estimator
class WeightedTextNB(BayesClassifier):
    """An accurate, calibrated classifier of raw texts in any script. It needs no tuning or seed.

    X is a list, Series or other iterable of strings. A text's terms are its words, its marks of
    punctuation and their pairs, and in short texts also runs of characters. Each is scaled by the
    square root of the size of naive Bayes' log-count ratio, and then has its weight learned. A text
    with no known term gets the prior.

    Parameters
    ----------
    class_prior : "uniform", array-like or dict, default=None
        The classes' frequencies where the model is used. By default, those in y.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weights and their probabilities.
    vocabulary_ : mapping
        From each word to its column in `contributions`, in alphabetical order. After those comes a
        column for all other words, and then one for the prior.

    References
    ----------
    Wang and Manning (2012), "Baselines and bigrams: simple, good sentiment and topic
    classification".

    Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), "A dual coordinate descent method for
    large-scale linear SVM".

    Examples
    --------
    >>> from fastbayes import WeightedTextNB
    >>> texts = ["win a free prize", "free prize inside", "lunch at noon", "see you at lunch"]
    >>> model = WeightedTextNB().fit(texts, ["spam", "spam", "ham", "ham"])
    >>> model.predict(["claim your free prize", "lunch tomorrow?"]).tolist()
    ['spam', 'ham']
    >>> list(model.explain("lunch tomorrow?").evidence)
    ['lunch']
    """

    class_prior: ClassPrior | None = None
    n_threads: Count | None = None

    _input_tags: ClassVar = dict.fromkeys(["allow_nan", "string", "one_d_array"], True)
    _input_tags["two_d_array"] = False
    _state_type = NaiveBayesState[WeightedTextModel]

    class_count_ = FittedAttribute[Array]("class_count")
    class_prior_ = FittedAttribute[Array]("model.prior")
    vocabulary_ = FittedAttribute[Mapping[str, int]]("model.family.columns")

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Learn from labelled texts, and forget what was learned before.

        Parameters
        ----------
        X : iterable of str
            The texts. A Dask collection is read into memory, which `TextNB` has no need to do.
        y : array-like of shape (n_samples,)
            The labels, which are strings or whole numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            A text of weight 2 counts as two copies of it. The weights' scale does not matter.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._learning():
            X, y, sample_weight = in_memory(X, y, sample_weight)
            texts = as_list(X)
            options = ReadOptions(read_labels)
            classes, labels, weights = options.read_labels_and_weights(len(texts), y, sample_weight)
            assert classes is not None and labels is not None
            prior = chosen_prior(self.class_prior, classes)
            terms, _ = fit_weighted_terms(texts, labels, weights, len(classes), self.n_threads)
            if not len(terms.words):
                raise ValueError(
                    "The texts leave an empty vocabulary: they have no words to learn."
                )
            class_count = np.bincount(labels, weights, len(classes)).astype(np.float64)
            model = WeightedTextModel(
                terms, class_count / class_count.sum() if prior is None else prior
            )
            self._state = NaiveBayesState(None, classes, class_count, model)
        return self

    def top_words(self, n: Natural = 10) -> dict[Hashable, list[str]]:
        """Return, for each class, the words that would speak most for it if they stood alone.

        Parameters
        ----------
        n : int, default=10
            The most words for each class.

        Returns
        -------
        dict
            From each class to a list of its words, the most telling first.
        """
        state = self._fitted()
        check_arguments(WeightedTextNB.top_words, locals())
        return dict(zip(state.classes.tolist(), state.model.family.top_words(n), strict=True))

    def _read(self, state: ClassifierState, X: Data) -> Texts:
        return X if type(X) is list and X else as_list(X)

    def _as_batch(self, row: object) -> Data:
        return [row] if isinstance(row, str) or is_missing(row) else cast(Data, row)

    def _row_evidence(self, state: ClassifierState, row: Rows | Texts, given: Data) -> RowEvidence:
        """List the text's words, each with its runs of characters and half of its pairs."""
        (text,) = cast(Texts, row)
        words, evidence = cast(WeightedTerms, state.model.family).word_evidence(text)
        return RowEvidence([*words], evidence, {})

    def _contributions(
        self, state: ClassifierState, X: Data, rows: Rows | Texts, comparison: ClassComparison
    ) -> object:
        """Return sparse shares for the words of `vocabulary_`, all other words, and the prior."""
        terms = cast(WeightedTerms, state.model.family)
        shares = terms.word_shares(cast(Texts, rows), comparison.classes)
        return hstack([shares, csr_array(comparison.prior_log_odds[:, None])], "csr")
