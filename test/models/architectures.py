"""Small architectures with random weights under `torch.compile`, each against eager mode.

Each runs at changing sizes and takes a training step, and some generate. Nothing falls back.
"""

import copy
from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

# PyPI's torchvision has its operators built for CUDA, and cannot be imported unless these exist.
for missing in "nms", "qnms":
    torch.library.define(f"torchvision::{missing}", "(Tensor a, Tensor b, float c) -> Tensor")

import timm  # noqa: E402
import torchvision  # noqa: E402
import transformers as tf  # noqa: E402

STRICT = {"fallback": False}


class Architecture(NamedTuple):
    build: Callable
    #: From a batch size and a small step of growth to the positional and the named arguments.
    inputs: Callable


def tokens(batch, growth):
    ids = torch.randint(3, 90, (batch, 9 + 3 * growth))
    mask = torch.ones_like(ids)
    mask[1:, -2:] = 0
    return (), {"input_ids": ids, "attention_mask": mask}


def decoding(inputs):
    def both(batch, growth):
        args, named = inputs(batch, growth)
        return args, named | {"decoder_input_ids": torch.randint(3, 90, (batch, 4 + growth))}

    return both


def images(side, step=0):
    return lambda batch, growth: ((torch.randn(batch, 3, *[side + step * growth] * 2),), {})


def signals(*shape, step=0):
    return lambda batch, growth: ((torch.randn(batch, *shape[:-1], shape[-1] + step * growth),), {})


def tokens_and_images(batch, growth):
    return (), tokens(batch, growth)[1] | {"pixel_values": torch.randn(batch, 3, 32, 32)}


def hub(name, kind, inputs=tokens, **sizes):
    config = getattr(tf, f"{name}Config")
    return Architecture(lambda: getattr(tf, name + kind)(config(**sizes)), inputs)


SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
SMALL["num_attention_heads"] = 4
WORDS = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TEXT = SMALL | WORDS
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
IMAGE = SMALL | {"image_size": 32, "patch_size": 8}
HALVES = {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 64}.items()
} | {"d_model": 32, "decoder_start_token_id": 1, **WORDS}
WAVES = {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3), "layerdrop": 0.0}
WAVES |= {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2, "mask_time_prob": 0.0}


def decoder(name, **sizes):
    return hub(name, "ForCausalLM", **sizes)


def from_timm(name, inputs=images(64, 32), **sizes):  # noqa: B008
    return Architecture(lambda: timm.create_model(name, num_classes=10, **sizes), inputs)


def from_torchvision(name, **sizes):
    return Architecture(lambda: torchvision.models.get_model(name, **sizes), images(64, 32))


GENERATORS = {
    "gpt2": hub("GPT2", "LMHeadModel", n_embd=32, n_layer=2, n_head=4, **WORDS),
    "llama": decoder("Llama", **GROUPED),
    "mistral": decoder("Mistral", **GROUPED, sliding_window=12),
    "qwen3": decoder("Qwen3", **GROUPED),
    "gemma2": decoder("Gemma2", **GROUPED, sliding_window=12),
    "phi3": decoder("Phi3", **TEXT),
    "gpt-neox": decoder("GPTNeoX", **TEXT),
    "mixtral": decoder("Mixtral", **GROUPED, num_local_experts=4),
    "t5": hub(
        "T5",
        "ForConditionalGeneration",
        decoding(tokens),
        **{"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4},
        **WORDS | {"decoder_start_token_id": 0},
    ),
    "bart": hub("Bart", "ForConditionalGeneration", decoding(tokens), **HALVES),
    "whisper": hub(
        "Whisper",
        "ForConditionalGeneration",
        decoding(signals(16, 40)),
        **HALVES | {"num_mel_bins": 16, "max_source_positions": 20, "begin_suppress_tokens": None},
    ),
}
ARCHITECTURES = GENERATORS | {
    "bert": hub("Bert", "ForMaskedLM", **TEXT),
    "roberta": hub("Roberta", "Model", **TEXT),
    "albert": hub("Albert", "Model", **TEXT, embedding_size=16),
    "deberta-v2": hub(
        "DebertaV2", "Model", **TEXT, relative_attention=True, pos_att_type=["p2c", "c2p"]
    ),
    "modernbert": hub(
        "ModernBert", "Model", **TEXT, local_attention=8, cls_token_id=1, sep_token_id=2
    ),
    "mpnet": hub("MPNet", "Model", **TEXT),
    "vit": hub("ViT", "Model", images(32), **IMAGE),
    "swin": hub(
        "Swin",
        "Model",
        images(32),
        **{"image_size": 32, "embed_dim": 16, "depths": [2, 1], "num_heads": [2, 2]},
        window_size=4,
    ),
    "convnext": hub(
        "ConvNext", "Model", images(32, 8), num_stages=2, hidden_sizes=[16, 32], depths=[1, 1]
    ),
    "segformer": hub(
        "Segformer",
        "ForSemanticSegmentation",
        images(64, 32),
        **{"depths": [1] * 4, "hidden_sizes": [8, 16, 20, 32], "decoder_hidden_size": 16},
    ),
    "clip": hub("CLIP", "Model", tokens_and_images, text_config=TEXT, vision_config=IMAGE),
    "wav2vec2": hub("Wav2Vec2", "ForCTC", signals(400, step=90), **TEXT, **WAVES),
    "ast": hub("AST", "Model", signals(46, 26), **SMALL, max_length=46, num_mel_bins=26),
    "hifigan": Architecture(
        lambda: tf.SpeechT5HifiGan(
            tf.SpeechT5HifiGanConfig(
                model_in_dim=8,
                upsample_initial_channel=32,
                upsample_rates=[4, 2],
                upsample_kernel_sizes=[8, 4],
                resblock_kernel_sizes=[3],
                resblock_dilation_sizes=[[1, 3]],
                initializer_range=0.1,
            )
        ),
        lambda batch, growth: ((torch.randn(batch, 10 + growth, 8),), {}),
    ),
    "efficientnet": from_timm("test_efficientnet"),
    "nfnet": from_timm("test_nfnet"),
    "byobnet": from_timm("test_byobnet"),
    "mambaout": from_timm("test_mambaout"),
    "resnet-18": from_torchvision("resnet18"),
    "squeezenet": from_torchvision("squeezenet1_1"),
    "densenet": Architecture(
        lambda: torchvision.models.DenseNet(8, (2, 2), 16, num_classes=10), images(32, 16)
    ),
    "shufflenet": Architecture(
        lambda: torchvision.models.ShuffleNetV2([2, 1, 1], [8, 16, 32, 64, 64], 10), images(64, 32)
    ),
}


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)
    torch.compiler.reset()


