"""Turn a fitted estimator into a `Formula`, or say why that cannot be done exactly."""

import numpy as np
from sklearn.base import BaseEstimator

from .._data.arrays import Columns
from .._data.columns import NUMBERS
from .._families.bernoulli import Bernoulli
from .._families.categorical import Categorical
from .._families.distribution import Distribution
from .._families.gaussians.multivariate import Gaussians
from .._families.model import Model
from .._families.multinomial import LinearInCounts
from .._families.noise import NoisyModel
from .._families.normal import Normals
from .._scorecards.scorecard import Scorecard
from .._tables.distribution import TableDistribution
from .._types import Array
from ..cluster import KMeans, MiniBatchKMeans, SoftKMeans
from ..cluster._state import KMeansState
from ..mixture import BayesianGaussianMixture, GaussianMixture, Mixture
from ..naive_bayes._shared.on_arrays import ArrayNB
from ..naive_bayes._shared.on_tables import TableClassifier
from .table_formulas import level_scores, scorecard_formula, table_formula
from .terms import (
    CorrelatedTerm,
    ExportedTerm,
    Formula,
    InputColumn,
    Intervals,
    LinearTerm,
    LookupTerm,
    NormalTerm,
)

# Stands for the logarithm of a prior of 0, because SQL has no infinity.
_LEAST_OFFSET = -1e300


def formula_of(estimator: BaseEstimator) -> Formula:
    """Return the formula that predicts as a fitted estimator does."""
    if isinstance(estimator, KMeans | MiniBatchKMeans | SoftKMeans):
        return _k_means_formula(estimator._fitted(), is_soft=isinstance(estimator, SoftKMeans))
    if isinstance(estimator, ArrayNB | TableClassifier):
        classifier = estimator._fitted()
        formula = _model_formula(classifier.model, classifier.classes, classifier.columns)
    elif isinstance(estimator, Mixture | GaussianMixture | BayesianGaussianMixture):
        mixture = estimator._fitted()
        components = np.arange(len(mixture.model.prior))
        formula = _model_formula(mixture.model, components, getattr(mixture, "columns", None))
    else:
        raise TypeError(
            f"{type(estimator).__name__} cannot be exported. WeightedNB, the naive Bayes models of "
            "tables and arrays, Mixture, the Gaussian mixtures and k-means can. A model of raw "
            "text cannot, because neither SQL nor ONNX splits words as it does. In a pipeline, "
            "export the step."
        )
    for term in formula.terms:
        if not all(np.isfinite(part).all() for part in term if isinstance(part, np.ndarray)):
            raise ValueError(
                "The model gives some value the probability 0, whose logarithm cannot be exported. "
                "Fit it with an alpha above 0."
            )
    return formula._replace(offsets=formula.offsets.clip(_LEAST_OFFSET))


def _model_formula(model: Model[Distribution], labels: Array, columns: Columns | None) -> Formula:
    """Return the formula of a prior and a family. Only a model of arrays has `columns`."""
    family = model.family
    if isinstance(family, Scorecard):
        return scorecard_formula(family, labels, model.offsets)
    if isinstance(family, TableDistribution):
        return table_formula(family, labels, model.offsets)

    assert columns is not None
    formula = _array_formula(columns, labels, model.offsets)
    if isinstance(family, Categorical):
        return _with_codes(formula, family)
    formula = formula._replace(terms=[_array_term(family, range(columns.count))])
    return _with_noise(formula, model) if isinstance(model, NoisyModel) else formula


def _array_formula(columns: Columns, labels: Array, offsets: Array) -> Formula:
    """Return the formula of a model of arrays, as yet without terms."""
    names = [f"x{at}" for at in range(columns.count)] if columns.names is None else columns.names
    dtype = np.float32 if columns.is_float32 else np.float64
    inputs = [InputColumn(str(name), NUMBERS) for name in names]
    return Formula(inputs, labels, offsets, terms=[], array_dtype=dtype)


def _array_term(family: Distribution, columns: range) -> ExportedTerm:
    """Return the one term of a family of arrays."""
    if isinstance(family, LinearInCounts):
        return LinearTerm(columns, family.weights, np.zeros_like(family.weights))
    if isinstance(family, Bernoulli):
        with np.errstate(invalid="ignore"):  # infinities are refused later
            slopes = family.log_present - family.log_absent
        return LinearTerm(columns, slopes, family.log_absent, threshold=family.threshold)
    if isinstance(family, Gaussians):
        if family.kind.has_products:
            shape = family.means.shape
            covariances = family.kind.as_matrices(family.covariances, *shape)
            roots = family.kind.as_matrices(family.roots, *shape)
            return CorrelatedTerm(family.means, covariances, roots)
        family = family.marginal
    assert isinstance(family, Normals)
    return NormalTerm(columns, family.means, *family.scales_and_log_norms)


def _with_codes(formula: Formula, family: Categorical) -> Formula:
    """Add the terms of `CategoricalNB`. A code is rounded down, and an unknown one is skipped."""
    binnings = []
    terms = []
    for column, scores in enumerate(level_scores(family)):
        n_levels = len(scores) - 1
        bins = np.arange(n_levels + 1)
        binnings.append(Intervals(column, bins[1:].astype(np.float64), bins, missing_bin=n_levels))
        terms.append(LookupTerm((column,), scores))
    return formula._replace(binnings=binnings, terms=terms)


def _with_noise(formula: Formula, model: NoisyModel) -> Formula:
    """Add the noise as one more class: a Gaussian with a scale of 0, which is flat."""
    (term,) = formula.terms
    zeros = np.zeros_like(model.family.means)
    columns = range(zeros.shape[1])
    normal = term if isinstance(term, NormalTerm) else NormalTerm(columns, zeros, zeros, zeros)
    with_noise = normal._replace(
        means=np.vstack([normal.means, zeros[0]]),
        scales=np.vstack([normal.scales, zeros[0]]),
        log_norms=np.vstack([normal.log_norms, -np.log(model.noise.highs - model.noise.lows)]),
    )
    with np.errstate(divide="ignore"):
        offsets = np.log(model.shares)
    return formula._replace(
        labels=np.append(formula.labels, -1),
        offsets=offsets,
        terms=[with_noise] if normal is term else [term, with_noise],
    )


def _k_means_formula(state: KMeansState, is_soft: bool) -> Formula:
    """Return the scores -beta · ‖x - c‖², less the part that is the same for all centres.

    With x and c measured from one origin, that leaves beta · (2 x · c - ‖c‖²). The origin is the
    first centre, so that data far from 0 loses no digits.
    """
    centres = state.centroids.centres.astype(np.float64)
    beta = state.soft_model.family.beta if is_soft else 1.0
    shifted = centres - centres[0]
    offsets = -beta * np.square(shifted).sum(axis=1)
    term = LinearTerm(range(centres.shape[1]), 2 * beta * shifted, 0 * shifted, centres[0])
    return _array_formula(state.columns, np.arange(len(centres)), offsets)._replace(
        terms=[term],
        array_dtype=state.centroids.centres.dtype.type,
        has_probabilities=is_soft,
        skips_missing=False,
        normalises_rows=state.cosine,
    )
