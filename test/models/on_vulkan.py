"""Published models on Vulkan against the CPU: `make test-vulkan`."""

import sys
from pathlib import Path

import numpy as np

import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx

_ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(_ROOT / "tools" / "bench"))

from model import minilm_inputs, minilm_path  # noqa: E402

from vulkan_support import compiled, validated  # noqa: E402, F401


def compare(exe, reference, *args, **kwargs):
    error = np.abs(exe(*args, **kwargs) - reference(*args, **kwargs)).max()
    print(f"largest difference {error:.1e}; {rx.vulkan.last_call(exe)}")
    assert error < 1e-3
    return rx.vulkan.last_call(exe)


def test_minilm():
    mod = from_onnx(minilm_path())
    exe, reference = compiled(mod), rx.compile(mod)
    for batch, length in (1, 7), (3, 40):
        traffic = compare(exe, reference, **minilm_inputs(batch, length))
        assert (traffic.uploads, traffic.downloads) == (3, 1)
    assert traffic.weight_bytes == 0


def test_minilm_on_both_devices():
    mod = from_onnx(minilm_path())
    exe = compiled(rx.place(mod, {"/encoder/layer.[345]/*": "vulkan", "/*": "cpu"}), "cpu")
    traffic = compare(exe, rx.compile(mod), **minilm_inputs(2, 16))
    hidden, mask = 2 * 16 * 384 * 4, 2 * 16 * 4
    assert traffic[3:7] == (2, hidden + mask, 1, hidden)


def test_resnet():
    from workloads import WORKLOADS

    mod = from_onnx(WORKLOADS["resnet-50"][0].path())
    exe, reference = compiled(mod), rx.compile(mod)
    for batch in 1, 2:
        images = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), "float32")
        traffic = compare(exe, reference, images)
        assert (traffic.uploads, traffic.downloads) == (1, 1)


def test_a_language_model():
    name, prompt = "HuggingFaceTB/SmolLM2-135M-Instruct", "The capital of France is"
    texts = ["".join(rx.llm.load(name, target=t).generate(prompt, 12)) for t in ("vulkan", "cpu")]
    assert texts[0] == texts[1] and "Paris" in texts[0]
