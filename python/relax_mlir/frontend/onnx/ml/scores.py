"""What the models share: tables in attributes, rows of features, and from scores to results."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....relax import Expr, Var, const, op
from ....relax.op.definition import sizes_of
from ..node import Converter, Node, converts
from ..tensors import read_tensor

#: In the order of their numbers.
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def converts_ml(*op_types: str) -> Callable[[Converter], Converter]:
    return converts(*(f"ai.onnx.ml.{op_type}" for op_type in op_types))


def table(node: Node, name: str, dtype: str | None = None) -> NDArray[Any]:
    """A list or a tensor in an attribute, as a vector. Strings become their codes."""
    value = node.attribute(f"{name}_as_tensor", node.attribute(name, []))
    text = node.scope.model.text
    if not isinstance(value, list):
        is_text = value.data_type == value.STRING
        array = text.read(value) if is_text else read_tensor(value, node.scope.model.path).array
    else:
        array = text.encode(value) if value and isinstance(value[0], bytes) else np.array(value)
    return np.asarray(array, dtype).reshape(-1)


def matrix(node: Node, name: str, rows: int) -> NDArray[Any]:
    values = table(node, name, "float32")
    if rows < 1 or not values.size or values.size % rows:
        raise node.error(f"the {values.size} {name} do not make {rows} rows")
    return values.reshape(rows, -1)


def samples(node: Node, dtype: str = "float32") -> Var:
    """The input as a matrix. A vector is one row."""
    sizes = node.ranked(node[0], 1, "the input", or_more=True)
    if len(sizes) > 2:
        raise node.error(f"the input must be a vector or a matrix, not of the shape {sizes}")
    return node.cast(node[0] if len(sizes) == 2 else op.expand_dims(node[0], 0), dtype)


def gives_text(node: Node) -> None:
    node.scope.model.text.names.add(node.output_names[0])


def class_labels(node: Node, integers: str) -> NDArray[Any]:
    strings, numbers = table(node, "classlabels_strings", "int64"), table(node, integers, "int64")
    if strings.size:
        gives_text(node)
    elif not numbers.size:
        raise node.error("there are no class labels")
    return strings if strings.size else numbers


def label_of(labels: NDArray[Any], index: Expr) -> Expr:
    return op.take(const(labels), index.astype("int64"), 0)


def _probit(p: Expr) -> Expr:
    """By Winitzki's approximation of the inverse of erf, as ONNX's reference has it."""
    x, a = p * 2 - 1, 0.147
    logarithm = op.log((1 - x) * (1 + x))
    middle = logarithm * 0.5 + 2 / (math.pi * a)
    return op.sign(x) * op.sqrt(op.sqrt(middle * middle - logarithm / a) - middle) * math.sqrt(2)


def post_transform(node: Node) -> str:
    name: str = node.choice("post_transform", *TRANSFORMS)
    return name


def transformed(node: Node, scores: Expr, name: str) -> Expr:
    scores = node.emit(scores)
    # ONNX Runtime leaves a single score as it is, rather than make it 1.
    if name == "NONE" or (name.startswith("SOFTMAX") and sizes_of(scores)[1] == 1):
        return scores
    if name == "SOFTMAX_ZERO":
        powers = op.exp(scores - op.max(scores, 1, keepdims=True))
        kept = node.emit(op.where(op.abs(scores) > 1e-7, powers, 0))
        return kept / op.sum(kept, 1, keepdims=True)
    if name == "SOFTMAX":
        return op.nn.softmax(scores, 1)
    return op.sigmoid(scores) if name == "LOGISTIC" else _probit(scores)


def for_both_classes(node: Node, score: Expr, name: str, *, is_probability: bool) -> Expr:
    """From a column for the second of two classes."""
    score = node.emit(score)
    if is_probability and name != "LOGISTIC":
        return transformed(
            node, op.concat([1 - score, score], 1), name if name == "PROBIT" else "NONE"
        )
    return transformed(
        node, op.concat([-score, score], 1), name if name in ("LOGISTIC", "PROBIT") else "NONE"
    )
