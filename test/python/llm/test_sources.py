"""Finding a model's files, and refusing those that are wrong."""

import json
import os
import random
import re
import struct

import huggingface_hub.constants
import huggingface_hub.errors
import numpy as np
import pytest
import safetensors.numpy

import relax_mlir as rx
from damage import damaged
from language_models import (
    PARROT,
    gguf_tensors,
    parrot_weights,
    write_parrot,
    write_parrot_gguf,
)
from relax_mlir import llm
from relax_mlir.llm.sources import open_source

HEAD, UP = "lm_head.weight", "model.layers.0.mlp.up_proj.weight"


def refused(source, message):
    with pytest.raises(rx.Error, match=re.escape(message)):
        llm.load(source)


def assert_parrot(source):
    opened = open_source(source)
    weights = opened.weights()
    assert weights.keys() == parrot_weights().keys()
    for name, expected in parrot_weights().items():
        np.testing.assert_array_equal(weights[name].data, expected)
    chat = opened.tokenizer().template.render([{"role": "user", "content": "é"}])
    assert chat == "<|im_start|>user\né<|stop|>\n<|im_start|>assistant\n"
    assert opened.tokenizer().ends == {257}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_windows_saved(tmp_path, encoding):
    folder = write_parrot(tmp_path / "my modèle [1]")
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "chat_template.jinja").write_text(settings.pop("chat_template"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=1))
    for path in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert_parrot(folder)


def test_gguf_of_any_name_in_a_folder_and_in_parts(tmp_path):
    assert_parrot(write_parrot_gguf(tmp_path / "é blob"))
    write_parrot_gguf(tmp_path / "m.gguf", split_max_tensors=5)
    parts = sorted(tmp_path.glob("*.gguf"))
    assert len(parts) == 3
    for source in tmp_path, parts[0], parts[2]:
        assert_parrot(source)
    refused(parts[0].rename(tmp_path / "renamed.gguf"), "is one of 3 parts")
    refused(parts[1], "00001-of-00003.gguf': No such file")
    refused(tmp_path, "give the path of the one that is meant")


def test_what_is_no_model(tmp_path):
    refused(tmp_path, "has neither a config.json nor a .gguf file")
    refused("gpt2", "there is no 'gpt2'")
    refused("models/missing.gguf", "there is no 'models/missing.gguf'")
    refused(None, "expected a path, not NoneType")
    (tmp_path / "empty.gguf").touch()
    refused(tmp_path / "empty.gguf", "is empty")
    (tmp_path / "page.gguf").write_text("<html>")
    refused(tmp_path / "page.gguf", "is not a GGUF file")
    os.mkfifo(tmp_path / "pipe")
    refused(tmp_path / "pipe", "it is not a file")
    folder = write_parrot(tmp_path / "model")
    refused(folder / "model.safetensors", "give its folder")
    with open(folder / "model.safetensors", "r+b") as file:
        file.truncate(5000)
    refused(folder, "model.safetensors")
    (folder / "model.safetensors").unlink()
    refused(folder, "there is no .safetensors file")
    for text, message in ("{", "cannot read"), ("[]", "must hold a JSON object"):
        (folder / "config.json").write_text(text)
        refused(folder, message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, "the architecture 'mamba'"),
        ({"model_type": None}, "lacks 'model_type'"),
        ({"hidden_size": "32"}, "'hidden_size' in"),
        ({"hidden_size": 64}, "has the shape [258, 32], but the model's sizes give [258, 64]"),
        ({"num_hidden_layers": 2}, "lacks the tensor 'model.layers.1."),
        ({"num_hidden_layers": 10**12}, "an integer from 1 to 1024"),
        ({"num_attention_heads": 0}, "'num_attention_heads' in"),
        ({"num_key_value_heads": 3}, "which 3 key heads do not divide"),
        ({"head_dim": 3}, "a rotary width of 3"),
        ({"rms_norm_eps": float("nan")}, "must be a positive number, not nan"),
        ({"hidden_act": "relu"}, "not 'relu'"),
        ({"rope_scaling": {"type": "mrope"}}, "the rotary scaling 'mrope'"),
        ({"rope_scaling": {"type": "linear"}}, "lacks 'rope_scaling.factor'"),
        ({"rope_scaling": 2}, "must be an object"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised by awq"),
    ],
)
def test_wrong_configs(tmp_path, changes, message):
    refused(write_parrot(tmp_path, **changes), message)


def test_any_value_in_a_config_is_understood_or_refused(tmp_path):
    folder, choose = write_parrot(tmp_path), random.Random(0)
    values = [None, True, 0, -1, 1, 2, 1.5, 1e-300, 1e37, 10**400, "yarn", [], [1] * 8, {}, [[]]]
    keys = [*PARROT, "head_dim", "layer_types", "sliding_window", "rope_theta", "text_config"]
    keys += ["partial_rotary_factor", "original_max_position_embeddings", "use_sliding_window"]
    rope = ["factor", "low_freq_factor", "high_freq_factor", "beta_fast", "mscale", "rope_theta"]
    rope += ["original_max_position_embeddings", "short_factor", "long_factor", "mscale_all_dim"]
    accepted = 0
    for _ in range(1500):
        scaling = {key: [2] * 8 if key[:4] in ("shor", "long") else 2 for key in rope}
        scaling |= {"type": choose.choice(["yarn", "llama3", "longrope", "linear"])}
        config = PARROT | {"rope_scaling": scaling}
        config["model_type"] = choose.choice(["llama", "qwen2", "gemma3_text", "phi3", "mistral"])
        for target, names in choose.choices([(config, keys), (scaling, rope)], k=2):
            target[choose.choice(names)] = choose.choice(values)
        (folder / "config.json").write_text(json.dumps(config))
        try:
            rotary = open_source(folder).config.layers[0].rotary
        except rx.Error:
            continue
        accepted += 1
        assert np.isfinite(np.array([*rotary.frequencies, rotary.factor], "float32")).all()
    assert 100 < accepted < 1400


