"""Write a `Formula` as an ONNX model. All its arithmetic is in float64."""

from math import log, pi

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from .._info import __version__
from .._types import Array
from .onnx_bins import add_bins
from .onnx_nodes import ML_DOMAIN, GraphBuilder, Tensor, described
from .terms import STRINGS, CorrelatedTerm, Formula, LinearTerm, LookupTerm, NormalTerm

# The versions of ONNX 1.15, the first with regular expressions and with doubles as keys.
_OPSETS = {"": 20, ML_DOMAIN: 4}
_IR_VERSION = 9
_OUTPUTS = "label", "probabilities"


def onnx_model_for(formula: Formula, title: str) -> ModelProto:
    """Return the model that computes a formula."""
    inputs = _inputs(formula)
    graph = GraphBuilder({value.name for value in inputs})
    reader = _InputReader(graph, formula)
    bins = [
        add_bins(graph, reader.column(binning.column), binning, formula.columns[binning.column])
        for binning in formula.binnings
    ]

    n_classes = len(formula.labels)
    n_rows = graph("Shape", inputs[0].name, end=1)
    scores = graph("Expand", formula.offsets, graph("Concat", n_rows, [n_classes], axis=0))
    for term in formula.terms:
        if isinstance(term, LookupTerm):
            added = _looked_up(graph, [bins[binning] for binning in term.binnings], term.scores)
        elif isinstance(term, LinearTerm):
            added = _linear(graph, reader.matrix(term), term, formula.skips_missing)
        elif isinstance(term, NormalTerm):
            added = _normal(graph, reader.matrix(term), term)
        else:
            added = _correlated(graph, reader.matrix(term), term)
            added = graph("Pad", added, [0, 0, 0, n_classes - len(term.means)])
        scores = graph("Add", scores, added)

    outputs = _outputs(graph, scores, formula)
    return helper.make_model(
        helper.make_graph(graph.nodes, title, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="fastbayes",
        producer_version=__version__,
    )


def _inputs(formula: Formula) -> list[ValueInfoProto]:
    if formula.array_dtype is not None:
        return [described("X", formula.array_dtype, len(formula.columns))]
    columns = [column for column in formula.columns if column.holds is not None]
    names = [column.name for column in columns]
    if not columns:
        raise ValueError("The model uses no column, and an ONNX model needs an input.")
    for name in names:
        if name in ("", *_OUTPUTS) or names.count(name) > 1:
            raise ValueError(
                f"An ONNX input cannot be named {name!r}, which is empty or the name of another "
                "input or output. Rename the column, and fit again."
            )
    return [described(name, object if holds == STRINGS else np.float64) for name, holds in columns]


def _outputs(graph: GraphBuilder, scores: Tensor, formula: Formula) -> list[ValueInfoProto]:
    """Add the nodes of the label and the probabilities, and describe those outputs."""
    labels = formula.labels
    labels = np.array(labels.tolist())  # the widest dtype of its kind
    labels = labels.astype(object) if labels.dtype.kind == "U" else labels
    label = graph("Gather", labels, graph("ArgMax", scores, axis=1, keepdims=0))
    if not formula.skips_missing:
        label = graph("Where", graph("IsNaN", graph("Gather", scores, 0, axis=1)), -1, label)
    outputs = [described(graph("Identity", label, output="label"), labels.dtype)]
    if formula.has_probabilities:
        dtype = formula.array_dtype or np.float64
        probabilities = graph.cast(graph("Softmax", scores, axis=1), dtype)
        graph("Identity", probabilities, output="probabilities")
        outputs.append(described("probabilities", dtype, len(labels)))
    return outputs


class _InputReader:
    """Gives the columns alike, whether they come as one matrix or as an input for each."""

    def __init__(self, graph: GraphBuilder, formula: Formula) -> None:
        self.graph = graph
        self.names = [column.name for column in formula.columns]
        self.X = None if formula.array_dtype is None else graph.cast("X", np.float64)
        if self.X and formula.normalises_rows:
            lengths = graph("Sqrt", graph.row_sums(graph("Mul", self.X, self.X)))
            self.X = graph(
                "Div", self.X, graph("Where", graph("Equal", lengths, 0.0), 1.0, lengths)
            )

    def column(self, position: int) -> Tensor:
        return self.graph("Gather", self.X, position, axis=1) if self.X else self.names[position]

    def matrix(self, term: LinearTerm | NormalTerm | CorrelatedTerm) -> Tensor:
        """Return the columns of a term, which in a model of arrays are all of them."""
        if self.X:
            return self.X
        assert not isinstance(term, CorrelatedTerm)
        columns = [self.graph("Unsqueeze", self.names[position], [1]) for position in term.columns]
        return self.graph("Concat", *columns, axis=1)


# Each of the functions below returns a term's scores, of shape (n_rows, n_classes).


def _looked_up(graph: GraphBuilder, bins: list[Tensor], scores: Array) -> Tensor:
    cell = bins[0]
    if len(bins) == 2:
        cell = graph("Add", graph("Mul", cell, scores.shape[1]), bins[1])
    return graph("Gather", scores.reshape(-1, scores.shape[-1]), cell)


def _linear(graph: GraphBuilder, X: Tensor, term: LinearTerm, skips_missing: bool) -> Tensor:
    is_missing = graph("IsNaN", X)
    if term.threshold is not None:
        X = graph.cast(graph("Greater", X, term.threshold), np.float64)
    if term.origins is not None:
        X = graph("Sub", X, term.origins)
    if skips_missing:
        X = graph("Where", is_missing, 0.0, X)
    scores = graph("MatMul", X, term.slopes.T)
    if not term.intercepts.any():
        return scores
    return graph("Add", scores, _sums_where_present(graph, is_missing, term.intercepts))


def _normal(graph: GraphBuilder, X: Tensor, term: NormalTerm) -> Tensor:
    """Take the classes one by one, so that no tensor has the size of rows × classes × columns."""
    is_missing = graph("IsNaN", X)
    values = graph("Log", X) if term.takes_logarithms else X
    squares = []
    for mean, scale in zip(term.means, term.scales, strict=True):
        scaled = graph("Where", is_missing, 0.0, graph("Mul", graph("Sub", values, mean), scale))
        squares.append(graph.row_sums(graph("Mul", scaled, scaled)))
    log_norms = _sums_where_present(graph, is_missing, term.log_norms)
    return graph("Sub", log_norms, graph("Concat", *squares, axis=1))


def _sums_where_present(graph: GraphBuilder, is_missing: Tensor, table: Array) -> Tensor:
    """Sum a table, which is by class and column, over the columns that each row has."""
    return graph("MatMul", graph("Where", is_missing, 0.0, 1.0), table.T)


def _correlated(graph: GraphBuilder, X: Tensor, term: CorrelatedTerm) -> Tensor:
    """Score all rows as if they were complete, and then score the incomplete ones again."""
    n_columns = term.means.shape[1]
    squares = []
    for mean, root in zip(term.means, term.roots, strict=True):
        whitened = graph("MatMul", graph("Sub", X, mean), root)
        squares.append(graph.row_sums(graph("Mul", whitened, whitened)))
    log_norms = np.log(term.roots.diagonal(0, 1, 2)).sum(axis=1) - n_columns / 2 * log(2 * pi)
    scores = graph("Sub", log_norms, graph("Mul", graph("Concat", *squares, axis=1), 0.5))

    is_incomplete = graph("IsNaN", graph("ReduceSum", X, [1], keepdims=0))
    positions = graph("Transpose", graph("NonZero", is_incomplete))  # of shape (n_incomplete, 1)
    marginals = _marginals(graph, graph("Gather", X, positions), term)
    return graph("ScatterND", scores, positions, marginals)


def _marginals(graph: GraphBuilder, rows: Tensor, term: CorrelatedTerm) -> Tensor:
    """Return the log-densities of the values that `rows`, of shape (n, 1, n_columns), have.

    A missing value's row and column of the covariance become those of the identity, and its
    residual
    0. Gaussian elimination then gives the density of one value after another, given those before:
    its variance is the pivot.
    """
    n_columns = term.means.shape[1]
    is_missing = graph("IsNaN", rows)
    present = graph("Where", is_missing, 0.0, 1.0)
    both_present = graph("Mul", graph("Unsqueeze", present, [3]), graph("Unsqueeze", present, [2]))
    identity = graph("Mul", graph("Sub", 1.0, both_present), np.eye(n_columns))
    covariances = graph("Add", graph("Mul", both_present, term.covariances), identity)
    residuals = graph("Where", is_missing, 0.0, graph("Sub", rows, term.means))
    # The residuals are one more column, so that the elimination updates them too.
    system = graph("Concat", covariances, graph("Unsqueeze", residuals, [3]), axis=3)

    def block(matrices: Tensor, starts: list[int], stops: list[int]) -> Tensor:
        return graph("Slice", matrices, starts, stops, [2, 3])

    deviance = graph("Unsqueeze", graph("Mul", graph.row_sums(present), log(2 * pi)), [3])
    for n_left in range(n_columns, 0, -1):
        pivot = block(system, [0, 0], [1, 1])
        residual = block(system, [0, n_left], [1, n_left + 1])
        squared = graph("Div", graph("Mul", residual, residual), pivot)
        deviance = graph("Add", deviance, graph("Add", squared, graph("Log", pivot)))
        if n_left > 1:
            factors = graph("Div", block(system, [1, 0], [n_left, 1]), pivot)
            update = graph("Mul", factors, block(system, [0, 1], [1, n_left + 1]))
            system = graph("Sub", block(system, [1, 1], [n_left, n_left + 1]), update)
    return graph("Mul", graph("Squeeze", deviance, [2, 3]), -0.5)
