"""What a k-means estimator finds in a fit, and the state that it keeps afterwards."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import Columns, float_dtype
from .._estimator.arguments import finite_array
from .._families.centroids import Centroids
from .._families.model import Model
from .._families.soft import SoftCentroids, soft_model
from .._record import AMOUNT, POSITIVE, Record, derived, saved
from .._types import Array
from ._cosine import unit_length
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


def with_centres(
    state: KMeansState | None, value: ArrayLike, cosine: bool, beta: float | None
) -> KMeansState:
    """Return the state with the user's centres. The other two serve if a new one is needed."""
    centres = finite_array(value, "cluster_centers_").astype(float_dtype(np.asarray(value)))
    if centres.ndim != 2:
        raise ValueError(f"cluster_centers_ must have 2 dimensions, but has shape {centres.shape}.")
    if state is None or state.columns.count != centres.shape[1]:
        state = KMeansState(Columns(centres.shape[1]), Centroids(centres), cosine, beta=beta)
    if state.cosine:
        centres = unit_length(centres)
    if centres.shape != state.centroids.centres.shape:
        state = replace(state, labels=None, counts=None)
    return replace(state, centroids=Centroids(centres))


class KMeansResult(NamedTuple):
    """What `_cluster` finds: the clustering, and the fields of the state that only some have."""

    clustering: Clustering
    beta: float | None = None
    counts: Array | None = None
    n_steps: int | None = None
    keeps_labels: bool = True
