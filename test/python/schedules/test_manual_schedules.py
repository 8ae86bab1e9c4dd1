"""`tir.Schedule`: each primitive refuses, or keeps what the plain loops compute."""

import collections
import os
import random
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import relax_mlir as rx
from relax_mlir import relax, te, tir, topi
from relax_mlir.relax.analysis import count_ops
from relax_mlir.script import from_source
from relax_mlir.script import tir as T

rng = np.random.default_rng(0)


def dense(m, n, k, dtype="float32"):
    a, b = te.placeholder((m, k), dtype, "A"), te.placeholder((k, n), dtype, "B")
    bias, r = te.placeholder((n,), dtype, "bias"), te.reduce_axis((0, k), "k")
    c = te.compute((m, n), lambda i, j: te.sum(a[i, r] * b[r, j], axis=r), "C")
    d = te.compute((m, n), lambda i, j: te.max(c[i, j] + bias[j], 0), "D")
    return te.create_prim_func([a, b, bias, d])


def stencil(m, n, dtype="int32"):
    a = te.placeholder((m, n), dtype, "A")
    b = te.compute((m, n), lambda i, j: a[i, j] * 3 + 1, "B")
    c = te.compute(
        (m, n),
        lambda i, j: b[i, j] + te.if_then_else(j >= 1, b[i, j - 1], 0) - b[m - 1 - i, j],
        "C",
    )
    return te.create_prim_func([a, te.compute((n, m), lambda j, i: c[i, j] * 2, "D")])


def centered(m, n, dtype="int32"):
    a = te.placeholder((m, n), dtype, "A")
    shifted = topi.subtract(a, topi.max(a, 1, keepdims=True))
    return te.create_prim_func([a, shifted, topi.sum(topi.multiply(shifted, a))])


def convolution(m, n, dtype="int32"):
    x, w = te.placeholder((1, 2, m, n), dtype, "X"), te.placeholder((3, 2, 3, 3), dtype, "W")
    return te.create_prim_func([x, w, topi.nn.relu(topi.nn.conv2d(x, w, (1, 2), 1))])


def in_order(m, n):
    """Loops whose order matters, an update in place, and a fold that is not associative."""

    @T.prim_func
    def kernel(A: T.Buffer((m, n), "int32"), B: T.Buffer((m, n), "int32"), C: T.Buffer(m, "int32")):
        old = T.alloc_buffer((m, n), "int32")
        for i, j in T.grid(m, n):
            with T.block("old"):
                old[i, j] = A[i, j] + 1
        for i in range(1, m):
            for j in T.spatial(n):
                A[i, j] = A[i - 1, n - 1 - j] - A[i, j]
        for i, j in T.grid(m, n):
            with T.block("B"):
                B[i, j] = old[i, j] * A[i, j]
        for i, j, k in T.grid(m, n, 2):
            with T.block("C"):
                vi, vj, vk = T.axis.remap("SRR", [i, j, k])
                with T.init():
                    C[vi] = 1
                C[vi] = C[vi] * 3 + B[vi, vj] + T.int32(vk)

    return kernel


def results(mod, sizes=(), **options):
    """What the kernel leaves in its arguments, which start as small random integers."""
    numbers, analyzer = np.random.default_rng(1), dict(sizes)

    def size_of(size):
        return size if isinstance(size, int) else eval(str(size), dict(analyzer))

    arrays = [
        numbers.integers(-5, 6, [*map(size_of, info.shape)]).astype(info.dtype)
        for info in mod["main"].struct_info.params
    ]
    rx.compile(mod, **options)["main"](*arrays)
    return arrays


def check(schedule, original, sizes=()):
    expected = results(rx.IRModule({"main": original}), sizes, schedule=False)
    for result, wanted in zip(results(schedule.mod, sizes, threads=2), expected, strict=True):
        assert_array_equal(result, wanted, err_msg=str(schedule.trace))


