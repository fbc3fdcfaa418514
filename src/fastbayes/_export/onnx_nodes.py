"""A small builder of ONNX graphs, which names each node's output and stores its constants."""

from itertools import count

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Tensor = str  # the name of a value in the graph

ML_DOMAIN = "ai.onnx.ml"


def element_type(dtype: DTypeLike) -> int:
    """Return ONNX's number for a dtype. Strings have the dtype object."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def described(name: str, dtype: DTypeLike, *widths: int) -> ValueInfoProto:
    """Describe an input or an output that has any number of rows."""
    return helper.make_tensor_value_info(name, element_type(dtype), ["n_rows", *widths])


class GraphBuilder:
    """Collects nodes. Calling it adds one, and returns the name of that node's output."""

    def __init__(self, reserved_names: set[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        numbered = (f"t{number}" for number in count())
        self._names = (name for name in numbered if name not in reserved_names)

    def __call__(
        self, operator: str, *inputs: Tensor | ArrayLike, output: str = "", **attributes: object
    ) -> Tensor:
        """Add a node. An input that is not a string is a constant, in float64 or int64."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or next(self._names)
        domain = ML_DOMAIN if operator == "LabelEncoder" else None
        node = helper.make_node(operator, names, [output], domain=domain)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        return output

    def constant(self, value: ArrayLike) -> Tensor:
        name = next(self._names)
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def cast(self, value: Tensor, dtype: DTypeLike) -> Tensor:
        return self("Cast", value, to=element_type(dtype))

    def row_sums(self, matrix: Tensor) -> Tensor:
        """Return the sums over the last axis, which keeps a length of 1."""
        return self("ReduceSum", matrix, [-1])
