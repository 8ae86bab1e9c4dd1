"""Users of ONNX Runtime switch by changing an import."""

import subprocess
import sys

import onnx.parser
import onnxruntime
import pytest

import relax_mlir as rx
from building import assert_same, normal
from relax_mlir.frontend.onnx import InferenceSession

MODEL = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18]>
    g (float[n, 2] x, double[?] y) => (float[n, 2] z, int64[1] size) <float[2] w = {1, 2}> {
        z = Sub(x, w)
        size = Shape(y)
    }""").SerializeToString()
FEED = {"y": normal(5, dtype="float64"), "x": normal(3, 2)}


def test_it_answers_as_onnx_runtime_does():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours, theirs = (
        make(MODEL, options, providers=["CPUExecutionProvider"])
        for make in (InferenceSession, onnxruntime.InferenceSession)
    )
    for method in ("get_inputs", "get_outputs"):
        expected = [(value.name, value.type, value.shape) for value in getattr(theirs, method)()]
        assert getattr(ours, method)() == expected
    for names in (None, ["size", "z"], ["z"]):
        assert_same(ours.run(names, FEED), theirs.run(names, FEED))


def test_misuse():
    with pytest.raises(rx.Error, match="the only provider is CPUExecutionProvider"):
        InferenceSession(MODEL, providers=["CUDAExecutionProvider"])
    session = InferenceSession(MODEL)
    with pytest.raises(rx.Error, match="no output 'w'; it has z, size"):
        session.run(["w"], FEED)
    with pytest.raises(rx.Error, match="missing 'y'"):
        session.run(None, {"x": FEED["x"]})


@pytest.mark.parametrize("order", [1, -1])
def test_it_shares_a_process_with_its_peers(order):
    modules = ["onnxruntime", "relax_mlir.relax", "torch"][::order]
    subprocess.run([sys.executable, "-c", f"import {', '.join(modules)}"], check=True)
