"""One description for every architecture, whatever file it came from."""

from dataclasses import dataclass, replace
from typing import Literal

from ..errors import Error

#: Far beyond any model's, so that a damaged file fails before anything of its size is made.
MOST_LAYERS, MOST_HEAD_WIDTH = 1024, 4096


@dataclass(frozen=True)
class Rotary:
    """Pair `i` of a head turns by `position * frequencies[i]`.

    Only the first `2 * len(frequencies)` elements of a head turn.
    """

    frequencies: tuple[float, ...]
    #: Multiplies the cosines and the sines.
    factor: float = 1.0
    #: LongRoPE: a sequence of more than `short_context` tokens has these at all its positions.
    long_frequencies: tuple[float, ...] | None = None
    short_context: int | None = None


@dataclass(frozen=True)
class Layer:
    rotary: Rotary
    #: How many keys a query sees, its own included. None is all.
    window: int | None = None


@dataclass(frozen=True)
class Config:
    """A decoder with RMS norms, rotary embeddings, shared key heads and a gated MLP."""

    architecture: str
    vocabulary: int
    width: int
    mlp_width: int
    heads: int
    key_heads: int
    head_width: int
    #: The most tokens of a sequence.
    context: int
    layers: tuple[Layer, ...]
    norm_epsilon: float
    #: Multiplies the products of queries and keys.
    attention_scale: float
    activation: Literal["silu", "gelu", "gelu_tanh"] = "silu"
    #: Whether a rotary pair is two neighbours, rather than one element of each half.
    interleaved: bool = False
    #: The projections that have a bias, such as "q_proj".
    biases: frozenset[str] = frozenset()
    #: Whether each head of the queries and keys is normalised, before it turns.
    head_norms: bool = False
    #: Whether the results of attention and of the MLP are normalised too, as in Gemma. The norm
    #: before the MLP is then "pre_feedforward_layernorm", and not "post_attention_layernorm".
    output_norms: bool = False
    embedding_scale: float = 1.0
    #: The logits are `cap * tanh(logits / cap)`.
    logit_cap: float | None = None
    #: Whether the embedding also gives the logits, so that there is no "lm_head.weight".
    tied: bool = False

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of every weight, by its name in Hugging Face's Llama."""
        width, mlp = self.width, self.mlp_width
        queries, keys = self.heads * self.head_width, self.key_heads * self.head_width
        projections = {
            "self_attn.q_proj": (queries, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, queries),
            "mlp.gate_proj": (mlp, width),
            "mlp.up_proj": (mlp, width),
            "mlp.down_proj": (width, mlp),
        }
        norms = {"input_layernorm": width, "post_attention_layernorm": width}
        if self.head_norms:
            norms |= {"self_attn.q_norm": self.head_width, "self_attn.k_norm": self.head_width}
        if self.output_norms:
            norms |= {"pre_feedforward_layernorm": width, "post_feedforward_layernorm": width}
        layer: dict[str, tuple[int, ...]] = {f"{name}.weight": (n,) for name, n in norms.items()}
        for name, shape in projections.items():
            layer[f"{name}.weight"] = shape
            if name.partition(".")[2] in self.biases:
                layer[f"{name}.bias"] = shape[:1]
        shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens.weight": (self.vocabulary, width)}
        for index in range(len(self.layers)):
            shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
        shapes["model.norm.weight"] = (width,)
        if not self.tied:
            shapes["lm_head.weight"] = (self.vocabulary, width)
        return shapes


def validated(config: Config, where: object) -> Config:
    """Also drops the windows that no sequence can outgrow."""
    if config.heads % config.key_heads:
        raise Error(
            f"'{where}' has {config.heads} heads, which {config.key_heads} key heads do not divide"
        )
    layers = (
        replace(layer, window=None) if (layer.window or 0) >= config.context else layer
        for layer in config.layers
    )
    return replace(config, layers=tuple(layers))
