"""List a fit's parameters under the names that its estimator gives them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._families.gaussians.multivariate import Gaussians
from .._families.gaussians.student import Students
from .._families.model import Model
from .._families.noise import NoisyModel
from .._tables.bins import Bins
from .._tables.distribution import TableDistribution
from .._types import Array


class Parameter(NamedTuple):
    """The values of one parameter. Their first axis is by component, unless it is shared."""

    values: Array
    axes: Sequence[Sequence[Hashable]] = ()  # the columns or the levels along each other axis
    is_shared: bool = False

    def reordered(self, components: Array) -> Array:
        return self.values if self.is_shared else self.values[components]


# By a fitted attribute's name and None, or by a table's column and the name of its parameter.
Parameters = dict[tuple[Hashable, str | None], Parameter]


def gaussian_parameters(model: Model[Gaussians], columns: list[Hashable]) -> Parameters:
    """Return the parameters of a Gaussian or t mixture."""
    family = model.family
    is_shared = family.kind.is_shared
    n_column_axes = family.covariances.ndim - (not is_shared)
    spread = Parameter(family.covariances, [columns] * n_column_axes, is_shared)
    found = {
        "weights_": Parameter(model.shares[: len(model.prior)]),
        "means_": Parameter(family.means, [columns]),
        "scales_" if isinstance(family, Students) else "covariances_": spread,
    }
    if isinstance(family, Students):
        found["dofs_"] = Parameter(family.component_dofs)
    if isinstance(model, NoisyModel):
        found["noise_weight_"] = Parameter(np.array(model.noise.share), is_shared=True)
    return {(name, None): parameter for name, parameter in found.items()}


def table_parameters(model: Model[TableDistribution]) -> Parameters:
    """Return the weights of a mixture over a table, and each column's estimated parameters."""
    found: Parameters = {("weights_", None): Parameter(model.prior)}
    for key, (group, index) in model.family.places.items():
        for name, values in group.parameters(index).items():
            if not group.has_levels:
                found[key, name] = Parameter(values)
            elif name == "probabilities":
                found[key, name] = Parameter(values, [answers_of(model.family, key)])
    return found


def answers_of(family: TableDistribution, key: Hashable) -> Sequence[Hashable]:
    """Return a column's levels, or the ranges of its bins."""
    coding = family.schema.coding[key]
    if isinstance(coding, Bins):
        return [coding.text(code, code) for code in coding.values]
    return coding.values
