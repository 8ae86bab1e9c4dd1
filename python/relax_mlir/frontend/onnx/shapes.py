"""Constants, and operators that compute or change shapes."""

import itertools
import math

import onnx

from ... import tir
from ...ir.arguments import FLOATS
from ...ir.prim_expr import Size
from ...ir.sizes import simplify
from ...ir.weights import Weight
from ...relax import Constant, Expr, Var, const, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of, widened
from ...relax.op.indexing import common_shape
from .axes import axis_mask, sizes_without
from .node import Node, converts
from .tensors import element_type

_CONSTANT_LISTS = {
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}


@converts("Constant")
def _constant(node: Node) -> Expr:
    tensor = node.attribute("value", node.attribute("sparse_value"))
    for name, element in _CONSTANT_LISTS.items():
        if (value := node.attribute(name)) is not None:
            tensor = Weight.copy_of(value, element)
    if tensor is None:
        raise node.error(f"needs a numeric value, not {', '.join(node.unread) or 'none'}")
    return node.scope.constant(tensor, node.output_names[0])


@converts("Identity")
def _identity(node: Node) -> Expr:
    return node.unchanged(0)


@converts("ConstantOfShape")
def _constant_of_shape(node: Node) -> Expr:
    tensor = node.attribute("value")
    value = const(0.0) if tensor is None else node.scope.constant(tensor, "")
    if not isinstance(value, Constant) or value.data.size != 1:
        raise node.error(f"the value must have one element, not {math.prod(tensor.dims)}")
    return op.broadcast_to(Constant(value.data.reshape(())), node.sizes(0))


@converts("Shape")
def _shape(node: Node) -> Expr:
    return op.shape_to_tensor(sizes_of(node[0])[node.attribute("start", 0) : node.attribute("end")])


@converts("Size")
def _size(node: Node) -> Expr:
    return size_as_tensor(math.prod(sizes_of(node[0])))


def _reshape_to_known(node: Node, target: list[Size], zero_copies: bool) -> Expr:
    sizes = sizes_of(node[0])
    for axis, size in enumerate(target if zero_copies else ()):
        if size == 0:
            if axis >= len(sizes):
                raise node.error(f"size {axis} is 0, but the input has no such axis to copy")
            target[axis] = sizes[axis]
        elif not isinstance(size, int) and axis < len(sizes) and size != sizes[axis]:
            # Were this size 0 at run time, it would stand for the input's instead.
            message = f"size {axis} of the new shape is computed as 0, which is not supported"
            node.check(tir.min(sizes[axis], 1), size, message, at_most=True)
    return op.reshape(node[0], target)


def _reshape_at_run_time(node: Node, zero_copies: bool) -> Expr:
    sizes, lengths = sizes_of(node[0]), sizes_of(node[1])
    if len(lengths) != 1 or not isinstance(lengths[0], int):
        raise node.error(f"the new shape must be a vector of fixed length, not {lengths}")
    target: Expr = node[1]
    if zero_copies:
        copied = op.shape_to_tensor([*sizes, *[0] * lengths[0]][: lengths[0]])
        target = op.where(op.equal(target, 0), copied, target)
    is_open = op.equal(target, -1)
    rest = size_as_tensor(math.prod(sizes)) / op.prod(op.where(is_open, 1, target))
    return op.reshape(node[0], node.name_sizes(op.where(is_open, rest, target)))


@converts("Reshape")
def _reshape(node: Node) -> Expr:
    zero_copies = not node.attribute("allowzero", 0)
    target = node.known(1) if node.has(1) else node.attribute("shape", [])
    if target is None:
        return _reshape_at_run_time(node, zero_copies)
    return _reshape_to_known(node, target, zero_copies)


@converts("Flatten")
def _flatten(node: Node) -> Expr:
    sizes, axis = sizes_of(node[0]), node.attribute("axis", 1)
    axis = axis if axis == len(sizes) else node.axis(axis, len(sizes))
    return op.reshape(node[0], [math.prod(sizes[:axis]), math.prod(sizes[axis:])])


def _lacks_axes(node: onnx.NodeProto) -> bool:
    return not node.attribute and not any(node.input[1:])


@converts("Squeeze", loops=_lacks_axes)
def _squeeze(node: Node) -> Expr:
    sizes, axes = sizes_of(node[0]), node.attribute_or_input("axes", 1)
    if isinstance(axes, Var):
        removed = op.take(op.shape_to_tensor(sizes), axes, 0)
        node.require(op.equal(removed, 1), "only an axis of size 1 can be removed")
        return op.reshape(node[0], sizes_without(node, sizes, axes))
    if axes is not None:
        return op.squeeze(node[0], axes)

    def is_one(size: Size) -> bool:
        holds = simplify(1 - tir.min(tir.max(size - 1, 1 - size), 1))
        return node.scope.decide(node, holds, otherwise=False)

    return op.reshape(node[0], [size for size in sizes if not is_one(size)])


