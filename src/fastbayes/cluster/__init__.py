"""Clustering by k-means."""

from ._breaks import kmeans_1d
from ._kmeans import KMeans
from ._minibatch import MiniBatchKMeans
from ._product import ProductQuantizer
from ._seeding.plusplus import kmeans_plusplus
from ._soft import SoftKMeans

__all__ = [
    "KMeans",
    "MiniBatchKMeans",
    "ProductQuantizer",
    "SoftKMeans",
    "kmeans_1d",
    "kmeans_plusplus",
]
