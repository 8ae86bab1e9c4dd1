"""Kernels from TE and from KernelBuilder, against NumPy."""

import inspect

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, normal, run, tensor
from relax_mlir import IRModule, relax, te, tir

n, m = tir.Var("n"), tir.Var("m")


def run_te(function, *arrays, **options):
    return run(lambda bb, *xs: bb.emit_te(function, *xs), *arrays, **options)


def elementwise(*formulas):
    def function(*tensors):
        def element(*at):
            return [formula(*(t(*at) for t in tensors)) for formula in formulas]

        return te.compute(tensors[0].shape, element)

    return function


@pytest.mark.parametrize("schedule", [False, True])
def test_stages_outputs_and_reductions(schedule):
    def layer(a, b, scale):
        k, r = te.reduce_axis((0, a.shape[1]), "k"), te.reduce_axis((1, b.shape[1]), "r")
        product = te.compute((a.shape[0], b.shape[1]), lambda i, j: te.sum(a[i, k] * b[k][j], k))
        peak = te.compute(a.shape[:1], lambda i: te.max(product[i, r], axis=r))
        even = te.compute((), lambda: te.sum(b[k, r], axis=[k, r], where=r % 2 == 0, init=1.0))
        return te.compute(product.shape, lambda i, j: (product[i, j] - peak[i]) * scale), peak, even

    params = [tensor("a", [n, m]), tensor("b", [m, 5])]
    exe = rx.compile(
        build(params, lambda bb, a, b: bb.emit_te(layer, a, b, 0.5)), schedule=schedule
    )
    for rows, depth in [(1, 1), (7, 19), (2, 0)]:
        a, b = normal(rows, depth), normal(depth, 5)
        peak = (a @ b)[:, 1:].max(1)
        assert_same(exe(a, b), [(a @ b - peak[:, None]) * 0.5, peak, b[:, 2::2].sum() + 1])


def test_a_reducer_with_several_values():
    def combine(x, y):
        keeps = x[1] >= y[1]
        return tir.Select(keeps, x[0], y[0]), tir.Select(keeps, x[1], y[1])

    argmax = te.comm_reducer(combine, lambda i, v: (tir.const(-1, i), te.min_value(v)), "argmax")

    def function(a):
        k = te.reduce_axis((0, a.shape[1]))
        return te.compute(a.shape[:1], lambda i: argmax((k, a[i, k]), axis=k))

    a = normal(5, 37)
    assert_same(run_te(function, a), [a.argmax(1), a.max(1)])
    mod = build([tensor("a", [n, m])], lambda bb, a: bb.emit_te(function, a))
    assert str(mod).count("tir.reduce") == 1


