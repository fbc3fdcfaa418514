"""Work out the posterior standard deviation of each cell's score, in a scorecard of two classes.

The posterior is Laplace's approximation under the learned priors. Its whole covariance would take
the counts of all pairs of columns, so it is built from two parts:

1. Each term's covariance, with the other terms held fixed and the intercept free.
2. The further variance of each column's overall size, where related columns could take its part.
"""

import numpy as np
from scipy.special import expit

from ..._estimator.arguments import generator_for
from ..._kernels import float64
from ..._types import Array
from ..axes import TrainingAxis, constant_basis
from ..cells import BinnedRows
from ..terms import TrainableTerms

_MOST_JOINT_BINS = 300  # a longer axis has only levels, which are taken one by one
# The second part takes so many rows and the strongest terms. More changed no coverage.
_SAMPLED_ROWS = 1024
_RELATED_TERMS = 32


def score_deviations(terms: TrainableTerms, axes: list[TrainingAxis], rows: BinnedRows) -> Array:
    """Return a standard deviation for each cell. The first terms are those of the `axes`."""
    layout, table, shrinkage = terms.layout, terms.table, terms.shrinkage
    _, (_, information) = rows.expected_counts(layout, table, layout, with_variances=True)
    sizes = [len(a) * len(b) for a, b in zip(terms.first_bases, terms.second_bases, strict=True)]
    priors_by_term = np.split(shrinkage.coefficient_variances, np.cumsum(sizes)[:-1])
    tables = layout.by_term(table)
    variances = np.zeros(table.shape)

    for term, (out, by_cell) in enumerate(
        zip(layout.by_term(variances), layout.by_term(information), strict=True)
    ):
        priors, basis = priors_by_term[term], terms.second_bases[term]
        if not tables[term].any():
            continue
        if term >= len(axes):
            out[..., 0] = _pair_variances(terms.first_bases[term], basis, by_cell[..., 0], priors)
        elif basis.size > _MOST_JOINT_BINS:
            out[0, :, 0] = 1 / (by_cell[0, :, 0] + 1 / np.median(priors))
        else:
            if axes[term].monotone_curve is not None:  # the data could have given it others
                basis, groups = axes[term]._replace(monotone_curve=None).basis(False, term == 0)
                kinds, group_sizes = np.array(groups).T
                priors = np.repeat(shrinkage.kind_variances[kinds], group_sizes)
            out[0, :, 0] = _column_variances(basis, by_cell[0, :, 0], priors, term == 0)
        out[:, -1] = 0  # the skipped bin

    effects = [
        scores[0, :, 0] - (scores[0, :, 0] * each.axis.shares).sum()
        for each, scores in zip(axes, tables, strict=False)
    ]
    for term, size_variance in _size_variances(effects, axes, terms, rows).items():
        layout.by_term(variances)[term][0, :-1, 0] += size_variance * effects[term][:-1] ** 2
    return np.sqrt(variances[:, 0])


def _dense(basis: float64.Basis) -> Array:
    """Return a basis as a matrix of shape (n_bins, n_functions)."""
    return float64.Expansion([constant_basis()], [basis]).tables(np.eye(len(basis)))


def _column_variances(
    basis: float64.Basis, information: Array, priors: Array, has_intercept: bool
) -> Array:
    """Return the diagonal of Φ (ΦᵀVΦ + 1 / priors)⁻¹ Φᵀ, with Φ centred under the information V."""
    expansion = float64.Expansion([constant_basis()], [basis])
    functions = expansion.tables(np.eye(len(basis)))
    functions -= np.einsum("b,bj->j", information, functions) / max(information.sum(), 1e-300)
    precision = expansion.project(information[:, None] * functions) + np.diag(1 / priors)
    (root,), is_definite = float64.inverse_roots(precision[None], 0)
    if not is_definite.all():
        root = np.diag(np.sqrt(priors))
    if has_intercept:  # it is a function of the first term, but no part of that term's effect
        root[0] = 0
    return np.square(expansion.tables(np.ascontiguousarray(root))).sum(axis=1)


def _pair_variances(
    first: float64.Basis, second: float64.Basis, information: Array, priors: Array
) -> Array:
    """Return the variances of a pair's cells, with its coefficients taken as independent."""
    expansion = float64.Expansion([first], [second])
    curvatures = expansion.project(information.reshape(-1, 1), squared=True)[:, 0]
    by_coefficient = (1 / (curvatures + 1 / priors)).reshape(len(second), len(first))
    by_first_bin = np.einsum("ai,ji->aj", np.square(_dense(first)), by_coefficient)
    return np.einsum("aj,bj->ab", by_first_bin, np.square(_dense(second)))


def _size_variances(
    effects: list[Array], axes: list[TrainingAxis], terms: TrainableTerms, rows: BinnedRows
) -> dict[int, float]:
    """Return, by term, the variance that the other columns add to a factor on its effect."""
    spreads = [
        (each.axis.shares * effect**2).sum() for each, effect in zip(axes, effects, strict=True)
    ]
    strongest = np.argsort(spreads, kind="stable")[-_RELATED_TERMS:].tolist()
    sample = rows.labelled.sample(_SAMPLED_ROWS, generator_for(0))
    bins = np.asarray(sample.X)
    by_term = np.array([effects[term][bins[:, term]] for term in strongest])
    chances = expit(by_term.sum(axis=0) + np.diff(np.log(rows.prior)))
    weights = chances * (1 - chances) * (1 if sample.weights is None else sample.weights) + 1e-300
    weights *= rows.class_count.sum() / sample.total_weight
    by_term -= np.average(by_term, axis=1, weights=weights)[:, None]
    # A factor has a prior variance of 1: the learned priors expect an effect of about its size.
    precision = np.einsum("si,ti->st", by_term * weights, by_term) + np.eye(len(strongest))
    (root,), _ = float64.inverse_roots(precision[None], 0)
    excess = np.square(root).sum(axis=1) - 1 / np.diag(precision)
    return dict(zip(strongest, np.nan_to_num(excess).clip(0).tolist(), strict=True))
