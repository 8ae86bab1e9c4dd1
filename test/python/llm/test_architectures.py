"""Each architecture, with random weights, gives the logits of `transformers`."""

import functools
import json

import gguf
import numpy as np
import pytest
import torch
import transformers

from language_models import gguf_tensors, llama_order, write_gguf
from relax_mlir import llm
from relax_mlir.llm.hf_config import read_config
from relax_mlir.llm.settings import Settings

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 0.01,
    "pad_token_id": 0,
    "eos_token_id": 1,
}
ORIGINAL = {"original_max_position_embeddings": 16}
LLAMA3 = {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 0.5, "high_freq_factor": 2.0}
LONGROPE = {"type": "longrope", "short_factor": [1, 1.5, 2, 1], "long_factor": [2, 3, 5, 4]}
#: Each is spelled as `transformers` 4 did, and saved as today's does.
CONFIGS = {
    "llama": {
        "rope_theta": 500.0,
        "rope_scaling": LLAMA3 | ORIGINAL,
        "attention_bias": True,
        "mlp_bias": True,
    },
    "mistral": {"sliding_window": 7, "head_dim": 8},
    "qwen2": {
        "rope_scaling": {"type": "yarn", "factor": 4.0, **ORIGINAL},
        "tie_word_embeddings": True,
    },
    "qwen3": {"head_dim": 32, "rope_theta": 1e6},
    "gemma3_text": {
        "head_dim": 8,
        "query_pre_attn_scalar": 8,
        "sliding_window": 5,
        "sliding_window_pattern": 2,
        "rope_local_base_freq": 100.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        "final_logit_softcapping": 3.0,
    },
    "phi3": {"partial_rotary_factor": 0.5, "rope_scaling": LONGROPE, **ORIGINAL},
}
#: What llama.cpp's converter makes of those.
GGUF_VALUES = {
    "llama": {".rope.freq_base": 500.0},
    "mistral": {".attention.sliding_window": 7, ".attention.key_length": 8},
    "qwen2": {
        ".rope.scaling.type": "yarn",
        ".rope.scaling.factor": 4.0,
        ".rope.scaling.original_context_length": 16,
    },
    "qwen3": {".attention.key_length": 32, ".rope.freq_base": 1e6},
    "gemma3_text": {
        ".attention.key_length": 8,
        ".attention.sliding_window": 5,
        ".attention.sliding_window_pattern": 2,
        ".rope.freq_base_swa": 100.0,
        ".rope.scaling.type": "linear",
        ".rope.scaling.factor": 8.0,
        ".final_logit_softcapping": 3.0,
    },
    "phi3": {
        ".rope.dimension_count": 8,
        ".rope.scaling.original_context_length": 16,
        ".rope.scaling.attn_factor": 1.5**0.5,
        ".attention.sliding_window": 0,
    },
}
TOKENS = np.random.default_rng(0).integers(2, 96, 40).tolist()


def configured(kind, **changes):
    values = json.loads(json.dumps(SIZES | CONFIGS[kind] | changes))
    return transformers.AutoConfig.for_model(kind, **values)


def randomised(model):
    """Large enough that every norm, bias and rotation matters, and exact in every float type."""
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        # Gemma's norms add the one themselves.
        mean = "norm" in name and "gemma" not in model.config.model_type
        noise = torch.randn(parameter.shape, generator=generator) * 0.15 + mean
        parameter.data = (noise * 128).round() / 128
    return model.eval()


@functools.cache
def reference(kind):
    return randomised(transformers.AutoModelForCausalLM.from_config(configured(kind)))


def assert_matches(model, expected):
    """A prompt, a step, and then more than the windows and the short context hold."""
    sequence = model.start()
    for end in 11, 12, 39, 40:
        logits = sequence.feed(TOKENS[len(sequence.tokens) : end])
        with torch.no_grad():
            wanted = expected(torch.tensor([TOKENS[:end]])).logits[0, -1].numpy()
        assert logits.dtype == np.float32 and wanted.std() > 0.5
        # The cache rounds to float16, which has 11 bits.
        np.testing.assert_allclose(logits, wanted, atol=5e-3)


@pytest.mark.parametrize("kind", CONFIGS)
def test_safetensors(kind, tmp_path):
    dtype = {"qwen2": torch.bfloat16, "mistral": torch.float16}.get(kind, torch.float32)
    weights = {name: value.to(dtype) for name, value in reference(kind).state_dict().items()}
    if reference(kind).config.tie_word_embeddings:
        del weights["lm_head.weight"]
    shard = "100KB" if kind == "llama" else "1GB"
    reference(kind).save_pretrained(tmp_path, state_dict=weights, max_shard_size=shard)
    assert (tmp_path / "model.safetensors.index.json").exists() == (kind == "llama")
    assert_matches(llm.load(tmp_path), reference(kind))


