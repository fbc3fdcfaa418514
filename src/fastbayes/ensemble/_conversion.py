"""Convert stumps to and from scikit-learn's trees of depth 1, which compare in float32."""

from collections.abc import Callable
from copy import deepcopy
from importlib import import_module
from math import inf
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._data.arrays import Columns
from .._estimator.base import Estimator
from .._feedback import warn
from .._types import Array
from ._state import AdaBoostState
from ._stumps import Stump, Stumps


def boosting_from_sklearn(model: BaseEstimator, names: Array | None) -> AdaBoostState:
    """Return the state of scikit-learn's fitted AdaBoost, with its trees as stumps if possible."""
    parts = model.classes_.copy(), model.estimator_weights_.copy(), model.estimator_errors_.copy()
    trees, k, d = model.estimators_, len(model.classes_), model.n_features_in_
    if not all(map(_is_threshold_stump, trees)):
        return AdaBoostState(*parts, Columns(d, names), learners=tuple(deepcopy(trees)))
    stumps = [_stump_of(tree.tree_) for tree in trees]
    voters = Stumps.model(stumps, parts[1][: len(trees)], k, d)
    return AdaBoostState(*parts, Columns(d, names), voters)


def _is_threshold_stump(learner: BaseEstimator) -> bool:
    """Return whether a learner is a tree with at most one split, at a threshold.

    From scikit-learn 1.10 on, a tree may split a column by a set of categories instead.
    """
    has_categories = np.any(getattr(learner, "is_categorical_", False))
    return hasattr(learner, "tree_") and learner.get_depth() <= 1 and not has_categories


def _stump_of(tree: Any) -> Stump:
    """Return the stump that sends every float64 value where the tree sends it."""
    votes = tree.value[:, 0].argmax(axis=1).tolist()
    if tree.node_count == 1:
        return Stump(0, inf, True, votes[0], votes[0])
    # The edge between the float64 values that round to either side of the threshold.
    threshold, below = float(tree.threshold[0]), np.float32(tree.threshold[0])
    below = below if float(below) <= threshold else np.nextafter(below, np.float32(-inf))
    edge = (float(below) + float(np.nextafter(below, np.float32(inf)))) / 2
    edge = edge if np.float32(edge) == below else float(np.nextafter(edge, -inf))
    return Stump(int(tree.feature[0]), edge, bool(tree.missing_go_to_left[0]), votes[1], votes[2])


def weak_learners_for_sklearn(
    state: AdaBoostState, convert: Callable[[BaseEstimator], BaseEstimator]
) -> list[BaseEstimator]:
    """Return the weak learners as scikit-learn's. `convert` does that for one of our estimators."""
    if state.stumps is None:
        learners = [
            (convert if isinstance(it, Estimator) else deepcopy)(it) for it in state.learners
        ]
        for learner in learners:
            vars(learner).pop("feature_names_in_", None)  # scikit-learn gives them plain arrays
        return learners
    (k, d), sizes = state.stumps.family.shape, np.abs(state.stumps.family.thresholds)
    if ((sizes > 2**20) & (sizes < inf)).any():
        message = "scikit-learn's trees round X to float32, which at these thresholds is coarse."
        warn(f"{message} Compare the predictions, or centre X.")
    return [_tree_of(stump, state.classes, d) for stump in state.stumps.family.each(np.arange(k))]


def _tree_of(stump: Stump, classes: Array, d: int) -> BaseEstimator:
    """Return a tree that is fitted to force the stump's column, and then given its split."""
    rows = np.zeros((2 * len(classes), d))
    rows[0, stump.feature] = 1
    tree = import_module("sklearn.tree").DecisionTreeClassifier(max_depth=1, random_state=0)
    nodes = tree.fit(rows, np.tile(classes, 2)).tree_
    nodes.value[-2:, 0] = np.eye(len(classes))[[stump.left, stump.right][: nodes.node_count]]
    nodes.threshold[0], nodes.missing_go_to_left[0] = stump.threshold, stump.gaps_go_left
    return tree
