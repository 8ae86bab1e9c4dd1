"""Published models against their own framework, for `make test-models`. It downloads 1.6 GB."""

import functools
import importlib.util
import json

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from test_minilm import tokens
from zoo import MODELS

import relax_mlir as rx
from language_models import gguf_tensors, llama_order, write_gguf
from relax_mlir import llm
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.frontend.torch import from_exported_program

IMPORTERS = {
    "onnx": lambda model: from_onnx(model.path(".onnx")),
    "torch": lambda model: from_exported_program(torch.export.load(model.path(".pt2"))),
}
PROMPT = "translate English to German: The house by the old river is wonderful, and"
NEW_TOKENS = 16


def greedy(model, **inputs):
    """By the plain decoding loop, without the rules that a model's own settings add."""
    settings = transformers.GenerationConfig(
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        eos_token_id=model.config.eos_token_id,
        pad_token_id=model.config.eos_token_id,
        decoder_start_token_id=getattr(model.config, "decoder_start_token_id", None),
    )
    model.generation_config = settings
    return transformers.GenerationMixin.generate(model, **inputs)[0].tolist()


def assert_generates(step, expected, given):
    """`step` gives the logits for all the tokens so far."""
    found = expected[:given]
    while len(found) < len(expected):
        found.append(int(step(np.array([found]))[0, -1].argmax()))
    assert found == expected and len(found) > given + 1


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize("name", MODELS)
def test_one_compilation_matches_pytorch_at_several_shapes(name, importer):
    torch.manual_seed(0)
    model = MODELS[name]
    exe, module = rx.compile(IMPORTERS[importer](model)), model.load()
    for batch, length in ((1, 1), (3, 21)):
        inputs = model.inputs(batch, length)
        with torch.no_grad():
            np.testing.assert_allclose(exe(*inputs), module(*inputs), rtol=1e-4, atol=1e-3)

    if "input_ids" in model.axes:
        ids = transformers.AutoTokenizer.from_pretrained(model.name)(PROMPT, return_tensors="pt")
        expected = greedy(module.model, **ids)
        if "decoder_input_ids" in model.axes:
            assert_generates(functools.partial(exe, ids.input_ids, ids.attention_mask), expected, 1)
        else:
            assert_generates(lambda x: exe(x, np.ones_like(x)), expected, ids.input_ids.shape[1])
    elif "input_features" in model.axes:
        features = model.inputs(1, 1)[0]
        expected = greedy(module.model, input_features=features)
        assert_generates(functools.partial(exe, features), expected, 1)


def test_quantized_minilm():
    """A float that differs in its last digit may round to another 8-bit step, and that spreads.

    It sets ONNX Runtime's own optimization levels apart too. So short inputs, where it is rare,
    must mostly agree to the last digits, and all must be closer than the unquantized model is.
    """
    paths = [
        hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
        for name in ("model_quantized", "model")
    ]
    exe, sessions = rx.compile(from_onnx(paths[0])), list(map(onnxruntime.InferenceSession, paths))
    agreements = 0
    for shape in [*((1, length) for length in range(1, 11)), (3, 37), (2, 128)]:
        inputs = tokens(*shape)
        ours, [theirs], [unquantized] = exe(**inputs), *(s.run(None, inputs) for s in sessions)
        assert abs(ours - theirs).mean() < abs(unquantized - theirs).mean()
        agreements += np.allclose(ours, theirs, rtol=0, atol=1e-5)
    assert agreements >= 7


def test_the_example_generates_what_transformers_does(root):
    location = importlib.util.spec_from_file_location("generate", root / "examples" / "generate.py")
    example = importlib.util.module_from_spec(location)
    location.loader.exec_module(example)
    generator = example.Generator()
    model = transformers.AutoModelForCausalLM.from_pretrained(example.MODEL, dtype=torch.float32)
    for question in ("Why is the sky blue?", "Name three prime numbers."):
        prompt = generator.tokenizer.encode(example.CHAT.format(question)).ids
        ours = list(generator.tokens(prompt, NEW_TOKENS))
        assert prompt + ours == greedy(model, input_ids=torch.tensor([prompt]))


def smol_as_gguf(model, tokenizer, template, path):
    config, contents = model.config, json.loads(tokenizer.to_str())
    vocabulary, special = contents["model"]["vocab"], len(contents["added_tokens"])
    values = {
        ".block_count": config.num_hidden_layers,
        ".context_length": config.max_position_embeddings,
        ".embedding_length": config.hidden_size,
        ".feed_forward_length": config.intermediate_size,
        ".attention.head_count": config.num_attention_heads,
        ".attention.head_count_kv": config.num_key_value_heads,
        ".attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        ".rope.freq_base": float(config.rope_parameters["rope_theta"]),
        "tokenizer.chat_template": template,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": sorted(vocabulary, key=vocabulary.get),
        "tokenizer.ggml.token_type": [3] * special + [1] * (len(vocabulary) - special),
        "tokenizer.ggml.merges": [" ".join(pair) for pair in contents["model"]["merges"]],
    }
    weights = {name: value.detach().numpy() for name, value in model.named_parameters()}
    tensors = gguf_tensors("llama", llama_order(weights, config.head_dim))
    formats = {name: "BF16" for name, data in tensors.items() if data.ndim == 2}
    return write_gguf(path, "llama", values, tensors, formats)


@pytest.mark.parametrize("form", ["name", "gguf"])
def test_a_language_model_converses_as_transformers_does(form, root, tmp_path):
    source = "HuggingFaceTB/SmolLM2-135M-Instruct"
    expected = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    # `AutoTokenizer` would put GPT-2's pre-tokenizer in the place of the file's own.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(source)
    if form == "gguf":
        backend, template = tokenizer.backend_tokenizer, tokenizer.chat_template
        source = smol_as_gguf(expected, backend, template, tmp_path / "model.gguf")
    model, messages = llm.load(source), []
    text = (root / "README.md").read_text() + " naïve 日本語 🙂  12345\r\n"
    assert model.encode(text) == tokenizer.encode(text)
    for question in ("Name three prime numbers.", "Say thank you in Japanese."):
        messages.append({"role": "user", "content": question})
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        new = greedy(expected, input_ids=torch.tensor([ids]))[len(ids) :]
        answer = "".join(model.generate(messages, NEW_TOKENS))
        assert answer == tokenizer.decode(new, skip_special_tokens=True)
        messages.append({"role": "assistant", "content": answer})
