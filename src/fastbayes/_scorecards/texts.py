"""Give a scorecard a term for each column of prose, and weigh those against its other terms.

A text model knows its training texts nearly by heart, so beside it every other column would seem
useless. The weighing therefore uses each text's evidence from a model that has not seen that text.
Each term, of either sort, is then scaled down as far as the others already say the same.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from .._blending import fit_blend
from .._estimator.arguments import generator_for
from .._parallel import Block, Source
from .._parallel.block import sampled_ranks
from .._tables.encoding import EncodedTable
from .._tables.kinds.text import texts_in
from .._tables.schema import Schema
from .._text.weighted.fit import fit_weighted_terms
from .._types import Array
from .scorecard import Scorecard
from .text_term import TextTerm

_MOST_BLENDED_SCORES = 2**22  # terms × rows × classes. They take 32 MB.


def without_texts(source: Source, schema: Schema) -> tuple[Source, Schema]:
    """Return the rows and the schema as they would be if the columns of prose were ignored."""
    if not schema.text_keys:
        return source, schema
    return source.mapped(_without_texts), schema.ignoring(schema.text_keys)


def _without_texts(block: Block) -> Block:
    rows = cast(EncodedTable, block.X[:])
    matrices = tuple(matrix for matrix in rows.matrices if matrix.dtype != object)
    shape = block.n_rows, sum(matrix.shape[1] for matrix in matrices)
    return replace(block, X=EncodedTable(matrices, shape))


def with_texts(
    scorecard: Scorecard, source: Source, schema: Schema, groups: Array | None
) -> Scorecard:
    """Add the columns of prose to a scorecard that was fitted without them.

    `groups` has the group of each row of positive weight, if the user gave any.
    """
    rows = source.pick(np.arange(source.n_weighted_rows))
    X = cast(EncodedTable, rows.X)
    assert rows.labels is not None
    k = scorecard.n_classes
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    prior = rows.label_weights(k) / weights.sum()
    matrices = X.matrices[-len(schema.text_keys) :]
    fits = [
        _fit_text_term(schema.keys.index(key), texts_in(matrix), rows, weights, prior, groups)
        for key, matrix in zip(schema.text_keys, matrices, strict=True)
    ]
    scorecard = replace(scorecard, encoder=replace(scorecard.encoder, schema=schema))

    n_terms = len(scorecard.terms)
    n_sampled = _MOST_BLENDED_SCORES // (k * (n_terms + len(fits)))
    sample = sampled_ranks(rows.n_rows, n_sampled, generator_for(0))
    by_term = scorecard.terms_by_name(X[sample], np.arange(k)[:, None])
    evidence = [np.nan_to_num(scores.T) for _, scores in by_term]
    evidence += [held_out[sample] for _, held_out in fits]
    log_prior = np.log(np.maximum(prior, 1e-300))
    factors, shifts = fit_blend(
        np.array(evidence), log_prior, rows.labels[sample], weights[sample], 1, (0, 1)
    )

    texts = [
        term.scaled(factor, shifts / len(fits))
        for (term, _), factor in zip(fits, factors[n_terms:], strict=True)
    ]
    return replace(scorecard.scaled(factors[:n_terms]), texts=tuple(texts))


def _fit_text_term(
    column: int,
    texts: list[object],
    rows: Block,
    weights: Array,
    prior: Array,
    groups: Array | None,
) -> tuple[TextTerm, Array]:
    """Return a column's term, and each row's evidence from a model that has not seen the row."""
    k = len(prior)
    assert rows.labels is not None
    is_missing = np.array([text is None for text in texts])
    terms, evidence = fit_weighted_terms(
        texts, rows.labels, weights, k, rows.n_threads, holds_out_all=True, groups=groups
    )
    assert evidence is not None
    if_missing = None
    if is_missing.any():
        # P(class | missing) / P(class), with one more missing text shared out by the prior.
        counts = np.bincount(rows.labels[is_missing], weights[is_missing], k) + prior
        ratios = np.divide(counts / counts.sum(), prior, out=np.ones(k), where=prior > 0)
        if_missing = np.log(ratios)
        evidence[is_missing] = if_missing
    # The size is on the scale of the other terms' sizes.
    centred = np.diff(evidence) if k == 2 else evidence - evidence.mean(axis=1, keepdims=True)
    size = np.average(np.abs(centred).mean(axis=1), weights=weights)
    return TextTerm(column, terms, if_missing, float(size)), evidence
