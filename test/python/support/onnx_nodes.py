"""Models of a few ONNX nodes, compared with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx


def node(op_type, inputs, outputs="y", **attributes):
    """Spaces separate names, and `_` leaves one out. "ms." starts ONNX Runtime's operators."""
    domain, _, name = op_type.replace("ms.", "com.microsoft.").rpartition(".")
    inputs, outputs = ([x.strip("_") for x in names.split()] for names in (inputs, outputs))
    return helper.make_node(name, inputs, outputs, domain=domain or None, **attributes)


def model_of(nodes, inputs, weights=(), opset=21, floats=()):
    """`inputs` has an array for each, or a dtype and sizes. What no node reads is an output."""

    def described(name, value):
        dtype, sizes = value if isinstance(value, tuple) else (value.dtype, value.shape)
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, code, sizes)

    def result(name):
        """ONNX Runtime cannot infer the types of those in `floats`."""
        return (
            described(name, ("float32", None)) if name in floats else onnx.ValueInfoProto(name=name)
        )

    read = {name for each in nodes for name in each.input}
    graph = helper.make_graph(
        nodes,
        "graph",
        [described(*item) for item in inputs.items()],
        [result(x) for each in nodes for x in each.output if x and x not in read],
        [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in dict(weights).items()],
    )
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def compiled(model, **options):
    """A function from inputs by name to a list of outputs."""
    exe = rx.compile(from_onnx(model), **{"threads": 1} | options)

    def run(feed):
        results = exe(**feed)
        return list(results) if isinstance(results, tuple) else [results]

    run.exe = exe
    return run


def assert_agree(model, feeds, tolerance=1e-5, **options):
    """Floats within a share of their largest magnitude. Integers may differ by `tolerance`."""
    run, session = compiled(model, **options), session_of(model)
    for feed in feeds:
        pairs = zip(model.graph.output, run(feed), session.run(None, feed), strict=True)
        for output, ours, theirs in pairs:
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), output.name
            unit = np.abs(theirs).max(initial=0) if theirs.dtype.kind == "f" else 1
            np.testing.assert_allclose(
                ours.astype(float), theirs, rtol=0, atol=tolerance * unit, err_msg=output.name
            )
    return run.exe


def paths_of(exe):
    return {path for kernel in exe.explain() for path in kernel.taken}
