"""Operators that move elements, and those between tensors and shapes."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from ...ir.arguments import INT64_MAX, as_int, as_ints, as_list
from ...ir.origin import located_error
from ...ir.prim_expr import PrimExpr, Size
from ...ir.struct_info import Shape, TupleStructInfo
from ..emitter import Emitter
from ..expr import Expr, OpCall, PrimValue, ShapeExpr, Tuple, Var, operator, tensor_info

type ShapeOperand = Expr | Size | Iterable[Size]


def as_shape_operand(shape: ShapeOperand) -> Expr:
    if isinstance(shape, Expr):
        return shape
    if isinstance(shape, Iterable) and not isinstance(shape, str):
        shape = [size.value if isinstance(size, PrimValue) else size for size in shape]
    return ShapeExpr([shape] if isinstance(shape, int | PrimExpr) else shape)


def by_shape(op: str, x: Expr, expand: Callable[[Var, Shape], Expr]) -> Expr:
    """An operator made of others, which `expand` picks from the sizes of `x`."""

    def with_sizes(emitter: Emitter, operands: list[Var]) -> Expr:
        tensor_info(operands[0], op, ranked=True)
        var = emitter.with_known_sizes(operands[0])
        return expand(var, Shape(var.struct_info.sizes()))

    return OpCall(op, [x], with_sizes)


def axis_of(axis: int, rank: int, op: str) -> int:
    if not -rank <= axis < rank:
        raise located_error(f"{op}: axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def shape_of(expr: Expr) -> Expr:
    return operator("shape_of", expr)


def shape_to_tensor(expr: ShapeOperand) -> Expr:
    """A shape as an int64 vector."""
    return operator("shape_to_tensor", as_shape_operand(expr))


def tensor_to_shape(expr: Expr) -> Expr:
    """An int64 vector as a shape. `match_cast` gives names to its sizes."""
    return operator("tensor_to_shape", expr)


def reshape(x: Expr, shape: ShapeOperand) -> Expr:
    """One size may be -1, for whatever is left."""
    return operator("reshape", x, as_shape_operand(shape))


def flatten(x: Expr) -> Expr:
    return by_shape("flatten", x, lambda var, shape: reshape(var, [math.prod(shape)]))


def broadcast_to(x: Expr, shape: ShapeOperand) -> Expr:
    return operator("broadcast_to", x, as_shape_operand(shape))


def permute_dims(x: Expr, axes: Sequence[int] | None = None) -> Expr:
    """Reorders the axes; by default it reverses them."""
    return operator("permute_dims", x, axes=None if axes is None else as_ints(axes, "axes"))


def expand_dims(x: Expr, axis: int | Sequence[int]) -> Expr:
    return operator("expand_dims", x, axis=as_ints(axis, "axis"))


def squeeze(x: Expr, axis: int | Sequence[int] | None = None) -> Expr:
    return operator("squeeze", x, axis=None if axis is None else as_ints(axis, "axis"))


def _over_tensors(op: str, tensors: Expr | Sequence[Expr], expand: Callable[..., Expr]) -> Expr:
    if isinstance(tensors, Tuple) or not isinstance(tensors, Expr):
        return expand(*as_list(tensors, f"the tensors of {op}"))

    def unpack(emitter: Emitter, operands: list[Var]) -> Expr:
        if not isinstance(operands[0].struct_info, TupleStructInfo):
            raise located_error(f"{op}: the operand must be a list or a tuple of tensors")
        return expand(*emitter.items(operands[0]))

    return OpCall(op, [tensors], unpack)


def concat(tensors: Expr | Sequence[Expr], axis: int | None = 0) -> Expr:
    """Joins tensors along an axis; with None, it flattens them first."""
    if axis is None:
        return _over_tensors("concat", tensors, lambda *xs: concat(list(map(flatten, xs))))
    along = as_int(axis, "axis")
    return _over_tensors("concat", tensors, lambda *xs: operator("concat", *xs, axis=along))


def stack(tensors: Expr | Sequence[Expr], axis: int = 0) -> Expr:
    """Joins tensors along a new axis."""
    return _over_tensors(
        "stack", tensors, lambda *xs: concat([expand_dims(x, axis) for x in xs], axis)
    )


def strided_slice(
    x: Expr,
    axes: Sequence[int],
    begin: ShapeOperand,
    end: ShapeOperand,
    strides: Sequence[int] | None = None,
    assume_inbound: bool = False,
) -> Expr:
    """`x[begin:end:stride]` on some axes. As in Python, bounds may be negative, and are clamped.

    `assume_inbound` changes nothing.
    """
    along = as_ints(axes, "axes")
    steps = (1,) * len(along) if strides is None else as_ints(strides, "strides")
    bounds = as_shape_operand(begin), as_shape_operand(end)
    return operator("strided_slice", x, *bounds, axes=along, strides=steps)


def split(x: Expr, indices_or_sections: int | Sequence[Size], axis: int = 0) -> Expr:
    """A tuple of the parts between some indices, or of so many parts, the last perhaps shorter."""
    along = as_int(axis, "axis")

    def expand(var: Var, shape: Shape) -> Expr:
        size = shape[axis_of(along, len(shape), "split")]
        if isinstance(indices_or_sections, Iterable):
            cuts = list(indices_or_sections)
        elif (count := as_int(indices_or_sections, "the number of sections")) > 0:
            cuts = [(size + count - 1) // count * index for index in range(1, count)]
        else:
            raise located_error(f"split: the number of sections must be positive, not {count}")
        bounds = itertools.pairwise([0, *cuts, INT64_MAX])
        return Tuple(strided_slice(var, [along], [low], [high]) for low, high in bounds)

    return by_shape("split", x, expand)


def take(x: Expr, indices: Expr, axis: int | None = None) -> Expr:
    """Slices along an axis, or elements of the flat tensor. An index out of range is an error."""
    along = {"axis": 0 if axis is None else as_int(axis, "axis")}
    return OpCall(
        "take",
        [flatten(x) if axis is None else x, indices],
        lambda e, xs: e.operator("take", [xs[0], e.as_operand(xs[1], "take")], along),
    )
