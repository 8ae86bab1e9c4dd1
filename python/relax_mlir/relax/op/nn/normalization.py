"""Normalization."""

import math
from collections.abc import Sequence

from ....ir.arguments import as_float, as_int, as_ints
from ...expr import Expr, Tuple, operator
from ..arithmetic import rsqrt
from ..creation import ones_like, zeros_like
from ..definition import Steps, definition, dtype_of, narrowed, sizes_of, widened, working_dtype
from ..layout import reshape
from ..reduction import mean, variance


def standardize(x: Expr, axes: Sequence[int], epsilon: float) -> tuple[Expr, Expr, Expr]:
    """The result, the mean, and the reciprocal of the standard deviation."""
    average = mean(x, axes, keepdims=True)
    centered = x - average
    factor = rsqrt(mean(centered * centered, axes, keepdims=True) + epsilon)
    return centered * factor, average, factor


def _per_channel(s: Steps, parameter: Expr, data: Expr, axis: int) -> Expr:
    sizes = sizes_of(s.floats(data))
    axis = s.axis(axis, len(sizes))
    s.check_shape(parameter, [sizes[axis]], "each parameter")
    wide = s.cast(parameter, working_dtype(dtype_of(data)))
    return reshape(wide, [sizes[axis], *[1] * (len(sizes) - 1 - axis)])


def _affine(
    s: Steps, x: Expr, data: Expr, gamma: Expr | None, beta: Expr | None, axis: int
) -> Expr:
    x = x if gamma is None else x * _per_channel(s, gamma, data, axis)
    return narrowed(x if beta is None else x + _per_channel(s, beta, data, axis), data)


def layer_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    axes: int | Sequence[int] = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Expr:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over some axes."""
    return operator(
        "layer_norm",
        data,
        gamma if scale else ones_like(gamma),
        beta if center else zeros_like(beta),
        axes=as_ints(axes, "axes"),
        epsilon=as_float(epsilon, "epsilon"),
    )


@definition
def rms_norm(
    s: Steps, data: Expr, weight: Expr, axes: int | Sequence[int] = -1, epsilon: float = 1e-5
) -> Expr:
    """`x / sqrt(mean(x * x) + epsilon) * weight`, where `weight` broadcasts against `x`."""
    x = widened(data)
    return narrowed(x * rsqrt(mean(x * x, axes, True) + epsilon), data) * weight


@definition
def batch_norm(
    s: Steps,
    data: Expr,
    gamma: Expr,
    beta: Expr,
    moving_mean: Expr,
    moving_var: Expr,
    axis: int,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
    momentum: float = 0.1,
    training: bool = False,
) -> Expr:
    """Normalizes by the given statistics. It gives the result, and those two unchanged.

    In `training` it goes by those of the batch, and moves the given ones there by `momentum`.
    """
    used, moved = (moving_mean, moving_var), [moving_mean, moving_var]
    if training:
        rank = len(sizes_of(s.floats(data)))
        others = [k for k in range(rank) if k != s.axis(axis, rank)]
        wide = s.emit(widened(data))
        used = s.emit(mean(wide, others)), s.emit(variance(wide, others))
        moved = [
            old * (1 - momentum) + s.cast(new, dtype_of(old)) * momentum
            for old, new in zip(moved, used, strict=True)
        ]
    factor = rsqrt(_per_channel(s, used[1], data, axis) + epsilon)
    if scale:
        factor = factor * _per_channel(s, gamma, data, axis)
    scaled = (widened(data) - _per_channel(s, used[0], data, axis)) * factor
    result = _affine(s, scaled, data, None, beta if center else None, axis)
    return Tuple([result, *moved])


@definition
def group_norm(
    s: Steps,
    data: Expr,
    gamma: Expr | None,
    beta: Expr | None,
    num_groups: int,
    channel_axis: int,
    axes: int | Sequence[int],
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Expr:
    """Normalizes over `axes` and each group of channels, then scales and shifts each channel."""
    sizes, groups = sizes_of(s.floats(data)), as_int(num_groups, "num_groups")
    channel, reduced = s.axis(channel_axis, len(sizes)), s.axes(axes, len(sizes))
    if groups < 1 or channel in reduced:
        raise s.error("needs at least one group, and axes other than that of the channels")
    members = sizes[channel] // groups
    s.check(members * groups, sizes[channel], f"the channels do not divide into {groups} groups")
    within = [channel + 1, *(axis + (axis > channel) for axis in reduced)]
    split = [*sizes[:channel], groups, members, *sizes[channel + 1 :]]
    if sorted(within) == list(range(channel + 1, len(split))):
        split, within = [*split[: channel + 1], math.prod(split[channel + 1 :])], [-1]
    standard, _, _ = standardize(widened(s.emit(reshape(data, split))), within, epsilon)
    gamma, beta = gamma if scale else None, beta if center else None
    return _affine(s, reshape(standard, sizes), data, gamma, beta, channel)


@definition
def instance_norm(
    s: Steps,
    data: Expr,
    gamma: Expr | None,
    beta: Expr | None,
    channel_axis: int,
    axes: int | Sequence[int],
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Expr:
    """Normalizes over `axes`, then scales and shifts each channel."""
    standard, _, _ = standardize(widened(s.floats(data)), as_ints(axes, "axes"), epsilon)
    gamma, beta = gamma if scale else None, beta if center else None
    return _affine(s, standard, data, gamma, beta, channel_axis)
