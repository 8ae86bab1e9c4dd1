"""A container's limits on cores and memory, and `ulimit`'s on the compiler."""

import ctypes
import os
import pickle
import subprocess
import sys

import pytest

import relax_mlir as rx
from compiling import module_of
from relax_mlir.runtime import processor
from relax_mlir.runtime.cgroups import allowed_cores

V2, MIB = "sys/fs/cgroup", 1 << 20
#: Each allows one core, and has 60 MiB left.
TREES = {
    "v2, at the top": {
        "proc/self/cgroup": "0::/\n",
        f"{V2}/cpu.max": "50000 100000\n",
        f"{V2}/memory.max": f"{100 * MIB}\n",
        f"{V2}/memory.stat": f"anon {40 * MIB}\nfile 999999999\n",
    },
    "v2, on an ancestor": {
        "proc/self/cgroup": "0::/pods/a:b/task\n",
        f"{V2}/pods/a:b/task/cpu.max": "max 100000\n",
        f"{V2}/pods/a:b/task/memory.max": "max\n",
        f"{V2}/pods/a:b/cpu.max": "400000 100000\n",
        f"{V2}/pods/a:b/memory.max": f"{90 * MIB}\n",
        f"{V2}/pods/cpu.max": "100000 100000\n",
        f"{V2}/pods/memory.max": f"{200 * MIB}\n",
        f"{V2}/pods/memory.stat": f"anon {140 * MIB}\n",
    },
    "v1, mounted in part": {
        "proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/box/job\n3:memory:/box/job\n0::/\n",
        "proc/self/mountinfo": "1 0 0:1 /box /my\\040cpu rw shared:1 - cgroup c rw,cpu,cpuacct\n"
        "2 0 0:2 /box /ram rw - cgroup c rw,memory\n",
        "my cpu/job/cpu.cfs_quota_us": "-1\n",
        "my cpu/job/cpu.cfs_period_us": "100000\n",
        "my cpu/cpu.cfs_quota_us": "20000\n",
        "my cpu/cpu.cfs_period_us": "100000\n",
        "ram/memory.limit_in_bytes": "9223372036854771712\n",
        "ram/job/memory.limit_in_bytes": f"{100 * MIB}\n",
        "ram/job/memory.stat": f"rss 1\ntotal_rss {40 * MIB}\n",
    },
    "none": {"proc/self/cgroup": "0::/free\n", f"{V2}/other/cpu.max": "1000 100000\n"},
}


@pytest.mark.parametrize("name", TREES)
def test_control_groups(name, root, tmp_path):
    for path, text in TREES[name].items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    command = [os.environ["CC"], "-shared", "-fPIC", "-D_GNU_SOURCE", f'-DRX_ROOT="{tmp_path}"']
    subprocess.run([*command, root / "lib/Runtime/Machine.c", "-o", tmp_path / "m.so"], check=True)
    machine, is_free = ctypes.CDLL(str(tmp_path / "m.so")), name == "none"
    machine.rx_has_memory.restype = ctypes.c_bool
    assert allowed_cores(tmp_path) == (None if is_free else 1)
    assert machine.rx_cores() == (len(os.sched_getaffinity(0)) if is_free else 1)
    assert [machine.rx_has_memory(size * MIB) for size in (60, 61)] == [True, is_free]


def test_a_pickle_keeps_only_a_thread_count_that_was_asked_for(monkeypatch):
    mod = module_of(lambda _, x: x + x, x=["n"])
    monkeypatch.setattr(processor, "_available_cores", lambda: 5)
    pickles = [pickle.dumps(rx.compile(mod, threads=threads)) for threads in (None, 5)]
    monkeypatch.setattr(processor, "_available_cores", lambda: 3)
    assert [pickle.loads(each).threads for each in pickles] == [3, 5]


CRAMPED = """
import resource, sys
import numpy as np
import relax_mlir as rx
from relax_mlir import relax

compile, bb = rx.compile, relax.BlockBuilder()
x = y = relax.Var("x", relax.TensorStructInfo([50, 64], "float32"))
with bb.function("main", [x]):
    for width in range(65, 71):
        y = bb.emit(y @ relax.const(np.ones((width - 1, width), "float32")) / (width - 1.0))
    bb.emit_func_output(y)
mod, ones = bb.get(), np.ones((50, 64), "float32")
kind, field = {"v": (resource.RLIMIT_AS, 0), "d": (resource.RLIMIT_DATA, 5)}[sys.argv[1]]
used = int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()
resource.setrlimit(kind, (used + (int(sys.argv[2]) << 20), resource.RLIM_INFINITY))
try:
    print(compile(mod)(ones).mean())
    compile(mod, "cpu -mcpu=unheard-of")
except rx.Error as error:
    print(error)
"""


@pytest.mark.parametrize(("limit", "room"), [("v", 2), ("v", 20), ("v", 300), ("d", 2), ("d", 300)])
def test_compiling_under_a_ulimit_works_or_is_an_error(limit, room):
    output = subprocess.check_output([sys.executable, "-c", CRAMPED, limit, str(room)], text=True)
    if output.startswith("1.0\n") or room == 300:
        assert output.startswith("1.0\n") and "unheard-of" in output
    else:
        assert "memory" in output or "linking failed" in output
