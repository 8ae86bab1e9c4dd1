"""`relax_mlir.nn.op` with the parameters and defaults of TVM 0.18's. The rest is as it is there."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ....ir.arguments import DTypeLike
from ....ir.prim_expr import Size
from ....nn import op as _own
from ....nn.tensor import Tensor, copying_zeros, eager, wrap
from ... import op as _lazy


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Any:
    """Over `[batch, length, heads, width]`. If it is causal, the first query sees the first key."""
    causal = "TopLeft" if is_causal else None
    return eager(_lazy.nn.attention)(query, key, value, attn_mask, scale, causal)


def _reshape(x: Tensor, shape: Sequence[Size]) -> Any:
    """A size of 0 is that of the same axis of `x`."""
    return _own.reshape(x, copying_zeros(shape, x) if isinstance(shape, Sequence) else shape)


def _where(condition: Tensor, x1: Tensor, x2: Tensor) -> Any:
    """`x1` where the condition is not zero, and `x2` elsewhere."""
    return _own.where(_own.astype(condition, "bool"), x1, x2)


def _empty(shape: Sequence[Size], dtype: DTypeLike = "float32") -> Any:
    """Its elements are unspecified."""
    return _own.zeros(shape, dtype)


def _like_tvm(function: Callable[..., Any], names: str = "", **defaults: Any) -> Callable[..., Any]:
    """With TVM's `names` for the first parameters, beside their own, and `name` as the last."""
    own = list(inspect.signature(function).parameters.values())
    renamed = dict(zip((parameter.name for parameter in own), names.split(), strict=False))
    parameters = [p.replace(name=renamed.get(p.name, p.name)) for p in own]
    parameters = [p.replace(default=defaults.get(p.name, p.default)) for p in parameters]
    label = inspect.Parameter("name", inspect.Parameter.POSITIONAL_OR_KEYWORD, default="")
    signature = inspect.Signature([*parameters, label])
    takes_name = hasattr(function, "names_result")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        keywords = {
            renamed[k] if k in renamed and renamed[k] not in kwargs else k: v
            for k, v in kwargs.items()
        }
        bound = signature.bind(*args, **keywords)
        bound.apply_defaults()
        *values, name = bound.args
        if takes_name:
            return function(*values, name=name)
        result = function(*values)
        return wrap(result.expr, name) if name and isinstance(result, Tensor) else result

    vars(call)["__signature__"] = signature
    return call


#: The operators that need only TVM's names for their first parameters.
_NAMES = {
    **dict.fromkeys(["add", "subtract", "multiply", "divide", "matmul"], "a b"),
    **dict.fromkeys(
        ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"], "a b"
    ),
    **dict.fromkeys(["relu", "silu", "softmax", "repeat", "rms_norm"], "x"),
    **{"concat": "x dim", "triu": "x diagonal", "split": "ary", "pad": "x pad mode value"},
    **dict.fromkeys(["unsqueeze", "chunk", "sum", "maximum", "minimum", "broadcast_to"], ""),
    **dict.fromkeys(["permute_dims", "take", "astype", "gelu", "sigmoid", "tanh", "exp"], ""),
    **dict.fromkeys(["negative", "layer_norm", "group_norm", "zeros", "ones", "square"], ""),
    **dict.fromkeys(["sqrt", "cumsum", "sort", "argsort", "topk", "conv1d_transpose"], ""),
}


def _conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Over `[batch, channels, length]`."""
    return _own.conv(x, weight, bias, stride, padding, dilation, groups)


_OPERATORS = {
    **{name: _like_tvm(getattr(_own, name), names) for name, names in _NAMES.items()},
    "conv1d": _like_tvm(_conv1d),
    "conv2d": _like_tvm(_own.conv, data_layout="NCHW"),
    "conv3d": _like_tvm(_own.conv, data_layout="NCDHW"),
    "empty": _like_tvm(_empty),
    "full": _like_tvm(_own.full, dtype="float32"),
    "permute": _like_tvm(_own.permute_dims),
    "reshape": _like_tvm(_reshape),
    "scaled_dot_product_attention": _like_tvm(_attention),
    "squeeze": _like_tvm(_own.squeeze, axis=-1),
    "where": _like_tvm(_where),
}

_OTHERS = "debug_func extern interpolate print_ tensor_expr_op tensor_ir_inplace_op tensor_ir_op"
__all__ = [*_OPERATORS, *_OTHERS.split(), "wrap_nested"]  # noqa: F822 (see __getattr__)


def __getattr__(name: str) -> Any:
    if name in _OPERATORS:
        return _OPERATORS[name]
    if name.startswith("_") or not hasattr(_own, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_own, name)
