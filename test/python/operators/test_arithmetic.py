"""What each element type and arithmetic op computes, at its edges, on every path."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import relax_mlir as rx
from compiling import all_paths, module_of, tuned_paths
from relax_mlir.relax import op

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1e-39, 3.4e38, -3.4e38, 88.7, 88.8, -103.9]


def kernel(expression, operands, result, **options):
    """A kernel that applies one op, which names its operands `%x` and `%y`, to whole arrays."""
    types = [f"!tir.buffer<[n], {dtype}>" for dtype in (*operands, result)]
    names = "xy"[: len(operands)]
    parameters = "".join(f"%{name}s: read {t}, " for name, t in zip(names, types, strict=False))
    loads = "\n".join(
        f"%{v} = tir.load %{v}s[%i] : {t}" for v, t in zip(names, types, strict=False)
    )
    text = f"""tir.prim_func @main({parameters}%out: out {types[-1]}) {{
      tir.block [%i < n] {{
        {loads}
        %result = {expression}
        tir.store %result, %out[%i] : {types[-1]}
      }}
      tir.return
    }}"""
    return rx.compile(rx.IRModule.parse(text), **options)


@tuned_paths
@pytest.mark.parametrize(
    ("function", "reference", "ulps"),
    [
        (op.exp, np.exp, 2),
        (op.log, np.log, 2),
        (op.sin, np.sin, 3),
        (op.cos, np.cos, 3),
        (op.tanh, np.tanh, 6),
        (op.erf, np.vectorize(math.erf), 6),
    ],
    ids=["exp", "log", "sin", "cos", "tanh", "erf"],
)
def test_vector_math_is_accurate(options, function, reference, ulps):
    every_magnitude = (
        np.arange(0, 1 << 32, 20011, dtype=np.uint64).astype(np.uint32).view(np.float32)
    )
    x = np.concatenate([SPECIAL, np.linspace(-10, 10, 200_001)], dtype=np.float32)
    x = np.concatenate([x, every_magnitude, np.arange(700_000) * np.pi / 2], dtype=np.float32)
    result = rx.compile(module_of(lambda _, x: function(x), x=["n"]), **options)(x)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.float64))
        rounded = exact.astype(np.float32)
        error = np.abs(result - exact) / np.spacing(np.abs(rounded))
    finite = np.isfinite(rounded)
    assert_array_equal(result[~finite], rounded[~finite])
    assert error[finite].max() <= ulps
    if function in (op.tanh, op.erf):
        assert_array_equal(result[np.abs(x) > 10], np.sign(x[np.abs(x) > 10]))


@all_paths
@pytest.mark.parametrize("bits", [8, 32, 64])
def test_division_never_traps(options, bits):
    dtype, least = np.dtype(f"int{bits}"), -(1 << bits - 1)
    values = [least, least + 1, -7, -2, -1, 0, 1, 2, 7, -least - 1]
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.array(values, dtype)] * 2))

    def truncated(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    rules = {
        "divsi": truncated,
        "floordivsi": lambda a, b: a // b,
        "ceildivsi": lambda a, b: -(-a // b),
        "remsi": lambda a, b: a - truncated(a, b) * b,
        "divui": lambda a, b: a % (1 << bits) // (b % (1 << bits)),
        "remui": lambda a, b: a % (1 << bits) % (b % (1 << bits)),
    }
    for name, rule in rules.items():
        out = np.empty_like(x)
        kernel(f"arith.{name} %x, %y : i{bits}", [f"i{bits}"] * 2, f"i{bits}", **options)(x, y, out)
        exact = [rule(a, b) if b else 0 for a, b in zip(x.tolist(), y.tolist(), strict=True)]
        assert out.tolist() == [(value - least) % (1 << bits) + least for value in exact], name


@all_paths
def test_floats_become_integers_by_saturating(options):
    x = np.array([np.nan, np.inf, -np.inf, 1e20, -1e20, 2.9, -2.9] * 5, np.float32)
    out = np.empty(len(x), np.int32)
    kernel("arith.fptosi %x : f32 to i32", ["f32"], "i32", **options)(x, out)
    assert out.tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31), 2, -2] * 5


@all_paths
def test_wide_shifts_lose_every_bit(options):
    x, y, out = np.full(40, -5, np.int32), np.arange(40, dtype=np.int32), np.empty(40, np.int32)
    for name, shift in (("shli", np.left_shift), ("shrsi", np.right_shift)):
        kernel(f"arith.{name} %x, %y : i32", ["i32"] * 2, "i32", **options)(x, y, out)
        assert_array_equal(out, shift(x, y))


@all_paths
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_float(options, dtype):
    name = np.dtype(dtype).name
    mod = module_of(
        lambda _, x, y: [x * y, op.maximum(x, y), op.astype(x, "float64")], name, x=["n"], y=["n"]
    )
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    y = np.random.default_rng(0).permutation(x)
    product, larger, wide = rx.compile(mod, **options)(x, y)
    assert product.dtype == larger.dtype == dtype
    with np.errstate(all="ignore"):
        assert_array_equal(product.astype(np.float32), (x * y).astype(np.float32))
        assert_array_equal(larger.astype(np.float32), np.maximum(x.astype("f"), y.astype("f")))
        assert_array_equal(wide, x.astype(np.float64))


@all_paths
def test_any_nonzero_byte_is_true(options):
    x = np.arange(256, dtype=np.uint8)
    mod = module_of(lambda _, x: [op.logical_not(x), op.astype(x, "int32")], "bool", x=["n"])
    negated, numbers = rx.compile(mod, **options)(x.view(bool))
    assert_array_equal(negated.view(np.uint8), x == 0)
    assert_array_equal(numbers, x != 0)


@pytest.mark.parametrize(("dtype", "rtol"), [("f16", 1e-3), ("f32", 1e-6), ("f64", 1e-14)])
def test_every_math_op_lowers(dtype, rtol):
    same = (
        "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p cbrt sqrt floor ceil trunc"
    )
    references = {name: getattr(np, name) for name in same.split()}
    references |= {
        name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan", "asinh", "atanh")
    }
    references |= {"roundeven": np.rint, "rsqrt": lambda x: x**-0.5, "absf": np.abs}
    x = np.linspace(0.05, 0.95, 37).astype(dtype.replace("f", "float"))
    for name, reference in references.items():
        out = np.empty_like(x)
        kernel(f"math.{name} %x : {dtype}", [dtype], dtype)(x, out)
        assert_allclose(out, reference(x.astype(np.float64)), rtol=rtol, err_msg=name)
