"""Anomaly detection with a stated false-alarm rate.

`AnomalyDetector` reads a table into one matrix of floats (`_history`, `_matrix`), and fits a model
that scores its rows. That is either the default model (`_default`) or the user's mixture
(`_mixtures`). Both turn scores into p-values by conformal calibration (`_calibration`).

Throughout this package, a lower score means a more unusual row.
"""

from ._detector import AnomalyDetector
from ._explanation import Oddity

__all__ = ["AnomalyDetector", "Oddity"]
