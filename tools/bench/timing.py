"""Measuring time and memory."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

# Longer than any engine's threads spin after a call.
_SETTLE_SECONDS = 0.15


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    info = dict(map(str.strip, line.split(":", 1)) for line in lines if ":" in line)
    vectors = "AVX-512" if "avx512f" in info["flags"].split() else "no AVX-512"
    cores = len(os.sched_getaffinity(0))
    return f"{info['model name']} (family {info['cpu family']}), {vectors}, {cores} cores"


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def sample_seconds(
    calls: Sequence[Callable[[], object]], rounds: int = 5, round_seconds: float = 0.25
) -> list[list[float]]:
    """Times the calls in alternating rounds, each after a pause and a call that is not counted."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, times in zip(calls, samples, strict=True):
            time.sleep(_SETTLE_SECONDS)
            call()
            deadline, least = time.perf_counter() + round_seconds, len(times) + 3
            while len(times) < least or time.perf_counter() < deadline:
                times.append(seconds(call))
    return samples


def median_seconds(
    calls: Sequence[Callable[[], object]], rounds: int = 5, round_seconds: float = 0.25
) -> list[float]:
    return [statistics.median(times) for times in sample_seconds(calls, rounds, round_seconds)]


def spread(times: Sequence[float]) -> float:
    """Half the distance between the quartiles, as a share of the median."""
    low, middle, high = statistics.quantiles(times)
    return (high - low) / 2 / middle


def peak_megabytes() -> float:
    """The most memory that this process has had resident."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
