"""Small models from text, and comparing our session with ONNX Runtime's on them."""

import numpy as np
import onnx.numpy_helper
import onnx.parser
import onnxruntime

from relax_mlir.frontend.onnx import InferenceSession


def parse(graph, header='ir_version: 8, opset_import: ["": 18]', **weights):
    model = onnx.parser.parse_model(f"<{header}> g {graph}")
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
    return model


def peer(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_alike(result, expected, tolerance=1e-5):
    """Of arrays, lists and dicts, which must be of the same types too."""
    assert type(result) is type(expected)
    if isinstance(expected, dict):
        assert list(result) == list(expected)
        result, expected = (np.array([*each.values()]) for each in (result, expected))
    if isinstance(expected, list):
        for pair in zip(result, expected, strict=True):
            assert_alike(*pair, tolerance)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(result, expected, tolerance, tolerance, strict=True)
    else:
        np.testing.assert_array_equal(result, expected, strict=True)


def check(model, *calls, tolerance=1e-5):
    """Each call is a tuple of inputs, or a dict of them. It returns our session."""
    ours, theirs = InferenceSession(model.SerializeToString()), peer(model)
    names = [value.name for value in theirs.get_inputs()]
    for call in calls:
        feed = (
            call if isinstance(call, dict) else dict(zip(names, map(np.asarray, call), strict=True))
        )
        assert_alike(ours.run(None, feed), theirs.run(None, feed), tolerance)
    return ours
