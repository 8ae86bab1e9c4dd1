"""The gradients of the core operators, and of the composites whose bodies would serve badly."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import te, tir
from ...ir.arguments import as_name
from ...ir.prim_expr import PrimExpr
from .. import op
from ..block_builder import BlockBuilder
from ..calls import Call
from ..dialect_names import dialect_name
from ..expr import Expr, Var
from ..op.creation import iota, size_as_tensor
from ..op.definition import dtype_of, sizes_of
from ..op.nn.normalization import standardize
from ..op.search import moved
from .kernels import through_kernel

#: Of the result, the call, the result's gradient and the builder: a gradient for each argument.
type Rule = Callable[[Var, Any, Expr, BlockBuilder], Sequence[Any]]

_RULES: dict[str, Rule] = {"relax.call_tir": through_kernel}


def register_gradient(op_name: str, fgradient: Rule | None = None) -> Any:
    """Sets the rule for an operator, or for the kernel or packed function of that name.

    `fgradient(result, call, gradient, builder)` gives a gradient, or None, for each of `call.args`.
    For a kernel or a packed function those are its own arguments. Also a decorator.
    """
    if fgradient is None:
        return lambda rule: register_gradient(op_name, rule)
    _RULES[as_name(op_name, "an operator's name")] = fgradient
    return fgradient


def rule_for(call: Any) -> Rule | None:
    name, first = getattr(call.op, "name", ""), next(iter(call.args), None)
    callee = getattr(first, "global_symbol", None) or getattr(first, "name_hint", "")
    if name.startswith("relax.call_") and (own := _RULES.get(callee)):
        is_grouped = name != "relax.call_pure_packed"

        def with_own_arguments(y: Var, whole: Any, g: Expr, builder: BlockBuilder) -> list[Any]:
            inner = copy.copy(whole)
            vars(inner)["args"] = whole.args[1].args if is_grouped else whole.args[1:]
            gradients = list(own(y, inner, g, builder))
            return [None, gradients] if is_grouped else [None, *gradients]

        return with_own_arguments
    return _RULES.get(name) or (_RULES.get(dialect_name(name)) if name else None)


def _rule(*names: str) -> Callable[[Callable[..., Any]], None]:
    """Of the result, its gradient, the attributes and the arguments."""

    def register(function: Callable[..., Any]) -> None:
        for name in names:
            _RULES[f"relax.{name}"] = lambda y, call, g, _: function(y, g, call.attrs, *call.args)

    return register


def _unbroadcast(g: Expr, like: Expr, result: Expr | None = None) -> Expr:
    is_same = result is not None and sizes_of(like) == sizes_of(result)
    return g if is_same else op.collapse_sum_like(g, like)


def _elementwise(name: str, partials: Callable[..., Any]) -> None:
    def rule(y: Expr, g: Expr, _: object, *xs: Expr) -> list[Expr | None]:
        found = partials(g, y, *xs)
        pairs = zip(found if isinstance(found, tuple) else [found], xs, strict=False)
        return [None if part is None else _unbroadcast(part, x, y) for part, x in pairs]

    _rule(name)(rule)


def _shared(g: Expr, wins: Expr, a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """As in PyTorch, a tie gives each side half."""
    first = op.where(op.equal(a, b), g * 0.5, op.where(wins, g, 0))
    return first, g - first


_PARTIALS: dict[str, Callable[..., Any]] = {
    "abs": lambda g, y, x: g * op.sign(x),
    "negative": lambda g, y, x: -g,
    "relu": lambda g, y, x: op.where(x > 0, g, 0),
    "exp": lambda g, y, x: g * y,
    "log": lambda g, y, x: g / x,
    "sqrt": lambda g, y, x: g * 0.5 / y,
    "rsqrt": lambda g, y, x: g * -0.5 * y / x,
    "sin": lambda g, y, x: g * op.cos(x),
    "cos": lambda g, y, x: -g * op.sin(x),
    "tanh": lambda g, y, x: g * (1 - y * y),
    "erf": lambda g, y, x: g * (2 / math.sqrt(math.pi)) * op.exp(-x * x),
    "sigmoid": lambda g, y, x: g * y * (1 - y),
    "silu": lambda g, y, x: g * (y + op.sigmoid(x) * (1 - y)),
    "gelu": lambda g, y, x: (
        g
        * (
            0.5
            + op.erf(x * math.sqrt(0.5)) * 0.5
            + x * op.exp(x * x * -0.5) * (2 * math.pi) ** -0.5
        )
    ),
    **dict.fromkeys(
        ["sign", "floor", "ceil", "round", "floor_divide", "bitcast", "grad.no_grad"],
        lambda *_: None,
    ),
    "astype": lambda g, y, x: g.astype(dtype_of(x)),
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -g * y / b),
    **dict.fromkeys(["mod", "floor_mod"], lambda g, y, a, b: (g, g * op.round((y - a) / b))),
    "power": lambda g, y, a, b: (
        op.where(op.equal(b, 0), 0, g * b * op.power(a, b - 1)),
        op.where(op.equal(a, 0), 0, g * y * op.log(a)),
    ),
    "maximum": lambda g, y, a, b: _shared(g, a > b, a, b),
    "minimum": lambda g, y, a, b: _shared(g, a < b, a, b),
    "atan2": lambda g, y, a, b: (g * b / (a * a + b * b), -g * a / (a * a + b * b)),
    "where": lambda g, y, c, a, b: (None, op.where(c, g, 0), op.where(c, 0, g)),
    "broadcast_to": lambda g, y, x, _: g,
    **dict.fromkeys(["hint_on_device", "to_vdevice"], lambda g, y, x: g),
}
for _name, _partials in _PARTIALS.items():
    _elementwise(_name, _partials)


def _axes(axes: Sequence[int] | None, x: Expr) -> list[int]:
    rank = len(sizes_of(x))
    return list(range(rank)) if axes is None else [axis % rank for axis in axes]


def _spread(reduced: Expr, attrs: Any, x: Expr) -> Expr:
    """With the axes that a reduction removed, so that it broadcasts against the operand."""
    axes = _axes(attrs.axis, x)
    return op.reshape(reduced, [1 if k in axes else n for k, n in enumerate(sizes_of(x))])


@_rule("sum")
def _sum(y: Expr, g: Expr, attrs: Any, x: Expr) -> list[Expr]:
    return [op.broadcast_to(_spread(g, attrs, x), sizes_of(x))]


@_rule("mean")
def _mean(y: Expr, g: Expr, attrs: Any, x: Expr) -> list[Expr]:
    count = size_as_tensor(math.prod(sizes_of(x)[axis] for axis in _axes(attrs.axis, x)))
    return [op.broadcast_to(_spread(g / count.astype(dtype_of(x)), attrs, x), sizes_of(x))]


@_rule("max", "min")
def _extreme(y: Expr, g: Expr, attrs: Any, x: Expr) -> list[Expr]:
    hits = op.equal(x, _spread(y, attrs, x)).astype(dtype_of(x))
    return [hits * _spread(g, attrs, x) / op.sum(hits, attrs.axis, keepdims=True)]


@_rule("prod")
def _prod(y: Expr, g: Expr, attrs: Any, x: Expr) -> list[Expr]:
    """The product of the others, without dividing by a zero."""
    is_zero = op.equal(x, 0)
    zeros, nonzero = is_zero.astype("int64"), op.where(is_zero, 1, x)
    others = op.prod(nonzero, attrs.axis, keepdims=True) / nonzero
    is_alone = op.equal(op.sum(zeros, attrs.axis, keepdims=True), zeros)
    return [op.where(is_alone, others * _spread(g, attrs, x), 0)]


@_rule("softmax")
def _softmax(y: Expr, g: Expr, attrs: Any, x: Expr) -> list[Expr]:
    return [y * (g - op.sum(g * y, attrs.axis, keepdims=True))]


@_rule("log_softmax")
def _log_softmax(y: Expr, g: Expr, attrs: Any, x: Expr) -> list[Expr]:
    return [g - op.exp(y) * op.sum(g, attrs.axis, keepdims=True)]


@_rule("layer_norm")
def _layer_norm(y: Expr, g: Expr, attrs: Any, x: Expr, gamma: Expr, beta: Expr) -> list[Expr]:
    axes, sizes = _axes(attrs.axes, x), sizes_of(x)
    others, order = [k for k in range(len(sizes)) if k not in axes], sorted(axes)
    standard, _, factor = standardize(x, axes, attrs.epsilon)
    in_order = op.permute_dims(gamma, [axes.index(axis) for axis in order])
    scaled = g * op.reshape(in_order, [n if k in axes else 1 for k, n in enumerate(sizes)])
    centered = (
        scaled - op.mean(scaled, axes, True) - standard * op.mean(scaled * standard, axes, True)
    )
    back = [order.index(axis) for axis in axes]
    return [
        centered * factor,
        *(op.permute_dims(op.sum(part, others), back) for part in (g * standard, g)),
    ]


def _transposed(x: Expr, rank: int) -> Expr:
    return op.permute_dims(x, [*range(rank - 2), rank - 1, rank - 2])


@_rule("matmul")
def _matmul(y: Expr, g: Expr, attrs: Any, a: Expr, b: Expr) -> list[Expr]:
    left, right, result = list(sizes_of(a)), list(sizes_of(b)), list(sizes_of(y))
    g = g if dtype_of(y) == dtype_of(a) else g.astype(dtype_of(a))
    if len(right) == 1:
        right, result = [*right, 1], [*result, 1]
    if len(left) == 1:
        left, result = [1, *left], [*result[:-1], 1, result[-1]]
    if len(right) == 2:
        # The batch is then more rows, and the weight's gradient one product.
        rows = math.prod(left[:-1])
        left, result = [rows, left[-1]], [rows, result[-1]]

    def shaped(x: Expr, old: Sequence[Any], new: list[Any]) -> Expr:
        return x if list(old) == new else op.reshape(x, new)

    x, w, g = (
        shaped(a, sizes_of(a), left),
        shaped(b, sizes_of(b), right),
        shaped(g, sizes_of(y), result),
    )
    parts = [(g @ _transposed(w, len(right)), left, a), (_transposed(x, len(left)) @ g, right, b)]
    return [
        shaped(
            part if len(result) == 2 else op.collapse_sum_to(part, sizes),
            sizes,
            list(sizes_of(like)),
        )
        for part, sizes, like in parts
    ]


def _channels_first(attrs: Any, rank: int) -> tuple[Callable[[Expr], Expr], Callable[[Expr], Expr]]:
    """To that layout, and back."""
    if not attrs.channels_last:
        return (lambda x: x), (lambda x: x)
    return (
        lambda x: op.permute_dims(x, moved(rank, rank - 1, 1)),
        lambda x: op.permute_dims(x, moved(rank, 1, rank - 1)),
    )


def _spatial(x: Expr, attrs: Any) -> list[Any]:
    return list(sizes_of(x)[1:-1] if attrs.channels_last else sizes_of(x)[2:])


@_rule("conv")
def _conv(y: Expr, g: Expr, attrs: Any, x: Expr, weight: Expr) -> list[Expr]:
    sizes, (_, inputs, *taps) = _spatial(x, attrs), sizes_of(weight)
    count, groups, batch = len(sizes), attrs.groups, sizes_of(x)[0]
    g = g if dtype_of(y) == dtype_of(x) else g.astype(dtype_of(x))
    before = attrs.padding[:count]
    # The last window need not reach the end, so the margin after it may be negative.
    after = [
        (n - 1) * attrs.strides[k] + (taps[k] - 1) * attrs.dilation[k] + 1 - before[k] - sizes[k]
        for k, n in enumerate(_spatial(y, attrs))
    ]
    by_data = op.nn.conv_transpose(
        g, weight, attrs.strides, [*before, *after], 0, attrs.dilation, groups, attrs.channels_last
    )

    # The batch is what this convolution sums over, and the gradient its filter.
    first, rest = _channels_first(attrs, count + 2)[0], range(2, count + 2)
    grouped = op.reshape(first(x), [batch, groups, inputs, *sizes])
    images = op.reshape(
        op.permute_dims(grouped, [2, 1, 0, *range(3, count + 3)]), [inputs, groups * batch, *sizes]
    )
    filters = op.permute_dims(first(g), [1, 0, *rest])
    sums = op.nn.conv(images, filters, attrs.dilation, attrs.padding, attrs.strides, groups)
    return [
        by_data,
        op.permute_dims(op.strided_slice(sums, rest, [0] * count, taps), [1, 0, *rest]),
    ]


def _pool(y: Var, call: Any, g: Expr, builder: BlockBuilder) -> list[Expr]:
    """Each element sums the windows that hold it; for a maximum, those whose first peak it is."""
    attrs, [x] = call.attrs, call.args
    sizes, count = _spatial(x, attrs), len(attrs.size)
    first, back = _channels_first(attrs, count + 2)
    window = attrs.size, attrs.strides, attrs.padding, attrs.dilation
    peaks = [op.nn.max_pool_indices(first(x), first(y), *window)] * ("max" in call.op.name)

    def pool_gradient(given: te.Tensor, *where: te.Tensor) -> Any:
        def element(n: PrimExpr, c: PrimExpr, *at: PrimExpr) -> Any:
            taps = [te.reduce_axis((0, size), "k") for size in attrs.size]
            positions, covers, flat = [], [], tir.const(0)
            for axis, stride in enumerate(attrs.strides):
                start = at[axis] + attrs.padding[axis] - taps[axis] * attrs.dilation[axis]
                positions.append(start // stride)
                covers += [start >= 0, start % stride == 0, positions[-1] < given.shape[2 + axis]]
                flat = flat * sizes[axis] + at[axis]
            term = given(n, c, *positions)
            for indices in where:
                term = tir.Select(indices(n, c, *positions) == flat, term, 0)
            return te.sum(term, axis=taps, where=te.all(*covers))

        return te.compute([*given.shape[:2], *sizes], element)

    return [back(builder.call_te(pool_gradient, first(g), *peaks))]


_RULES["relax.max_pool"] = _RULES["relax.sum_pool"] = _pool


@_rule("reshape", "expand_dims", "squeeze")
def _reshape(y: Expr, g: Expr, attrs: Any, x: Expr, *_: Expr) -> list[Expr]:
    return [op.reshape(g, op.shape_of(x))]


@_rule("permute_dims")
def _permute_dims(y: Expr, g: Expr, attrs: Any, x: Expr) -> list[Expr]:
    axes = _axes(attrs.axes, x)
    return [op.permute_dims(g, attrs.axes and [axes.index(k) for k in range(len(axes))])]


@_rule("concat")
def _concat(y: Expr, g: Expr, attrs: Any, tensors: Expr) -> list[list[Expr]]:
    bounds = itertools.accumulate((sizes_of(x)[attrs.axis] for x in tensors.args), initial=0)
    parts = (
        op.strided_slice(g, [attrs.axis], [low], [high]) for low, high in itertools.pairwise(bounds)
    )
    return [[op.reshape(part, sizes_of(x)) for part, x in zip(parts, tensors.args, strict=True)]]


def _gathered(y: Var, call: Any, g: Expr, builder: BlockBuilder) -> list[Expr]:
    """The same operator says where each element came from, and its gradient is added there."""
    x, *others = call.args
    sources = Call(call.op, [iota(sizes_of(x)), *others], call.attrs)
    zeros = op.zeros([math.prod(sizes_of(x))], dtype_of(x))
    sums = op.scatter_elements(zeros, op.flatten(sources), op.flatten(g), 0, "add")
    return [op.reshape(sums, sizes_of(x))]


_RULES["relax.take"] = _RULES["relax.strided_slice"] = _gathered


@_rule("cumsum")
def _cumsum(y: Expr, g: Expr, attrs: Any, x: Expr) -> list[Expr]:
    axis = attrs.axis or 0
    sums = op.flip(op.cumsum(op.flip(g, axis), axis, dtype_of(x), attrs.exclusive), axis)
    return [op.reshape(sums, sizes_of(x))]
