"""Scaling, imputing, picking and encoding features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....ir.arguments import FLOATS
from ....relax import Expr, Var, const, op
from ....relax.op.definition import dtype_of, sizes_of
from ..node import Node
from .scores import converts_ml, gives_text, samples, table


@converts_ml("Scaler")
def _scaler(node: Node) -> Expr:
    dtype = "float64" if dtype_of(node[0]) == "float64" else "float32"
    offset, scale = (table(node, name, dtype) for name in ("offset", "scale"))
    x: Expr = node.cast(node[0], dtype)
    x = x - const(offset) if offset.size else x
    return node.cast(x * const(scale) if scale.size else x, "float32")


@converts_ml("Normalizer")
def _normalizer(node: Node) -> Expr:
    x, norm = samples(node), node.choice("norm", "MAX", "L1", "L2")
    if norm == "MAX":
        size = op.max(x, 1, keepdims=True)
    elif norm == "L1":
        size = op.sum(op.abs(x), 1, keepdims=True)
    else:
        size = op.sqrt(op.sum(x * x, 1, keepdims=True))
    return op.reshape(op.where(op.equal(size, 0), x, x / size), sizes_of(node[0]))


@converts_ml("Binarizer")
def _binarizer(node: Node) -> Expr:
    x = node[0] if dtype_of(node[0]) in FLOATS else node[0].astype("float64")
    return op.greater(x, node.attribute("threshold", 0.0)).astype(dtype_of(node[0]))


@converts_ml("Imputer")
def _imputer(node: Node) -> Expr:
    x, dtype = node[0], dtype_of(node[0])
    choices = [
        (table(node, f"imputed_value_{kind}s"), node.attribute(f"replaced_value_{kind}", 0))
        for kind in ("int64", "float")
    ]
    values, missing = choices[dtype in FLOATS]
    if not values.size:
        raise node.error(f"there are no imputed values for {dtype}")
    is_missing = op.isnan(x) if np.isnan(missing) else op.equal(x, const(missing, dtype))
    return op.where(is_missing, const(values.astype(dtype)), x)


@converts_ml("ArrayFeatureExtractor")
def _extractor(node: Node) -> Expr:
    rank = len(node.ranked(node[0], 1, "the input", or_more=True))
    picked = op.take(node[0], op.flatten(node[1]), -1)
    return picked if rank > 1 else op.expand_dims(picked, 0)


@converts_ml("FeatureVectorizer")
def _vectorizer(node: Node) -> Expr:
    widths = node.attribute("inputdimensions", [])
    if len(widths) != node.input_count or min(widths) < 0:
        raise node.error(f"inputdimensions={widths} does not fit {node.input_count} inputs")

    def columns(x: Var, width: int) -> Expr:
        sizes = node.ranked(x, 1, "an input", or_more=True)
        rows = op.reshape(x.astype("float32"), [sizes[0] if len(sizes) > 1 else 1, -1])
        return op.strided_slice(op.nn.pad(rows, [0, 0, 0, width]), [1], [0], [width])

    return op.concat(list(map(columns, node.inputs, widths)), 1)


def _looked_up(node: Node, keys: NDArray[Any], values: NDArray[Any], default: Any) -> Expr:
    """By binary search. The last of equal keys counts, and a NaN matches any other."""
    if keys.size != values.size or not keys.size:
        raise node.error(f"there are {keys.size} keys, and {values.size} values")
    x = node.cast(node[0], keys.dtype.name)
    order = np.argsort(keys, kind="stable")
    ordered, found = node.emit(const(keys[order])), node.emit(op.zeros(sizes_of(x), "int64"))
    for bit in reversed(range((keys.size - 1).bit_length())):
        further = node.emit(op.minimum(found + 2**bit, keys.size - 1))
        found = node.emit(op.where(op.take(ordered, further, 0) <= x, further, found))
    is_known, value = (
        op.equal(op.take(ordered, found, 0), x),
        op.take(const(values[order]), found, 0),
    )
    result = op.where(is_known, value, const(np.asarray(default, values.dtype)))
    if keys.dtype.kind == "f" and np.isnan(keys).any():
        return op.where(op.isnan(x), const(values[order[-1]]), result)
    return result


def _reads_text(node: Node) -> bool:
    return node.proto.input[0] in node.scope.model.text.names


def _default(node: Node, kind: str) -> Any:
    """For values that are strings, integers or floats."""
    defaults = {"string": "_Unused", "int64": -1, "float": -0.0}
    value = {name: node.attribute(f"default_{name}", usual) for name, usual in defaults.items()}[
        kind
    ]
    if kind == "string":
        gives_text(node)
        [value] = node.scope.model.text.encode([value])
    return next(iter(table(node, "default_tensor")), value)


def _one_of(node: Node, stem: str) -> tuple[NDArray[Any], str]:
    """The only attribute with this stem, and the kind of its elements."""
    dtypes = {"strings": "int64", "int64s": "int64", "floats": "float32", "tensor": None}
    given = [suffix for suffix in dtypes if node.attribute(f"{stem}_{suffix}") is not None]
    if len(given) != 1:
        raise node.error(f"needs one list of {stem}, not {len(given)}")
    value, array = (
        node.attribute(f"{stem}_{given[0]}"),
        table(node, f"{stem}_{given[0]}", dtypes[given[0]]),
    )
    if given == ["strings"] or (given == ["tensor"] and value.data_type == value.STRING):
        return array, "string"
    return array, "float" if array.dtype.kind == "f" else "int64"


def _between(node: Node, strings: NDArray[Any], numbers: NDArray[Any]) -> Expr:
    if _reads_text(node):
        return _looked_up(node, strings, numbers, _default(node, "int64"))
    return _looked_up(node, numbers, strings, _default(node, "string"))


@converts_ml("LabelEncoder")
def _label_encoder(node: Node) -> Expr:
    if node.opset < 2:
        strings = table(node, "classes_strings", "int64")
        return _between(node, strings, np.arange(strings.size))
    (keys, key_kind), (values, kind) = _one_of(node, "keys"), _one_of(node, "values")
    if (key_kind == "string") != _reads_text(node) or keys.dtype != dtype_of(node[0]):
        raise node.error("the keys are not of the input's type")
    return _looked_up(node, keys, values, _default(node, kind))


@converts_ml("CategoryMapper")
def _category_mapper(node: Node) -> Expr:
    return _between(node, table(node, "cats_strings", "int64"), table(node, "cats_int64s", "int64"))


@converts_ml("OneHotEncoder")
def _one_hot_encoder(node: Node) -> Expr:
    numbers, strings = table(node, "cats_int64s", "int64"), table(node, "cats_strings", "int64")
    if not (categories := strings if _reads_text(node) else numbers).size:
        raise node.error("there are no categories of the input's type")
    matches = node.emit(op.equal(op.expand_dims(node[0].astype("int64"), -1), const(categories)))
    if not node.attribute("zeros", 1):
        node.require(op.max(matches, -1), "a value is in none of the categories")
    return matches.astype("float32")


@converts_ml("ZipMap")
def _zip_map(node: Node) -> Expr:
    """The session makes the dicts."""
    count = len(node.attribute("classlabels_strings", [])) + len(
        node.attribute("classlabels_int64s", [])
    )
    node.check(sizes_of(samples(node))[1], count, "there must be a label for each column")
    return node[0]
