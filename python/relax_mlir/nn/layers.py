"""The usual layers. Their parameters have the names and layouts of PyTorch's."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ..ir.arguments import DTypeLike, as_ints
from ..ir.origin import located_error
from ..ir.prim_expr import Size
from ..relax.op.nn.window import Ints
from . import op
from .cache import KVCache
from .module import Module
from .tensor import Parameter, Tensor


class Identity(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x


class ReLU(Module):
    def forward(self, x: Tensor) -> Any:
        return op.relu(x)


class SiLU(Module):
    def forward(self, x: Tensor) -> Any:
        return op.silu(x)


class GELU(Module):
    def __init__(self, approximate: str | None = None) -> None:
        self.approximate = approximate

    def forward(self, x: Tensor) -> Any:
        return op.gelu(x, self.approximate)


class Linear(Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        dtype: DTypeLike | None = None,
        out_dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.out_features, self.out_dtype = in_features, out_features, out_dtype
        self.weight = Parameter([out_features, in_features], dtype)
        self.bias = Parameter([out_features], out_dtype or dtype) if bias else None

    def forward(self, x: Tensor) -> Any:
        if self.out_dtype is None:
            return op.linear(x, self.weight, self.bias)
        product = op.linear(x, self.weight, None, self.out_dtype)
        return product if self.bias is None else product + self.bias.astype(self.out_dtype)


class Embedding(Module):
    def __init__(self, num: int, dim: int, dtype: DTypeLike | None = None) -> None:
        self.weight = Parameter([num, dim], dtype)

    def forward(self, x: Tensor) -> Any:
        return op.take(self.weight, x, 0)


class _Convolution(Module):
    _axes: ClassVar[int]
    _is_transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: DTypeLike | None = None,
        data_layout: str | None = None,
    ) -> None:
        taps = as_ints(kernel_size, "kernel_size")
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise located_error(f"the channels do not divide into {groups} groups")
        first, second = (out_channels, in_channels)[:: -1 if self._is_transposed else 1]
        taps *= self._axes if len(taps) == 1 else 1
        self.weight = Parameter([first, second // groups, *taps], dtype)
        self.bias = Parameter([out_channels], dtype) if bias else None
        self.options: dict[str, Any] = {
            "stride": stride,
            "padding": padding,
            "dilation": dilation,
            "groups": groups,
        }
        if data_layout is not None:
            self.options["data_layout"] = data_layout

    def forward(self, x: Tensor) -> Any:
        convolve = op.conv_transpose if self._is_transposed else op.conv
        return convolve(x, self.weight, self.bias, **self.options)


class Conv1D(_Convolution):
    _axes = 1


class Conv2D(_Convolution):
    _axes = 2


class Conv3D(_Convolution):
    _axes = 3


class _TransposedConvolution(_Convolution):
    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        *others: Any,
        **options: Any,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, *others, **options
        )
        self.options["output_padding"] = output_padding


class ConvTranspose1D(_TransposedConvolution):
    _axes = 1


class ConvTranspose2D(_TransposedConvolution):
    _axes = 2


class ConvTranspose3D(_TransposedConvolution):
    _axes = 3


class LayerNorm(Module):
    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.sizes, self.eps = as_ints(normalized_shape, "normalized_shape"), eps
        self.weight = Parameter(self.sizes, dtype) if elementwise_affine else None
        self.bias = Parameter(self.sizes, dtype) if elementwise_affine else None

    def forward(self, x: Tensor) -> Any:
        return op.layer_norm(x, self.sizes, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    def __init__(
        self,
        hidden_size: int,
        axes: Ints = -1,
        epsilon: float = 1e-5,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.axes, self.epsilon = axes, epsilon
        self.weight = Parameter([hidden_size], dtype)
        self.bias = Parameter([hidden_size], dtype) if bias else None

    def forward(self, x: Tensor) -> Any:
        scaled = op.rms_norm(x, self.weight, self.axes, self.epsilon)
        return scaled if self.bias is None else scaled + self.bias


class GroupNorm(Module):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_groups, self.eps = num_groups, eps
        self.weight = Parameter([num_channels], dtype) if affine else None
        self.bias = Parameter([num_channels], dtype) if affine else None

    def forward(self, x: Tensor, channel_axis: int = 1, axes: Sequence[int] | None = None) -> Any:
        parameters = self.weight, self.bias, self.eps
        return op.group_norm(x, self.num_groups, *parameters, channel_axis, axes)


class BatchNorm(Module):
    """Over axis 1, by the stored statistics."""

    def __init__(
        self, num_features: int, eps: float = 1e-5, dtype: DTypeLike | None = None
    ) -> None:
        self.eps = eps
        self.weight, self.bias, self.running_mean, self.running_var = (
            Parameter([num_features], dtype) for _ in range(4)
        )

    def forward(self, x: Tensor) -> Any:
        parameters = self.weight, self.bias, self.running_mean, self.running_var
        return op.batch_norm(x, *parameters, 1, self.eps)[0]


class Attention(Module):
    """Multi-head attention over `[batch, length, hidden_size]`.

    With fewer `num_kv_heads`, groups of query heads share them. `rope_theta` turns on the rotary
    embedding. With a `cache_size`, keys and values are kept for `batch_size` sequences.
    """

    def __init__(
        self,
        hidden_size: int,
        num_heads: int,
        num_kv_heads: int | None = None,
        head_dim: int | None = None,
        *,
        bias: bool = True,
        causal: bool = False,
        rope_theta: float | None = None,
        cache_size: int | str | None = None,
        batch_size: int | str = 1,
        dtype: DTypeLike | None = None,
    ) -> None:
        shared, self.head_dim = num_kv_heads or num_heads, head_dim or hidden_size // num_heads
        self.causal, self.rope_theta = causal, rope_theta
        self.q_proj, self.k_proj, self.v_proj = (
            Linear(hidden_size, heads * self.head_dim, bias, dtype)
            for heads in (num_heads, shared, shared)
        )
        self.o_proj = Linear(num_heads * self.head_dim, hidden_size, bias, dtype)
        self.keys, self.values = (
            None
            if cache_size is None
            else KVCache(cache_size, [batch_size, shared, self.head_dim], dtype)
            for _ in range(2)
        )

    def _heads(self, x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:2], x.shape[2] // self.head_dim, self.head_dim)

    def forward(
        self,
        x: Tensor,
        context: Tensor | None = None,
        mask: Tensor | None = None,
        position: Size = 0,
    ) -> Any:
        """Keys and values come from `context`, or else `x`, and follow `position` earlier ones."""
        source = x if context is None else context
        q, k, v = map(self._heads, (self.q_proj(x), self.k_proj(source), self.v_proj(source)))
        if self.rope_theta is not None:
            q, k = (op.rope(heads, position, self.rope_theta) for heads in (q, k))
        if self.keys and self.values:
            k, v = (
                cache.update(position, new.permute_dims(1, 0, 2, 3)).permute_dims(1, 0, 2, 3)
                for cache, new in ((self.keys, k), (self.values, v))
            )
        attended = op.scaled_dot_product_attention(q, k, v, mask, self.causal)
        return self.o_proj(attended.reshape(*x.shape[:2], q.shape[2] * self.head_dim))
