"""Inferred and verified access modes, and what `call_tir` shows of unwritten memory."""

import contextlib
import itertools
import random

import numpy as np
import pytest

import relax_mlir as rx
from building import build, count, normal, symbols, tensor
from relax_mlir import relax, tir

n, m = symbols("n m")


def kernel_of(body, access=None):
    """A kernel of `a[n, 4]`, `b[n, 4]` and a position."""
    k = tir.KernelBuilder("k")
    a, b = k.buffer("a", [n, 4]), k.buffer("b", [n, 4], access=access)
    body(k, a, b, k.scalar("position", "int64"))
    return k.get()


def copy(k, a, b, position):
    with k.block(n, 4) as (i, j):
        b[i, j] = a[i, j]


def accumulate(k, a, b, position):
    with k.block(n, 4) as (i, j):
        b[i, j] = b[i, j] + a[i, j]


def clear_then_accumulate(k, a, b, position):
    with k.block(n, 4) as (i, j):
        b[i, j] = 0.0
        with k.loop(3):
            b[i, j] = b[i, j] + a[i, j]


def one_row(k, a, b, position):
    with k.loop(4) as j:
        b[position, j] = 1.0


def all_but_one_column(k, a, b, position):
    with k.block(n, 3) as (i, j):
        b[i, j] = a[i, j]


def two_halves(k, a, b, position):
    with k.block(n, 2) as (i, j):
        b[i, j] = a[i, j]
        b[i, 3 - j] = a[i, j]


def where_positive(k, a, b, position):
    with k.block(n, 4) as (i, j), k.if_(a[i, j] > 0.0):
        b[i, j] = a[i, j]


def through_a_view(k, a, b, position):
    flat = k.view(b, [4 * n])
    with k.loop(4 * n) as i:
        flat[i] = 1.0


def fill_kernel():
    k = tir.KernelBuilder("fill")
    out = k.buffer("out", [m])
    with k.loop(m) as i:
        out[i] = 1.0
    return k.get()


def row_by_row(k, a, b, position):
    with k.loop(n) as i:
        k.call(fill_kernel(), k.view(b, [4], 4 * i))


def first_row_by_call(k, a, b, position):
    k.call(fill_kernel(), k.view(b, [4]))


def running_sum(k, a, b, position):
    with k.loop(n) as i, k.loop(4) as j:
        b[i, j] = a[i, j] + tir.if_then_else(i > 0, b[i - 1, j], 0.0)


def forward_substitution(k, a, b, position):
    total = k.alloc([])
    with k.loop(n) as i, k.loop(4) as j:
        total[()] = a[i, j]
        with k.loop(i) as earlier:
            total[()] = total[()] - b[earlier, j]
        b[i, j] = total[()]


@pytest.mark.parametrize(
    ("body", "mode", "cleared"),
    [
        (copy, "out", False),
        (clear_then_accumulate, "out", False),
        (two_halves, "out", False),
        (through_a_view, "out", False),
        (row_by_row, "out", False),
        (where_positive, "out", True),
        (running_sum, "out", True),
        (forward_substitution, "out", True),
        (accumulate, "inout", None),
        (one_row, "inout", None),
        (all_but_one_column, "inout", None),
        (first_row_by_call, "inout", None),
    ],
)
def test_modes_are_inferred_and_verified(body, mode, cleared):
    kernel = kernel_of(body)
    info = kernel.struct_info
    assert info.access == ["read", mode, "read"]
    assert (len(info.params), info.ret, info.purity) == (3, relax.TupleStructInfo([]), False)
    with pytest.raises(rx.Error, match="parameter 'b' of 'k' is 'read', but this"):
        kernel_of(body, "read")
    if mode == "inout":
        with pytest.raises(rx.Error, match=r"test_access_modes.py:\d+.* 'b' of 'k' is 'out', but"):
            kernel_of(body, "out")
        return
    mod = build(
        [tensor("x", [n, 4])], lambda bb, x: relax.call_tir(bb.add_func(kernel, "k"), [x, 0])
    )
    assert ("zeroed" in str(relax.transform.LowerCallTIR()(mod)["main"])) == cleared


def test_a_result_never_shows_stale_memory():
    def body(bb, x):
        busy = relax.op.sum(relax.op.nn.softmax(x) + 7.0)
        kernel = bb.add_func(kernel_of(where_positive), "k")
        return [busy, relax.call_tir(kernel, [x, 0])]

    run, x = rx.compile(build([tensor("x", [n, 4])], body)), normal(50, 4)
    for sign in (1, -1, 1):
        np.testing.assert_array_equal(run(sign * x)[1], np.maximum(sign * x, 0))


def test_a_direct_call_never_clears():
    state = relax.Var("state", relax.BufferStructInfo([n, 4], "float32", access="inout"))

    def body(bb, x, state):
        return bb.emit(bb.add_func(kernel_of(where_positive), "k")(x, state, 0))

    mod, x, kept = build([tensor("x", [n, 4]), state], body), normal(5, 4), np.full((5, 4), 9, "f4")
    rx.compile(mod)(x, kept)
    assert count(mod, "tir.call") == 1
    np.testing.assert_array_equal(kept, np.where(x > 0, x, 9))


def random_access(rng):
    """An access to a 4x3 buffer in loops of its own: (writes, extents, index terms)."""
    extents = [rng.randint(1, 4) for _ in range(rng.randint(0, 2))]
    terms = []
    for size in (4, 3):
        while True:
            factors = [rng.choice([0, 0, 1, 1, 2, -1]) for _ in extents]
            reach = [f * (extent - 1) for f, extent in zip(factors, extents, strict=True)]
            low, high = sum(min(r, 0) for r in reach), sum(max(r, 0) for r in reach)
            if high - low < size:
                break
        terms.append((factors, rng.randint(-low, size - 1 - high)))
    return rng.random() < 0.75, extents, terms


def position_of(terms, indices):
    return tuple(start + sum(map(lambda f, i: f * i, factors, indices)) for factors, start in terms)


def slabs(rng):
    """Writes that tile the buffer, or nearly."""
    cut, gap = rng.randint(1, 3), rng.choice([0, 0, 1])
    return [
        (True, [rows, 3], [([1, 0], start), ([0, 1], 0)])
        for start, rows in [(0, cut), (cut + gap, 4 - cut - gap)]
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_analysis_agrees_with_running_the_kernel(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(120):
        accesses = [random_access(rng) for _ in range(rng.randint(0, 2))] + slabs(rng)
        rng.shuffle(accesses)
        k = tir.KernelBuilder("k")
        b, sink = k.buffer("b", [4, 3]), k.alloc([])
        written, reads_early = set(), False
        for writes, extents, terms in accesses:
            with contextlib.ExitStack() as loops:
                at = position_of(terms, [loops.enter_context(k.loop(e)) for e in extents])
                if writes:
                    b[at] = 1.0
                else:
                    sink[()] = b[at]
            touched = {position_of(terms, i) for i in itertools.product(*map(range, extents))}
            reads_early |= not writes and not touched <= written
            written |= touched if writes else set()

        kernel, fills = k.get(), len(written) == 12 and not reads_early
        if kernel.struct_info.access == ["inout"]:
            assert not fills, kernel
            outcomes.add("inout")
            continue
        mod = build([], lambda bb, kernel=kernel: relax.call_tir(bb.add_func(kernel, "k"), []))
        cleared = "zeroed" in str(relax.transform.LowerCallTIR()(mod)["main"])
        assert cleared or fills, kernel
        outcomes.add("cleared" if cleared else "filled")
    assert outcomes == {"inout", "cleared", "filled"}
