"""all-MiniLM-L6-v2, as published, against ONNX Runtime. The first run downloads 90 MB."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import relax_mlir as rx
from relax_mlir import relax
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.relax.analysis import count_ops

VOCABULARY = 30522


@pytest.fixture(scope="module")
def path():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="module")
def mod(path):
    return from_onnx(path)


@pytest.fixture(scope="module")
def exe(mod):
    return rx.compile(mod)


@pytest.fixture(scope="module")
def session(path):
    return onnxruntime.InferenceSession(path)


def tokens(batch, length):
    """Every row but the first is padded."""
    random = np.random.default_rng([batch, length])
    lengths = [length, *random.integers(1, length + 1, batch - 1)]
    mask = (np.arange(length) < np.array(lengths)[:, None]).astype(np.int64)
    ids = random.integers(VOCABULARY, size=mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def assert_matches(exe, session, inputs):
    np.testing.assert_allclose(exe(**inputs), session.run(None, inputs)[0], rtol=0, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 16), (3, 37), (8, 128), (1, 512)])
def test_one_compilation_serves_every_shape(exe, session, shape):
    assert_matches(exe, session, tokens(*shape))


def test_plain_loops(mod, session):
    assert_matches(rx.compile(mod, schedule=False), session, tokens(2, 9))


def test_sizes_stay_symbolic(mod):
    info = mod["main"].struct_info
    assert info.ret.shape == [*info.params[0].shape, 384]
    assert "?" not in str(mod)


def test_bad_inputs_are_errors(exe):
    inputs = tokens(1, 4)
    with pytest.raises(rx.Error, match=rf"word_embeddings.*{VOCABULARY}"):
        exe(**inputs | {"input_ids": np.full((1, 4), VOCABULARY)})
    with pytest.raises(rx.Error, match="attention_mask"):
        exe(**inputs | {"attention_mask": np.ones((1, 5), np.int64)})
    with pytest.raises(rx.Error, match="513"):
        exe(**tokens(1, 513))


def test_split_over_two_devices(mod, session):
    placed = rx.place(mod, {"/encoder/layer.[3-5]/*": "cpu:1", "/*": "cpu:0"})
    # Only the hidden state after layer 2 and the attention mask cross, each once.
    assert count_ops(relax.transform.RealizeVDevice()(placed))["relax.to_vdevice"] == 2
    exe = rx.compile(placed)
    assert_matches(exe, session, tokens(3, 37))
    assert exe.last_call.device_copies == 2


@pytest.mark.parametrize(
    ("placement", "copies"),
    [
        # Weights alone: that layer's product and its residual cross, and then the mask.
        ({"encoder.layer.0.*": "cpu:0", "encoder.layer.3.output.dense.bias": "cpu:1"}, 3),
        # Within one attention: its input goes over for the keys, and the keys come back.
        ({"/encoder/layer.0/attention/self/key/*": "cpu:1", "/encoder/layer.0/*": "cpu:0"}, 2),
    ],
)
def test_ops_that_no_pattern_names_follow_their_operands(mod, session, placement, copies):
    exe = rx.compile(rx.place(mod, placement))
    assert_matches(exe, session, tokens(2, 9))
    assert exe.last_call.device_copies == copies


def test_the_c_example_needs_only_the_c_library(root, exe, session, tmp_path):
    exe.save(tmp_path / "minilm.so")
    program = tmp_path / "embed"
    command = [os.environ["CC"], root / "examples" / "c" / "embed.c", "-o", program]
    command += ["-I.", "-L.", "-l:minilm.so", "-lm", "-Wl,--allow-shlib-undefined"]
    subprocess.run(command, cwd=tmp_path, check=True)
    subprocess.run(["patchelf", "--set-rpath", "$ORIGIN", program], check=True)

    inputs = tokens(1, 20)
    ids = [str(token) for token in inputs["input_ids"][0]]
    ran = subprocess.run([program, *ids], env={"LD_DEBUG": "files"}, capture_output=True, text=True)
    loaded = {
        line.split("file=")[1].split()[0] for line in ran.stderr.split("\n") if "file=" in line
    }
    assert {os.path.basename(name).split(".")[0] for name in loaded} <= {
        *("minilm", "libc", "libm", "libdl", "libpthread")
    }
    for states, tolerance in [(exe(**inputs), 1e-8), (session.run(None, inputs)[0], 1e-5)]:
        total = states[0].sum(0, np.float64)
        expected = total / np.linalg.norm(total)
        np.testing.assert_allclose(np.array(ran.stdout.split(), float), expected, atol=tolerance)


def test_the_example_ranks_sentences(root):
    sentences = ["Stocks fell sharply on Monday.", "A puppy is playing outside."]
    command = [
        sys.executable,
        root / "examples" / "embed.py",
        "A dog runs in the park.",
        *sentences,
    ]
    ranking = subprocess.check_output(command, text=True).splitlines()[1:]
    assert [line.split(maxsplit=1)[1] for line in ranking] == sentences[::-1]
