"""Fast naive Bayes, Gaussian mixtures and k-means, with scikit-learn's API."""

from ._info import __version__, build_info
from .cluster import KMeans, kmeans_plusplus
from .mixture import GaussianMixture
from .naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianMixture",
    "GaussianNB",
    "KMeans",
    "MultinomialNB",
    "__version__",
    "build_info",
    "kmeans_plusplus",
]
