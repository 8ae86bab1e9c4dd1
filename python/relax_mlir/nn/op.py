"""Operators on `nn.Tensor`s: those here, and every other of `relax.op` and its namespaces."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..ir.arguments import as_ints
from ..ir.function import PrimFunc
from ..ir.origin import current_origin, located_error
from ..ir.prim_expr import Size
from ..relax import Expr, ObjectStructInfo, const
from ..relax import op as lazy
from ..relax.op.creation import size_as_tensor
from ..relax.op.nn.window import Ints, Sizes
from ..runtime.foreign import DEBUG_FUNCTION
from .tensor import Tensor, active_trace, eager, unwrap, wrap

_NAMESPACES = (lazy, lazy.nn, lazy.image, lazy.vision)


def __getattr__(name: str) -> Callable[..., Any]:
    for namespace in _NAMESPACES:
        if name in namespace.__all__ and callable(operator := getattr(namespace, name)):
            return eager(operator)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _with_bias(result: Tensor, bias: Tensor | None) -> Any:
    return result if bias is None else result + bias.reshape(-1, *[1] * (result.ndim - 2))


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Sizes = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_layout: str | None = None,
) -> Any:
    """Over `[batch, channels, spatial...]`, or with a layout such as "NHWC" with channels last."""
    spatial = "DHW"[max(5 - x.ndim, 0) :]
    if data_layout == f"N{spatial}C":
        first = x.permute_dims(0, x.ndim - 1, *range(1, x.ndim - 1))
        result = conv(first, weight, bias, stride, padding, dilation, groups)
        return result.permute_dims(0, *range(2, x.ndim), 1)
    if data_layout not in (None, f"NC{spatial}"):
        raise located_error(f"conv: {data_layout!r} is not a layout of {x.ndim} axes")
    return _with_bias(eager(lazy.nn.conv)(x, weight, stride, padding, dilation, groups), bias)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Sizes = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Any:
    """Over `[batch, channels, spatial...]`."""
    geometry = stride, padding, output_padding, dilation, groups
    return _with_bias(eager(lazy.nn.conv_transpose)(x, weight, *geometry), bias)


conv1d = conv2d = conv3d = conv
conv1d_transpose = conv2d_transpose = conv3d_transpose = conv_transpose


def layer_norm(
    x: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Any:
    sizes = as_ints(normalized_shape, "normalized_shape")
    gamma = lazy.ones(sizes, x.dtype) if weight is None else weight
    beta = lazy.zeros(sizes, x.dtype) if bias is None else bias
    return eager(lazy.nn.layer_norm)(x, gamma, beta, range(-len(sizes), 0), eps)


def group_norm(
    x: Tensor,
    num_groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float = 1e-5,
    channel_axis: int = 1,
    axes: Sequence[int] | None = None,
) -> Any:
    """By default over `[batch, channels, spatial...]`."""
    spatial = range(2, x.ndim) if axes is None else axes
    return eager(lazy.nn.group_norm)(x, weight, bias, num_groups, channel_axis, spatial, eps)


def gelu(x: Tensor, approximate: str | None = None) -> Any:
    if approximate not in (None, "none", "tanh"):
        raise located_error(f"gelu: approximate must be None or 'tanh', not {approximate!r}")
    return eager(lazy.nn.gelu_tanh if approximate == "tanh" else lazy.nn.gelu)(x)


def unsqueeze(x: Tensor, dim: int) -> Any:
    return eager(lazy.expand_dims)(x, dim)


def chunk(x: Tensor, chunks: int, dim: int = 0) -> Any:
    return eager(lazy.split)(x, chunks, dim)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Any:
    """Over `[batch, length, heads, width]`. If it is causal, the last query sees the last key."""
    causal = "BottomRight" if is_causal else None
    return eager(lazy.nn.attention)(query, key, value, attn_mask, scale, causal)


def rope(x: Tensor, position: Size = 0, theta: float = 10000.0) -> Any:
    """Rotary embedding of `[batch, length, heads, width]`, whose first row is at `position`.

    As in Llama, each element of a head's first half is paired with one of its second.
    """
    if x.ndim != 4 or not isinstance(width := x.shape[3], int) or width % 2:
        raise located_error(f"rope: needs four axes and a fixed, even width, not {x.shape}")
    frequencies = const(theta ** -(np.arange(0, width, 2) / width), "float32")
    positions = (lazy.arange(x.shape[1]) + size_as_tensor(position)).astype("float32")
    angles = lazy.reshape(positions, [x.shape[1], 1, 1]) * frequencies
    cos, sin = (function(angles).astype(x.dtype) for function in (lazy.cos, lazy.sin))
    return wrap(lazy.nn.rotary_embedding(x.expr, cos, sin))


def tensor_expr_op(
    tensor_expr_func: Callable[..., Any],
    name_hint: str,
    args: Sequence[Any],
    *,
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """Calls a function in TE."""
    call_te, kernel = (
        active_trace().builder.call_te,
        {"primfunc_name_hint": name_hint, "primfunc_attrs": attrs},
    )
    return wrap(call_te(tensor_expr_func, *unwrap(list(args)), **kernel))


type _Results = Tensor | Sequence[Tensor]


def _operands(args: Any) -> list[Any]:
    listed: list[Any] = unwrap(list(args) if isinstance(args, list | tuple) else [args])
    return listed


def _infos(out: _Results) -> list[Any]:
    return [value.struct_info for value in _operands(out)]


def tensor_ir_op(func: PrimFunc, name_hint: str, args: Any, out: _Results) -> Any:
    """Calls a kernel. `out` describes its results, by `Tensor.placeholder`."""
    kernel = active_trace().builder.add_func(func, name_hint)
    return wrap(lazy.call_tir(kernel, _operands(args), _infos(out)), name_hint)


def tensor_ir_inplace_op(
    func: PrimFunc, name_hint: str, args: Any, inplace_indices: Ints, out: _Results
) -> Any:
    """The same, for a kernel that updates some of its arguments. See `call_tir_inplace`."""
    kernel = active_trace().builder.add_func(func, name_hint)
    return wrap(
        lazy.call_tir_inplace(kernel, _operands(args), inplace_indices, _infos(out)), name_hint
    )


def extern(name: str, args: Sequence[Any], out: _Results) -> Any:
    """Calls a pure registered function, which fills the results that follow its arguments."""
    return wrap(lazy.call_dps_packed(name, _operands(args), _infos(out)))


def wrap_nested(expr: Expr, name: str) -> Any:
    """Emits any expression, and gives a tensor or a tuple of them."""
    return wrap(expr, name)


def debug_func(name: str, *args: Any) -> None:
    """Calls a registered function with the caller's place, "file:line", and the arguments."""
    trace, origin = active_trace(), current_origin()
    if trace.io is None or trace.io.effect is None:
        raise located_error("this needs export_tvm(..., debug=True)")
    # Each call takes the object that the one before it gave, and the last is returned.
    texts = [
        const(np.frombuffer(x.encode(), np.uint8)) for x in (name, str(origin).rpartition(":")[0])
    ]
    call = lazy.call_pure_packed(
        DEBUG_FUNCTION, trace.io.effect, *texts, *_operands(args), sinfo_args=ObjectStructInfo()
    )
    trace.io.effect = trace.builder.emit(call, "_io")


