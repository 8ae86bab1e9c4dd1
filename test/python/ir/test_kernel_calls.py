"""The three ways to call a kernel, and effects under optimisation."""

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, both_ways, build, count, normal, symbols, tensor
from relax_mlir import relax, te, tir
from relax_mlir.relax import op, transform

[n] = symbols("n")
x_n = tensor("x", [n])


def doubling_kernel():
    k = tir.KernelBuilder("double")
    a = k.buffer("a", [n])
    with k.loop(n) as i:
        a[i] = a[i] * 2.0
    return k.get()


def copying_kernel(shape=(n,)):
    a = te.placeholder(shape, name="a")
    return te.create_prim_func([a, te.compute(shape, lambda i: a[i], name="b")])


def double_inplace(bb, value):
    return bb.emit(relax.call_tir_inplace(bb.add_func(doubling_kernel(), "double"), [value]))


def state(name="state", access="inout"):
    return relax.Var(name, relax.BufferStructInfo([n], "float32", access=access))


@pytest.mark.parametrize("cse", ["cse", "relax-eliminate-common-subexpr"])
def test_merging_does_not_expose_an_in_place_write(cse):
    def body(bb, x):
        a, b = bb.emit(x + x), bb.emit(x + x)
        return double_inplace(bb, a) + b

    mod, x = rx.run_pipeline(build([x_n], body), cse), normal(5)
    assert count(mod, "relax.add") == 2
    for run in both_ways(mod):
        assert_close(run(x), 6 * x)


@pytest.mark.parametrize("size", [3, 5000])
def test_constants_weights_and_inputs_are_copied_before_an_update(size):
    fixed, x = normal(size, seed=1), normal(size)
    mod = build([x_n], lambda bb, x: [double_inplace(bb, v) for v in (relax.const(fixed), x)])
    for run in both_ways(mod):
        for _ in range(2):
            doubled_constant, doubled_input = run(x)
            assert_close(doubled_constant, 2 * fixed)
            assert_close(doubled_input, 2 * normal(size))
        np.testing.assert_array_equal(x, normal(size))


@pytest.mark.parametrize(
    "hold",
    [
        lambda bb, a: a,
        lambda bb, a: bb.emit(op.reshape(a, [1, n])),
        lambda bb, a: bb.match_cast(a, relax.TensorStructInfo(ndim=1)),
        lambda bb, a: bb.emit(relax.Tuple([a]))[0],
    ],
)
def test_no_other_holder_sees_an_update(hold):
    def body(bb, x):
        a = bb.emit(x + 1.0)
        held = hold(bb, a)
        return [double_inplace(bb, a), held]

    x = normal(6)
    for run in both_ways(build([x_n], body)):
        doubled, held = run(x)
        assert_close(doubled, 2 * (x + 1))
        assert_close(held.ravel(), x + 1)


def test_an_update_without_another_holder_copies_nothing():
    mod = build(
        [x_n], lambda bb, x: double_inplace(bb, double_inplace(bb, op.reshape(x + 1.0, [n])))
    )
    for run in both_ways(mod):
        assert_close(run(normal(6)), 4 * (normal(6) + 1))
        assert run.last_call.buffer_copies == 0


def test_call_tir_refuses_a_kernel_that_stores_into_its_input():
    message = r"(?s)parameter 'a' of 'double' is 'inout'.*test_kernel_calls.py:\d+.*this store"
    with pytest.raises(rx.Error, match=message):
        build([x_n], lambda bb, x: relax.call_tir(bb.add_func(doubling_kernel(), "double"), [x]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([tensor("x", [4])], "axis 0 of parameter 'a' of 'copy' is 4, but must be 8"),
        ([tensor("x", [8], "float64")], "'a' of 'copy' must have dtype float32, but has float64"),
        ([tensor("x", [8, 1])], "'a' of 'copy' must have rank 1, but has rank 2"),
        ([], "'copy' takes 1 operands, but is given 0"),
    ],
)
def test_call_tir_refuses_wrong_operands_when_built(arguments, message):
    with pytest.raises(rx.Error, match=message):
        build(
            arguments, lambda bb, *xs: relax.call_tir(bb.add_func(copying_kernel([8]), "copy"), xs)
        )


def test_a_sum_over_nothing_is_zero():
    def total(a):
        k = te.reduce_axis((0, a.shape[0]))
        return te.compute([3], lambda j: te.sum(a[k, j], axis=k))

    for run in both_ways(build([tensor("x", [n, 3])], lambda bb, x: bb.emit_te(total, x))):
        assert_close(run(normal(4, 3)), normal(4, 3).sum(0))
        np.testing.assert_array_equal(run(normal(0, 3)), np.zeros(3))


