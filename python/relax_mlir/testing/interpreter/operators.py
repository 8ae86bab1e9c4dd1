"""The tensor operators. Floats are computed in 64 bits, and rounded once to the result's dtype."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import Error

type Array = Any

erf = np.vectorize(math.erf, otypes=[np.float64])


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def _divide(x: Array, y: Array) -> Array:
    return x / y if is_float(x.dtype) else (x - np.fmod(x, y)) // y


def _power(x: Array, y: Array) -> Array:
    if is_float(x.dtype):
        return x**y
    inverse = np.where(np.abs(x) == 1, x ** (y & 1), 0).astype(x.dtype)
    return np.where(y < 0, inverse, x ** np.maximum(y, 0))


def _shift(shift: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    def compute(x: Array, count: Array) -> Array:
        last = x.dtype.type(x.dtype.itemsize * 8 - 1)
        in_range = (count >= 0) & (count <= last)
        return np.where(in_range, shift(x, np.clip(count, 0, last)), shift(shift(x, last), 1))

    return compute


def convert(x: Array, dtype: np.dtype[Any]) -> Array:
    """From a float to an integer it truncates and saturates."""
    if not is_float(x.dtype) or dtype.kind not in "iu":
        return x.astype(dtype)
    limits, whole = np.iinfo(dtype), np.nan_to_num(x.astype(np.float64))
    exact = [min(max(int(value), limits.min), limits.max) for value in whole.flat]
    return np.array(exact, dtype).reshape(x.shape)


def _limit(dtype: np.dtype[Any], greatest: bool) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if greatest else np.iinfo(dtype).min
    return greatest if dtype.kind == "b" else math.inf if greatest else -math.inf


def _mean(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    total = x.sum(axis, x.dtype, keepdims=keepdims)
    count = math.prod(x.shape if axis is None else [x.shape[k] for k in axis])
    return _divide(np.asarray(total), np.array(count).astype(x.dtype))


def _log_softmax(x: Array, axis: int) -> Array:
    shifted = x - np.max(x, axis, keepdims=True, initial=-math.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _layer_norm(x: Array, gamma: Array, beta: Array, axes: Sequence[int], epsilon: float) -> Array:
    axes = [axis % x.ndim for axis in axes]
    last = range(-len(axes), 0)
    moved = np.moveaxis(x, axes, last)
    centered = moved - _mean(moved, tuple(last), True)
    deviation = np.sqrt(_mean(centered**2, tuple(last), True) + epsilon)
    return np.moveaxis(centered / deviation * gamma + beta, last, axes)


def _widening(product: Callable[..., Array]) -> Callable[..., Array]:
    def call(x: Array, y: Array, out_dtype: np.dtype[Any] | None = None, **others: Any) -> Array:
        if out_dtype is not None and not is_float(x.dtype):
            x, y = x.astype("float64" if is_float(out_dtype) else "int64"), y.astype("int64")
        return product(x, y, **others)

    return call


def _windows(
    x: Array,
    fill: Any,
    size: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
) -> Array:
    """`[batch, channels, positions..., taps...]` of an input with its channels first."""
    count = len(strides)
    widths = [(0, 0), (0, 0), *zip(padding[:count], padding[count:], strict=True)]
    spans = [(taps - 1) * step + 1 for taps, step in zip(size, dilation, strict=True)]
    windows: Array = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, widths, constant_values=fill), spans, tuple(range(2, 2 + count))
    )
    return windows[(..., *(slice(None, None, step) for step in (*strides, *dilation)))]


def _in_layout(compute: Callable[..., Array]) -> Callable[..., Array]:
    def call(x: Array, *others: Array, channels_last: bool = False, **window: Any) -> Array:
        if not channels_last:
            return compute(x, *others, **window)
        return np.moveaxis(compute(np.moveaxis(x, -1, 1), *others, **window), 1, -1)

    return call


def _conv(x: Array, weight: Array, groups: int, **window: Any) -> Array:
    windows, count = _windows(x, 0, weight.shape[2:], **window), weight.ndim - 2
    summed = [1, *range(2 + count, 2 + 2 * count)], list(range(1, 2 + count))
    pairs = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*p, summed) for p in pairs], -1), -1, 1)


def _max_pool(x: Array, **window: Any) -> Array:
    return _windows(x, _limit(x.dtype, False), **window).max(tuple(range(2 - x.ndim, 0)))


def _sum_pool(x: Array, **window: Any) -> Array:
    return _windows(x, 0, **window).sum(tuple(range(2 - x.ndim, 0)))


def _slice(x: Array, begin: Any, end: Any, axes: Any, strides: Any) -> Array:
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, begin, end, strides, strict=True):
        index[axis] = slice(*bounds)
    return x[tuple(index)]


def _take(x: Array, indices: Array, axis: int) -> Array:
    if np.any((indices < -x.shape[axis]) | (indices >= x.shape[axis])):
        raise Error("take: an index is out of range")
    return x[(*[slice(None)] * (axis % x.ndim), indices.astype(np.int64))]


_LIKE_NUMPY = (
    "abs negative sign exp log sqrt sin cos tanh floor ceil isnan logical_not add subtract "
    "multiply floor_divide maximum minimum equal not_equal less less_equal greater greater_equal "
    "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor where expand_dims "
    "squeeze broadcast_to sum prod"
)

#: Each takes the operands, then the attributes by name.
OPERATORS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _LIKE_NUMPY.split()},
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x * (1 / (1 + np.exp(-x))),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "round": np.rint,
    "divide": _divide,
    "mod": np.fmod,
    "floor_mod": np.mod,
    "power": _power,
    "atan2": np.arctan2,
    "left_shift": _shift(np.left_shift),
    "right_shift": _shift(np.right_shift),
    "astype": convert,
    "bitcast": lambda x, dtype: x.view(dtype),
    "mean": _mean,
    "max": lambda x, **axes: np.max(x, initial=_limit(x.dtype, False), **axes),
    "min": lambda x, **axes: np.min(x, initial=_limit(x.dtype, True), **axes),
    "softmax": lambda x, axis: np.exp(_log_softmax(x, axis)),
    "log_softmax": _log_softmax,
    "layer_norm": _layer_norm,
    "matmul": _widening(np.matmul),
    "conv": _widening(_in_layout(_conv)),
    "max_pool": _in_layout(_max_pool),
    "sum_pool": _in_layout(_sum_pool),
    "permute_dims": lambda x, axes=None: np.transpose(x, axes),
    "concat": lambda *tensors, axis: np.concatenate(tensors, axis),
    "strided_slice": _slice,
    "take": _take,
    "iota": lambda shape: np.arange(math.prod(shape)).reshape(shape),
    "shape_to_tensor": lambda shape: np.array(shape, np.int64),
}


def apply(name: str, operands: Sequence[Any], attributes: dict[str, Any], dtype: Any) -> Array:
    if name != "bitcast":
        operands = [
            x.astype(np.float64) if isinstance(x, np.ndarray) and is_float(x.dtype) else x
            for x in operands
        ]
    try:
        return np.array(
            convert(np.asarray(OPERATORS[name](*operands, **attributes)), dtype), order="C"
        )
    except ValueError as error:
        raise Error(f"{name}: {error}") from None