def random_step(sch, choose):
    blocks = sch.get_child_blocks(sch.get_block("root"))
    block, other = choose.choice(blocks), choose.choice(blocks)
    neighbours = sch.get_producers(block) + sch.get_consumers(block)
    loops, others = sch.get_loops(block), sch.get_loops(choose.choice(neighbours or [other]))
    if not loops or not others:
        return None
    loop, first, factor = choose.choice(loops), choose.randrange(len(loops)), choose.randint(1, 5)
    steps = {
        "split": lambda: sch.split(
            loop, choose.sample([None, factor, 2], 3)[: choose.randint(2, 3)]
        ),
        "fuse": lambda: sch.fuse(*loops[first : first + 2]),
        "reorder": lambda: sch.reorder(*choose.sample(loops, min(len(loops), factor + 1))),
        "parallel": lambda: sch.parallel(loop),
        "vectorize": lambda: sch.vectorize(choose.choice([loop, loops[-1]])),
        "unroll": lambda: sch.unroll(loop),
        "cache_read": lambda: sch.cache_read(block, choose.randrange(2), "local"),
        "cache_write": lambda: sch.cache_write(block, 0, "local"),
        "compute_at": lambda: sch.compute_at(block, choose.choice(others)),
        "reverse_compute_at": lambda: sch.reverse_compute_at(block, choose.choice(others)),
        "compute_inline": lambda: sch.compute_inline(block),
        "reverse_compute_inline": lambda: sch.reverse_compute_inline(block),
        "decompose_reduction": lambda: sch.decompose_reduction(block, loop),
        "rfactor": lambda: sch.rfactor(loop, choose.choice([0, -1])),
        "pack": lambda: sch.pack(block, choose.randrange(2), loop),
        "tensorize": lambda: sch.tensorize(choose.choice([loop, block])),
        "annotate": lambda: sch.annotate(choose.choice([loop, block]), "pragma_note", factor),
    }
    name = choose.choice([*steps, "split", "split", "reorder", "compute_at", "reverse_compute_at"])
    before = str(sch.mod)
    try:
        steps[name]()
    except tir.ScheduleError as error:
        assert "test_manual_schedules.py:" in str(error) and "' op " not in str(error)
        assert str(sch.mod) == before
        return None
    return name


def random_schedule(seed):
    choose = random.Random(seed)
    sizes = {"m": choose.choice([1, 5, 8, 13]), "n": choose.choice([1, 6, 16, 19])}
    m, n = (choose.choice([te.var(name), size]) for name, size in sizes.items())
    makers = [stencil, centered, convolution, in_order, lambda m, n: dense(m, n, 6, "int32")]
    kernel = choose.choice([*makers, lambda m, n: dense(m, 16, n)])(m, n)
    sch = tir.Schedule(kernel)
    applied = [random_step(sch, choose) for _ in range(choose.randint(4, 24))]
    check(sch, kernel, sizes)
    rx.assert_structural_equal(from_source(sch.mod.script()), sch.mod)
    return filter(None, applied)


def test_random_primitives_refuse_or_keep_the_result():
    seeds = range(int(os.environ.get("RX_SCHEDULE_SEEDS", "60")))
    applied = collections.Counter(name for seed in seeds for name in random_schedule(seed))
    assert len(applied) == 17


def tiled(kernel):
    sch = tir.Schedule(kernel)
    i, j, k = sch.get_loops("C")
    (i0, i1), (j0, j1) = sch.split(i, [None, 4]), sch.split(j, [None, 16])
    sch.reorder(j0, i0, k, i1, j1)
    sch.pack("C", "B", j0)
    sch.reverse_compute_at("D", i0)
    sch.parallel(j0)
    sch.unroll(i1)
    sch.vectorize(j1)
    return sch


@pytest.mark.parametrize("m", [0, 3, 8, 21])
def test_a_tiled_matmul_at_any_size(m):
    kernel = dense(te.var("m"), 40, 7)
    arrays = results(tiled(kernel).mod, {"m": m})
    assert_allclose(arrays[3], np.maximum(arrays[0] @ arrays[1] + arrays[2], 0))


def test_buffers_shrink_and_loops_get_their_kinds():
    kernel = dense(8, 32, 7)
    before, sch = str(kernel), tiled(kernel)
    text = sch.mod.script()
    assert "B_packed = T.alloc_buffer((7, 16)" in text and "C = T.alloc_buffer((4, 16)" in text
    assert all(word in text for word in ("T.parallel(2)", "T.unroll(4)", "T.vectorized(16)"))
    assert count_ops(rx.run_pipeline(sch.mod, "relax-schedule"))["vector.fma"] == 4
    assert str(kernel) == before


