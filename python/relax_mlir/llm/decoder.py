"""The one definition of every architecture: a step that takes new tokens of many sequences.

All the tokens are the rows of one matrix. Only attention tells their sequences apart.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import nn, relax
from ..compiler import compile
from ..ir import IRModule
from ..nn import op, spec
from ..nn.tensor import active_trace, wrap
from ..runtime import Executable
from ..target import Target
from . import formats
from .attention import attention_kernel, gpu_attention_kernel
from .cache import CACHE_DTYPE, page_shape
from .config import Config, Layer, Rotary
from .weights import Weights

_INPUTS = {
    # For each row its token, its position, and whether it turns by the long frequencies.
    "rows": spec.Tensor([3, "count"], "int64"),
    # For each sequence its first row, its number of rows, and the positions before those.
    "spans": spec.Tensor(["sequences", 3], "int64"),
    "pages": spec.Tensor(["sequences", "most_pages"], "int64"),
    # The rows that give logits.
    "wanted": spec.Tensor(["results"], "int64"),
}


@dataclass
class _Step:
    """What the layers of a step share."""

    turns: dict[Rotary, nn.Tensor]
    kernels: dict[Layer, relax.GlobalVar]
    #: What those kernels know the rows' sequences and positions by.
    places: nn.Tensor
    pages: nn.Tensor


def _turns(rotary: Rotary, positions: nn.Tensor, is_long: nn.Tensor) -> Any:
    """The cosines and then the sines of each row."""
    frequencies = nn.Tensor.from_const(np.array(rotary.frequencies, np.float32))
    if rotary.long_frequencies:
        long = nn.Tensor.from_const(np.array(rotary.long_frequencies, np.float32))
        frequencies = op.where(is_long[:, None, None] > 0, long, frequencies)
    angles = positions.astype("float32")[:, None, None] * frequencies
    return op.concat([op.cos(angles), op.sin(angles)], 1) * rotary.factor


def _places(rows: nn.Tensor, spans: nn.Tensor) -> Any:
    """The sequence of each row, and below that its position."""
    have_begun = op.arange(rows.shape[1], dtype="int64")[:, None] >= spans[:, 0]
    return op.stack([op.sum(have_begun.astype("int64"), 1) - 1, rows[1]])


def _joined(parts: list[nn.Tensor], axis: int) -> Any:
    return op.concat(parts, axis) if len(parts) > 1 else parts[0]


def _unfused(x: nn.Tensor) -> Any:
    """It lets the last layer share the others' products, which are slow to compile."""
    return wrap(relax.op.to_tensor(active_trace().builder.emit(relax.op.to_buffer(x.expr))))


