"""What this machine offers: instruction sets and cores."""

import functools
import operator
import os
from collections.abc import Iterable
from typing import Any

from ..errors import Error
from .cgroups import allowed_cores

MOST_THREADS = 1024


@functools.cache
def _host_flags() -> frozenset[str]:
    with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as lines:
        return frozenset(next((line for line in lines if line.startswith("flags")), "").split())


def describe_host() -> list[str]:
    """Equal on machines that can run each other's native code."""
    return sorted(_host_flags())


def missing_features(features: Iterable[str]) -> list[str]:
    """By Linux's names."""
    return [name for name in features if name not in _host_flags()]


def _available_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    # Threads beyond a container's quota would spend it on spinning.
    return min(cores, allowed_cores() or cores)


def thread_count(threads: Any) -> int:
    """None means one thread for each core that the process may use."""
    if threads is None:
        return min(_available_cores(), MOST_THREADS)
    is_integer = hasattr(threads, "__index__") and not isinstance(threads, bool)
    if not is_integer or not 1 <= operator.index(threads) <= MOST_THREADS:
        raise Error(f"threads must be None or an integer from 1 to {MOST_THREADS}, not {threads!r}")
    return operator.index(threads)
