"""`Schedule.bind` and shared memory on Vulkan, against NumPy, under the validation layer."""

import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import relax_mlir as rx
from relax_mlir import te, tir
from relax_mlir.script import from_source
from relax_mlir.script import tir as T
from test_manual_schedules import centered, convolution, dense, random_step, results, stencil
from vulkan_support import compiled, validated  # noqa: F401

rng = np.random.default_rng(0)
m, n, k = (te.var(name) for name in "mnk")


def whole(*shape):
    """Floats whose sums and products here are exact in any order."""
    return rng.integers(-5, 6, shape).astype("float32")


def assembly(exe):
    disassembler = Path(os.environ["RX_TOOLCHAIN"], "vulkan", "bin", "spirv-dis")
    [code] = [shader.spirv for shader in rx.vulkan.shaders(exe) if shader.schedule == "bound"]
    return subprocess.check_output([disassembler, "-"], input=code).decode()


def check_dense(exe):
    for rows, columns, depth in (1, 1, 1), (33, 70, 19), (32, 64, 16), (3, 2, 0), (0, 3, 2):
        a, b, bias, d = (
            whole(rows, depth),
            whole(depth, columns),
            whole(columns),
            whole(rows, columns),
        )
        exe(a, b, bias, d)
        assert_array_equal(d, np.maximum(a @ b + bias, 0))


def tiled(bind_fetches=True, depth=8, threads_inside=False):
    """TVM's usual matmul: 8 by 16 threads with 2 by 2 sums each, from panels in shared memory."""
    sch = tir.Schedule(dense(m, n, k))
    sch.reverse_compute_inline("D")
    i, j, r = sch.get_loops("C")
    by, ty, ii = sch.split(i, [None, 8, 2])
    bx, tx, ji = sch.split(j, [None, 16, 2])
    ro, ri = sch.split(r, [None, depth])
    sch.reorder(by, bx, *([ro, ty, tx] if threads_inside else [ty, tx, ro]), ri, ii, ji)
    axes = "blockIdx.y", "blockIdx.x", "threadIdx.y", "threadIdx.x"
    for loop, axis in zip((by, bx, ty, tx), axes, strict=True):
        sch.bind(loop, axis)
    for buffer in "A", "B":
        fetch = sch.cache_read("C", buffer, "shared")
        sch.compute_at(fetch, ro)
        if bind_fetches:
            _, y, x = sch.split(sch.fuse(*sch.get_loops(fetch)[-2:]), [None, 8, 16])
            sch.bind(y, "threadIdx.y")
            sch.bind(x, "threadIdx.x")
    return sch


@pytest.mark.parametrize(
    "options", [{}, {"bind_fetches": False}, {"bind_fetches": False, "threads_inside": True}]
)
def test_a_matmul_in_shared_memory(options):
    exe = compiled(tiled(**options).mod)
    check_dense(exe)
    code = assembly(exe)
    assert "LocalSize 128 1 1" in code
    panels = [line for line in code.splitlines() if "OpVariable" in line and "Workgroup" in line]
    assert len(panels) == 2 + ("threads_inside" in options)
    if options == {"bind_fetches": False}:
        # None between the two fetches.
        assert code.count("OpControlBarrier") == 2


def test_bindings_are_hints():
    sch = tiled()
    assert sch.get(sch.get_loops("C")[0]).kind == "thread_binding"
    rx.assert_structural_equal(from_source(sch.mod.script()), sch.mod)
    rx.assert_structural_equal(sch.copy().mod, sch.mod)
    check_dense(rx.compile(sch.mod, "cpu", threads=2))
    assert "pragma_" not in str(rx.run_pipeline(sch.mod, "relax-strip-hints"))


def test_a_reduction_across_a_workgroup():
    a, r = te.placeholder((m, n), name="A"), te.reduce_axis((0, n))
    sums = te.compute([m], lambda i: te.sum(a[i, r], axis=r), "sums")
    sch = tir.Schedule(te.create_prim_func([a, sums]))
    row, column = sch.get_loops("sums")
    with pytest.raises(tir.ScheduleError, match="rfactor makes it a spatial one"):
        sch.bind(column, "threadIdx.x")
    step, lane = sch.split(column, [None, 32])
    sch.rfactor(lane, -1)
    sch.reorder(lane, step)
    sch.bind(row, "blockIdx.x")
    sch.bind(lane, "threadIdx.x")
    sch.reverse_compute_at("sums", row)
    exe = compiled(sch.mod)
    assert assembly(exe).count("OpControlBarrier") == 1
    for shape in (3, 1000), (2, 5), (66000, 1):
        x, result = whole(*shape), whole(shape[0])
        exe(x, result)
        assert_array_equal(result, x.sum(1))


