"""Choose `TextNB`'s smoothing and calibration, and keep them right as texts come and go.

Both are chosen from the leave-one-out scores of a sample of the training texts. The model keeps
those scores. A later batch adds to them or takes from them, and the choice is made again only once
enough has changed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.labels import find_positions
from ..._data.reader import Batch
from ..._text.calibration import fit_calibration, median_weight
from ..._text.leave_one_out import DistinctTexts, HeldOutScores, LeaveOneOut, quota_for
from ..._text.model import TextDistribution, TextModel, smoothing_shares
from ..._types import Array
from .state import NaiveBayesState

TextState = NaiveBayesState[TextModel]

# The best alphas of nine public sets span these, and the loss is flat between neighbours.
_ALPHAS = np.array([0.03, 0.2, 1, 6])
_FIRST_ALPHA = 2  # the search starts at this index, which is Laplace's alpha of 1
_TFIDF_UNIT = 0.2  # about the weight of a term in a text, which scales the alphas for tf-idf
# The choice is made again after either of these heuristic changes. Smaller ones would cost time.
_CHANGE_OF_ALL = 0.05  # the share of all texts that has come or gone
_CHANGE_OF_A_CLASS = 0.4  # the share of any one class that has come or gone


class TextTuning(NamedTuple):
    """What is to be tuned. The methods take a state with new counts, and return it tuned."""

    chooses_alpha: bool
    calibrates: bool

    @property
    def n_alphas(self) -> int:
        return len(_ALPHAS) if self.chooses_alpha else 1

    def tune_first(self, state: TextState, batch: Batch, allows_batches: bool) -> TextState:
        """Tune a model that has counted just this batch. Scores are kept only for later batches."""
        tuned = self._retuned(state, self._scores_with_batch(state, None, batch))
        if allows_batches:
            return tuned
        return replace(tuned, model=replace(tuned.model, held_out=None, changes=None))

    def tune_update(
        self,
        state: TextState,
        previous: Sequence[TextState],
        added: Batch | None,
        removed: Batch | None,
    ) -> TextState:
        """Tune a model that has the counts of the `previous` states, with a batch more or less.

        There are several previous states only when models are merged.
        """
        before = previous[0]
        is_merge = len(previous) > 1
        # A model that has a calibration but kept no scores can only carry that calibration over.
        calibration = before.model.calibration
        if before.model.held_out is None and calibration and not (is_merge or self.chooses_alpha):
            calibration = calibration.for_classes(find_positions(state.classes, before.classes))
            return replace(state, model=replace(state.model, calibration=calibration))

        samples = [self._kept_scores(each, state.classes, removed) for each in previous]
        scores = HeldOutScores.joined(samples) if is_merge else samples[0]
        if added is not None:
            scores = self._scores_with_batch(state, scores, added)
        if is_merge or len(state.classes) != len(before.classes):
            return self._retuned(state, scores)

        changes = before.model.changes + np.abs(state.class_count - before.class_count)
        all_changed_much = sum(changes.tolist()) > _CHANGE_OF_ALL * sum(state.class_count.tolist())
        if all_changed_much or (changes > _CHANGE_OF_A_CLASS * state.class_count).any():
            return self._retuned(state, scores)

        # Little has changed, so the last choice stands.
        alpha = before.model.family.alpha if self.chooses_alpha else state.model.family.alpha
        model = replace(
            state.model,
            family=replace(state.model.family, alpha=alpha),
            calibration=calibration if self.calibrates else None,
            held_out=scores,
            changes=changes,
        )
        return replace(state, model=model)

    def _kept_scores(
        self, before: TextState, classes: Array, removed: Batch | None
    ) -> HeldOutScores:
        """Return the scores that a model has kept, for these classes and without removed texts."""
        scores = before.model.held_out
        if scores is None or scores.evidence.shape[1] != self.n_alphas:
            raise ValueError(
                "The model has kept no scores for these settings. Since it was fitted, calibrate "
                "was switched on, alpha was changed to or from 'auto', or fastbayes was upgraded "
                "from 0.1. Call fit."
            )
        if removed is not None:
            positions = find_positions(removed.classes, before.classes)
            term_hashes = removed.layout.vocabulary.fingerprints()
            scores = scores.without(removed.source, term_hashes, positions)
        if len(classes) == len(before.classes):
            return scores
        return scores.for_classes(find_positions(classes, before.classes))

    def _scores_with_batch(
        self, state: TextState, scores: HeldOutScores | None, batch: Batch
    ) -> HeldOutScores:
        """Score a sample of a batch that the state has counted, and join that to any `scores`."""
        family = state.model.family
        vocabulary = batch.layout.vocabulary
        positions = find_positions(batch.classes, state.classes)
        quota = quota_for(len(state.classes), self.n_alphas)
        texts = DistinctTexts.of(batch.source, vocabulary.fingerprints(), positions, quota)
        weights = texts.rows.weights
        assert weights is not None

        typical_weights = weights if scores is None or not len(scores.keys) else scores.weights
        alphas = self._candidate_alphas(family, median_weight(typical_weights))
        model = LeaveOneOut(family.variant, family.statistics, state.class_count, alphas)
        counts = family.statistics.counts_of(vocabulary)
        if scores is None:
            return model.scores(texts, counts)

        # A text is left out together with its copies in earlier batches.
        with_copies = replace(texts.rows, weights=weights + scores.weights_of(texts.keys))
        new_scores = model.scores(texts._replace(rows=with_copies), counts)
        return HeldOutScores.joined([replace(new_scores, weights=weights), scores])

    def _candidate_alphas(self, family: TextDistribution, text_weight: float) -> Array:
        """Return the smoothings to try, of shape (n_alphas, n_classes), scaled to one text."""
        terms = family.statistics
        if not self.chooses_alpha:
            return np.full((1, len(terms.totals)), family.alpha)
        shares = smoothing_shares(family.variant, terms.totals)
        is_tfidf = terms.weighting.name == "tfidf" and family.variant != "bernoulli"
        unit = text_weight * _TFIDF_UNIT if is_tfidf else text_weight
        return np.maximum(np.outer(_ALPHAS * unit, shares), 1e-300)

    def _retuned(self, state: TextState, scores: HeldOutScores) -> TextState:
        """Choose the smoothing and the calibration from these scores, and keep the scores."""
        family = state.model.family
        best, calibration = fit_calibration(
            scores,
            state.class_count,
            flattens=family.variant == "complement",
            first_alpha=_FIRST_ALPHA if self.chooses_alpha else 0,
        )
        if self.chooses_alpha:
            by_class = self._candidate_alphas(family, median_weight(scores.weights))[best]
            alpha = float(by_class[0]) if family.variant == "bernoulli" else by_class
            family = replace(family, alpha=alpha)
        model = replace(
            state.model,
            family=family,
            calibration=calibration if self.calibrates else None,
            held_out=scores,
            changes=np.zeros(len(state.classes)),
        )
        return replace(state, model=model)
