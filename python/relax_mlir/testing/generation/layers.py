"""Steps that are layers of a network, in the forms and sizes that the optimisations look for.

Their factors are small whole numbers, which every lower precision holds exactly.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import relax, te, tir
from ...relax import Expr, Var, op
from ...relax.op.definition import sizes_of
from .draft import Draft, Step, Tensor

#: The fewest channels for which every faster form is chosen.
_WIDE = 32


def features(d: Draft, x: Tensor, width: int) -> Var:
    """`[count, width]`, with a row for each element of `x` and one more."""
    flat = op.concat([op.flatten(d.exact(x).var), relax.const(d.numbers(1))])
    return d.emit(op.mod(op.expand_dims(flat, 1) + relax.const(d.numbers(width)), 4.0))


def _image(d: Draft, x: Tensor, channels: int, last: bool) -> Var:
    """Of three rows."""
    pixels = op.reshape(features(d, x, 3 * channels), [1, -1, 3, channels])
    return d.emit(op.permute_dims(pixels, [0, 2, 1, 3] if last else [0, 3, 2, 1]))


def finish(d: Draft, y: Expr, is_exact: bool) -> None:
    """Returns all of `y`, and goes on with a few of its elements."""
    d.extras.append(d.emit(y))
    d.add_bounded(op.strided_slice(op.flatten(d.extras[-1]), [0], [0], [35], [7]), is_exact)


def _dense(d: Draft, x: Tensor) -> None:
    weight = d.numbers(_WIDE, _WIDE + d.choose.randrange(3))
    # In eight bits, the scale of each column is then one.
    weight[0] = 127
    rows = features(d, x, 2 * _WIDE)
    count = sizes_of(rows)[0]
    y = op.reshape(rows, [-1, _WIDE]) @ relax.const(weight) + relax.const(weight[1])
    finish(d, op.nn.relu(op.reshape(y, [count, 2, -1]) if d.chance(0.7) else y), True)


def _parallel_products(d: Draft, x: Tensor) -> None:
    rows = features(d, x, 4)
    first = d.emit(rows @ relax.const(d.numbers(4, 3)))
    weight = op.permute_dims(relax.const(d.numbers(2, 4)))
    finish(d, op.concat([first, rows @ weight], 1), True)


def _packed_by_hand(d: Draft, x: Tensor) -> None:
    rows, weight = features(d, x, 4), relax.const(d.numbers(4, 20))
    a, b, k = te.placeholder((te.var("n"), 4)), te.placeholder((4, 20)), te.reduce_axis((0, 4))
    c = te.compute((a.shape[0], 20), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), "C")
    sch = tir.Schedule(te.create_prim_func([a, b, c]))
    sch.cache_read("C", 1, "global")
    sch.transform_layout("C", ("read", 1), lambda k, j: (j // 8, k, j % 8))
    kernel = d.builder.add_func(sch.mod["main"], d.fresh("product"))
    finish(d, op.call_tir(kernel, [rows, weight]), True)


def _two_computed_factors(d: Draft, x: Tensor) -> None:
    rows = features(d, x, _WIDE)
    rows = d.emit(rows.astype(d.choose.choice(["float32", "float16"])))
    finish(d, (rows @ op.permute_dims(rows)).astype("float32"), True)


def _between_convolutions(d: Draft, image: Var) -> Expr:
    channels = sizes_of(image)[1]
    assert isinstance(channels, int)
    choices: list[Callable[[], Expr]] = [
        lambda: op.nn.relu(image) + relax.const(d.numbers(channels, 1, 1)),
        lambda: op.nn.max_pool(image, 2, padding=(1, 0, 0, 1)),
        lambda: op.nn.sum_pool(image, (2, 1), padding=(1, 0, 0, 0)),
        lambda: op.nn.max_pool(image, 7, padding=3),
        lambda: op.nn.conv_transpose(
            image, relax.const(d.numbers(channels, 4, 2, d.choose.randint(2, 3))), 2
        ),
        lambda: op.concat([image, -image], d.choose.randrange(4)),
        lambda: image - op.max(image, d.choose.choice([[1], [2, 3], [1, 3]]), True),
        lambda: op.strided_slice(image, [2], [2], [0], [-1]),
        lambda: op.reshape(op.reshape(image, [1, channels, -1]), sizes_of(image)),
        lambda: op.permute_dims(image, [0, 1, 3, 2]),
        lambda: op.nn.pad(image, [0, 0, 0, 0, 1, 0, 0, 2]),
        lambda: op.nn.pad(image, [0, 0, 0, 0, 1, 1, 0, 0], "reflect"),
        lambda: op.repeat(op.flip(image, d.choose.randrange(4)), 2, 2),
        lambda: op.take(image, relax.const([2, 0]), 2),
        lambda: op.clip(image, -1, 2),
        lambda: op.expand_dims(op.sum(image, 2), 2),
    ]
    return d.choose.choice(choices)()


def _convolutions(d: Draft, x: Tensor) -> None:
    def convolve(image: Var, groups: int) -> Var:
        weight = d.numbers(8, int(sizes_of(image)[1]) // groups, 3, 3)
        y = op.nn.conv(image, relax.const(weight), padding=1, groups=groups, **strides)
        return d.emit(op.mod(y, 5.0))

    strides: dict[str, Any] = {"strides": (1, d.choose.randint(1, 2))}
    first = convolve(_image(d, x, 8, last=False), d.choose.choice([1, 2, 4, 8]))
    finish(d, convolve(d.emit(_between_convolutions(d, first)), 1), True)


def _depthwise(d: Draft, x: Tensor) -> None:
    image, strides = _image(d, x, 5, last=True), d.choose.randint(1, 2)
    window: dict[str, Any] = {"strides": strides, "padding": 1, "channels_last": True}
    if d.chance(0.4):
        finish(d, op.nn.max_pool(image, 3, **window), True)
    else:
        finish(d, op.nn.conv(image, relax.const(d.numbers(5, 1, 3, 3)), groups=5, **window), True)


def _wide_convolution(d: Draft, x: Tensor) -> None:
    last, weight = d.chance(0.7), relax.const(d.numbers(_WIDE, _WIDE, 3, 3))
    y = op.nn.conv(_image(d, x, _WIDE, last), weight, padding=1, channels_last=last)
    # Winograd's form rounds, in proportion to the size of the terms.
    finish(d, y / 256.0, False)


def _quantised(d: Draft, x: Tensor) -> None:
    is_product, last, in_integers = d.chance(0.5), d.chance(0.7), d.chance(0.4)
    values = features(d, x, 8) if is_product else _image(d, x, 4, last)
    weight = d.numbers(*((8, 5) if is_product else (16, 4, 1, 3)))

    def decode(make: Callable[[str, int], Expr], scale: Any) -> Expr:
        dtype, zero = d.choose.choice([("uint8", 3), ("int8", -2), ("int8", 0)])
        stored, point = make(dtype, zero), relax.const(np.array(zero, dtype))
        if in_integers:
            return stored.astype("int16") - point.astype("int16")
        return op.dequantize(stored, relax.const(np.float32(scale)), point)

    lhs = decode(lambda dtype, zero: (values + float(zero)).astype(dtype), 2)
    rhs = decode(lambda dtype, zero: relax.const((weight + zero).astype(dtype)), 1)
    wide = "int32" if in_integers else None
    if is_product:
        y = op.matmul(lhs, rhs, wide)
    else:
        y = op.nn.conv(lhs, rhs, padding=(0, 1), channels_last=last, out_dtype=wide)
    finish(d, y.astype("float32"), True)


def _in_blocks(d: Draft, x: Tensor) -> None:
    """By a matrix of scaled codes, whose rows may be looked up too."""
    columns, block = _WIDE + d.choose.randrange(3), d.choose.choice([16, 32])
    codes = relax.const((d.numbers(columns, _WIDE // block, block) + 3).astype("uint8"))
    values = d.choose.choice([codes, op.bitwise_and(codes, relax.const(np.uint8(7)))])
    steady = relax.const(d.numbers(columns, _WIDE // block, 1))
    scaled = (values.astype("float32") - 3.0) * steady
    weight = d.emit(op.reshape(scaled + steady if d.chance(0.5) else scaled, [columns, _WIDE]))
    # As bytes, each block then has a unit of one.
    place = np.arange(_WIDE) % 16
    rows = features(d, x, _WIDE) * relax.const(np.float32(place > 1))
    y = op.linear(rows + relax.const(np.float32(place == 0) * 127), weight)
    if d.chance(0.5):
        y = y + op.sum(op.take(weight, op.astype(op.max(rows, 1), "int64"), 0), 1, True)
    finish(d, y / 1024.0, False)


def _weight_first(d: Draft, x: Tensor) -> None:
    """With the features down the columns."""
    numbers = d.numbers(_WIDE, _WIDE)
    # In eight bits, the scale of each row is then one.
    numbers[:, 0] = 127
    weight = d.emit(relax.const(numbers))

    def layer(columns: Expr, matrix: Expr) -> Expr:
        return op.mod(matrix @ columns + relax.const(d.numbers(_WIDE, 1)), 3.0)

    rows = features(d, x, _WIDE)
    finish(d, op.permute_dims(layer(layer(op.permute_dims(rows), weight), weight)), True)


STEPS: list[Step] = [
    *(_weight_first, _in_blocks, _parallel_products, _packed_by_hand),
    *(_dense, _two_computed_factors, _convolutions, _depthwise, _wide_convolution),
    *(_quantised, _quantised),
]
