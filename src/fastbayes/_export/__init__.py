"""Write a fitted model as a SQL query or an ONNX graph, so that it runs without Python.

`formulas` turns any model into a `Formula`: a sum of a few kinds of term, which `terms` defines.
`sql` and `onnx_graph` know only those terms, and are imported only when they are used.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

from .formulas import formula_of

if TYPE_CHECKING:
    from onnx import ModelProto


def to_sql(
    model: BaseEstimator,
    table: str | Sequence[str],
    dialect: str = "postgres",
    *,
    keep: str | Sequence[str] = (),
    columns: Sequence[str] | None = None,
) -> str:
    """Write a query that predicts the rows of a database's table. It needs the extra `sql`.

    Parameters
    ----------
    model : fitted estimator
        `WeightedNB`, a naive Bayes model of tables or arrays, `Mixture`, a k-means, or a Gaussian
        mixture whose covariances are diagonal.
    table : str or tuple of str
        The name of a table or a view, such as "loans" or "risk.loans". A tuple gives the parts of a
        name that itself has a dot.
    dialect : str, default="postgres"
        A dialect of sqlglot. "postgres", "duckdb" and "sqlite" are tested.
    keep : str or list of str, default=()
        Columns of the table to put first in the result, such as its key.
    columns : list of str, default=None
        The table's name for each of the model's columns. By default they are the names that it was
        fitted with, or "x0", "x1" and so on.

    Returns
    -------
    str
        A SELECT of `label`, and of `probability_<class>` if the model has probabilities.

    Examples
    --------
    >>> import sqlite3
    >>> from fastbayes import MixedNB, to_sql
    >>> model = MixedNB().fit([{"sky": "clear"}, {"sky": "rain"}], ["walk", "bus"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE days AS SELECT 'rain' AS sky")
    >>> database.execute(to_sql(model, "days", dialect="sqlite")).fetchall()
    [('bus', 0.66..., 0.33...)]
    >>> database.close()
    """
    _require("sqlglot", "to_sql")
    from .sql import query_for

    formula = formula_of(model)
    if columns is not None:
        formula = formula.renamed(columns)
    table_parts = table.split(".") if isinstance(table, str) else list(table)
    kept = [keep] if isinstance(keep, str) else list(keep)
    return query_for(formula, table_parts, kept, dialect)


def to_onnx(model: BaseEstimator) -> "ModelProto":
    """Build an ONNX model that predicts as this one does. It needs the extra `onnx`.

    A model of arrays has the input `X`, in float32 if it was fitted on that, and else in float64. A
    model of tables has a flat input for each column that it models: strings, with "" for a missing
    value, or else float64, with NaN for a missing value and with times in seconds.

    Parameters
    ----------
    model : fitted estimator
        `WeightedNB`, a naive Bayes model of tables or arrays, `Mixture`, a k-means, or a Gaussian
        mixture.

    Returns
    -------
    onnx.ModelProto
        Its outputs are `label`, and `probabilities` if the model has them.

    Examples
    --------
    >>> from fastbayes import GaussianNB, to_onnx
    >>> model = GaussianNB().fit([[0.0], [1.0], [8.0], [9.0]], [0, 0, 1, 1])
    >>> [output.name for output in to_onnx(model).graph.output]
    ['label', 'probabilities']
    """
    _require("onnx", "to_onnx")
    from .onnx_graph import onnx_model_for

    return onnx_model_for(formula_of(model), type(model).__name__)


def _require(package: str, function: str) -> None:
    try:
        import_module(package)
    except ImportError as error:
        raise ImportError(f"{function} needs {package}: pip install {package}.") from error