def test_a_failed_check_does_not_keep_an_invocation_from_a_barrier():
    a, index = te.placeholder((n,), name="A"), te.placeholder((m,), "int64", "index")
    picked = te.compute([m], lambda i: a[index[i]], "picked")
    sch = tir.Schedule(te.create_prim_func([a, index, picked]))
    group, lane = sch.split(*sch.get_loops("picked"), [None, 64])
    sch.bind(group, "blockIdx.x")
    sch.bind(lane, "threadIdx.x")
    sch.compute_at(sch.cache_read("picked", "index", "shared"), lane)
    exe, x, result = compiled(sch.mod), whole(9), whole(100)
    indices = rng.integers(0, 9, 100)
    exe(x, indices, result)
    assert_array_equal(result, x[indices])
    indices[70] = 77
    with pytest.raises(rx.Error, match="77"):
        exe(x, indices, result)


def test_thread_bindings_in_script():
    @T.prim_func
    def main(A: T.Buffer((6, 40), "float32"), B: T.Buffer((6, 40), "float32")):
        for i in T.thread_binding(6, thread="blockIdx.x"):
            for j in T.thread_binding(40, thread="threadIdx.x"):
                B[i, j] = A[i, 39 - j]

    exe, a, b = compiled(rx.IRModule({"main": main})), whole(6, 40), whole(6, 40)
    exe(a, b)
    assert_array_equal(b, a[:, ::-1])
    assert "LocalSize 40 1 1" in assembly(exe)


def test_cooperative_fetch_as_an_annotation():
    sch = tir.Schedule(dense(4, 4, 4))
    assert rx.vulkan.shaders(compiled(sch.mod))[0].schedule == "points"
    sch.annotate("C", "meta_schedule.cooperative_fetch", 1)
    exe, arrays = compiled(sch.mod), [whole(4, 4), whole(4, 4), whole(4), whole(4, 4)]
    assert rx.vulkan.shaders(exe)[0].schedule == "tiles"
    exe(*arrays)
    assert_array_equal(arrays[3], np.maximum(arrays[0] @ arrays[1] + arrays[2], 0))


def test_refusals(capfd):
    sch = tir.Schedule(dense(8, 8, 8))
    i, j, r = sch.get_loops("C")
    with pytest.raises(tir.ScheduleError, match="must be one of blockIdx.x, "):
        sch.bind(i, "vthread.x")
    early = sch.copy()
    early.compute_at(early.cache_read("C", "A", "shared"), r)
    with pytest.raises(tir.ScheduleError, match="'A_shared' would hold only one thread's part"):
        early.bind(i, "threadIdx.x")
    sch.bind(i, "threadIdx.x")
    sch.bind(j, "blockIdx.x")
    assert not rx.vulkan.shaders(compiled(sch.mod))
    assert (
        "runs on the CPU, because vulkan:0 does not support a bound loop" in capfd.readouterr().err
    )

    too_deep = rx.devices()[1].limits["maxComputeSharedMemorySize"] // (48 * 4) + 1
    with pytest.raises(rx.Error, match=r"maxComputeSharedMemorySize of \d+, but .* needs \d+"):
        check_dense(compiled(tiled(depth=too_deep).mod))


def random_binding(seed):
    """Whether a random schedule ran as bound loops. It must keep the result in any case."""
    choose = random.Random(seed)
    sizes = {"m": choose.choice([5, 8, 13]), "n": choose.choice([1, 6, 19])}
    rows, columns = (choose.choice([te.var(name), size]) for name, size in sizes.items())
    makers = [stencil, centered, convolution, lambda m, n: dense(m, n, 6, "int32")]
    kernel = choose.choice(makers)(rows, columns)
    sch = tir.Schedule(kernel)
    for block in sch.get_child_blocks(sch.get_block("root"))[::-1]:
        try:
            spatial = [loop for loop in sch.get_loops(block) if not sch.get(loop).is_reduction]
            group, lane = sch.split(sch.fuse(*spatial[: choose.randint(1, 2)]), [None, 4])
            sch.bind(group, "blockIdx.x")
            sch.bind(lane, "threadIdx.x")
            if choose.randrange(2):
                fetch = sch.cache_read(block, 0, "shared")
                sch.compute_at(fetch, choose.choice(sch.get_loops(block)))
            for _ in range(choose.randrange(3)):
                random_step(sch, choose)
        except tir.ScheduleError:
            pass
    exe = compiled(sch.mod)
    expected = results(rx.IRModule({"main": kernel}), sizes, schedule=False)
    for result, wanted in zip(results(sch.mod, sizes, target="vulkan"), expected, strict=True):
        assert_array_equal(result, wanted, err_msg=f"{seed}: {sch.trace}")
    return any(shader.schedule == "bound" for shader in rx.vulkan.shaders(exe))


def test_random_bindings_keep_the_result():
    seeds = range(int(os.environ.get("RELAX_VULKAN_SEEDS", "8")))
    assert sum(map(random_binding, seeds)) >= len(seeds) / 4