def test_math_functions():
    names = ["exp", "log", "sqrt", "sin", "cos", "tanh", "floor", "ceil", "round", "abs", "isnan"]
    a = np.array([0.5, 1.5, 2.5, 7, np.nan], np.float32)
    ours = [getattr(te, name) for name in names]
    ours += [
        te.rsqrt,
        te.sigmoid,
        lambda x: te.power(x, 3),
        lambda x: te.min(x, 2),
        lambda x: -x % 2,
    ]
    expected = [getattr(np, name)(a) for name in names]
    expected += [a**-0.5, 1 / (1 + np.exp(-a)), a**3, np.minimum(a, 2), -a % 2]
    assert_same(run_te(elementwise(*ours), a), expected)


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint8", "uint64"])
def test_integer_arithmetic_never_traps(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    a = np.array([7, 7, high, low, low, 5], dtype)
    b = np.array([2, -2, 3, -1, 3, 0]).astype(dtype)
    formulas = [lambda x, y: x // y, lambda x, y: x < y, lambda x, y: ~x & y | x ^ 1]
    with np.errstate(all="ignore"):
        expected = [formula(a, b) for formula in formulas]
    assert_same(run_te(elementwise(*formulas, te.max), a, b), [*expected, np.maximum(a, b)])


def test_casts():
    a = np.array([-1e20, -1.7, 0, 200.9, 1e20, np.nan], np.float32)
    formulas = [lambda x, d=dtype: x.astype(d) for dtype in ("uint8", "int32", "bool", "float64")]
    saturated = np.array([0, 0, 0, 200, 255, 0], "uint8")
    formulas.append(lambda x: x.astype("uint8") * 0.5)
    expected = [saturated, np.array([-(2**31), -1, 0, 200, 2**31 - 1, 0], "int32"), a != 0]
    expected += [a.astype("float64"), saturated.astype("float32") / 2]
    assert_same(run_te(elementwise(*formulas), a), expected)


def test_only_the_picked_side_of_if_then_else_is_evaluated():
    def pad(a):
        def element(i):
            return te.if_then_else(te.all(i >= 2, i < a.shape[0] + 2), a[i - 2], -1)

        return te.compute([a.shape[0] + 4], element)

    assert_same(run_te(pad, normal(3), checked=True), np.pad(normal(3), 2, constant_values=-1))


def test_symbols_that_the_inputs_leave_open_become_parameters():
    def function(flat, rows):
        return te.compute([rows, m], lambda i, j: flat[i * m + j] + n.astype("float32"))

    def body(bb, x):
        return bb.emit_te(function, relax.op.flatten(x), n)

    mod = build([tensor("x", [n, m])], body)
    scalars = mod["function"].struct_info.params[2:]
    assert scalars == (relax.PrimStructInfo(value=n), relax.PrimStructInfo(value=m))
    assert_same(rx.compile(mod)(normal(2, 3)), normal(2, 3) + 2)


def test_scalars_tuples_unknown_sizes_and_returned_inputs():
    def function(pair, scale):
        return te.compute(pair[0].shape, lambda i: pair[0][i] * scale), pair[1], pair[1]

    params = [tensor("x", None, ndim=1), relax.Var("s", relax.PrimStructInfo("float32"))]
    mod = build(params, lambda bb, x, s: bb.emit_te(function, relax.Tuple([x, -x]), scale=s))
    assert_same(rx.compile(mod)(normal(3), 2.0), [normal(3) * 2, -normal(3), -normal(3)])


@pytest.mark.parametrize("name", ["main", "malloc", 'é "x"/1', "relax_call"])
def test_equal_kernels_are_shared_under_any_name(name):
    def doubled(a):
        return te.compute(a.shape, lambda i: a[i] * 2)

    x, y, bb = tensor("x", [n]), tensor("y", [m]), relax.BlockBuilder()
    with bb.function("first", [y]):
        bb.emit_func_output(bb.emit_te(doubled, y, primfunc_name_hint=name))
    with bb.function("main", [x]):
        bb.emit_func_output(bb.emit_te(doubled, bb.emit_te(doubled, x)))
    mod = IRModule.parse(str(bb.get()))
    assert sum(isinstance(f, tir.PrimFunc) for f in mod.functions.values()) == 1
    assert_same(rx.compile(mod)(normal(3)), normal(3) * 4)


def test_an_index_out_of_bounds_is_an_error_at_its_line():
    def shifted(a):
        return te.compute(a.shape, lambda i: a[i + 1])

    line = inspect.currentframe().f_lineno - 2
    with pytest.raises(rx.Error, match=rf"test_te.py:{line}:\d+: error: .*out of"):
        run_te(shifted, normal(4))
    with pytest.raises(rx.Error, match=r"test_te.py.*out of"):
        run_te(lambda a, at: te.compute([2], lambda i: a[at[i]]), normal(4), np.array([1, 4]))


k = te.reduce_axis((0, 2), "k")
other = te.placeholder([2], name="other")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: te.compute([2], lambda i, j: 0.0), "the shape has 1 axes"),
        (lambda a: te.compute([2], lambda i: a[i]), "has 2 axes, but is given 1"),
        (lambda a: te.compute([2], lambda i: a[i, 0.5]), "an index must be an integer"),
        (
            lambda a: te.compute([2], lambda i: a[i, k]),
            "'k' is an index whose loop is not in scope",
        ),
        (lambda a: te.compute([2], lambda i: other[i]), "'other' is not in scope"),
        (lambda a: te.compute([2], lambda i: i / 2), "ambiguous for integers"),
        (lambda a: te.compute([2], lambda i: te.exp(i)), "needs a float"),
        (lambda a: te.compute([2], lambda i: 1.0 if i == 0 else 0.0), "no truth value"),
        (
            lambda a: te.compute([2], lambda i: te.sum(a[i, i], axis=i)),
            "must come from te.reduce_axis",
        ),
        (lambda a: te.compute([2], lambda i: None), "not NoneType"),
        (lambda a: te.compute([m], lambda i: 0.0), "the symbol 'm' is not bound"),
        (lambda a: 3, "must return tensors"),
    ],
)
def test_misuse(function, message):
    with pytest.raises(rx.Error, match=rf"test_te.py:\d+:\d+: error: .*{message}"):
        run_te(function, normal(2, 2))