def as_gguf(kind, model, path, formats=None):
    architecture = {"mistral": "llama", "gemma3_text": "gemma3"}.get(kind, kind)
    weights = {name: value.detach().numpy() for name, value in model.named_parameters()}
    if architecture == "llama":
        weights = llama_order(weights, model.config.head_dim)
    if architecture == "gemma3":
        weights = {name: data + ("norm" in name) for name, data in weights.items()}
    tensors = gguf_tensors(architecture, weights)
    if kind == "llama":
        plain = 500.0 ** -(np.arange(8) / 8)
        tensors["rope_freqs.weight"] = (plain / model.model.rotary_emb.inv_freq.numpy()).astype("f")
    if kind == "phi3":
        for length in "short", "long":
            tensors[f"rope_factors_{length}.weight"] = np.array(LONGROPE[f"{length}_factor"], "f")
    values = {
        ".block_count": 2,
        ".context_length": 64,
        ".embedding_length": 64,
        ".feed_forward_length": 96,
        ".attention.head_count": 4,
        ".attention.head_count_kv": 2,
        ".attention.layer_norm_rms_epsilon": 0.01,
    }
    return write_gguf(path, architecture, values | GGUF_VALUES[kind], tensors, formats)


@pytest.mark.parametrize("kind", CONFIGS)
def test_gguf(kind, tmp_path):
    formats = {"token_embd.weight": "F16", "blk.0.ffn_up.weight": "BF16"}
    path = as_gguf(kind, reference(kind), tmp_path / "model.gguf", formats)
    assert_matches(llm.load(path), reference(kind))


def test_quantised_gguf_with_fused_tensors(tmp_path):
    model = randomised(transformers.AutoModelForCausalLM.from_config(configured("phi3")))
    matrices = {name: value for name, value in model.named_parameters() if value.ndim == 2}
    kinds = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"] * 2
    formats = dict(zip(gguf_tensors("phi3", matrices), kinds, strict=True))
    path = as_gguf("phi3", model, tmp_path / "model.gguf", formats)
    for parameter, name in zip(matrices.values(), kinds, strict=True):
        kind = gguf.GGMLQuantizationType[name]
        rounded = gguf.dequantize(gguf.quantize(parameter.detach().numpy(), kind), kind)
        parameter.data = torch.from_numpy(rounded)
    assert_matches(llm.load(path, "f32"), model)

    # By default the activations are rounded too, each to 8 bits.
    expected = model(torch.tensor([TOKENS])).logits[0, -1].detach().numpy()
    error = np.linalg.norm(llm.load(path).start().feed(TOKENS) - expected)
    assert 0.002 < error / np.linalg.norm(expected) < 0.05


def test_the_text_model_of_a_gemma_that_also_sees(tmp_path):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 28, "patch_size": 14}
    text = configured("gemma3_text", query_pre_attn_scalar=20, final_logit_softcapping=None)
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=4
    )
    model = randomised(transformers.Gemma3ForConditionalGeneration(config))
    model.save_pretrained(tmp_path)
    assert_matches(llm.load(tmp_path), model)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        *((kind, {}) for kind in CONFIGS),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}),
        ("qwen2", {"use_sliding_window": False, "sliding_window": 9, "max_window_layers": 0}),
        ("phi3", {"sliding_window": 9}),
        ("mistral", {"sliding_window": None}),
    ],
)
def test_old_and_new_configs_mean_the_same(kind, changes):
    old = read_config(Settings({"model_type": kind} | SIZES | CONFIGS[kind] | changes, "old"))
    config = configured(kind, **changes)
    assert read_config(Settings(json.loads(config.to_json_string()), "new")) == old
    window = getattr(config, "sliding_window", None)
    types = getattr(config, "layer_types", None) or ["sliding_attention"] * 2
    assert [layer.window for layer in old.layers] == [
        window if each == "sliding_attention" else None for each in types
    ]


@pytest.mark.parametrize(
    "scaling",
    [
        {"rope_type": "linear", "factor": 3.0},
        {"rope_type": "dynamic", "factor": 3.0},
        LLAMA3 | {"factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
        {"rope_type": "yarn", "factor": 4.0},
        {"rope_type": "yarn", "factor": 4.0, "truncate": False, "beta_fast": 16.0},
        {"rope_type": "yarn", "factor": 4.0, "mscale": 1.0, "mscale_all_dim": 0.7},
        {"rope_type": "yarn", "factor": 4.0, "attention_factor": 0.9},
    ],
)
def test_rotary_scalings_at_real_sizes(scaling):
    if scaling["rope_type"] in ("llama3", "yarn"):
        scaling = scaling | {"original_max_position_embeddings": 8192}
    config = configured("llama", head_dim=128, max_position_embeddings=32768, rope_scaling=scaling)
    expected = transformers.models.llama.modeling_llama.LlamaRotaryEmbedding(config)
    rotary = read_config(Settings(config.to_dict(), "config")).layers[0].rotary
    np.testing.assert_allclose(rotary.frequencies, expected.inv_freq, rtol=1e-5)
    assert rotary.factor == pytest.approx(expected.attention_scaling)
