"""Hugging Face's config.json, as `transformers` 4 and 5 write it."""

from typing import Any, Literal

from ..errors import Error
from .config import MOST_HEAD_WIDTH, MOST_LAYERS, Config, Layer, Rotary, validated
from .rotary import read_rotary
from .settings import Settings

_QWEN = {"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}
#: What `transformers` assumes where a file is silent.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {
        "max_position_embeddings": 131072,
        "num_key_value_heads": 8,
        "sliding_window": 4096,
    },
    "qwen2": _QWEN,
    "qwen3": {**_QWEN, "head_dim": 128},
    "gemma3_text": {
        "vocab_size": 262208,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "hidden_activation": "gelu_pytorch_tanh",
        "max_position_embeddings": 131072,
        "query_pre_attn_scalar": 256,
        "rope_theta": 1e6,
        "sliding_window": 4096,
        "tie_word_embeddings": True,
    },
    "phi3": {
        "max_position_embeddings": 4096,
        "original_max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
    },
}
_ACTIVATIONS: dict[str, Literal["silu", "gelu", "gelu_tanh"]] = {
    "silu": "silu",
    "swish": "silu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}
_FULL, _SLIDING = "full_attention", "sliding_attention"


def _text_model(file: Settings) -> tuple[str, Settings]:
    kind, settings = file.text("model_type"), file
    if kind == "gemma3":
        kind, settings = "gemma3_text", file.section("text_config")
    if kind not in _DEFAULTS:
        known = ", ".join([*_DEFAULTS, "gemma3"])
        raise Error(f"'{file.where}' has the architecture '{kind}'; the supported ones are {known}")
    if "quantization_config" in file:
        method = file.section("quantization_config").text("quant_method", "an unnamed method")
        raise Error(f"'{file.where}' is quantised by {method}; use the model's floats, or GGUF")
    for key in "use_bidirectional_attention", "attn_logit_softcapping":
        if settings.get(key, False):
            raise Error(f"'{file.where}' has {key}, which is not supported")
    return kind, settings.over(_DEFAULTS[kind])


def _layer_types(kind: str, settings: Settings) -> list[str]:
    count = settings.size("num_hidden_layers", most=MOST_LAYERS)
    is_qwen = kind.startswith("qwen")
    if "sliding_window" not in settings or kind == "llama":
        return [_FULL] * count
    if kind in ("mistral", "phi3"):
        return [_SLIDING] * count
    if is_qwen and not settings.flag("use_sliding_window"):
        return [_FULL] * count
    if "layer_types" in settings:
        types = settings.typed("layer_types", list, "a list")
        if len(types) != count or any(each not in (_FULL, _SLIDING) for each in types):
            raise settings.wrong("layer_types", f"{count} of '{_FULL}' or '{_SLIDING}'")
        return types
    if is_qwen:
        first = settings.size("max_window_layers", least=0)
        return [_FULL if index < first else _SLIDING for index in range(count)]
    period = settings.size("sliding_window_pattern", 6)
    return [_SLIDING if (index + 1) % period else _FULL for index in range(count)]


def _rope(kind: str, settings: Settings, layer_type: str) -> Settings:
    """One layer's `rope_parameters`, with what older files keep beside them."""
    rope = settings.section("rope_parameters")
    rope = rope.section(layer_type) if layer_type in rope else rope
    if kind == "gemma3_text" and layer_type == _SLIDING:
        return rope.over({"rope_theta": settings.number("rope_local_base_freq", 1e4)})
    if "rope_scaling" in settings:
        newer = {key: value for key, value in rope.values.items() if key != "rope_type"}
        rope = settings.section("rope_scaling").over(newer)
    rope = rope.over({"rope_theta": settings.number("rope_theta", 1e4)})
    overrides: dict[str, Any] = {}
    if (key := "original_max_position_embeddings") in settings:
        overrides[key] = settings.size(key)
    if kind == "phi3" and rope.get("rope_type", rope.get("type", "")) in ("su", "yarn"):
        overrides["rope_type"] = "longrope"
    return Settings(overrides, rope.where).over(rope.values) if overrides else rope


def _rotary(kind: str, settings: Settings, rope: Settings, head_width: int) -> Rotary:
    share = rope.number("partial_rotary_factor", settings.number("partial_rotary_factor", 1))
    if share > 1 or (share < 1 and kind != "phi3"):
        raise Error(f"'{rope.where}' has a partial_rotary_factor of {share}, which {kind} cannot")
    return read_rotary(rope, int(head_width * share), settings.size("max_position_embeddings"))


def _context(settings: Settings, rope: Settings) -> int:
    """YaRN is turned on by an edit of the file, which leaves the old context there."""
    context = settings.size("max_position_embeddings")
    if rope.get("rope_type", rope.get("type", "")) != "yarn":
        return context
    original = rope.size("original_max_position_embeddings", context)
    return max(context, min(int(original * rope.number("factor", 1)), 2**31 - 1))


def _biases(kind: str, settings: Settings) -> frozenset[str]:
    names = ["q", "k", "v"] * (kind == "qwen2")
    if kind in ("llama", "qwen3", "gemma3_text") and settings.flag("attention_bias"):
        names += ["q", "k", "v", "o"]
    if kind == "llama" and settings.flag("mlp_bias"):
        names += ["gate", "up", "down"]
    return frozenset(f"{name}_proj" for name in names)


def read_config(file: Settings) -> Config:
    kind, settings = _text_model(file)
    is_gemma = kind == "gemma3_text"
    width, heads = settings.size("hidden_size"), settings.size("num_attention_heads")
    head_width = settings.size("head_dim", width // heads, most=MOST_HEAD_WIDTH)
    activation = "hidden_activation" if is_gemma else "hidden_act"
    if settings.text(activation, "silu") not in _ACTIVATIONS:
        raise settings.wrong(activation, f"one of {', '.join(_ACTIVATIONS)}")

    types, layers = _layer_types(kind, settings), {}
    for each in dict.fromkeys(types):
        rotary = _rotary(kind, settings, _rope(kind, settings, each), head_width)
        layers[each] = Layer(rotary, settings.size("sliding_window") if each == _SLIDING else None)
    has_cap = is_gemma and "final_logit_softcapping" in settings
    config = Config(
        architecture=kind.removesuffix("_text"),
        vocabulary=settings.size("vocab_size"),
        width=width,
        mlp_width=settings.size("intermediate_size"),
        heads=heads,
        key_heads=settings.size("num_key_value_heads", heads),
        head_width=head_width,
        context=_context(settings, _rope(kind, settings, _FULL)),
        layers=tuple(layers[each] for each in types),
        norm_epsilon=settings.number("rms_norm_eps", 1e-6),
        attention_scale=(settings.number("query_pre_attn_scalar") if is_gemma else head_width)
        ** -0.5,
        activation=_ACTIVATIONS[settings.text(activation, "silu")],
        biases=_biases(kind, settings),
        head_norms=is_gemma or kind == "qwen3",
        output_norms=is_gemma,
        embedding_scale=width**0.5 if is_gemma else 1.0,
        logit_cap=settings.number("final_logit_softcapping") if has_cap else None,
        tied=file.flag("tie_word_embeddings", settings.flag("tie_word_embeddings")),
    )
    return validated(config, file.where)