def test_wrong_safetensors(tmp_path):
    weights = parrot_weights()
    refused(write_parrot(tmp_path, weights | {UP: weights[UP].astype("int8")}), "has the type I8")
    extra = {"model.layers.0.mlp.up_proj.bias": np.ones(32, "f")}
    refused(write_parrot(tmp_path, weights | extra), "up_proj.bias', which llama does not")
    del weights[HEAD]
    refused(write_parrot(tmp_path, weights), "lacks the tensor 'lm_head.weight'")


def test_a_head_is_tied_only_if_it_is_the_embedding(tmp_path):
    weights = parrot_weights()
    weights[HEAD] += 1
    assert not open_source(write_parrot(tmp_path, weights, tie_word_embeddings=True)).config.tied
    weights[HEAD] = weights["model.embed_tokens.weight"].copy()
    source = open_source(write_parrot(tmp_path, weights, tie_word_embeddings=True))
    assert source.config.tied and HEAD not in source.weights()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "rwkv6"}, "the architecture 'rwkv6'"),
        ({"values": {".expert_count": 8}}, "mixture of experts"),
        ({"values": {".block_count": None}}, "lacks 'llama.block_count'"),
        ({"values": {".attention.head_count": [1, 2]}}, "'llama.attention.head_count' in"),
        ({"tensors": {"blk.0.ffn_up.weight": None}}, "lacks the tensor 'blk.0.ffn_up.weight'"),
        ({"tensors": {"blk.0.ffn_up.weight": np.ones((32, 64), "f")}}, "has the shape [32, 64]"),
        (
            {
                "tensors": {"output.weight": np.zeros((258, 84), "uint8")},
                "formats": {"output.weight": "Q2_K"},
            },
            "has the type Q2_K; the supported ones are F32, F16",
        ),
    ],
)
def test_wrong_gguf(tmp_path, changes, message):
    refused(write_parrot_gguf(tmp_path / "model.gguf", **changes), message)


def test_damaged_gguf(tmp_path):
    path = write_parrot_gguf(tmp_path / "model.gguf")
    whole = path.read_bytes()
    header = len(whole) - sum(w.nbytes for w in gguf_tensors("llama", parrot_weights()).values())
    for length in [*range(4, header, 37), header, len(whole) - 1]:
        path.write_bytes(whole[:length])
        refused(path, "is damaged or truncated")
    tokens = whole.index(b"ggml.tokens") + 19
    for at in 8, 16, 24, tokens, tokens + 8:
        for count in 2**21, 2**63 - 1, 2**64 - 1:
            path.write_bytes(whole[:at] + struct.pack("<Q", count) + whole[at + 8 :])
            refused(path, "is damaged or truncated")
    for version, message in (b"\1\0\0\0", "version 1 of GGUF"), (b"\0\0\0\3", "big-endian"):
        path.write_bytes(b"GGUF" + version + whole[8:])
        refused(path, message)

    choose, accepted = random.Random(0), 0
    for _ in range(400):
        path.write_bytes(damaged(whole[:header], choose) + whole[header:])
        try:
            source = open_source(path)
            source.weights()
            source.tokenizer().encode_chat([{"role": "user", "content": "Hi"}])
            accepted += 1
        except rx.Error:
            pass
    assert 0 < accepted < 200


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that stands for the repository "a/b", and the list of what was asked of it."""
    remote, cache, asked = write_parrot(tmp_path / "remote"), tmp_path / "cache", []

    def download(name, file, revision):
        asked.append(file)
        if name != "a/b":
            raise OSError("404: no such repository")
        assert revision in (None, "1" * 40)
        root = cache / "models--a--b"
        is_there = (remote / file).exists()
        path = root / ("snapshots" if is_there else ".no_exist") / ("1" * 40) / file
        for folder in path.parent, root / "refs", root / "snapshots":
            folder.mkdir(parents=True, exist_ok=True)
        (root / "refs" / "main").write_text("1" * 40)
        path.write_bytes((remote / file).read_bytes() if is_there else b"")
        if not is_there:
            raise huggingface_hub.errors.EntryNotFoundError(file)
        return str(path)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    return remote, asked


def test_the_hub_is_asked_once_for_shards(hub):
    remote, asked = hub
    (remote / "model.safetensors").unlink()
    shards = {name: f"{index % 2}.safetensors" for index, name in enumerate(parrot_weights())}
    for shard in set(shards.values()):
        part = {name: data for name, data in parrot_weights().items() if shards[name] == shard}
        safetensors.numpy.save_file(part, remote / shard)
    (remote / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert_parrot("a/b")
    assert "1.safetensors" in asked
    asked.clear()
    assert_parrot("a/b")
    assert asked == []


def test_gguf_and_mistakes_on_the_hub(hub):
    remote, asked = hub
    (remote / "q4").mkdir()
    write_parrot_gguf(remote / "q4" / "m.gguf")
    assert_parrot("a/b/q4/m.gguf")
    refused("a/b/other.gguf", "the hub has no 'other.gguf' in 'a/b'")
    refused("a/c", "'a/c' is no folder here, and the hub did not give its 'config.json': 404")
    write_parrot(remote, model_type="mamba")
    refused("a/b", "the architecture 'mamba'")
    assert "model.safetensors" not in asked
