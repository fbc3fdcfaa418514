"""Choose `TextNB`'s smoothing and calibration, and keep them right as texts come and go."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.labels import find_positions
from ..._data.reader import Batch
from ..._text.calibration import fitted_trust, usual_weight
from ..._text.leave_one_out import DistinctTexts, HeldOutScores, LeaveOneOut, quota_for
from ..._text.model import TextModel, Words, smoothing_shares
from ..._types import Array
from .state import NaiveBayesState

State = NaiveBayesState[TextModel]

# The best alphas of nine public sets span these, and the loss is flat between neighbours.
_ALPHAS, _USUAL_ALPHA = np.array([0.03, 0.2, 1, 6]), 2
_TFIDF_UNIT = 0.2  # about the weight of a term in a text
# Both are fitted anew once so large a share of all texts, or of one class, has come or gone.
_CHANGE_OF_ALL, _CHANGE_OF_A_CLASS = 0.05, 0.4


class TextTuning(NamedTuple):
    chooses_alpha: bool
    calibrates: bool

    @property
    def n_alphas(self) -> int:
        return len(_ALPHAS) if self.chooses_alpha else 1

    def first(self, state: State, batch: Batch, allows_batches: bool) -> State:
        """For a model that has counted just this batch."""
        tuned = self._refitted(state, self._with_batch(state, None, batch))
        if allows_batches:
            return tuned
        return replace(tuned, model=replace(tuned.model, held_out=None, changes=None))

    def updated(
        self, state: State, pasts: Sequence[State], added: Batch | None, removed: Batch | None
    ) -> State:
        """For a model that has the counts of one or more `pasts`, with a batch more or less."""
        past, *others = pasts
        if past.model.held_out is None and past.model.trust and not (others or self.chooses_alpha):
            kept = past.model.trust.over(find_positions(state.classes, past.classes))
            return replace(state, model=replace(state.model, trust=kept))

        samples = [self._sample_of(each, state.classes, removed) for each in pasts]
        scores = HeldOutScores.joined(samples) if others else samples[0]
        scores = scores if added is None else self._with_batch(state, scores, added)
        if others or len(state.classes) != len(past.classes):
            return self._refitted(state, scores)
        changes = past.model.changes + np.abs(state.class_count - past.class_count)
        is_due = sum(changes.tolist()) > _CHANGE_OF_ALL * sum(state.class_count.tolist())
        if is_due or (changes > _CHANGE_OF_A_CLASS * state.class_count).any():
            return self._refitted(state, scores)
        alpha = past.model.family.alpha if self.chooses_alpha else state.model.family.alpha
        family = replace(state.model.family, alpha=alpha)
        trust = past.model.trust if self.calibrates else None
        model = replace(state.model, family=family, trust=trust, held_out=scores, changes=changes)
        return replace(state, model=model)

    def _sample_of(self, past: State, classes: Array, removed: Batch | None) -> HeldOutScores:
        """The scores that a model has kept, for these classes."""
        scores = past.model.held_out
        if scores is None or scores.evidence.shape[1] != self.n_alphas:
            raise ValueError(
                "The model has kept no scores for these settings. Since it was fitted, calibrate "
                "was switched on, alpha was changed to or from 'auto', or fastbayes was upgraded "
                "from 0.1. Call fit."
            )
        if removed is not None:
            positions = find_positions(removed.classes, past.classes)
            term_prints = removed.layout.vocabulary.fingerprints()
            scores = scores.without(removed.source, term_prints, positions)
        if len(classes) == len(past.classes):
            return scores
        return scores.over(find_positions(classes, past.classes))

    def _with_batch(
        self, state: State, scores: HeldOutScores | None, batch: Batch
    ) -> HeldOutScores:
        """With the scores of the batch's sampled texts, which the state has counted already."""
        family, vocabulary = state.model.family, batch.layout.vocabulary
        positions = find_positions(batch.classes, state.classes)
        quota = quota_for(len(state.classes), self.n_alphas)
        texts = DistinctTexts.of(batch.source, vocabulary.fingerprints(), positions, quota)
        rows, weights = texts.rows, texts.rows.weights
        assert weights is not None
        unit = usual_weight(weights if scores is None or not len(scores.keys) else scores.weights)
        alphas = self._alphas(family, unit)
        model = LeaveOneOut(family.variant, family.statistics, state.class_count, alphas)
        counts = family.statistics.counts_of(vocabulary)
        if scores is None:
            return model.scores(texts, counts)
        # A text is left out together with its copies in earlier batches.
        with_copies = replace(rows, weights=weights + scores.weights_of(texts.keys))
        new = model.scores(texts._replace(rows=with_copies), counts)
        return HeldOutScores.joined([replace(new, weights=weights), scores])

    def _alphas(self, family: Words, unit: float) -> Array:
        """The smoothings to try × classes. `unit` is the weight of one text."""
        terms = family.statistics
        if not self.chooses_alpha:
            return np.full((1, len(terms.totals)), family.alpha)
        shares = smoothing_shares(family.variant, terms.totals)
        is_tfidf = terms.weighting.name == "tfidf" and family.variant != "bernoulli"
        unit *= _TFIDF_UNIT if is_tfidf else 1
        return np.maximum(np.outer(_ALPHAS * unit, shares), 1e-300)

    def _refitted(self, state: State, scores: HeldOutScores) -> State:
        family = state.model.family
        usual_alpha, flattens = _USUAL_ALPHA * self.chooses_alpha, family.variant == "complement"
        best, trust = fitted_trust(scores, state.class_count, flattens, usual_alpha)
        if self.chooses_alpha:
            alphas = self._alphas(family, usual_weight(scores.weights))[best]
            family = replace(
                family, alpha=float(alphas[0]) if family.variant == "bernoulli" else alphas
            )
        model = replace(
            state.model,
            family=family,
            trust=trust if self.calibrates else None,
            held_out=scores,
            changes=np.zeros(len(state.classes)),
        )
        return replace(state, model=model)
