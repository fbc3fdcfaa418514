"""Define a distribution for each kind of column, and list the built-in ones by name."""

from typing import Literal

from .aspects import AspectColumns
from .binned import BinnedColumns
from .categorical import CategoricalColumns
from .custom import CustomColumn
from .gaussian import GaussianColumns, LogNormalColumns
from .kind import ColumnKind, GroupStatistics, Smoothing, Use
from .poisson import PoissonColumns
from .text import TextColumn

# Saved statistics are in this order, so a new kind goes last.
KINDS: dict[str, type[ColumnKind]] = {
    kind.name: kind
    for kind in (
        GaussianColumns,
        LogNormalColumns,
        PoissonColumns,
        CategoricalColumns,
        BinnedColumns,
    )
}
KindName = Literal["gaussian", "lognormal", "poisson", "categorical", "binned", "text", "ignore"]
NumberKindName = Literal["gaussian", "binned"]