def test_long_formulas_and_many_stages_do_not_recurse():
    a = result = te.placeholder([n])
    for _ in range(1500):
        result = te.compute([n], lambda i, last=result: last[i] + 1)
    total = te.compute([n], lambda i: sum((a[i] for _ in range(3000)), result[i]))
    kernel = te.create_prim_func([a, total])
    assert relax.analysis.count_ops(kernel)["arith.addf"] == 4500


def test_a_kernels_struct_info():
    a = te.placeholder([n, m], "float16", "a")
    b = te.compute([n, 2 * m + 1], lambda i, j: a[i, 0], "b")
    info = te.create_prim_func([b, a]).struct_info
    assert (info.access, info.purity, info.ret.fields) == (["out", "read"], False, ())
    assert (info.params[0].shape, info.params[0].dtype) == ([n, 2 * m + 1], "float16")


def test_kernel_builder_with_loops_views_scalars_and_nested_calls():
    fill = tir.KernelBuilder("fill")
    row, value = fill.buffer("row", [m]), fill.scalar("value")
    with fill.loop(m) as j:
        with fill.if_(j % 2 == 0):
            row[j] = value
        with fill.else_():
            row[j] = -1

    kernel = tir.KernelBuilder("running")
    source, table = kernel.buffer("source", [n]), kernel.buffer("table", [n, 3], access="out")
    total, fill = kernel.alloc([]), fill.get()
    with kernel.loop(n) as i:
        before = kernel.let(total[()])
        total[()] = before + source[i]
        kernel.assert_(total[()] < 100, "the sum is too large")
        kernel.call(fill, kernel.view(table, [3], i * 3), before)

    mod = build([tensor("x", [n])], lambda bb, x: relax.call_tir(bb.add_func(kernel.get(), "f"), x))
    exe = rx.compile(mod)
    assert_same(
        exe(np.array([1, 2, 3], "float32")),
        np.array([[0, -1, 0], [1, -1, 1], [3, -1, 3]], "float32"),
    )
    with pytest.raises(rx.Error, match="the sum is too large"):
        exe(np.array([200], "float32"))


def test_modes_are_inferred_or_verified_at_the_offending_line():
    def copy(access):
        kernel = tir.KernelBuilder()
        a, b, c = (kernel.buffer(name, [n], access=access) for name in "abc")
        with kernel.loop(n) as i:
            b[i] = a[i]
            c[i] = c[i] + 1
        return kernel.get()

    line = inspect.currentframe().f_lineno - 4
    assert copy(None).struct_info.access == ["read", "out", "inout"]
    with pytest.raises(rx.Error, match=rf"test_te.py:{line}:\d+: error: .*'b'"):
        copy("read")


def test_a_listed_variable_is_a_symbol_only_if_it_is_a_size():
    factor, count, a = te.var("factor"), te.var("count"), te.placeholder([n])
    r = te.reduce_axis((0, count))
    b = te.compute([n], lambda i: te.sum(a[i] * factor, axis=r))
    kernel, result = te.create_prim_func([a, factor, count, b]), np.zeros(2, np.float32)
    assert [info.value for info in kernel.struct_info.params[1:3]] == [None, count]
    rx.compile(IRModule({"f": kernel}))["f"](normal(2), -3, 2, result)
    assert_same(result, normal(2) * -6)
