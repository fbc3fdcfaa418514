"""Project rows on the plane that best separates their clusters.

This is linear discriminant analysis (Fisher, 1936), with the pairs of clusters weighted as by Loog,
Duin and Haeb-Umbach (2001).
"""

import numpy as np
from scipy.linalg import eigh
from scipy.special import erf

from .._types import Array

# With more columns than this, a discriminant could part any rows at all, so the columns are first
# reduced. It is a heuristic.
_MAX_COLUMNS = 300
# The reduction also keeps this many of the widest columns, as two clusters give only one direction.
_SPARE_COLUMNS = 10
# This share of a column's variance is added within the clusters, because an indicator that tells
# them apart has none there. It is a heuristic.
_RIDGE = 0.2


def project_on_discriminants(X: Array, labels: Array) -> Array:
    """Return each row's first two discriminants, in the shape (n_rows, 2).

    With two clusters, the second is the widest other direction of the rows. Rows with the label -1
    are projected, but have no say in the plane. A missing value counts as its column's mean.
    """
    is_used = labels >= 0 if (labels >= 0).any() else np.ones(len(X), bool)
    n_used = is_used.sum()
    memberships = np.equal.outer(np.unique(labels[is_used]), labels[is_used]).astype(float)

    # Centre the columns, reduce them to products with the clusters' sums if need be, and scale.
    n_present = (~np.isnan(X[is_used])).sum(axis=0)
    X = np.nan_to_num(X - np.nansum(X[is_used], axis=0) / np.maximum(n_present, 1))
    if X.shape[1] > _MAX_COLUMNS:
        widest = np.argsort(-X.var(axis=0))[:_SPARE_COLUMNS]
        cluster_sums = (memberships @ X[is_used])[:_MAX_COLUMNS]
        X = np.column_stack([X @ cluster_sums.T, X[:, widest]])
    deviations = X[is_used].std(axis=0)
    X = X / np.where(deviations > 0, deviations, np.inf)

    # Split the covariance into its parts between and within the clusters.
    sizes = memberships.sum(axis=1)
    means = memberships @ X[is_used] / sizes[:, None]
    total = X[is_used].T @ X[is_used] / n_used
    between = sizes * means.T @ means / n_used
    within = total - between + _RIDGE * np.eye(X.shape[1])
    tie_breaker = 1e-6 * total @ total / len(total)  # prefers wide directions

    # Find the plane, and then turn it so that the first axis separates the clusters most.
    _, directions = eigh(_weighted_between_scatter(means, within) + tie_breaker, within)
    plane = directions[:, -2:]
    _, rotation = eigh(plane.T @ (between + tie_breaker) @ plane)
    axes = plane @ rotation[:, ::-1]
    largest_entries = axes[np.abs(axes).argmax(axis=0), [0, 1]]  # whose signs are arbitrary
    return X @ (axes * np.sign(largest_entries))


def _weighted_between_scatter(means: Array, within: Array) -> Array:
    """Return the scatter between clusters, with each pair weighted by how well it can be separated.

    By squared distances alone, one far cluster would take a whole axis, and near ones would
    overlap.
    """
    gram = means @ np.linalg.solve(within, means.T)
    squared_distances = np.maximum(np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram, 1e-6)
    weights = erf(np.sqrt(squared_distances / 8)) / squared_distances
    laplacian = np.diag(weights.sum(axis=1)) - weights
    return means.T @ laplacian @ means
