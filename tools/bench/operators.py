"""Single operators at awkward sizes, a tiny call, and a static build beside a dynamic one."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import engines
import machine
import numpy as np
import onnx
from model import minilm_inputs, minilm_path
from timing import median_seconds

import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx

rng = np.random.default_rng(0)


def compare(kind: str, shape: list[int], *weights: list[int], **attributes: Any) -> None:
    """The first size is dynamic."""
    arrays = {f"w{i}": rng.standard_normal(w, np.float32) for i, w in enumerate(weights)}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(kind, ["x", *arrays], ["y"], **attributes)],
        kind,
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", *shape[1:]])],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * len(shape))],
        [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 20)]
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory, "model.onnx"))
        onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
        runs = engines.relax_mlir(path, 1), engines.onnx_runtime(path, 1)
    inputs = [rng.standard_normal(shape, np.float32)]
    expected = runs[1](inputs)
    np.testing.assert_allclose(runs[0](inputs), expected, atol=1e-4 * np.abs(expected).max())
    ours, theirs = median_seconds([partial(run, inputs) for run in runs], 3, 0.1)
    flops = 2 * expected.size * shape[-1] / ours if kind == "MatMul" else 0
    share = f"{flops / machine.peak_flops(1):.0%}" if flops else ""
    label = " ".join([kind, *("x".join(map(str, sizes)) for sizes in (shape, *weights[:1]))])
    print(f"| {label} | {ours * 1e6:.1f} | {theirs * 1e6:.1f} | {theirs / ours:.2f}x | {share} |")


print("| One thread | us | ONNX Runtime | Speed | Of FMA peak |")
compare("MatMul", [1024, 1024], [1024, 1024])
compare("MatMul", [2048, 2048], [2048, 2048])
compare("MatMul", [127, 509], [509, 1021])
compare("MatMul", [7, 769], [769, 65])
compare("Softmax", [197, 197])
compare("LayerNormalization", [131, 771], [771], [771])
compare("Conv", [1, 48, 37, 53], [56, 48, 3, 3], pads=[1] * 4)
compare("Conv", [1, 72, 29, 29], [72, 1, 5, 5], pads=[2] * 4, group=72)
compare("Relu", [1, 4])

dynamic = from_onnx(minilm_path())
static = rx.relax.transform.BindSymbolicVars({"batch_size": 1, "sequence_length": 128})(dynamic)
calls = [partial(rx.compile(m, threads=1), **minilm_inputs(1, 128)) for m in (dynamic, static)]
any_shape, one_shape = median_seconds(calls, rounds=9, round_seconds=0.1)
print(f"MiniLM 1x128: the dynamic build takes {any_shape / one_shape:.3f}x a static one's time")