@converts("Unsqueeze")
def _unsqueeze(node: Node) -> Expr:
    sizes, axes = sizes_of(node[0]), node.attribute_or_input("axes", 1)
    if not isinstance(axes, Var):
        return op.expand_dims(node[0], axes or [])
    is_new = axis_mask(node, axes, len(sizes) + sizes_of(axes)[0], distinct=True)
    sources = op.cumsum(op.logical_not(is_new), 0, "int64", exclusive=True)
    old = op.take(op.shape_to_tensor([*sizes, 1]), sources, 0)
    return op.reshape(node[0], node.name_sizes(op.where(is_new, 1, old)))


@converts("Transpose")
def _transpose(node: Node) -> Expr:
    return op.permute_dims(node[0], node.attribute("perm"))


@converts("Concat")
def _concat(node: Node) -> Expr:
    return op.concat(node.inputs, node.attribute("axis", 1))


@converts("Split")
def _split(node: Node) -> list[Expr]:
    x, count = node[0], len(node.output_names)
    axis = node.axis(node.attribute("axis", 0), len(sizes_of(x)))
    size = sizes_of(x)[axis]
    parts = node.sizes(1) if node.has(1) else node.attribute("split")
    if node.attribute("num_outputs", count) != count or (parts and len(parts) != count):
        raise node.error(f"the number of parts is not that of the outputs, {count}")
    if not parts:
        each = (size + count - 1) // count
        parts = [each] * (count - 1) + [size - each * (count - 1) if node.opset >= 18 else each]
    node.check(sum(parts), size, "the parts must add up to the size of the axis")
    for part in parts:
        node.check(0, part, "a part must not be negative", at_most=True)
    bounds = itertools.pairwise(itertools.accumulate(parts, initial=0))
    return [op.strided_slice(x, [axis], [low], [high]) for low, high in bounds]


@converts("Expand")
def _expand(node: Node) -> Expr:
    return op.broadcast_to(node[0], common_shape(node, sizes_of(node[0]), node.sizes(1)))


@converts("Tile")
def _tile(node: Node) -> Expr:
    sizes, repeats = sizes_of(node[0]), node.sizes(1)
    if node.opset < 6:
        axis = node.axis(sum(node.integers(2, "axes")), len(sizes))
        repeats = [sum(repeats) if index == axis else 1 for index in range(len(sizes))]
    if len(repeats) != len(sizes):
        raise node.error(f"needs {len(sizes)} repeats, not {len(repeats)}")
    return op.tile(node[0], repeats)


@converts("EyeLike")
def _eye_like(node: Node) -> Expr:
    rows, columns = node.ranked(node[0], 2, "the input")
    code = node.attribute("dtype")
    is_one = op.equal(iota([columns]) - iota([rows, 1]), node.attribute("k", 0))
    return is_one.astype(dtype_of(node[0]) if code is None else element_type(code, "the result"))


@converts("DepthToSpace", "SpaceToDepth")
def _move_blocks(node: Node) -> Expr:
    n, c, h, w = node.ranked(node[0], 4, "the input")
    k, depth_first = node.attribute("blocksize"), node.choice("mode", "DCR", "CRD") == "DCR"
    if k < 1:
        raise node.error(f"blocksize must be positive, not {k}")
    if node.op_type == "SpaceToDepth":
        blocks = op.reshape(node[0], [n, c, h // k, k, w // k, k])
        order = [0, 3, 5, 1, 2, 4] if depth_first else [0, 1, 3, 5, 2, 4]
        return op.reshape(op.permute_dims(blocks, order), [n, c * k * k, h // k, w // k])
    c //= k * k
    blocks = op.reshape(node[0], [n, k, k, c, h, w] if depth_first else [n, c, k, k, h, w])
    order = [0, 3, 4, 1, 5, 2] if depth_first else [0, 1, 4, 2, 5, 3]
    return op.reshape(op.permute_dims(blocks, order), [n, c, h * k, w * k])


@converts("Range")
def _range(node: Node) -> Expr:
    node.choice("stash_type", 1)
    element = dtype_of(node[0])
    if element not in FLOATS:
        match node.known(0), node.known(1), node.known(2):
            case [first], [last], [int(step)]:
                return op.arange(first, last, step, element)

    start, limit, delta = (op.reshape(widened(node[index]), []) for index in range(3))
    if element in FLOATS:
        count = op.ceil(
            (limit.astype("float64") - start.astype("float64")) / delta.astype("float64")
        )
    else:
        count = -((start.astype("int64") - limit.astype("int64")) // delta.astype("int64"))
    [length] = node.name_sizes(op.maximum(count.astype("int64"), 0))
    steps = op.arange(length, dtype=dtype_of(node.emit(start)))
    return (start + steps * delta).astype(element)
