"""The plane that best separates some clusters: Fisher's discriminants."""

import numpy as np
from scipy.linalg import eigh
from scipy.special import erf

from .._types import Array

_MOST_COLUMNS, _SPARE_COLUMNS = 300, 10
_RIDGE = 0.2  # of a column's variance. A flag that tells the clusters apart has none within them.


def discriminants(X: Array, labels: Array) -> Array:
    """Two for each row. With two clusters, the second is the rows' widest other direction. Rows
    of label -1 are placed, but decide nothing."""
    kept = labels >= 0 if (labels >= 0).any() else np.ones(len(X), bool)
    members = np.equal.outer(np.unique(labels[kept]), labels[kept]).astype(float)
    is_known = ~np.isnan(X[kept])
    X = np.nan_to_num(X - np.nansum(X[kept], 0) / np.maximum(is_known.sum(axis=0), 1))
    if X.shape[1] > _MOST_COLUMNS:  # where a discriminant could part any rows at all
        widest = np.argsort(-X.var(axis=0))[:_SPARE_COLUMNS]
        X = np.column_stack([X @ (members @ X[kept])[:_MOST_COLUMNS].T, X[:, widest]])
    spread = X[kept].std(axis=0)
    X = X / np.where(spread > 0, spread, np.inf)
    sizes, total = members.sum(axis=1), X[kept].T @ X[kept] / kept.sum()
    means = members @ X[kept] / sizes[:, None]
    between = sizes * means.T @ means / kept.sum()
    within = total - between + _RIDGE * np.eye(X.shape[1])
    spare = 1e-6 * total @ total / len(total)
    plane = eigh(_between_close_pairs(means, within) + spare, within)[1][:, -2:]
    axes = plane @ eigh(plane.T @ (between + spare) @ plane)[1][:, ::-1]
    return X @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]]))


def _between_close_pairs(means: Array, within: Array) -> Array:
    """Each pair counts by how well it can be told apart, not by its squared distance (Loog and
    others, 2001). Otherwise one far cluster takes a whole axis, and near ones overlap."""
    gram = means @ np.linalg.solve(within, means.T)
    squares = np.maximum(np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram, 1e-6)
    pull = erf(np.sqrt(squares / 8)) / squares
    return means.T @ (np.diag(pull.sum(axis=1)) - pull) @ means
