"""A scorecard's term for a column of prose."""

import numpy as np

from .._record import AMOUNT, Record, saved
from .._text.weighted.model import WeightedTerms
from .._types import Array

ANY_TEXT = "(any text)"  # the name of the evidence that comes with any known word


class TextTerm(Record):
    """The evidence of a column's words, or of its being missing."""

    column: int = saved("column_position", within=AMOUNT)
    terms: WeightedTerms = saved()
    # By class. If training had no missing text, this is None and a missing one is skipped.
    if_missing: Array | None = saved("missing_scores", "k", within=(-1e6, 1e6))
    size: float = saved("term_size", within=AMOUNT)  # the mean absolute score

    def scaled(self, factor: float, shifts: Array) -> "TextTerm":
        """Return a term whose scores are `factor` times these, plus the shifts."""
        terms = self.terms.scaled(factor, shifts)
        if_missing = None if self.if_missing is None else factor * self.if_missing + shifts
        return TextTerm(self.column, terms, if_missing, factor * self.size)

    def scores(self, texts: list[object], skipped: float) -> Array:
        """Return the scores, of shape (n_texts, n_classes), with `skipped` where there are none."""
        scores = self.terms.evidence_scorer.joint(texts)
        if None in texts:
            is_missing = [text is None for text in texts]
            scores[is_missing] = skipped if self.if_missing is None else self.if_missing
        return scores

    def word_evidence(self, text: str) -> tuple[list[str], Array]:
        """Return the names and the scores by class of the parts that add up to a text's scores."""
        words, evidence = self.terms.word_evidence(text)
        if np.isnan(evidence).all():
            return words, evidence
        return [*words, ANY_TEXT], np.column_stack([evidence, self.terms.shifts])
