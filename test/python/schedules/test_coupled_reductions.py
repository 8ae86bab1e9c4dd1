"""Reductions whose carries are coupled, and those that threads share."""

import re

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, normal
from compiling import all_paths, module_of
from relax_mlir import te, tir
from relax_mlir.relax import op
from vulkan_support import compiled, validated  # noqa: F401

LENGTHS = (1, 3, 8, 31, 33, 1000, 200_003)


def first_greatest(x, y):
    wins = (y[0] > x[0]) | ((y[0] == x[0]) & (y[1] < x[1]))
    return tir.Select(wins, y[0], x[0]), tir.Select(wins, y[1], x[1])


def welford(x, y):
    count = x[0] + y[0]
    share, step = y[0] / tir.max(count, 1), y[1] - x[1]
    return count, x[1] + step * share, x[2] + y[2] + step * step * x[0] * share


def argmax_and_variance(rows, **options):
    argmax = te.comm_reducer(
        first_greatest, lambda a, b: (tir.min_value(a), tir.max_value(b)), **options
    )
    moments = te.comm_reducer(welford, lambda *_: (0, 0, 0), **options)

    def places(x):
        k = te.reduce_axis((0, x.shape[1]))
        return te.compute((rows,), lambda i: argmax((x[i, k], k), axis=k))[1]

    def spreads(x):
        k, one, zero = te.reduce_axis((0, x.shape[1])), tir.const(1.0), tir.const(0.0)
        return te.compute((rows,), lambda i: moments((one, x[i, k], zero), axis=k))[2]

    return module_of(lambda bb, x: (bb.emit_te(places, x), bb.emit_te(spreads, x)), x=[rows, "n"])


def check_argmax_and_variance(run, rows, lengths):
    for length in lengths:
        # Rounded, so that there are ties.
        x = np.round(normal(rows, length) * 2) + 100
        places, spreads = run(x)
        assert places.tolist() == x.argmax(1).tolist()
        assert_close(spreads / length, x.astype(float).var(1), 1e-3)


@all_paths
@pytest.mark.parametrize("rows", [1, 9])
def test_coupled_carries_merge_in_any_order(options, rows):
    run = rx.compile(argmax_and_variance(rows, any_order=True), **options)
    check_argmax_and_variance(run, rows, LENGTHS)


def test_a_workgroup_merges_coupled_carries():
    run = compiled(argmax_and_variance(3, any_order=True))
    check_argmax_and_variance(run, 3, LENGTHS[:-1])
    assert {shader.schedule for shader in rx.vulkan.shaders(run)} == {"reduction"}


def test_only_a_merge_region_allows_vectors_and_parts():
    for kernel in rx.compile(argmax_and_variance(1, any_order=True)).explain():
        assert {"vectors", "split reduction"} <= {*kernel.taken}
    for kernel in rx.compile(argmax_and_variance(1)).explain():
        assert "no merge region" in kernel.missed["vectors"]


def test_a_merge_region_survives_text_and_script():
    mod = argmax_and_variance(2, any_order=True)
    assert "} merge (" in str(mod)
    rx.ir.assert_structural_equal(rx.IRModule.parse(str(mod)), mod)
    assert "with T.merge() as" in mod.script()
    rx.ir.assert_structural_equal(rx.script.from_source(mod.script()), mod)


@pytest.mark.parametrize("shape", [["n"], [2, "n"], ["n", 300], [1 << 18]])
def test_a_split_reduction_is_the_same_on_any_number_of_threads(shape):
    axis = 1 if shape[0] == 2 else None
    mod = module_of(lambda _, x: (op.sum(x, axis), op.max(x, axis)), x=shape)
    one, three = (rx.compile(mod, threads=threads) for threads in (1, 3))
    assert all("split reduction" in kernel.taken for kernel in three.explain())
    for length in 1, 70_001 // (300 if 300 in shape else 1):
        x = normal(*(length if size == "n" else size for size in shape)) + 1
        total, peak = three(x)
        assert_close(total, x.astype(float).sum(axis))
        assert_close(peak, x.max(axis), 0)
        assert_close(total, one(x)[0], 0)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("T.reduce", "T.serial", "directly in a `T.reduce`"),
        (r"(with T.merge.*\n(?s:.*?)T.yield_\()", r"\g<1>0.0, ", "values, but merges"),
    ],
)
def test_a_misplaced_merge_is_refused(before, after, message):
    source = re.sub(before, after, argmax_and_variance(2, any_order=True).script())
    with pytest.raises(rx.Error, match=message):
        rx.script.from_source(source)


def test_a_sum_of_halves_in_any_order_is_still_taken_wide():
    total = te.comm_reducer(lambda x, y: x + y, lambda _: 0, any_order=True)

    def sums(x):
        k = te.reduce_axis((0, 5000))
        return te.compute((), lambda: total(x[k], axis=k))

    run = rx.compile(
        module_of(lambda bb, x: bb.emit_te(sums, x), "float16", x=[5000]), schedule=False
    )
    assert run(np.ones(5000, "float16")) == 5000