def floats(results):
    """Not those of a cache, which is no tree."""
    leaves = tree_leaves(results)
    return [x for x in leaves if isinstance(x, torch.Tensor) and x.is_floating_point()]


def assert_near(ours, theirs):
    """Within a share of the largest element, since sums cancel."""
    assert len(ours) == len(theirs) > 0
    scale = max(x.abs().max().item() for x in theirs)
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4 * scale)


def without_chance(model):
    """In training mode only where that draws nothing, since our random numbers are others."""
    for module in model.eval().modules():
        module.training = isinstance(module, torch.nn.modules.batchnorm._BatchNorm)
    return model


@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_forward(name):
    build, inputs = ARCHITECTURES[name]
    model = build().eval()
    compiled = torch.compile(model, backend="relax", options=STRICT | {"freeze": True})
    for growth, batch in enumerate([2, 3, 4]):
        args, named = inputs(batch, growth)
        assert_near(floats(compiled(*args, **named)), floats(model(*args, **named)))


@pytest.mark.parametrize("cache", [None, "static"])
@pytest.mark.parametrize("name", GENERATORS)
def test_generate(name, cache):
    build, inputs = GENERATORS[name]
    model = build().eval()
    compiled = copy.deepcopy(model)
    compiled.forward = torch.compile(compiled.forward, backend="relax", options=STRICT)
    args, named = inputs(2, 0)
    named.pop("decoder_input_ids", None)
    if "attention_mask" in named:
        named["attention_mask"] = named["attention_mask"].flip(1)
    named |= {"min_new_tokens": 6, "max_new_tokens": 6, "cache_implementation": cache}
    named |= {"do_sample": False, "return_dict_in_generate": True, "output_logits": True}
    ours, theirs = (each.generate(*args, **named) for each in (compiled, model))
    assert_near(ours.logits, theirs.logits)
    assert ours.sequences.tolist() == theirs.sequences.tolist()


def backpropagate(model, args, named):
    """From every result, since AOTAutograd gives zeros where eager mode gives no gradient."""
    generator = torch.Generator().manual_seed(0)
    results = floats(model(*args, **named))
    sum((x * torch.randn(x.shape, generator=generator)).sum() for x in results).backward()


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_training_step(name):
    build, inputs = ARCHITECTURES[name]
    theirs = without_chance(build())
    ours = copy.deepcopy(theirs)
    inputs = exact = inputs(4, 0)
    # Rounding may switch a ReLU, which moves all gradients before it, and does so in eager mode.
    if any(isinstance(module, torch.nn.ReLU) for module in theirs.modules()):
        theirs.double()
        exact = tree_map(lambda x: x.double() if x.is_floating_point() else x, inputs)
    backpropagate(torch.compile(ours, backend="relax", options=STRICT), *inputs)
    backpropagate(theirs, *exact)
    theirs.float()
    assert_near(*([x.grad for x in m.parameters() if x.grad is not None] for m in (ours, theirs)))
    for model in ours, theirs:
        torch.optim.SGD(model.parameters(), 1e-3).step()
    assert_near(*(floats(model.state_dict()) for model in (ours, theirs)))