@pytest.mark.parametrize(
    "pipeline",
    ["cse,canonicalize,symbol-dce", "relax-eliminate-common-subexpr,relax-dead-code-elimination"],
)
def test_impure_calls_keep_their_number_and_order(pipeline):
    log = []
    rx.register_func("test.log", lambda value: log.append(value.item()), override=True)

    def body(bb, a, b):
        for value in (a, b, a):
            bb.emit(relax.call_packed("test.log", value))
        return ()

    mod = rx.run_pipeline(build([tensor("a", []), tensor("b", [])], body), pipeline)
    rx.compile(mod)(np.float32(1), np.float32(2))
    assert log == [1, 2, 1]


def test_state_is_updated_in_the_callers_array():
    mod = build([state()], lambda bb, s: bb.emit(bb.add_func(doubling_kernel(), "double")(s)))
    assert not mod["main"].struct_info.purity
    run, kept = rx.compile(mod), normal(4)
    run(kept)
    run(kept)
    assert_close(kept, 4 * normal(4))


def test_a_snapshot_of_state_does_not_follow_it():
    def body(bb, s):
        before = bb.emit(op.to_tensor(s))
        bb.emit(bb.add_func(doubling_kernel(), "double")(s))
        return before + op.to_tensor(s)

    mod = transform.EliminateCommonSubexpr()(build([state()], body))
    for run in both_ways(mod):
        assert_close(run(normal(4)), 3 * normal(4))


def test_a_direct_call_needs_an_impure_place():
    def body(bb, s):
        return bb.emit(bb.add_func(doubling_kernel(), "double")(s))

    def in_dataflow(bb, s):
        with bb.dataflow():
            body(bb, s)

    with pytest.raises(rx.Error, match="(?s)'main' is declared pure.*use call_tir"):
        build([state()], body, pure=True)
    with pytest.raises(rx.Error, match="(?s)cannot be in a dataflow region.*use call_tir"):
        build([state()], in_dataflow)


def test_a_function_that_writes_only_its_own_buffers_is_pure():
    def body(bb, x):
        scratch = bb.emit(op.alloc_buffer([n]))
        bb.emit(bb.add_func(copying_kernel(), "copy")(x, scratch))
        return op.to_tensor(scratch)

    mod = build([x_n], body, pure=True)
    assert_close(rx.compile(mod)(normal(4)), normal(4))


def test_one_buffer_cannot_be_written_and_passed_again():
    def body(bb, source, target):
        return bb.emit(bb.add_func(copying_kernel(), "copy")(source, target))

    with pytest.raises(
        rx.Error, match="'b' of 'copy' is 'out', but its buffer is also passed as 'a'"
    ):
        build([state()], lambda bb, s: body(bb, s, s))
    run, memory = rx.compile(build([state("source", "read"), state("target")], body)), normal(8)
    for source in (memory[:4], memory[2:6]):
        with pytest.raises(rx.Error, match="target"):
            run(source, memory[:4])
    np.testing.assert_array_equal(memory, normal(8))
    run(memory[4:], memory[:4])
    np.testing.assert_array_equal(memory[:4], normal(8)[4:])


def test_indices_are_checked_as_early_as_they_can_be():
    def pick(index):
        def compute(a, b, picks):
            return te.compute(b.shape, lambda i: index(a, picks, i))

        [m] = symbols("m")
        params = [x_n, tensor("like", [m]), tensor("picks", [m], "int64")]
        return build(params, lambda bb, *xs: bb.emit_te(compute, *xs))

    with pytest.raises(rx.Error, match=r"test_kernel_calls.py:\d+.*index out of bounds"):
        pick(lambda a, picks, i: a[i + n])
    too_long = normal(3), normal(5), np.array([0, 1, 2, 3, 0])
    for index, checked in [
        (lambda a, picks, i: a[i], False),
        (lambda a, picks, i: a[picks[i]], False),
        (lambda a, picks, i: tir.if_then_else(i > 1, a[i - 1], 0.0), True),
    ]:
        run = rx.compile(pick(index), checked=checked)
        assert run(normal(5), *too_long[1:]).shape == (5,)
        with pytest.raises(rx.Error, match=r"index [34] is out of range for axis 0 .* size 3"):
            run(*too_long)


@pytest.mark.parametrize(
    ("size", "index", "reached"),
    [(4, lambda i: i % 5, 4), (4, lambda i: i // 2, 4), (n, lambda i: -i // 3, -3)],
)
def test_a_stray_index_is_found_through_division(size, index, reached):
    a = te.placeholder([size])
    with pytest.raises(rx.Error, match=f"index out of bounds: it reaches {reached} "):
        te.create_prim_func([a, te.compute([10], lambda i: a[index(i)])])


def test_no_index_is_trusted_by_default():
    def padded(a):
        return te.compute([10], lambda i: te.if_then_else(i < 6, a[i], 0.0))

    with pytest.raises(rx.Error, match="index 4 is out of range"):
        rx.compile(build([x_n], lambda bb, x: bb.emit_te(padded, x)))(normal(4))