def print_(tensor: Tensor) -> None:
    """Prints the caller's place and the tensor, when the method runs."""
    debug_func("", tensor)


def interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    data_layout: str = "NCHW",
    name: str = "",
) -> Any:
    """Resizes an image, as PyTorch's function of this name does."""
    methods = {"nearest": "nearest_neighbor", "bilinear": "linear", "bicubic": "cubic"}
    if mode not in methods or (size is None) == (scale_factor is None):
        raise located_error(
            f"interpolate: it needs a size or a scale_factor, and a mode of {list(methods)}"
        )
    if size is None:
        sizes, factors = (
            [x.shape[data_layout.index(axis)] for axis in "HW"],
            np.broadcast_to(scale_factor, 2),
        )
        size = [
            n * int(k) if k == int(k) else int(int(n) * k)
            for n, k in zip(sizes, factors, strict=True)
        ]
    corners = (
        "asymmetric" if mode == "nearest" else "align_corners" if align_corners else "half_pixel"
    )
    return eager(lazy.image.resize2d)(
        x,
        [size] * 2 if isinstance(size, int) else size,
        layout=data_layout,
        method=methods[mode],
        coordinate_transformation_mode=corners,
        rounding_method="floor",
        cubic_alpha=-0.75,
        name=name,
    )
