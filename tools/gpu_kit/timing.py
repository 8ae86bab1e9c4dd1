"""The times of one call, in seconds. Its inputs and results stay on the device."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from records import Call, made

import relax_mlir as rx


class Times(NamedTuple):
    #: By the host's clock.
    call: float
    #: What the device spends on it.
    kernels: float


def _median(call: Callable[[], object], seconds: float = 0.15) -> float:
    times, end = [], time.perf_counter() + seconds
    while len(times) < 4 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def time_ours(executable: Any, call: Call) -> tuple[Times, Any]:
    """Also gives a profile."""
    function = executable[call.function]
    arrays = [made(each) for each in call.arguments]
    resident = [rx.vulkan.DeviceArray(array) for array in arrays]
    whole = _median(lambda: rx.vulkan.call(function, *resident))
    profile = min((function.profile(*arrays) for _ in range(3)), key=lambda each: each.seconds)
    return Times(whole, profile.seconds), profile


def has_peer() -> bool:
    try:
        import torch
    except ImportError:
        return False
    return torch.cuda.is_available()


def time_peer(name: str) -> list[Times]:
    """PyTorch in eager mode, and then replaying a CUDA graph, without rounding to TF32."""
    import torch
    from programs import PROGRAMS

    program = PROGRAMS[name]
    if not program.has_peer:
        return []
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    with torch.device("cuda"):
        model = program.module().to(getattr(torch, program.dtype))

    @torch.inference_mode()
    def measure(sizes: tuple[int, ...]) -> Times:
        inputs = [torch.from_numpy(each.array()).cuda() for each in program.inputs(sizes)]
        eager = _median(lambda: (model(*inputs), torch.cuda.synchronize()))
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            model(*inputs)
        repeats = 10
        replay = _median(
            lambda: ([graph.replay() for _ in range(repeats)], torch.cuda.synchronize())
        )
        return Times(eager, replay / repeats)

    return [measure(sizes) for sizes in program.runs]
