"""Steps that call kernels: written in TE, by hand, and in C."""

import math
from typing import Any

import numpy as np

from ... import relax, te, tir
from ...ir.external import ExternalCode
from ...ir.module import IRModule
from ...relax import GlobalVar, op
from ...runtime import register_func
from ...script import from_source
from .draft import Draft, Step, Tensor

_SOURCE = ExternalCode.c_source(
    """
int relax_testing_offset(const float *x, float *y, int8_t offset, int64_t n) {
  for (int64_t i = 0; i < n; ++i)
    y[i] = x[n - 1 - i] + offset;
  return 0;
}
""",
    "offset.c",
)


_DOT = """
tir.prim_func @dot(%x: read !tir.buffer<[n, 16], i8>, %y: out !tir.buffer<[n, 4], i32>) {
  %first = arith.constant 0 : index
  %ones = arith.constant dense<1> : vector<4xi32>
  tir.block [%i < n] {
    %row = tir.load %x[%i, %first] : !tir.buffer<[n, 16], i8>, vector<16xi8>
    %sums = tir.dot %ones, unsigned %row, %row : vector<4xi32>, vector<16xi8>
    tir.store %sums, %y[%i, %first] : !tir.buffer<[n, 4], i32>, vector<4xi32>
  }
  tir.return
}
"""


@register_func("relax_testing_offset", override=True)
def _model_of_source(x: Any, y: Any, offset: int) -> None:
    y[:] = x[::-1] + offset


def _increment(d: Draft, shape: list[Any]) -> GlobalVar:
    kernel, sizes = tir.KernelBuilder(), d.symbols(len(shape))
    data = kernel.buffer("data", sizes, access="inout")
    with kernel.block(*sizes) as at:
        data[at] = 1 - data[at] * 2
    return d.builder.add_func(kernel.get(), d.fresh("update"))


def _running_sum(d: Draft) -> tir.PrimFunc:
    """Each row of `y` depends on the one before, and is left out past a limit."""
    kernel, (n, m) = tir.KernelBuilder(), d.symbols(2)
    x, y = kernel.buffer("x", [n, m]), kernel.buffer("y", [n, m], access="out")
    limit = kernel.scalar("limit", "uint8")
    kernel.assert_(limit < 200, "the limit is too high")
    with kernel.loop(m, "j", parallel=d.chance(0.5)) as j:
        total = kernel.alloc([1])
        with kernel.loop(n) as i:
            total[0] = total[0] + x[i, j]
            with kernel.if_(i < limit.astype("int64")):
                y[i, j] = total[0]
    return kernel.get()


def _by_rows(d: Draft) -> tir.PrimFunc:
    inner, [k] = tir.KernelBuilder("reverse"), d.symbols(1)
    source, target = inner.buffer("source", [k]), inner.buffer("target", [k])
    with inner.block(k) as (i,):
        target[i] = source[k - 1 - i]
    kernel, (n, m) = tir.KernelBuilder(), d.symbols(2)
    x, y = kernel.buffer("x", [n, m]), kernel.buffer("y", [n, m])
    with kernel.loop(n) as i:
        kernel.call(inner.get(), kernel.view(x, [m], i * m), kernel.view(y, [m], i * m))
    return kernel.get()


def _te(d: Draft, x: Tensor) -> None:
    def window(a: te.Tensor) -> Any:
        k = te.reduce_axis((0, 2), "k")

        def element(*at: tir.PrimExpr) -> Any:
            j = at[-1] + k
            return te.sum(te.if_then_else(j < a.shape[-1], a(*at[:-1], j), 0.0), axis=k)

        sums = te.compute(a.shape, element)
        return sums, te.compute(a.shape, lambda *at: te.max(sums(*at), a(*at)))

    d.add_bounded(d.builder.emit_te(window, x.var)[d.choose.randrange(2)], x.is_exact)


def _long_sum(d: Draft, x: Tensor) -> None:
    def repeated(a: te.Tensor) -> Any:
        k = te.reduce_axis((0, count), "k")
        # Every total is a small whole number, in any order.
        sign = (1 - k % 2 * 2).astype(dtype)
        return te.compute(a.shape, lambda *at: te.sum(a(*at) * sign, axis=k, where=where(k)))

    def where(k: tir.PrimExpr) -> Any:
        return k > 1 if is_conditional else None

    count, is_conditional = d.choose.choice([65, 99]), d.chance(0.3)
    dtype = d.choose.choice(["float32", "float16", "bfloat16"])
    small = op.clip(d.exact(x).var, -2.0, 2.0).astype(dtype)
    d.add(d.builder.emit_te(repeated, small).astype("float32"), True)


def _peak_and_ties(d: Draft, x: Tensor) -> None:
    def combine(a: Any, b: Any) -> Any:
        peak = te.max(a[0], b[0])
        return peak, sum(te.if_then_else(each[0] == peak, each[1], 0.0) for each in (a, b))

    def ties(a: te.Tensor) -> Any:
        k, one = te.reduce_axis((0, a.shape[-1]), "k"), tir.const(1.0)
        count = te.comm_reducer(combine, lambda *_: (-math.inf, 0), any_order=True)
        return te.compute(a.shape, lambda *at: count((a(*at[:-1], k), one), axis=k))[1]

    d.add(d.builder.emit_te(ties, d.exact(x).var), True)


