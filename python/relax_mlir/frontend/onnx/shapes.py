"""Constants, and operators that compute or change shapes."""

import itertools
import math

from ... import tir
from ...ir.arguments import FLOATS
from ...ir.prim_expr import Size, binary
from ...ir.sizes import decide, simplify
from ...ir.weights import Weight
from ...relax import Constant, Expr, const, op
from ...relax.op.creation import size_as_tensor
from .node import Node, converts, dtype, shape, widened

_CONSTANT_LISTS = {
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}


@converts("Constant")
def _constant(node: Node) -> Expr:
    tensor = node.attribute("value")
    for name, element in _CONSTANT_LISTS.items():
        if (value := node.attribute(name)) is not None:
            tensor = Weight.copy_of(value, element)
    if tensor is None:
        raise node.error(f"needs a dense, numeric value, not {', '.join(node.unread) or 'none'}")
    return node.scope.constant(tensor, node.output_names[0])


@converts("Identity")
def _identity(node: Node) -> Expr:
    return node.unchanged(0)


@converts("ConstantOfShape")
def _constant_of_shape(node: Node) -> Expr:
    tensor = node.attribute("value")
    value = const(0.0) if tensor is None else node.scope.constant(tensor, "")
    if value.data.size != 1:
        raise node.error(f"the value must have one element, not {value.data.size}")
    return op.broadcast_to(Constant(value.data.reshape(())), node.sizes(0))


@converts("Shape")
def _shape(node: Node) -> Expr:
    return op.shape_to_tensor(shape(node[0])[node.attribute("start", 0) : node.attribute("end")])


@converts("Size")
def _size(node: Node) -> Expr:
    return size_as_tensor(math.prod(shape(node[0])))


def _reshape_to_known(node: Node, target: list[Size], zero_copies: bool) -> Expr:
    sizes = shape(node[0])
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
    sizes, lengths = shape(node[0]), shape(node[1])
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
    sizes, axis = shape(node[0]), node.attribute("axis", 1)
    axis = axis if axis == len(sizes) else node.axis(axis, len(sizes))
    return op.reshape(node[0], [math.prod(sizes[:axis]), math.prod(sizes[axis:])])


@converts("Squeeze")
def _squeeze(node: Node) -> Expr:
    axes = node.attribute_or_input("axes", 1)
    if axes is None and any(decide(size, 1) is None for size in shape(node[0])):
        raise node.error(f"without axes, the rank of the result depends on {shape(node[0])}")
    return op.squeeze(node[0], axes)


@converts("Unsqueeze")
def _unsqueeze(node: Node) -> Expr:
    return op.expand_dims(node[0], node.attribute_or_input("axes", 1) or [])


@converts("Transpose")
def _transpose(node: Node) -> Expr:
    return op.permute_dims(node[0], node.attribute("perm"))


@converts("Concat")
def _concat(node: Node) -> Expr:
    return op.concat(node.inputs, node.attribute("axis", 1))


@converts("Split")
def _split(node: Node) -> list[Expr]:
    x, count = node[0], len(node.output_names)
    axis = node.axis(node.attribute("axis", 0), len(shape(x)))
    size = shape(x)[axis]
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
    pairs = itertools.zip_longest(reversed(shape(node[0])), reversed(node.sizes(1)), fillvalue=1)
    result: list[Size] = []
    for own, wanted in pairs:
        size = simplify(binary("broadcast", own, wanted))
        node.check((wanted - 1) * (wanted - size), 0, "the shapes do not broadcast")
        result.insert(0, size)
    return op.broadcast_to(node[0], result)


@converts("Tile")
def _tile(node: Node) -> Expr:
    sizes, repeats = shape(node[0]), node.sizes(1)
    if node.opset < 6:
        axis = node.axis(sum(node.integers(2, "axes")), len(sizes))
        repeats = [sum(repeats) if index == axis else 1 for index in range(len(sizes))]
    if len(repeats) != len(sizes):
        raise node.error(f"needs {len(sizes)} repeats, not {len(repeats)}")
    pairs = list(zip(repeats, sizes, strict=True))
    spread = op.expand_dims(node[0], range(0, 2 * len(sizes), 2))
    repeated = op.broadcast_to(spread, [size for pair in pairs for size in pair])
    return op.reshape(repeated, [count * size for count, size in pairs])


@converts("Range")
def _range(node: Node) -> Expr:
    node.choice("stash_type", 1)
    element = dtype(node[0])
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
    [length] = node.name_sizes(op.reshape(op.maximum(count.astype("int64"), 0), [1]))
    steps = op.arange(length, dtype=dtype(node.emit(start)))
    return (start + steps * delta).astype(element)