def test_a_tvm_tutorials_schedule():
    kernel = dense(64, 64, 16)
    sch = tir.Schedule(kernel)
    block = sch.get_block("C", func_name="main")
    cached = sch.cache_write(block, 0, "global")
    i, j, k = sch.get_loops(block)
    (io, ii), (jo, ji) = sch.split(i, factors=[None, 32]), sch.split(j, factors=[None, 32])
    ko, ki = sch.split(k, factors=[None, 4])
    sch.reorder(io, jo, ko, ii, ki, ji)
    sch.reverse_compute_at(cached, jo)
    sch.compute_at(sch.cache_read(block, 1, "global"), ko)
    sch.vectorize(ji)
    sch.unroll(ki)
    init = sch.decompose_reduction(block, ko)
    sch.parallel(sch.fuse(io, jo))
    assert sch.get(init).name_hint == "C_init" and sch.get(ki) == (4, "unrolled", True)
    check(sch, kernel)


def test_relax_opt_replays_a_trace(tmp_path):
    mod = rx.IRModule({"main": dense(te.var("m"), 32, 7)})
    sch = tiled(mod)
    sch.annotate("D", "software_pipeline_order", [0, 1])
    path = tmp_path / "trace.mlir"
    path.write_text(str(sch.trace))
    assert "transform.named_sequence" in path.read_text()
    command = ["relax-opt", f"--tir-replay-trace=trace={path}"]
    printed = subprocess.run(command, input=str(mod), capture_output=True, text=True, check=True)
    rx.assert_structural_equal(rx.IRModule.parse(printed.stdout), sch.mod)
    rx.assert_structural_equal(tir.transform.ReplayTrace(trace=path)(mod), sch.mod)
    rx.assert_structural_equal(sch.copy().mod, sch.mod)


def calling(kernel):
    builder = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorStructInfo([8, 7]))
    weights = [relax.const(rng.standard_normal(shape, np.float32)) for shape in ((7, 32), 32)]
    with builder.function("main", [x]):
        y = relax.call_tir(builder.add_func(kernel, "dense"), [x, *weights])
        builder.emit_func_output(relax.op.exp(y))
    return builder.get()


def test_a_scheduled_kernel_is_left_as_it_is():
    sch = tir.Schedule(calling(dense(8, 32, 7)))
    sch.reorder(*sch.get_loops("D")[::-1])
    steps = "relax-legalize,relax-fuse,relax-pack-weights,tir-choose-schedule,tir-apply-schedule"
    rx.assert_structural_equal(rx.run_pipeline(sch.mod, steps)["dense"], sch.mod["dense"])
    assert "dense" not in rx.run_pipeline(calling(dense(8, 32, 7)), steps)


def refusals():
    def case(message, act, kernel=lambda: dense(te.var("m"), 8, 8)):
        return pytest.param(message, act, kernel, id=message)

    def loop(sch, block, position):
        return sch.get_loops(block)[position]

    def ordered():
        return in_order(4, 4)

    return [
        case("no block named 'E'; its blocks are 'C', 'D'", lambda s: s.get_block("E")),
        case("make 6 iterations", lambda s: s.split(loop(s, "C", 1), [2, 3])),
        case("must be positive", lambda s: s.split(loop(s, "C", 1), [None, 0])),
        case("cannot be fused with a spatial", lambda s: s.fuse(*s.get_loops("C")[1:])),
        case("all that the one before it holds", lambda s: s.fuse(*s.get_loops("D")[::-1])),
        case("nested in each other", lambda s: s.reorder(loop(s, "C", 0), loop(s, "D", 1))),
        case("reduction loop of 'C'", lambda s: s.parallel(loop(s, "C", 2))),
        case("not a constant", lambda s: s.unroll(loop(s, "C", 0))),
        case("is a reduction", lambda s: s.compute_inline("C")),
        case("'D' is a parameter", lambda s: s.compute_inline("D")),
        case("no result is finished", lambda s: s.reverse_compute_at("D", loop(s, "C", 2))),
        case("it reads 'A', 'B'", lambda s: s.cache_read("C", 2)),
        case("not one reduction", lambda s: s.decompose_reduction("D", loop(s, "D", 0))),
        case("not a reduction loop", lambda s: s.rfactor(loop(s, "C", 0), 0)),
        case("with a reduction", lambda s: s.tensorize("D")),
        case("must be a loop", lambda s: s.vectorize("D")),
        case("has replaced", lambda s: [s.split(j := loop(s, "D", 1), [2, 4]), s.unroll(j)]),
        case("another schedule", lambda s: s.unroll(loop(tir.Schedule(dense(2, 2, 2)), "C", 0))),
        case("depend on each other", lambda s: s.parallel(loop(s, "A", 0)), ordered),
        case("move inwards", lambda s: s.reorder(*s.get_loops("A")[::-1]), ordered),
        case("order matters", lambda s: s.reorder(*s.get_loops("C")[::-1]), ordered),
        case("which 'A' writes", lambda s: s.compute_at("old", loop(s, "B", 0)), ordered),
        case("go stale", lambda s: s.cache_read("A", 0), ordered),
    ]


