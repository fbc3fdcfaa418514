"""Fast naive Bayes, Gaussian mixtures and k-means, with scikit-learn's API."""

from ._info import __version__, build_info
from .cluster import KMeans, kmeans_plusplus
from .family import Family
from .mixture import GaussianMixture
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

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "Explanation",
    "Family",
    "GaussianMixture",
    "GaussianNB",
    "KMeans",
    "MixedNB",
    "MultinomialNB",
    "TextNB",
    "__version__",
    "build_info",
    "kmeans_plusplus",
]
