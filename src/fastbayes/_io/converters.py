"""Fitted models to and from scikit-learn's classes of the same names."""

from copy import copy, deepcopy
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import Columns
from .._estimator.base import ESTIMATOR_TYPES, FittedAttribute
from .._families.categorical import LevelCounts
from .._families.counts import Counts
from .._families.gaussians.variational import Posterior, Priors
from .._families.moments import Moments, ratio
from .._types import FLOAT32
from ..ensemble._conversion import boosting_from_sklearn, weak_learners_for_sklearn
from ..mixture._gaussians.bayesian_fit import BayesianMixtureState
from ..naive_bayes._shared.base import estimated
from ..naive_bayes._shared.state import Learned

_BAYES = ("BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB")
_MODULES = dict.fromkeys(_BAYES, "naive_bayes") | {
    "AdaBoostClassifier": "ensemble",
    "BayesianGaussianMixture": "mixture",
    "GaussianMixture": "mixture",
    "KMeans": "cluster",
    "MiniBatchKMeans": "cluster",
}
_ASSIGNED = ["weights_", "means_", "precisions_cholesky_", "cluster_centers_", "converged_"]
_ASSIGNED += ["n_iter_", "lower_bound_", "lower_bounds_", "labels_", "inertia_", "n_steps_"]
_OURS_ALONE = ("n_components_", "covariance_type_", "selection_", "noise_weight_")
_AUTOMATIC_IN_OURS_ALONE = {"max_iter", "reg_covar", "tol", "var_smoothing"}


def _their_class(name: str) -> Any:
    return getattr(import_module(f"sklearn.{_MODULES[name]}"), name)


def _twin(model: Any, is_ours: bool) -> Any:
    """The other library's estimator, unfitted, with the arguments that both have."""
    name = type(model).__name__
    pair = (ESTIMATOR_TYPES[name], _their_class(name)) if name in _MODULES else (None, None)
    source, target = pair if is_ours else pair[::-1]
    if type(model) is not source or target is None:
        raise TypeError(
            f"Expected {'fastbayes' if is_ours else 'scikit-learn'}'s {', '.join(_MODULES)}; got "
            f"{type(model).__module__}.{name}. In a pipeline, convert the step."
        )
    check_is_fitted(model)
    defaults, given = target().get_params(), model.get_params(deep=False)
    arguments = {name: deepcopy(given[name]) for name in defaults.keys() & given.keys()}
    for name in arguments.keys() & _AUTOMATIC_IN_OURS_ALONE:
        if isinstance(arguments[name], str):
            arguments[name] = defaults[name]
    return target(**arguments)


def from_sklearn(model: Any) -> Any:
    """A fitted scikit-learn model as ours. It predicts alike, and can go on learning.

    It takes the five naive Bayes classes, both Gaussian mixtures, `KMeans`, `MiniBatchKMeans` and
    `AdaBoostClassifier`.
    """
    twin, name = _twin(model, is_ours=False), type(model).__name__
    names = deepcopy(getattr(model, "feature_names_in_", None))
    if name == "AdaBoostClassifier":
        twin._state = boosting_from_sklearn(model, names)
        twin.estimator = twin.estimator if twin._state.stumps is None else None
    elif name == "BayesianGaussianMixture":
        twin._state = _variational_state(model, Columns(model.n_features_in_, names))
    elif name in _BAYES:
        is_float32 = name == "GaussianNB" and model.theta_.dtype == FLOAT32
        twin._state = _bayes_state(twin, model, Columns(model.n_features_in_, names, is_float32))
    else:
        for attribute in _ASSIGNED:
            if hasattr(model, attribute):
                setattr(twin, attribute, getattr(model, attribute))
        twin._state = replace(twin._state, columns=replace(twin._state.columns, names=names))
    if name == "MiniBatchKMeans":
        # Its counts are private, so they are estimated from what it shows.
        labels, k = getattr(model, "labels_", np.zeros(0, np.intp)), model.n_clusters
        sizes = np.bincount(labels, minlength=k) + 1.0
        n_seen = model.n_steps_ * min(model.batch_size, len(labels) or model.batch_size)
        twin._state = replace(twin._state, counts=sizes * n_seen / sizes.sum())
    return twin