@pytest.mark.parametrize(("message", "act", "kernel"), refusals())
def test_a_refusal_says_why_and_where(message, act, kernel):
    with pytest.raises(tir.ScheduleError) as error:
        act(tir.Schedule(kernel()))
    assert message in str(error.value) and "test_manual_schedules.py:" in str(error.value)


def hinted(kernel, block, **hints):
    sch, remarks = tir.Schedule(kernel), []
    for key, value in hints.items():
        sch.annotate(block, f"meta_schedule.{key}", value)
    check(sch, kernel)
    return rx.run_pipeline(sch.mod, "relax-schedule{cpu=x86-64-v4}", remarks=remarks), remarks


def test_hints_steer_the_default_schedule():
    a = te.placeholder((4, 32), name="A")
    kernel = te.create_prim_func([a, te.compute(a.shape, lambda i, j: a[i, j] + 1, "B")])
    plain = str(hinted(kernel, "B", cache_type=1, cooperative_fetch=2)[0])
    assert "vector<16xf32>" in plain and "parallel %" not in plain
    assert "vector<4xf32>" in str(hinted(kernel, "B", vectorize=4)[0])
    assert "vector<" not in str(hinted(kernel, "root", vectorize=1)[0])
    assert "tir.for parallel" in str(hinted(kernel, "root", parallel=4)[0])
    for key in ("unroll_explicit", "unroll_implicit"):
        assert count_ops(hinted(kernel, "B", **{key: 16})[0])["tir.store"] == 8

    assert "vector.fma" in str(hinted(dense(1, 64, 8), "C", auto_tensorize="any")[0])
    assert "vector.fma" not in str(hinted(dense(8, 64, 8), "C", auto_tensorize="")[0])
    assert "tir.for parallel" not in str(hinted(dense(64, 512, 64), "root", parallel=-1)[0])


def test_an_illegal_hint_is_dropped_with_a_remark():
    [remark] = hinted(dense(4, 4, 4), "D", auto_tensorize="any")[1]
    assert "'meta_schedule.auto_tensorize' is dropped" in remark
    [remark] = hinted(dense(4, 4, 4), "D", vectorize="wide")[1]
    assert "must be an integer" in remark

    @T.prim_func
    def main(A: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32")):
        for i in T.serial(63, annotations={"meta_schedule.parallel": 8}):
            A[i + 1] += A[i]
        for i in T.serial(64, annotations={"meta_schedule.vectorize": 8}):
            B[i] = A[i]

    mod, [remark] = hinted(main, "root")
    assert "'meta_schedule.parallel' is dropped: the iterations" in remark
    assert "tir.for parallel" not in str(mod) and "vector<8xi32>" in str(mod)


@pytest.mark.parametrize("hint", ["parallel", "vectorize"])
def test_steered_loops_keep_unknown_attributes(hint):
    @T.prim_func
    def main(A: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32")):
        for i in T.serial(64, annotations={f"meta_schedule.{hint}": 4, "user.outer": 1}):
            B[i] = 0
            for k in T.serial(50, annotations={"user.inner": 2}):
                B[i] += A[i] * k

    mod, _ = hinted(main, "root")
    assert {"parallel": "tir.for parallel", "vectorize": "vector<4xi32>"}[hint] in str(mod)
    assert "user.outer = 1" in str(mod) and "user.inner = 2" in str(mod)


def test_a_schedule_may_remove_the_writes_of_an_empty_loop():
    a = te.placeholder((0,), name="A")
    k = te.reduce_axis((0, 2), "k")
    b = te.compute((0,), lambda i: te.sum(a[i], axis=k), "B")
    c = te.compute((0,), lambda i: b[i] + 1, "C")
    mod, _ = hinted(te.create_prim_func([a, b, c]), "B", vectorize=4)
    assert "%B: out" in str(mod) and "tir.reduce" not in str(mod)
