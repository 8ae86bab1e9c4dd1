"""`get_loops` gives the loops of a script as they were written."""

import itertools

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, normal
from relax_mlir import tir
from relax_mlir.script import from_source

EXTENTS = {"i": 8, "j": 16, "k": 4, "r": 2}
ORDERS = ["".join(order) for order in itertools.permutations(EXTENTS)][::2]


def product(order):
    text = f"""
    @T.prim_func
    def main(A: T.Buffer((8, 4, 2)), B: T.Buffer((4, 2, 16)), C: T.Buffer((8, 16))):
        for {", ".join(order)} in T.grid(*{[EXTENTS[name] for name in order]}):
            with T.block("C"):
                vi, vj, vk, vr = T.axis.remap("SSRR", [i, j, k, r])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vk, vr] * B[vk, vr, vj]
    """
    return rx.IRModule({"main": from_source(text)})


def extents(sch, block="C"):
    return [int(sch.get(loop).extent) for loop in sch.get_loops(block)]


def check(mod):
    a, b, c = normal(8, 4, 2), normal(4, 2, 16), np.empty((8, 16), "float32")
    rx.compile(mod)(a, b, c)
    assert_same(c, np.tensordot(a, b))


@pytest.mark.parametrize("order", ORDERS)
def test_loops_come_as_written(order, tmp_path):
    mod, written = product(order), [EXTENTS[name] for name in order]
    for copy in (mod, from_source(mod.script()), rx.IRModule.parse(str(mod))):
        sch = tir.Schedule(copy)
        assert extents(sch) == written
        rx.assert_structural_equal(sch.mod, mod)

    sch.split(sch.get_loops("C")[1], [None, 2])
    assert extents(sch) == [written[0], written[1] // 2, 2, *written[2:]]
    check(sch.mod)
    (trace := tmp_path / "trace.mlir").write_text(str(sch.trace))
    rx.assert_structural_equal(tir.transform.ReplayTrace(trace=str(trace))(mod), sch.mod)


@pytest.mark.parametrize(
    "step",
    [
        lambda sch: sch.cache_write("C", 0, "local"),
        lambda sch: sch.cache_read("C", 0, "local"),
        lambda sch: sch.vectorize(sch.get_loops("C")[3]),
        lambda sch: sch.parallel(sch.get_loops("C")[0]),
    ],
)
def test_other_primitives_keep_the_order(step):
    step(sch := tir.Schedule(product("ikrj")))
    assert extents(sch) == [8, 4, 2, 16]
    check(sch.mod)


def test_decomposing_a_reduction_that_is_outside_an_axis():
    sch = tir.Schedule(product("ikrj"))
    sch.decompose_reduction("C", sch.get_loops("C")[1])
    assert (extents(sch, "C_init"), extents(sch, "C_update")) == ([8, 16], [8, 4, 2, 16])
    check(sch.mod)
