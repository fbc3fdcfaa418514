"""Convert fitted models to and from scikit-learn's classes of the same names."""

from copy import copy, deepcopy
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import Columns
from .._estimator.base import ESTIMATOR_TYPES, FittedAttribute
from .._families.categorical import LevelCounts
from .._families.counts import Counts
from .._families.gaussians.variational import Posterior, Priors
from .._families.moments import Moments, ratio
from .._record import Record
from .._types import FLOAT32
from ..ensemble._conversion import boosting_from_sklearn, weak_learners_for_sklearn
from ..mixture._gaussians.bayesian_fit import BayesianMixtureState
from ..naive_bayes._shared.base import estimated
from ..naive_bayes._shared.state import ClassStatistics

_BAYES = ("BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB")
_MODULES = dict.fromkeys(_BAYES, "naive_bayes") | {
    "AdaBoostClassifier": "ensemble",
    "BayesianGaussianMixture": "mixture",
    "GaussianMixture": "mixture",
    "KMeans": "cluster",
    "MiniBatchKMeans": "cluster",
}
# The fitted attributes of mixtures and k-means that our estimators let anyone assign.
_ASSIGNED = ["weights_", "means_", "precisions_cholesky_", "cluster_centers_", "converged_"]
_ASSIGNED += ["n_iter_", "lower_bound_", "lower_bounds_", "labels_", "inertia_", "n_steps_"]
_OURS_ALONE = ("n_components_", "covariance_type_", "selection_", "noise_weight_")
_AUTOMATIC_IN_OURS_ALONE = {"max_iter", "reg_covar", "tol", "var_smoothing"}


def _their_class(name: str) -> type[BaseEstimator]:
    return getattr(import_module(f"sklearn.{_MODULES[name]}"), name)


def _unfitted_counterpart(model: BaseEstimator, is_ours: bool) -> BaseEstimator:
    """Return the other library's estimator, unfitted, with the arguments that both have."""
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


def from_sklearn(model: BaseEstimator) -> BaseEstimator:
    """Convert a fitted scikit-learn model into ours, which predicts alike and can go on learning.

    Parameters
    ----------
    model : fitted estimator of scikit-learn
        One of the five naive Bayes classes, either Gaussian mixture, `KMeans`, `MiniBatchKMeans` or
        `AdaBoostClassifier`.

    Returns
    -------
    estimator
        The estimator of fastbayes with the same name, fitted.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from fastbayes import from_sklearn
    >>> theirs = GaussianNB().fit([[0.0], [1.0], [8.0], [9.0]], [0, 0, 1, 1])
    >>> from_sklearn(theirs).predict([[7.0]]).tolist()
    [1]
    """
    counterpart, name = _unfitted_counterpart(model, is_ours=False), type(model).__name__
    names = deepcopy(getattr(model, "feature_names_in_", None))
    if name == "AdaBoostClassifier":
        counterpart._state = boosting_from_sklearn(model, names)
        counterpart.estimator = counterpart.estimator if counterpart._state.stumps is None else None
    elif name == "BayesianGaussianMixture":
        counterpart._state = _variational_state(model, Columns(model.n_features_in_, names))
    elif name in _BAYES:
        is_float32 = name == "GaussianNB" and model.theta_.dtype == FLOAT32
        counterpart._state = _bayes_state(
            counterpart, model, Columns(model.n_features_in_, names, is_float32)
        )
    else:
        for attribute in _ASSIGNED:
            if hasattr(model, attribute):
                setattr(counterpart, attribute, getattr(model, attribute))
        counterpart._state = replace(
            counterpart._state, columns=replace(counterpart._state.columns, names=names)
        )
    if name == "MiniBatchKMeans":
        # Its counts are private, so they are estimated from what it shows.
        labels, k = getattr(model, "labels_", np.zeros(0, np.intp)), model.n_clusters
        sizes = np.bincount(labels, minlength=k) + 1.0
        n_seen = model.n_steps_ * min(model.batch_size, len(labels) or model.batch_size)
        counterpart._state = replace(counterpart._state, counts=sizes * n_seen / sizes.sum())
    return counterpart