def _packed_weights(d: Draft, x: Tensor) -> None:
    def decode(data: te.Tensor) -> Any:
        def element(k: tir.PrimExpr, n: tir.PrimExpr) -> Any:
            return ((data[k // 2, n] >> (k % 2 * 4).astype("uint8")) & 15).astype("float32") - 8

        return te.compute((32, 32), element)

    x = d.exact(x)
    data = np.frombuffer(d.choose.randbytes(512), np.uint8).reshape(16, 32)
    rows = op.broadcast_to(op.expand_dims(_small_integers(x), -1), [*x.shape, 32])
    product = op.matmul(rows, d.builder.emit_te(decode, relax.const(data)))
    d.add_bounded(op.max(product, -1), True)


def _dot(d: Draft, x: Tensor) -> None:
    # Seldom, because the interpreter runs no module that has vectors.
    if not d.chance(0.15):
        return
    x = d.exact(x)
    kernel = d.builder.add_func(IRModule.parse(_DOT)["dot"], "dot")
    wide = op.broadcast_to(op.expand_dims(_small_integers(x), -1), [*x.shape, 16])
    rows = op.reshape(wide.astype("int8"), [math.prod(x.shape), 16])
    info = relax.TensorStructInfo([math.prod(x.shape), 4], "int32")
    sums = op.max(op.call_tir(kernel, [rows], info), -1)
    d.add_bounded(op.reshape(sums, x.shape).astype("float32"), True)


def _small_integers(x: Tensor) -> relax.Expr:
    return op.floor(op.clip(x.var, -2.0, 2.0))


def _by_hand(d: Draft, x: Tensor) -> None:
    rows = op.reshape(x.var, [math.prod(x.shape[:-1]), x.shape[-1]])
    if d.chance(0.5):
        result = op.call_tir(d.builder.add_func(_by_rows(d), d.fresh("by_rows")), [rows])
    else:
        result = op.call_tir(d.builder.add_func(_running_sum(d), d.fresh("scan")), [rows, 2])
    d.add_bounded(result, x.is_exact)


def _in_place(d: Draft, x: Tensor) -> None:
    operand = d.choose.choice([x.var, x.var + x.var, op.reshape(x.var, x.shape)])
    if all(isinstance(size, int) for size in x.shape) and d.chance(0.3):
        operand = relax.const(d.numbers(*x.shape))
    d.add_bounded(op.call_tir_inplace(_increment(d, x.shape), [operand]) + operand, x.is_exact)


def _external(d: Draft, x: Tensor) -> None:
    [n] = d.symbols(1)
    params: Any = {
        "x": relax.BufferStructInfo([n], "float32", access="read"),
        "y": relax.BufferStructInfo([n], "float32", access="out"),
        "offset": relax.PrimStructInfo("int8"),
    }
    kernel = d.builder.add_func(tir.external_kernel("relax_testing_offset", params), d.fresh("c"))
    d.code.append(_SOURCE)
    d.add(op.call_tir(kernel, [op.flatten(x.var), -1]), x.is_exact)


_HALVING = """
@T.prim_func
def halvings(x: T.Buffer(("n",), "float32"), y: T.Buffer(("n",), "float32")):
    part = T.match_buffer(x[0 : x.shape[0]], x.shape)
    for i in {loop}(x.shape[0]):
        size, count = T.abs(part[i]), T.float32(0)
        while size >= 1 and count < 4:
            size = T.floor(size / 2)
            count += 1
        y[i] = {result}
"""


def _while(d: Draft, x: Tensor) -> None:
    """A loop of unknown length, and perhaps a C function that returns a value."""
    is_external = d.chance(0.3)
    result = 'T.call_extern("float32", "relax_testing_twice", count)' if is_external else "count"
    kernel = from_source(
        _HALVING.format(loop=d.choose.choice(["range", "T.spatial", "T.parallel"]), result=result)
    )
    d.code += [_TWICE] * is_external
    d.add_bounded(
        op.call_tir(d.builder.add_func(kernel, d.fresh("halvings")), [op.flatten(d.exact(x).var)]),
        True,
    )


_TWICE = ExternalCode.c_source("float relax_testing_twice(float x) { return 2 * x; }", "twice.c")
register_func("relax_testing_twice", lambda x: 2 * x, override=True)


def _buffer(d: Draft, x: Tensor) -> None:
    buffer = d.emit(op.alloc_buffer(x.shape) if d.chance(0.3) else op.to_buffer(x.var))
    update = _increment(d, x.shape)
    before = d.emit(op.to_tensor(op.view_buffer(buffer, x.shape) if d.chance(0.3) else buffer))
    before = d.emit(-before) if d.chance(0.5) else before
    for _ in range(d.choose.randint(1, 2)):
        d.emit(update(buffer))
        if d.chance(0.3):
            d.emit(op.call_packed("relax.testing.negate", buffer))
    d.add_bounded(op.to_tensor(buffer) + before, x.is_exact)


def _state(d: Draft, x: Tensor) -> None:
    if d.state is not None:
        before = d.emit(op.to_tensor(d.state))
        d.emit(_increment(d, list(before.struct_info.sizes()))(d.state))
        d.add_bounded(before + op.to_tensor(d.state), True)


@register_func("relax.testing.negate", override=True)
def _negate(buffer: Any) -> None:
    buffer *= -1


VALUE_STEPS: list[Step] = [
    _te,
    _long_sum,
    _peak_and_ties,
    _packed_weights,
    _by_hand,
    _in_place,
    _external,
    _while,
]
OTHER_STEPS: list[Step] = [_buffer, _state, _dot]
