"""The engines that run a model. Each gives a function from a list of arrays to the first result."""

import importlib.util
import os
from collections.abc import Callable
from typing import Any

type Run = Callable[[list[Any]], Any]


def relax_mlir(path: str, threads: int, **options: Any) -> Run:
    import relax_mlir as rx
    from relax_mlir.frontend.onnx import from_onnx

    exe = rx.compile(from_onnx(path), os.environ.get("RX_BENCH_TARGET"), threads, **options)

    def run(inputs: list[Any]) -> Any:
        result = exe(*inputs)
        return result[0] if isinstance(result, tuple) else result

    return run


def onnx_runtime(path: str, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [parameter.name for parameter in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def openvino(path: str, threads: int) -> Run:
    import openvino

    # Left alone, it lowers the precision where the processor has bfloat16.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def pytorch(module: Any, threads: int) -> Run:
    import torch

    def run(inputs: list[Any]) -> Any:
        torch.set_num_threads(threads)
        with torch.inference_mode():
            result = module(*map(torch.from_numpy, inputs))
        return (result[0] if isinstance(result, tuple) else result).numpy()

    return run


def onnx_peers() -> dict[str, Callable[[str, int], Run]]:
    """Those that are installed."""
    has_openvino = importlib.util.find_spec("openvino")
    return {"ONNX Runtime": onnx_runtime} | ({"OpenVINO": openvino} if has_openvino else {})