def _bayes_state(counterpart: BaseEstimator, model: BaseEstimator, columns: Columns) -> Record:
    """Rebuild a naive Bayes model's sufficient statistics from scikit-learn's attributes."""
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
    state = estimated(
        counterpart, ClassStatistics(columns, model.classes_.copy(), class_count, statistics)
    )
    if not hasattr(model, "theta_"):
        return state
    # scikit-learn takes epsilon from unweighted rows, and from the last batch alone.
    smoothing = float(ratio(np.array(model.epsilon_), state.model.family.overall.variance.max()))
    family = replace(state.model.family, var_smoothing=smoothing)
    return replace(state, model=replace(state.model, family=family))


def _variational_state(model: BaseEstimator, columns: Columns) -> BayesianMixtureState:
    """Rebuild a variational mixture. Its counts are what the posterior added to the priors."""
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


def to_sklearn(model: BaseEstimator) -> BaseEstimator:
    """Convert a fitted model of ours into scikit-learn's, for its tools, such as skl2onnx.

    Parameters
    ----------
    model : fitted estimator of fastbayes
        One of the classes that `from_sklearn` takes.

    Returns
    -------
    estimator
        The estimator of scikit-learn with the same name, fitted. It takes no missing values.

    Examples
    --------
    >>> from fastbayes import GaussianNB, to_sklearn
    >>> ours = GaussianNB().fit([[0.0], [1.0], [8.0], [9.0]], [0, 0, 1, 1])
    >>> to_sklearn(ours).predict([[7.0]]).tolist()
    [1]
    """
    model = copy(model)
    counterpart, name = _unfitted_counterpart(model, is_ours=True), type(model).__name__
    if name == "GaussianMixture":
        if model._state.noise:
            raise ValueError("scikit-learn's GaussianMixture has no noise component.")
        counterpart.covariance_type = model._state.kind.stored_as
        counterpart.n_components = model.n_components_
    elif name == "BernoulliNB":
        counterpart.binarize = model._state.model.family.threshold
    elif name.endswith("KMeans"):
        _set_up_clusterer(counterpart, model._state)
    for attribute in dir(type(model)):
        is_fitted = isinstance(getattr(type(model), attribute), FittedAttribute)
        if is_fitted and attribute[0] != "_" and attribute not in _OURS_ALONE:
            vars(counterpart).pop(attribute, None)
            if hasattr(model, attribute) and not hasattr(type(counterpart), attribute):
                setattr(counterpart, attribute, deepcopy(getattr(model, attribute)))
    if name == "AdaBoostClassifier":
        counterpart.estimators_ = weak_learners_for_sklearn(model._state, to_sklearn)
        counterpart.estimator_ = type(counterpart.estimators_[0])(
            **counterpart.estimators_[0].get_params()
        )
    elif name == "GaussianNB":
        # scikit-learn's `partial_fit` takes its one epsilon off every variance. With the share
        # that gives the least of ours, no variance becomes negative.
        family = model._state.model.family
        if family.is_by_column:
            counterpart.epsilon_ = float(
                family.floor.min(where=family.floor > 0, initial=family.floor.max())
            )
            counterpart.var_smoothing = float(
                ratio(np.array(counterpart.epsilon_), family.overall.variance.max())
            )
        if not counterpart.var_.all():
            scales, _ = family.scales_and_log_norms
            counterpart.var_ = 0.5 / np.where(scales > 0, scales, 1) ** 2
    return counterpart


def _set_up_clusterer(counterpart: BaseEstimator, state: Any) -> None:
    """Give scikit-learn's k-means the private attributes that it needs, by a tiny fit."""
    if state.cosine:
        raise ValueError("scikit-learn's k-means has no metric='cosine'.")
    k, d = state.centroids.centres.shape
    rows = np.arange(k, dtype=state.centroids.centres.dtype)[:, None] * np.ones(d, np.float32)
    arguments = counterpart.get_params() | {"n_clusters": k}
    if arguments.get("algorithm") == "approximate":
        arguments["algorithm"] = "lloyd"
    counterpart.set_params(n_clusters=k, init=rows, n_init=1, verbose=0, random_state=0)
    if hasattr(counterpart, "partial_fit"):
        counterpart.set_params(reassignment_ratio=0).partial_fit(rows, sample_weight=state.counts)
    else:
        counterpart.set_params(algorithm="lloyd").fit(rows)
    counterpart.set_params(**arguments)
