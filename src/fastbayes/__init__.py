"""Fast naive Bayes, Gaussian mixtures and k-means, with scikit-learn's API."""

import sys

from . import exceptions
from ._export import to_onnx, to_sql
from ._format.migrations import alias_former_modules
from ._inference.bootstrap import Bootstrap, bootstrap
from ._inference.likelihood_ratio import LikelihoodRatioTest, likelihood_ratio_test
from ._info import __version__, build_info
from ._io import load, save
from ._io.converters import from_sklearn, to_sklearn
from ._segments.profile import Profile
from ._tables.summary import Summary
from .anomaly import AnomalyDetector, Oddity
from .cluster import (
    KMeans,
    MiniBatchKMeans,
    ProductQuantizer,
    SoftKMeans,
    kmeans_1d,
    kmeans_plusplus,
)
from .cluster._silhouette import silhouette_samples, silhouette_score
from .ensemble import AdaBoostClassifier, Stump
from .family import Family
from .hypotheses import HypothesisSpace, bayes_theorem, learn_in_the_limit
from .metrics import PredictionError, mallows_cp, prediction_error
from .mixture import (
    BayesianGaussianMixture,
    GaussianMixture,
    Mixture,
    MixtureRegressor,
    StudentMixture,
)
from .naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    Explanation,
    GaussianNB,
    MixedNB,
    MultinomialNB,
    TextNB,
    WeightedNB,
    WeightedTextNB,
    merge,
)
from .semi_supervised import SemiSupervisedNB

__all__ = [
    "AdaBoostClassifier",
    "AnomalyDetector",
    "BayesianGaussianMixture",
    "BernoulliNB",
    "Bootstrap",
    "CategoricalNB",
    "ComplementNB",
    "Explanation",
    "Family",
    "GaussianMixture",
    "GaussianNB",
    "HypothesisSpace",
    "KMeans",
    "LikelihoodRatioTest",
    "MiniBatchKMeans",
    "MixedNB",
    "Mixture",
    "MixtureRegressor",
    "MultinomialNB",
    "Oddity",
    "PredictionError",
    "ProductQuantizer",
    "Profile",
    "SemiSupervisedNB",
    "SoftKMeans",
    "StudentMixture",
    "Stump",
    "Summary",
    "TextNB",
    "WeightedNB",
    "WeightedTextNB",
    "__version__",
    "bayes_theorem",
    "bootstrap",
    "build_info",
    "exceptions",
    "from_sklearn",
    "kmeans_1d",
    "kmeans_plusplus",
    "learn_in_the_limit",
    "likelihood_ratio_test",
    "load",
    "mallows_cp",
    "merge",
    "prediction_error",
    "save",
    "silhouette_samples",
    "silhouette_score",
    "to_onnx",
    "to_sklearn",
    "to_sql",
]

# Pickles then name a class by its public name, and not by the file that it is in.
for _public in map(globals().get, __all__):
    if isinstance(_public, type):
        _public.__module__ = __name__
alias_former_modules(sys.modules[__name__])
