"""Fast naive Bayes, Gaussian mixtures and k-means, with scikit-learn's API."""

from ._info import __version__, build_info
from .anomaly import AnomalyDetector
from .cluster import KMeans, MiniBatchKMeans, SoftKMeans, kmeans_plusplus
from .family import Family
from .mixture import GaussianMixture, Mixture, MixtureRegressor
from .naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    Explanation,
    GaussianNB,
    MixedNB,
    MultinomialNB,
    TextNB,
)
from .semi_supervised import SemiSupervisedNB

__all__ = [
    "AnomalyDetector",
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "Explanation",
    "Family",
    "GaussianMixture",
    "GaussianNB",
    "KMeans",
    "MiniBatchKMeans",
    "MixedNB",
    "Mixture",
    "MixtureRegressor",
    "MultinomialNB",
    "SemiSupervisedNB",
    "SoftKMeans",
    "TextNB",
    "__version__",
    "build_info",
    "kmeans_plusplus",
]
