"""Clustering by k-means."""

from ._kmeans import KMeans
from ._minibatch import MiniBatchKMeans
from ._seeding.plusplus import kmeans_plusplus
from ._soft import SoftKMeans

__all__ = ["KMeans", "MiniBatchKMeans", "SoftKMeans", "kmeans_plusplus"]