def _bayes_state(twin: Any, model: Any, columns: Columns) -> Any:
    class_count = np.array(model.class_count_, np.float64)
    statistics: Moments | LevelCounts | Counts
    if hasattr(model, "theta_"):
        weight = np.repeat(class_count[:, None], columns.count, axis=1)
        variances = np.maximum(model.var_.astype(np.float64) - model.epsilon_, 0)
        statistics = Moments(weight, model.theta_.astype(np.float64), variances * weight)
    elif hasattr(model, "category_count_"):
        sizes = np.array([counts.shape[1] for counts in model.category_count_], np.int64)
        statistics = LevelCounts(sizes, np.hstack(model.category_count_, dtype=np.float64))
    else:
        statistics = Counts(np.array(model.feature_count_, np.float64))
    state = estimated(twin, Learned(columns, model.classes_.copy(), class_count, statistics))
    if not hasattr(model, "theta_"):
        return state
    # scikit-learn takes epsilon from unweighted rows, and from the last batch alone.
    smoothing = float(ratio(np.array(model.epsilon_), state.model.family.overall.variance.max()))
    family = replace(state.model.family, var_smoothing=smoothing)
    return replace(state, model=replace(state.model, family=family))


def _variational_state(model: Any, columns: Columns) -> BayesianMixtureState:
    """The counts are what the posterior has added to the priors."""
    is_process = model.weight_concentration_prior_type == "dirichlet_process"
    names = "mean_prior_", "covariance_prior_", "means_", "covariances_", "precisions_cholesky_"
    mean, covariance, means, spreads, roots = (np.array(getattr(model, it), float) for it in names)
    concentration = float(model.weight_concentration_prior_)
    precision, freedom = float(model.mean_precision_prior_), float(model.degrees_of_freedom_prior_)
    priors = Priors(is_process, concentration, precision, mean, freedom, covariance)
    own = model.weight_concentration_
    counts = np.maximum(own[0] - 1.0 if is_process else own - concentration, 0, dtype=np.float64)
    posterior = Posterior(
        model.covariance_type, means, spreads, roots, priors=priors, counts=counts
    )
    bounds = tuple(np.ravel(getattr(model, "lower_bounds_", ())).tolist())  # "tied" has arrays of 1
    report = (
        bool(model.converged_),
        int(model.n_iter_),
        np.asarray(model.lower_bound_).item(),
        bounds,
    )
    return BayesianMixtureState(columns, posterior, model.means_.dtype == FLOAT32, *report)


def to_sklearn(model: Any) -> Any:
    """A fitted model of ours as scikit-learn's, for its tools, such as skl2onnx.

    It takes the same classes as `from_sklearn`. The result takes no gaps.
    """
    model = copy(model)
    twin, name = _twin(model, is_ours=True), type(model).__name__
    if name == "GaussianMixture":
        if model._state.noise:
            raise ValueError("scikit-learn's GaussianMixture has no noise component.")
        twin.covariance_type = model._state.kind.stored_as
        twin.n_components = model.n_components_
    elif name == "BernoulliNB":
        twin.binarize = model._state.model.family.threshold
    elif name.endswith("KMeans"):
        _set_up_clusterer(twin, model._state)
    for attribute in dir(type(model)):
        is_fitted = isinstance(getattr(type(model), attribute), FittedAttribute)
        if is_fitted and attribute[0] != "_" and attribute not in _OURS_ALONE:
            vars(twin).pop(attribute, None)
            if hasattr(model, attribute) and not hasattr(type(twin), attribute):
                setattr(twin, attribute, deepcopy(getattr(model, attribute)))
    if name == "AdaBoostClassifier":
        twin.estimators_ = weak_learners_for_sklearn(model._state, to_sklearn)
        twin.estimator_ = type(twin.estimators_[0])(**twin.estimators_[0].get_params())
    elif name == "GaussianNB":
        # scikit-learn's `partial_fit` takes its one epsilon off every variance. With the share
        # that gives the least of ours, no variance becomes negative.
        family = model._state.model.family
        if family.is_by_column:
            twin.epsilon_ = float(
                family.floor.min(where=family.floor > 0, initial=family.floor.max())
            )
            twin.var_smoothing = float(
                ratio(np.array(twin.epsilon_), family.overall.variance.max())
            )
        if not twin.var_.all():
            scales, _ = family.scales_and_log_norms
            twin.var_ = 0.5 / np.where(scales > 0, scales, 1) ** 2
    return twin


def _set_up_clusterer(twin: Any, state: Any) -> None:
    """Its methods need private attributes, which a fit on the centres themselves sets."""
    if state.cosine:
        raise ValueError("scikit-learn's k-means has no metric='cosine'.")
    k, d = state.centroids.centres.shape
    rows = np.arange(k, dtype=state.centroids.centres.dtype)[:, None] * np.ones(d, np.float32)
    arguments = twin.get_params() | {"n_clusters": k}
    if arguments.get("algorithm") == "approximate":
        arguments["algorithm"] = "lloyd"
    twin.set_params(n_clusters=k, init=rows, n_init=1, verbose=0, random_state=0)
    if hasattr(twin, "partial_fit"):
        twin.set_params(reassignment_ratio=0).partial_fit(rows, sample_weight=state.counts)
    else:
        twin.set_params(algorithm="lloyd").fit(rows)
    twin.set_params(**arguments)
