"""What a k-means estimator finds in a fit, and the state that it keeps afterwards."""

from typing import NamedTuple

from .._data.arrays import Columns
from .._families.centroids import Centroids
from .._families.model import Model
from .._families.soft import SoftCentroids, soft_model
from .._record import AMOUNT, POSITIVE, Record, derived, saved
from .._types import Array
from ._exact.state import Clustering


class KMeansState(Record):
    """All that a k-means estimator has learned."""

    columns: Columns = saved()
    centroids: Centroids = saved()
    cosine: bool = saved("cosine", default=False)
    labels: Array | None = saved("labels", "", "", default=None)
    inertia: float | None = saved("inertia", default=None)
    n_iter: int | None = saved("n_iter", default=None)
    beta: float | None = saved("beta", within=POSITIVE, default=None)  # only in SoftKMeans
    # Only MiniBatchKMeans has these: the weight behind each centre, and the number of batches.
    counts: Array | None = saved("counts", "k", within=AMOUNT, default=None)
    n_steps: int | None = saved("n_steps", default=None)

    @derived
    def soft_model(self) -> Model[SoftCentroids]:
        """The mixture that gives `SoftKMeans` its probabilities."""
        if self.beta is None:
            raise ValueError("Centres that were assigned need a number for beta, not 'auto'.")
        return soft_model(SoftCentroids(self.centroids.centres, self.beta))


class KMeansResult(NamedTuple):
    """What `_cluster` finds: the clustering, and the fields of the state that only some have."""

    clustering: Clustering
    beta: float | None = None
    counts: Array | None = None
    n_steps: int | None = None
    keeps_labels: bool = True
