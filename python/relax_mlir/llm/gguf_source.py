"""A model in GGUF, with the meanings that llama.cpp gives to its keys and tensors."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Error
from .config import MOST_HEAD_WIDTH, MOST_LAYERS, Config, Layer, Rotary, validated
from .gguf_file import GgufFile
from .gguf_tokenizer import read_tokenizer
from .rotary import read_rotary
from .settings import Settings
from .tokenizer import Tokenizer
from .weights import Stored, Weights, checked, gathered

#: Mistral's files say "llama".
_ARCHITECTURES = ("llama", "qwen2", "qwen3", "gemma3", "phi3")
_PROJECTIONS = {
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "o_proj": "attn_output",
    "gate_proj": "ffn_gate",
    "up_proj": "ffn_up",
    "down_proj": "ffn_down",
}
_STEMS = {
    **_PROJECTIONS,
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
    "q_norm": "attn_q_norm",
    "k_norm": "attn_k_norm",
}
#: Each key under "rope.scaling.", by its name in a config.json.
_SCALING_KEYS = {"beta_fast": "yarn_beta_fast", "beta_slow": "yarn_beta_slow", "factor": "factor"}
#: Gemma 3 of this depth, the 27B, scales its scores by `width / heads`. The file does not say so.
_LARGE_GEMMA_LAYERS = 62


def parts_of(name: str) -> list[str]:
    """The names of all the files of a model that is split, or else this one."""
    if not (match := re.fullmatch(r"(.*)-\d{5}-of-(0\d{4})\.gguf", name)):
        return [name]
    count = max(int(match[2]), 1)
    return [f"{match[1]}-{index + 1:05}-of-{match[2]}.gguf" for index in range(count)]


class GgufSource:
    def __init__(self, path: Path) -> None:
        paths = [path.with_name(name) for name in parts_of(path.name)]
        parts = [GgufFile(each) for each in paths]
        self.files, self._settings = [part.file for part in parts], parts[0].settings
        self._architecture = architecture = self._settings.text("general.architecture")
        if architecture not in _ARCHITECTURES:
            known = ", ".join(_ARCHITECTURES)
            raise Error(
                f"'{path}' has the architecture '{architecture}'; the supported ones are {known}"
            )
        if (count := self._settings.size("split.count", 1, least=0)) > len(parts):
            raise Error(f"'{path}' is one of {count} parts, which must keep their names")
        self._path, self._model = path, self._settings.under(f"{architecture}.")
        if self._model.size("expert_count", 0, least=0):
            raise Error(f"'{path}' is a mixture of experts, which is not supported")
        if not self._model.flag("attention.causal", True):
            raise Error(f"'{path}' has attention that is not causal, which is not supported")
        self._tensors: dict[str, Stored] = {}
        for part in parts:
            self._tensors |= part.tensors()
        self.config = validated(self._config(), path)

    def _factors(self, name: str, count: int) -> list[float]:
        stored = checked(self._tensors.get(name), name, (count,), self._path)
        return Settings({name: stored.data.tolist()}, self._path).numbers(name, count)

    def _rotary(self, width: int, context: int) -> Rotary:
        model, scaling = self._model, self._model.under("rope.scaling.")
        is_gemma = self._architecture == "gemma3"
        rope: dict[str, Any] = {
            "rope_type": scaling.text("type", "linear").replace("none", "default"),
            "rope_theta": model.number("rope.freq_base", 1e6 if is_gemma else 1e4),
            "original_max_position_embeddings": scaling.size("original_context_length", context),
            "factor": model.number("rope.scale_linear", 1),
            "truncate": scaling.flag("yarn_truncate", True),
        }
        rope |= {ours: scaling.number(key) for ours, key in _SCALING_KEYS.items() if key in scaling}
        if "yarn_attn_factor" in scaling:
            rope["attention_factor"] = scaling.number("yarn_attn_factor")
        if "rope_factors_long.weight" in self._tensors:
            rope |= {"rope_type": "longrope", "attention_factor": 1}
            for kind in "short", "long":
                rope[f"{kind}_factor"] = self._factors(f"rope_factors_{kind}.weight", width // 2)
        rotary = read_rotary(Settings(rope, self._path), width, context)
        if "rope_freqs.weight" in self._tensors:
            slowed = np.divide(rotary.frequencies, self._factors("rope_freqs.weight", width // 2))
            rotary = replace(rotary, frequencies=tuple(slowed.tolist()))
        return replace(rotary, factor=rotary.factor * scaling.number("attn_factor", 1))

    def _layers(self, head_width: int, context: int) -> tuple[Layer, ...]:
        model = self._model
        count = model.size("block_count", most=MOST_LAYERS)
        width = model.size("rope.dimension_count", head_width, most=head_width)
        full = Layer(self._rotary(width, context))
        window = model.size("attention.sliding_window", 0, least=0)
        if not window or self._architecture.startswith("qwen"):
            return (full,) * count
        if self._architecture != "gemma3":
            return (replace(full, window=window),) * count
        rope = Settings({"rope_theta": model.number("rope.freq_base_swa", 1e4)}, self._path)
        sliding, key = Layer(read_rotary(rope, width, context), window), "sliding_window_pattern"
        attention = model.under("attention.")
        if not isinstance(pattern := attention.get(key, 6), np.ndarray):
            pattern = np.arange(1, count + 1) % attention.size(key, 6)
        elif len(pattern) != count:
            raise attention.wrong(key, f"a period, or {count} flags")
        return tuple(sliding if slides else full for slides in pattern)

    def _config(self) -> Config:
        model, is_gemma = self._model, self._architecture == "gemma3"
        width, heads = model.size("embedding_length"), model.size("attention.head_count")
        head_width = model.size("attention.key_length", width // heads, most=MOST_HEAD_WIDTH)
        layers = self._layers(head_width, context := model.size("context_length"))
        scaled = width / heads if is_gemma and len(layers) == _LARGE_GEMMA_LAYERS else head_width
        if (embedding := self._tensors.get("token_embd.weight")) is None:
            raise Error(f"'{self._path}' lacks the tensor 'token_embd.weight'")
        has_cap = is_gemma and model.values.get("final_logit_softcapping") not in (None, 0)
        return Config(
            architecture=self._architecture,
            vocabulary=embedding.shape[0],
            width=width,
            mlp_width=model.size("feed_forward_length"),
            heads=heads,
            key_heads=model.size("attention.head_count_kv", heads),
            head_width=head_width,
            context=context,
            layers=layers,
            norm_epsilon=model.number("attention.layer_norm_rms_epsilon"),
            attention_scale=model.number("attention.scale", scaled**-0.5),
            activation="gelu_tanh" if is_gemma else "silu",
            # Llama's rows were put in that order when the file was made.
            interleaved=self._architecture == "llama",
            biases=frozenset(
                name for name in _PROJECTIONS if f"blk.0.{self._stem(name)}.bias" in self._tensors
            ),
            head_norms=self._architecture in ("qwen3", "gemma3"),
            output_norms=is_gemma,
            embedding_scale=width**0.5 if is_gemma else 1.0,
            logit_cap=model.number("final_logit_softcapping") if has_cap else None,
            tied="output.weight" not in self._tensors,
        )

    def _stem(self, stem: str) -> str:
        if stem in ("q_proj", "k_proj", "v_proj") and "blk.0.attn_qkv.weight" in self._tensors:
            return "attn_qkv"
        if stem == "gate_proj" and self._architecture == "phi3":
            return "ffn_gate" if "blk.0.ffn_gate.weight" in self._tensors else "ffn_up"
        if stem == "post_attention_layernorm" and self._architecture == "gemma3":
            return "post_attention_norm"
        return _STEMS[stem]

    def weights(self) -> Weights:
        names = {}
        for name in self.config.shapes():
            *owners, stem, kind = name.split(".")
            layer = f"blk.{owners[2]}." if "layers" in owners else ""
            names[name] = f"{layer}{self._stem(stem)}.{kind}"
        tensors = {k: v for k, v in self._tensors.items() if not k.startswith("rope_f")}
        return gathered(self.config, tensors, names, self._path)

    def tokenizer(self) -> Tokenizer:
        return read_tokenizer(self._settings.under("tokenizer."), self._architecture)