class Decoder(nn.Module):
    def __init__(self, config: Config, weights: Weights, is_for_gpu: bool) -> None:
        self._config, self._weights, self._is_for_gpu = config, weights, is_for_gpu
        self.cache = nn.KVCache("room", page_shape(config), CACHE_DTYPE)

    def forward(
        self, rows: nn.Tensor, spans: nn.Tensor, pages: nn.Tensor, wanted: nn.Tensor
    ) -> Any:
        config, tokens = self._config, rows[0]
        kinds, add_func = dict.fromkeys(config.layers), active_trace().builder.add_func
        rotaries = dict.fromkeys(layer.rotary for layer in kinds)
        kernel = gpu_attention_kernel if self._is_for_gpu else attention_kernel
        step = _Step(
            {rotary: _turns(rotary, rows[1], rows[2]) for rotary in rotaries},
            {layer: add_func(kernel(config, layer), "attend") for layer in kinds},
            _places(rows, spans) if self._is_for_gpu else spans,
            pages,
        )

        embedding = "model.embed_tokens.weight"
        head = self._weight(embedding if config.tied else "lm_head.weight")
        x = op.take(head, tokens, 0) if config.tied else self._weight(embedding, tokens)
        if config.embedding_scale != 1:
            x = x * config.embedding_scale
        for index in range(len(config.layers)):
            attended = self._attend(x, index, step)
            if index == len(config.layers) - 1:
                x, attended = _unfused(op.take(x, wanted, 0)), op.take(attended, wanted, 0)
            x = self._mix(x, attended, f"model.layers.{index}")
        logits = op.linear(self._norm(_unfused(x), "model.norm"), head)
        return op.tanh(logits / config.logit_cap) * config.logit_cap if config.logit_cap else logits

    def _stored(self, name: str) -> nn.Tensor:
        return formats.constant(self._weights[name], name)

    def _weight(self, name: str, rows: nn.Tensor | None = None) -> nn.Tensor:
        data = self._stored(name) if rows is None else op.take(self._stored(name), rows, 0)
        return formats.decode(data, self._weights[name].format)

    def _norm(self, x: nn.Tensor, name: str) -> Any:
        return op.rms_norm(x, self._weight(f"{name}.weight"), -1, self._config.norm_epsilon)

    def _linear(self, x: nn.Tensor, *names: str) -> Any:
        """The results side by side. Neighbours that are stored alike make one product."""

        def storage(name: str) -> tuple[str, bool]:
            has_bias = name.rpartition(".")[2] in self._config.biases
            return self._weights[f"{name}.weight"].format, has_bias

        results = []
        for (format_, has_bias), alike in itertools.groupby(names, storage):
            merged = list(alike)
            weight = _joined([self._stored(f"{name}.weight") for name in merged], 0)
            bias = (
                _joined([self._stored(f"{name}.bias") for name in merged], 0) if has_bias else None
            )
            results.append(op.linear(x, formats.decode(weight, format_), bias))
        return _joined(results, 1)

    def _norm_heads(self, x: nn.Tensor, name: str) -> Any:
        (rows, width), each = x.shape, self._config.head_width
        return self._norm(x.reshape(rows, width // each, each), name).reshape(rows, width)

    def _attend(self, x: nn.Tensor, index: int, step: _Step) -> Any:
        config, name = self._config, f"model.layers.{index}"
        layer, width = config.layers[index], config.heads * config.head_width
        x = self._norm(x, f"{name}.input_layernorm")
        heads = self._linear(x, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        if config.head_norms:
            q, k, v = op.split(heads, [width, width + config.key_heads * config.head_width], 1)
            q = self._norm_heads(q, f"{name}.self_attn.q_norm")
            heads = op.concat([q, self._norm_heads(k, f"{name}.self_attn.k_norm"), v], 1)

        builder, attend = active_trace().builder, step.kernels[layer]
        result = builder.emit(relax.op.alloc_buffer([x.shape[0], width]))
        inputs = (each.expr for each in (heads, step.turns[layer.rotary], step.pages))
        builder.emit(attend(*inputs, self.cache._buffer(), result, index, step.places.expr))
        return wrap(relax.op.to_tensor(result))

    def _mix(self, x: nn.Tensor, attended: nn.Tensor, name: str) -> Any:
        """The rest of a layer, in which rows are independent."""
        config, before_mlp = self._config, f"{name}.post_attention_layernorm"
        y = self._linear(attended, f"{name}.self_attn.o_proj")
        if config.output_norms:
            y, before_mlp = self._norm(y, before_mlp), f"{name}.pre_feedforward_layernorm"
        x = x + y
        y = self._norm(x, before_mlp)
        gate, up = op.split(self._linear(y, f"{name}.mlp.gate_proj", f"{name}.mlp.up_proj"), 2, 1)
        y = self._linear(getattr(op, config.activation)(gate) * up, f"{name}.mlp.down_proj")
        if config.output_norms:
            y = self._norm(y, f"{name}.post_feedforward_layernorm")
        return x + y


def export_decoder(config: Config, weights: Weights, *, is_for_gpu: bool = False) -> IRModule:
    return Decoder(config, weights, is_for_gpu).export({"forward": _INPUTS})


def compile_decoder(
    config: Config,
    weights: Weights,
    precision: str = "f32",
    threads: int | None = None,
    target: str | None = None,
) -> Executable:
    """The options are those of `rx.compile`. The result suits any sequences, and may be saved."""
    mod = export_decoder(
        config, weights, is_for_gpu=target is not None and not Target(target).is_cpu
    )
    return compile(mod, target, threads, precision=precision)
