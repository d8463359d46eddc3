"""Writes formulas in Python's operators, and records them as an ONNX graph.

onnxscript does the same, but it needs sympy, which an install without the `train` extra lacks.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefas.graphs.editing import constant, rename, tidy

BOOL, FLOAT, DOUBLE = TensorProto.BOOL, TensorProto.FLOAT, TensorProto.DOUBLE
UINT8, INT32, INT64 = TensorProto.UINT8, TensorProto.INT32, TensorProto.INT64
_OPSET, _IR_VERSION = 18, 10
_RESULT_TYPES = dict.fromkeys(("Shape", "ArgMin", "ArgMax", "NonZero"), INT64) | dict.fromkeys(
    ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "And", "Or", "Not"), BOOL
)
Shape = Sequence[int | str]
"""The length of each axis, or a name for one that varies."""


def _operator(name: str, is_reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda a, b: a.graph.add(name, *((b, a) if is_reflected else (a, b)))


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Each operation on it adds a node.

    Attributes:
        graph: The graph that computes it.
        name: Its name there.
        type: Its ONNX element type.
    """

    graph: "Graph"
    name: str
    type: int

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__, __matmul__ = _operator("And"), _operator("Or"), _operator("MatMul")
    at_least, at_most, equals = _operator("Max"), _operator("Min"), _operator("Equal")

    def __bool__(self) -> bool:
        raise TypeError("A tensor has no value until its graph runs. Use Graph.select.")

    def __invert__(self) -> "Tensor":
        return self.then("Not")

    def then(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        """Apply an operator with this as its first input. The rest is as for `Graph.add`."""
        return self.graph.add(operator, self, *inputs, **attributes)

    def to(self, element_type: int) -> "Tensor":
        """Cast to another element type."""
        return self.then("Cast", to=element_type)

    def take(self, indices: Any, axis: int = -1) -> "Tensor":
        """Pick from an axis, as numpy's `take` does."""
        return self.then(
            "Gather", np.array(indices) if isinstance(indices, int) else indices, axis=axis
        )

    def columns(self, count: int) -> list["Tensor"]:
        """Return the first `count` entries of the last axis, each without that axis."""
        return [self.take(index) for index in range(count)]

    def with_axes(self, *axes: int) -> "Tensor":
        """Insert axes of length 1 at these places of the result."""
        return self.then("Unsqueeze", list(axes))

    def reduce(self, how: str, *axes: int) -> "Tensor":
        """Remove these axes by their "Sum", "Mean", "Min" or "Max"."""
        return self.then(f"Reduce{how}", list(axes), keepdims=0)

    def is_finite(self) -> "Tensor":
        """Tell where a float is neither NaN nor infinite."""
        return self.then("Abs") <= float(np.finfo(np.float32).max)


class Graph:
    """An ONNX graph that is being written, in standard operators."""

    def __init__(self) -> None:
        self._open = [onnx.GraphProto(name="edgefas")]
        self._names = (f"t{number}" for number in itertools.count())
        self._opsets = {"": _OPSET}

    def _new(self, element_type: int) -> Tensor:
        return Tensor(self, next(self._names), element_type)

    def input(self, name: str, element_type: int, shape: Shape) -> Tensor:
        """Add an input with this name, element type and shape."""
        self._open[-1].input.append(helper.make_tensor_value_info(name, element_type, shape))
        return Tensor(self, name, element_type)

    def constant(self, value: Any, element_type: int = FLOAT) -> Tensor:
        """Return a value as a tensor.

        Args:
            value: A tensor or an array, which keeps its type; a list, which becomes int64 as axes
                and shapes are; or a number.
            element_type: The type that a number gets.
        """
        if isinstance(value, Tensor):
            return value
        if not isinstance(value, np.ndarray):
            kind = INT64 if isinstance(value, list) else element_type
            value = np.array(value, helper.tensor_dtype_to_np_dtype(kind))
        tensor = self._new(helper.np_dtype_to_tensor_dtype(value.dtype))
        constant(self._open[-1], tensor.name, value)
        return tensor

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node, and return its output. For TopK, that is the indices.

        Args:
            operator: A standard ONNX operator.
            *inputs: Anything that `constant` takes. A number gets the type of the first tensor
                that is not boolean, or else is a float.
            **attributes: The node's attributes.
        """
        types = (i.type for i in inputs if isinstance(i, Tensor) and i.type != BOOL)
        shared = next(types, FLOAT)
        names = [self.constant(value, shared).name for value in inputs]
        outputs = [self._new(attributes.get("to", _RESULT_TYPES.get(operator, shared)))]
        outputs += [self._new(INT64)] if operator == "TopK" else []
        node = helper.make_node(operator, names, [o.name for o in outputs], **attributes)
        self._open[-1].node.append(node)
        return outputs[-1]

    def stack(self, parts: Sequence[Any], element_type: int = FLOAT) -> Tensor:
        """Join tensors of one shape on a new last axis. Numbers among them get `element_type`."""
        columns = (self.constant(part, element_type).with_axes(-1) for part in parts)
        return self.add("Concat", *columns, axis=-1)

    def select(self, *cases: tuple[Tensor, Any], otherwise: Any) -> Tensor:
        """For each element, choose the value of the first of the cases whose condition holds.

        Args:
            *cases: Pairs of a condition and a value.
            otherwise: The value where none holds.
        """
        for condition, value in reversed(cases):
            otherwise = self.add("Where", condition, value, otherwise)
        return otherwise

    def _subgraph(
        self, body: Callable[..., Sequence[Tensor]], inputs: Sequence[tuple[int, Shape | None]]
    ) -> tuple[onnx.GraphProto, list[Tensor]]:
        """Record what `body` does with inputs of these types and shapes, and make its outputs."""
        self._open.append(inner := onnx.GraphProto(name=next(self._names)))
        arguments = [self._new(kind) for kind, _ in inputs]
        for argument, (kind, shape) in zip(arguments, inputs, strict=True):
            inner.input.append(helper.make_tensor_value_info(argument.name, kind, shape))
        results = list(body(*arguments))
        for result in results:
            copy = result.then("Identity")  # A subgraph may not return an outer value itself.
            inner.output.append(helper.make_tensor_value_info(copy.name, result.type, None))
        return self._open.pop(), [self._new(result.type) for result in results]

    def branch(self, condition: Tensor, then: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
        """Compute `then()` only if a condition of one element holds, and else give `otherwise`."""
        yes, (result,) = self._subgraph(lambda: [then()], [])
        no, _ = self._subgraph(lambda: [otherwise], [])
        node = helper.make_node(
            "If", [condition.name], [result.name], then_branch=yes, else_branch=no
        )
        self._open[-1].node.append(node)
        return result

    def loop(
        self,
        count: Any,
        starts: Any,
        body: Callable[..., Sequence[Tensor]],
        *carried: tuple[Tensor, Shape],
    ) -> list[Tensor]:
        """Repeat some steps, and return the last values that they carried.

        Args:
            count: The most rounds.
            starts: Whether there is a first round.
            body: Takes the round's index and the carried values. Returns whether to go on, and
                then their next values.
            *carried: The first value of each, with its shape.
        """
        inputs = [(INT64, []), (BOOL, []), *((value.type, shape) for value, shape in carried)]
        inner, (_, *results) = self._subgraph(lambda index, _, *rest: body(index, *rest), inputs)
        given = self.constant(count, INT64), self.constant(starts, BOOL), *(v for v, _ in carried)
        self._open[-1].node.append(
            helper.make_node("Loop", [v.name for v in given], [r.name for r in results], body=inner)
        )
        return results

    def network(self, model: onnx.ModelProto, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Copy a network into the graph, and return its outputs by their names.

        Args:
            model: The network. It is used up.
            given: The value of its input, or of the tensor at which it is to start, by name.
        """
        if next(o.version for o in model.opset_import if not o.domain) < _OPSET:
            model = onnx.version_converter.convert_version(model, _OPSET)
        self._opsets |= {o.domain: o.version for o in model.opset_import if o.domain}
        tidy(source := model.graph)
        prefix, target = next(self._names), self._open[-1]
        names = {name: value.name for name, value in given.items()}
        for tensor in source.initializer:
            tensor.name = names.setdefault(tensor.name, f"{prefix}_{tensor.name}")
        for node in source.node:
            if node.output[0] not in given:
                names |= {name: f"{prefix}_{name}" for name in node.output if name}
                rename(node.input, names)
                rename(node.output, names)
                node.ClearField("name")
                target.node.append(node)
        target.initializer.extend(source.initializer)
        return {output.name: Tensor(self, names[output.name], FLOAT) for output in source.output}

    def finish(
        self, outputs: Mapping[str, tuple[Tensor, Shape]], metadata: dict[str, str]
    ) -> bytes:
        """Return the serialised model.

        Args:
            outputs: The value and the shape of each output, by its name.
            metadata: Text to keep in the model.
        """
        (graph,) = self._open
        for name, (value, shape) in outputs.items():
            graph.node.append(helper.make_node("Identity", [value.name], [name]))
            graph.output.append(helper.make_tensor_value_info(name, value.type, shape))
        opsets = [helper.make_opsetid(*item) for item in self._opsets.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())
