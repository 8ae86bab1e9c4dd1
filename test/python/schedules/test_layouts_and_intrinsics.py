"""The primitives that lay buffers out for a kernel of the user's own, and put it in place."""

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, build, normal, tensor
from relax_mlir import relax, te, tir
from relax_mlir.relax import op
from relax_mlir.script import tir as T


def product(m=8, n=8, depth=8, reduce=te.sum, spare=0):
    a, b = te.placeholder((m, depth), name="A"), te.placeholder((n, depth + spare), name="B")
    k = te.reduce_axis((0, depth), "k")
    c = te.compute((m, n), lambda i, j: reduce(a[i, k] * b[j, k], axis=k), "C")
    return tir.Schedule(te.create_prim_func([a, b, c]))


def check(sch, m=8, n=8, depth=8, laid_out=lambda b: b):
    a, b, c = normal(m, depth), normal(n, depth, seed=1), np.zeros((m, n), np.float32)
    rx.compile(sch.mod)["main"](a, np.ascontiguousarray(laid_out(b)), c)
    assert_close(c, a @ b.T)


@T.prim_func
def described(a: T.Buffer((4, 4)), b: T.Buffer((4, 4)), c: T.Buffer((4, 4))):
    for i, j, k in T.grid(4, 4, 4):
        with T.block("update"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            c[vi, vj] += a[vi, vk] * b[vj, vk]


@T.prim_func
def implemented(a: T.Buffer((4, 4)), b: T.Buffer((4, 4)), c: T.Buffer((4, 4))):
    T.call_extern("void", "tile", a.access_ptr("r"), b.access_ptr("r"), c.access_ptr("rw"))


TILE = """void tile(const float *a, const float *b, float *c) {
  for (int i = 0; i < 64; ++i) c[i / 4] += a[i / 16 * 4 + i % 4] * b[i % 16];
}"""
tir.TensorIntrin.register("test.tile", described, implemented, override=True)


def tiled(sch, factor=4):
    (i, ii), (j, jj), (k, kk) = (sch.split(x, [None, factor]) for x in sch.get_loops("C"))
    sch.reorder(i, j, k, ii, jj, kk)
    sch.decompose_reduction("C", k)
    return ii


def test_a_padded_product_is_made_of_calls_of_an_intrinsic():
    sch = product(7, 10, 5)
    sch.pad_einsum("C", [4, 4, 4])
    tile = sch.blockize(tiled(sch))
    assert len(sch.get_loops(tile)) == 3
    sch.tensorize(tile, "test.tile")
    assert "@tile" in str(sch.mod)
    mod = sch.mod.with_external_code(rx.ExternalCode.c_source(TILE))
    a, b, c = normal(7, 5), normal(10, 5, seed=1), np.zeros((7, 10), np.float32)
    rx.compile(mod)["main"](a, b, c)
    assert_close(c, a @ b.T)


def test_a_parameter_takes_the_new_layout():
    sch = product()
    sch.transform_layout("C", "B", lambda j, k: (j // 4, k, j % 4))
    check(sch, laid_out=lambda b: b.reshape(2, 4, 8).transpose(0, 2, 1))


def test_copies_are_reindexed_laid_out_and_scoped():
    sch = product(5, 6, 7)
    copy = sch.reindex("C", ("read", 1))
    sch.transform_layout(copy, ("write", 0), lambda j, k: (j // 4, k * 4 + j % 4))
    sch.set_scope(copy, 0, "local")
    sch.reindex("C", ("write", 0))
    assert "[2, 28]" in str(sch.mod)
    check(sch, 5, 6, 7)
    again = product(5, 6, 7)
    sch.trace.apply_to_schedule(again)
    rx.ir.assert_structural_equal(again.mod, sch.mod)


def test_a_block_keeps_its_name_in_the_next_schedule():
    first = product()
    first.split(first.get_loops("C")[0], [2, 4])
    second = tir.Schedule(rx.IRModule.parse(first.mod.text(locations=True)))
    outer, inner, j, _ = second.get_loops("C")
    second.reorder(j, inner)
    second.parallel(outer)
    check(second)


def test_the_weights_of_a_product_scheduled_by_hand_are_packed_once():
    sch = product(8, 20, 8)
    sch.cache_read("C", 1, "global")
    sch.transform_layout("C", ("read", 1), lambda j, k: (j // 8, k, j % 8))
    sch.vectorize(sch.split(sch.get_loops("C")[1], [None, 8])[1])
    weight = normal(20, 8, seed=1)
    mod = build(
        [tensor("x", [8, 8])],
        lambda bb, x: op.call_tir(bb.add_func(sch.mod["main"], "dense"), [x, relax.const(weight)]),
    )
    prepared = rx.run_pipeline(mod, "relax-split-weight-stages,relax-lift-to-load-time")
    assert "dense_pack" in prepared and "@dense_pack" not in str(prepared["main"]._operation.text())
    assert_close(rx.compile(mod)(normal(8, 8)), normal(8, 8) @ weight.T)


def with_caller():
    kernel = product().mod["main"]
    params = [tensor("a", [8, 8])]
    mod = build(params, lambda bb, a: op.call_tir(bb.add_func(kernel, "product"), [a, a]))
    return tir.Schedule(mod)


def after_compute_at(sch):
    sch.compute_at(sch.cache_read("C", 0, "local"), sch.get_loops("C")[0])
    sch.transform_layout("C", ("read", 0), lambda i, k: (k, i))


def two_blocks(sch):
    tiled(sch)
    sch.blockize(sch.get_loops("C_init")[0])


def mismatched(sch):
    tir.TensorIntrin.register("test.other", described, product().mod["main"], override=True)
    sch.tensorize(tiled(sch), "test.other")


@pytest.mark.parametrize(
    ("make", "steps", "message"),
    [
        (product, lambda s: s.set_scope("C", 0, "local"), "a buffer that is no parameter"),
        (product, lambda s: s.transform_layout("C", "A", lambda i, k: (i,)), "keep the elements"),
        (product, after_compute_at, "is already computed in a loop"),
        (
            product,
            lambda s: s.transform_layout("C", "A", lambda i, k: (i * 2 + k,)),
            "must leave no gap",
        ),
        (
            with_caller,
            lambda s: s.transform_layout("C", "A", lambda i, k: (k, i)),
            "the kernel has callers",
        ),
        (product, lambda s: s.pad_einsum("C", [4]), "a positive factor for each"),
        (
            product,
            lambda s: (s.split(s.get_loops("C")[0], [2, 4]), s.pad_einsum("C", [3] * 3)),
            "must come before any",
        ),
        (lambda: product(reduce=te.max), lambda s: s.pad_einsum("C", [3] * 3), "terms of zeros"),
        (lambda: product(spare=1), lambda s: s.pad_einsum("C", [3] * 3), "by its axes alone"),
        (product, two_blocks, "must hold exactly one block"),
        (product, mismatched, "with the same parameters"),
        (
            product,
            lambda s: (tiled(s), s.tensorize(s.get_loops("C_init")[0], "test.tile")),
            "a loop around one block",
        ),
        (lambda: product(7), lambda s: s.tensorize(tiled(s), "test.tile"), "tile must be whole"),
        (product, lambda s: s.tensorize(tiled(s, 2), "test.tile"), "as the intrinsic describes"),
    ],
)
def test_refusals(make, steps, message):
    with pytest.raises(tir.ScheduleError, match=message):
        steps(make())
