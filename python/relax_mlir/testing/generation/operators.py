"""Steps that apply tensor operators. Each adds to the draft, unless the tensor does not suit it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import relax
from ...relax import Expr, op
from ...relax.op.creation import iota
from .draft import Draft, Step, Tensor

_INTEGERS = ("int32", "int8", "int16", "int64", "uint8", "uint16", "uint32", "uint64")
_SMOOTH: list[Callable[[Expr], Expr]] = [
    *(op.sin, op.cos, op.tanh, op.erf, op.sigmoid, op.nn.silu, op.nn.gelu),
    lambda x: op.exp(-op.abs(x)),
    lambda x: op.log(op.power(x, 2.0) + 1),
    lambda x: op.sqrt(op.abs(x) + 1),
    lambda x: op.rsqrt(x * x + 1),
    lambda x: op.atan2(x, op.abs(x) + 1),
    lambda x: x / (op.abs(x) + 2),
]
_JUMPS: list[Callable[[Expr], Expr]] = [
    *(
        op.sign,
        lambda x: op.floor(x * 0.5),
        lambda x: op.ceil(x * 0.5),
        lambda x: op.round(x * 0.5),
    ),
    *(lambda x: op.floor_divide(x, -2.0), lambda x: op.floor_mod(x, 3.0)),
    lambda x: op.isnan(op.sqrt(x)).astype("float32"),
]
_COMPARISONS = (op.less, op.less_equal, op.greater, op.greater_equal, op.equal, op.not_equal)
_ON_INTEGERS = (
    *(op.add, op.subtract, op.multiply, op.divide, op.mod, op.floor_divide, op.floor_mod, op.power),
    *(op.maximum, op.bitwise_and, op.bitwise_or, op.bitwise_xor, op.left_shift, op.right_shift),
)


def _unary(d: Draft, x: Tensor) -> None:
    d.add(d.choose.choice([op.negative, op.abs, op.nn.relu])(x.var), x.is_exact)


def _smooth(d: Draft, x: Tensor) -> None:
    first, second = d.choose.sample(_SMOOTH, 2)
    d.add(second(first(x.var)), False)


def _jump(d: Draft, x: Tensor) -> None:
    d.add(d.choose.choice(_JUMPS)(d.exact(x).var), True)


def _binary(d: Draft, x: Tensor) -> None:
    combine = d.choose.choice([op.add, op.subtract, op.maximum, op.minimum])
    d.add(combine(x.var, d.sibling(x).var), x.is_exact)


def _twice(d: Draft, x: Tensor) -> None:
    first, second = (d.emit(x.var + x.var) for _ in range(2))
    d.add_bounded(first * second, x.is_exact)


def _select(d: Draft, x: Tensor) -> None:
    x = d.exact(x)
    y = d.sibling(x).var
    a, b = (d.choose.choice(_COMPARISONS)(x.var, other) for other in (y, 1.0))
    logic = d.choose.choice([op.logical_and, op.logical_or, op.logical_xor])
    d.add(op.where(logic(a, op.logical_not(b)), x.var, -y), True)


def _integers(d: Draft, x: Tensor) -> None:
    x, dtype = d.exact(x), d.choose.choice(_INTEGERS)
    result = d.choose.choice(_ON_INTEGERS)(x.var.astype(dtype), d.sibling(x).var.astype(dtype))
    if d.chance(0.3):
        result = op.bitcast(result, dtype[1:] if dtype[0] == "u" else "u" + dtype)
    d.extras.append(d.emit(result))
    d.add(op.mod(d.extras[-1], 5).astype("float32"), True)


def _other_floats(d: Draft, x: Tensor) -> None:
    x = d.exact(x)
    y = op.mod(x.var, 5.0).astype(d.choose.choice(["float64", "float16", "bfloat16"]))
    if d.chance(0.5):
        rows = op.reshape(y, [1, math.prod(x.shape)])
        d.add_bounded(op.matmul(rows, op.permute_dims(rows), "float32"), True)
    else:
        d.add_bounded((y * y - y).astype("float32"), True)


def _constants(d: Draft, x: Tensor) -> None:
    sizes = [s if isinstance(s, int) else 1 for s in x.shape]
    if d.chance(0.3):
        bias = op.max(op.negative(relax.const(d.numbers(70, *sizes))), 0)
    else:
        bias = relax.const(d.numbers(*sizes))
    d.add(x.var + (op.abs(bias) - 1 if d.chance(0.5) else bias), x.is_exact)


def _special_constant(d: Draft, x: Tensor) -> None:
    dtype = d.choose.choice(["float32", "float16", "bfloat16", "float64"])
    values = d.choose.choice([[math.nan, math.inf, -math.inf, -0.0], [], -0.0])
    d.extras.append(d.emit(relax.const(np.array(values), dtype)))


def _broadcast(d: Draft, x: Tensor) -> None:
    """Whether the sizes broadcast shows only at run time."""
    last = d.emit(op.strided_slice(x.var, [-1], [0], [1]))
    unrelated = relax.TensorStructInfo([*x.shape[:-1], *d.symbols(1)], "float32")
    d.add(x.var - d.builder.match_cast(last, unrelated), x.is_exact)


def _unproved(d: Draft, x: Tensor) -> None:
    """That the sizes agree shows only at run time."""
    flat = op.flatten(x.var)
    opaque = op.call_pure_packed(
        "relax.testing.halve", flat, sinfo_args=relax.TensorStructInfo([None])
    )
    d.add_bounded(op.reshape(flat @ opaque, [1]), False)


def _reduce(d: Draft, x: Tensor) -> None:
    name = d.choose.choice(["sum", "max", "min", "mean", "prod"])
    operand = op.clip(x.var, -1.0, 1.0) if name == "prod" else x.var
    axis = None if d.chance(0.2) else d.axis(x)
    keeps = axis is None or len(x.shape) == 1 or d.chance(0.5)
    d.add_bounded(getattr(op, name)(operand, axis, keeps), x.is_exact and name != "mean")


def _normalize(d: Draft, x: Tensor) -> None:
    if isinstance(depth := x.shape[-1], int) and d.chance(0.4):
        gamma, beta = (relax.const(d.numbers(depth)) for _ in range(2))
        d.add(op.nn.layer_norm(x.var, gamma, beta, -1, 0.5), False)
    else:
        d.add(d.choose.choice([op.nn.softmax, op.nn.log_softmax])(x.var, d.axis(x)), False)


def _matmul(d: Draft, x: Tensor) -> None:
    # A lower precision may round the factors of a deep product.
    x = d.exact(x) if isinstance(x.shape[-1], int) and x.shape[-1] >= 32 else x
    if isinstance(depth := x.shape[-1], int) and d.chance(0.7):
        weight = relax.const(d.numbers(depth, d.choose.choice([2, 17])))
        d.add_bounded(x.var @ weight + 1, x.is_exact)
    elif len(x.shape) > 1:
        axes = [*range(len(x.shape) - 2), -1, -2]
        d.add_bounded(x.var @ op.permute_dims(d.sibling(x).var, axes), x.is_exact)


def _window(d: Draft, x: Tensor) -> None:
    if not isinstance(channels := x.shape[-1], int) or not channels:
        return
    last = d.chance(0.5)
    image = op.reshape(x.var, [1, math.prod(x.shape[:-1]), channels])
    image = image if last else op.permute_dims(image, [0, 2, 1])
    window: dict[str, Any] = {
        "strides": d.choose.randint(1, 2),
        "padding": (1, 2),
        "channels_last": last,
    }
    if d.chance(0.5):
        pool = d.choose.choice([op.nn.sum_pool, op.nn.max_pool])
        d.add_bounded(op.maximum(pool(image, 3, **window), -9.0), x.is_exact)
        return
    groups = channels if d.chance(0.3) else 1
    weight = relax.const(d.numbers(2 * groups, channels // groups, 2))
    dilation = d.choose.randint(1, 2)
    d.add_bounded(op.nn.conv(image, weight, dilation=dilation, groups=groups, **window), x.is_exact)


def _move(d: Draft, x: Tensor) -> None:
    rank, axis = len(x.shape), d.axis(x)
    begin, end, stride = d.choose.choice(
        [(0, 2, 1), (-2, 99, 1), (0, 99, 2), (-1, -9, -1), (2, 1, 1)]
    )
    moves: list[Callable[[], Expr]] = [
        lambda: op.permute_dims(x.var, d.choose.sample(range(rank), rank)),
        lambda: op.strided_slice(x.var, [axis], [begin], [end], [stride]),
        lambda: op.concat([x.var, d.sibling(x).var], axis),
        lambda: op.squeeze(op.expand_dims(x.var, [0, -1]), [0] if rank < 3 else [0, -1]),
        lambda: op.broadcast_to(x.var, [2, *x.shape] if rank < 3 else x.shape),
        lambda: op.reshape(op.flatten(x.var), x.shape[::-1]),
        lambda: op.reshape(x.var, [1, -1]),
    ]
    d.add(d.choose.choice(moves)(), x.is_exact)


def _take(d: Draft, x: Tensor) -> None:
    axis = d.axis(x)
    backwards = op.negative(iota([x.shape[axis]])) - 1
    d.add(op.take(x.var, backwards, axis), x.is_exact)


def _through_shapes(d: Draft, x: Tensor) -> None:
    sizes: Expr = d.emit(op.shape_to_tensor(op.shape_of(x.var)))
    if d.chance(0.5):
        sizes = op.abs(sizes.astype("int32")).astype("int64")
    d.extras.append(d.emit(op.tensor_to_shape(sizes)))
    d.add(op.reshape(op.flatten(x.var), d.extras[-1]), x.is_exact)


def _cast(d: Draft, x: Tensor) -> None:
    sizes = [d.choose.choice([size, None, *d.symbols(1)]) for size in x.shape]
    vague = d.builder.match_cast(x.var, relax.TensorStructInfo(sizes, "float32"))
    d.add(op.nn.relu(vague) if d.chance(0.5) else vague, x.is_exact)
    if d.chance(0.3):
        d.extras.append(d.emit(relax.PrimValue(d.tensors[-1].shape[0] * 2 + 1)))


def _tuples(d: Draft, x: Tensor) -> None:
    inner = d.emit(relax.Tuple([x.var, relax.PrimValue(1.5)]))
    nested = d.emit(relax.Tuple([d.pick().var, relax.Tuple([inner[0], inner[1]]), relax.Tuple([])]))
    d.extras.append(nested)
    d.add(op.negative(nested[1][0]), x.is_exact)


def _elsewhere(d: Draft, x: Tensor) -> None:
    there, back = (d.choose.choice([op.hint_on_device, op.to_vdevice]) for _ in range(2))
    offset = op.negative(relax.const(1.0)) if d.chance(0.5) else relax.const(1.0)
    far = there(x.var, "cpu:1") + offset
    d.add(
        back(far, "cpu:0") + (op.negative(relax.const(1.0)) if d.chance(0.5) else 0.0), x.is_exact
    )


STEPS: list[Step] = [
    *(_unary, _smooth, _smooth, _jump, _binary, _twice, _select, _integers, _integers),
    *(
        _other_floats,
        _constants,
        _special_constant,
        _broadcast,
        _unproved,
        _reduce,
        _normalize,
        _matmul,
    ),
    *(_window, _move, _move, _take, _through_shapes, _cast, _tuples, _elsewhere),
]
