"""Pictures of fitted models. They need matplotlib: install the extra `plot`.

Each function draws on `ax`, or on a new figure, and returns the axes. `effects` returns several.
"""

try:
    from matplotlib import pyplot as pyplot
except ImportError as error:
    raise ImportError("fastbayes.plot needs matplotlib: pip install matplotlib.") from error

from ._anomalies import anomalies
from ._clusters import clusters, segments
from ._explanations import explanation
from ._hypotheses import posterior
from ._items import items
from ._mixtures import bic, mixture
from ._scorecards import effects

__all__ = [
    "anomalies",
    "bic",
    "clusters",
    "effects",
    "explanation",
    "items",
    "mixture",
    "posterior",
    "segments",
]
