"""What each element type and arithmetic op computes, at its edges, on every path."""

import functools
import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import relax_mlir as rx
from building import normal
from compiling import all_paths, module_of, tuned_paths
from relax_mlir import te
from relax_mlir.relax import op
from relax_mlir.tir import intrinsics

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


#: With the most ulps of error, in float32 and in float64.
FUNCTIONS = {
    "exp": (2, 2),
    "exp2": (2, 2),
    "log": (2, 2),
    "log2": (3, 3),
    "log10": (1, 2),
    "log1p": (3, 3),
    "sin": (3, 3),
    "cos": (3, 3),
    "tan": (5, 5),
    "atan": (3, 3),
    "tanh": (6, 4),
    "erf": (6, 4),
}


def in_vectors(functions, dtype, options):
    def applied(x, function):
        return te.compute(x.shape, lambda i: function(x[i]))

    def body(bb, x):
        return [bb.emit_te(functools.partial(applied, function=f), x) for f in functions]

    return rx.compile(module_of(body, dtype, x=["n"]), **options)


def assert_within(result, exact, ulps, name):
    with np.errstate(all="ignore"):
        rounded = exact.astype(result.dtype)
        error = np.abs(result - exact) / np.spacing(np.abs(rounded))
    finite = np.isfinite(rounded)
    assert_array_equal(result[~finite], rounded[~finite], name)
    assert error[finite].max() <= ulps, name
    zeros = exact == 0
    assert_array_equal(np.signbit(result[zeros]), np.signbit(exact[zeros]), name)


@tuned_paths
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_vector_math_is_accurate(options, dtype):
    bits = 8 * np.dtype(dtype).itemsize
    magnitudes = np.random.default_rng(0).integers(0, 1 << bits, 60_000, f"uint{bits}").view(dtype)
    parts = SPECIAL, np.linspace(-10, 10, 100_001), np.arange(0, 700_000, 7) * np.pi / 2, magnitudes
    x = np.concatenate([*parts, np.linspace(-1100, 1100, 4401)], dtype=dtype)
    results = in_vectors([getattr(intrinsics, name) for name in FUNCTIONS], dtype, options)(x)
    for (name, ulps), result in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            exact = (
                np.vectorize(math.erf)(x.astype(float))
                if name == "erf"
                else getattr(np, name)(x.astype(np.longdouble if bits == 64 else float))
            )
        assert_within(result, exact, ulps[bits == 64], name)
        if name in ("tanh", "erf"):
            assert_array_equal(result[np.abs(x) > 20], np.sign(x[np.abs(x) > 20]))


@tuned_paths
def test_powers_and_angles_in_vectors(options):
    values = [0, 1e-40, 1e-3, 0.5, 1, 1.001, 2, 2.5, 3, 7, 80, 2**24 + 2, 3e38, np.inf, np.nan]
    values = np.concatenate([values, np.negative(values), normal(150) * 4], dtype=np.float32)
    x, y = (each.ravel() for each in np.meshgrid(values, values))
    mod = module_of(lambda _, x, y: [op.power(x, y), op.atan2(x, y), x**3], x=["n"], y=["n"])
    power, angle, cube = rx.compile(mod, **options)(x, y)
    x, y = x.astype(float), y.astype(float)
    with np.errstate(all="ignore"):
        assert_within(power, x**y, 1, "pow")
        assert_within(angle, np.arctan2(x, y), 3, "atan2")
        assert_within(cube, x**3, 2, "cube")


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
