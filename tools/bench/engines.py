"""The engines that run a model. Each gives a function from a list of arrays to the first result."""

import importlib.util
import os
import pickle
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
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


def peers_command(script: str, *arguments: object) -> list[str] | None:
    """How to run a script of this folder on the Python that has IREE and TVM, if one is named."""
    python = os.environ.get("RX_BENCH_PEERS_PYTHON")
    words = python, "-E", Path(__file__).with_name(script), *arguments
    return list(map(str, words)) if python else None


@contextmanager
def compiler(engine: str, path: str, threads: int, inputs: list[Any]) -> Iterator[Run | None]:
    """IREE or TVM for just these inputs, in another process. None if it is absent, or fails."""
    if not (command := peers_command("compilers.py", engine, path, threads)):
        yield None
        return
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        requests, answers = process.stdin, process.stdout
        assert requests and answers
        pickle.dump(inputs, requests)
        requests.flush()
        result = pickle.load(answers) if answers.peek(1) else None

        def run(_: list[Any]) -> Any:
            requests.write(b".")
            requests.flush()
            assert answers.read(1), f"{engine} has stopped"
            return result

        yield None if result is None else run


def onnx_peers() -> dict[str, Callable[[str, int], Run]]:
    """Those that are installed."""
    has_openvino = importlib.util.find_spec("openvino")
    return {"ONNX Runtime": onnx_runtime} | ({"OpenVINO": openvino} if has_openvino else {})
