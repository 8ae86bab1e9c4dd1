"""Small functions whose results are checked one by one. Each suite is compiled as one module."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from records import Call

import relax_mlir as rx
from onnx_conformance import node_tests, operator_of
from relax_mlir import relax, testing, tir
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.relax import op

#: A function, and calls of it.
Check = tuple[relax.Function, list[Call]]


def _check(
    name: str,
    body: Callable[..., Any],
    reference: Callable[..., Any],
    samples: list[list[Any]],
    tolerance: tuple[float, float] = (0, 0),
) -> Check:
    """A size is dynamic if it differs between the samples, and equal ones share their symbol."""
    symbols: dict[tuple[int, ...], Any] = {}
    params = []
    for index, arrays in enumerate(zip(*samples, strict=True)):
        shape = [
            symbols.setdefault(sizes, tir.Var(f"n{len(symbols)}", "int64"))
            if len(set(sizes)) > 1
            else sizes[0]
            for sizes in zip(*(array.shape for array in arrays), strict=True)
        ]
        params.append(relax.Var(f"x{index}", relax.TensorStructInfo(shape, arrays[0].dtype.name)))
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        builder.emit_func_output(body(*params))
    with np.errstate(all="ignore"):
        calls = [Call(name, tuple(each), reference(*each), tolerance) for each in samples]
    return builder.get()["main"], calls


def arithmetic() -> Iterator[Check]:
    """Where Vulkan lets a driver differ from IEEE 754."""
    random = np.random.default_rng(0)
    special = [0, -0.0, 1, -1, 0.5, 2.5, 1e-5, 1e-30, 1e30, 88.5, -104, np.inf, -np.inf, np.nan]
    x = np.float32([*special, *np.linspace(-9, 9, 301), *np.geomspace(10, 1e5, 200)])
    functions = {
        **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "tanh", "round", "floor")},
        "erf": lambda x: np.vectorize(math.erf)(x).astype("float32"),
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    }
    for name, function in functions.items():
        yield _check(name, getattr(op, name), function, [[x]], (2e-5, 1e-7))
    angles = x[~(np.abs(x) > 1e5)]
    for name in "sin", "cos":
        yield _check(name, getattr(op, name), getattr(np, name), [[angles]], (1e-6, 2e-7))

    pairs = np.float32([*itertools.product(special, repeat=2), *random.normal(0, 9, (2000, 2))]).T
    pairs = [*np.ascontiguousarray(pairs)]
    for name in "divide", "maximum", "minimum", "less", "not_equal":
        yield _check(name, getattr(op, name), getattr(np, name), [pairs])
    yield _check("power", op.power, np.power, [pairs], (2e-5, 1e-37))
    whole = [*np.float32(np.mgrid[0:400, 1:130]).reshape(2, -1)]
    yield _check("floor_of_quotient", lambda x, y: op.floor(x / y), lambda x, y: x // y, [whole])

    for dtype in "int8", "uint16", "int32", "int64":
        operands = [random.integers(-99, 99, 500).astype(dtype) for _ in range(2)]
        yield _check(
            f"divide_{dtype}",
            lambda x, y: [op.floor_divide(x, y), op.floor_mod(x, y), x * y],
            lambda x, y: (x // y, x % y, x * y),
            [operands],
        )
    wide = np.float32(random.normal(0, 1, 3000) * 10.0 ** random.integers(-9, 6, 3000))
    wide = np.float32([*wide, *special, 65519, 65520, 2049, 2051])
    yield _check("to_half", lambda x: op.astype(x, "float16"), np.float16, [[wide]])
    with np.errstate(all="ignore"):
        halves = [np.float16(wide), np.float16(wide[::-1])]
    yield _check("from_half", lambda x: op.astype(x, "float32"), np.float32, [halves[:1]])
    yield _check("halves", lambda x, y: x * y + x, lambda x, y: x * y + x, [halves])


def schedules() -> Iterator[Check]:
    """Sizes on both sides of those at which a schedule changes. Small integers sum exactly."""
    random = np.random.default_rng(0)

    def samples(*runs: list[tuple[int, ...]], dtype: str = "float32") -> list[list[Any]]:
        return [[random.integers(-2, 3, shape).astype(dtype) for shape in run] for run in runs]

    sizes = (1, 1, 1), (1, 700, 90), (5, 40, 3), (33, 17, 65), (130, 520, 129), (2100, 36, 1100)
    for dtype in "float32", "float16":
        operands = samples(*([(m, k), (k, n)] for m, k, n in sizes), dtype=dtype)
        yield _check(f"matmul_{dtype}", op.matmul, np.matmul, operands)
    rows = samples(*([shape] for shape in [(3, 1), (2, 63), (7, 1000), (66000, 2), (1, 300001)]))
    yield _check(
        "rows", lambda x: [op.sum(x, 1), op.max(x, 1)], lambda x: (x.sum(1), x.max(1)), rows
    )
    yield _check("columns", lambda x: op.sum(x, 0), lambda x: x.sum(0), rows)
    yield _check("total", op.sum, np.sum, rows)
    yield _check("argmax", lambda x: op.argmax(x, 1), lambda x: x.argmax(1), rows)
    yield _check("transpose", op.permute_dims, np.transpose, rows)

    def softmax(x: Any) -> Any:
        weights = np.exp(x - x.max(-1, keepdims=True).astype(float))
        return np.float32(weights / weights.sum(-1, keepdims=True))

    yield _check("softmax", op.nn.softmax, softmax, rows, (1e-5, 0))


def generated(count: int = 200) -> Iterator[Check]:
    """The fuzzer's modules, against its interpreter, but for those that call the host."""
    for seed in range(count):
        mod = testing.random_module(seed)
        text = mod.text()
        if any(word in text for word in ("packed", "relax.print", "extern", "bf16", "vdevice")):
            continue
        calls = []
        for sizes in (2, 3), (0, 1, 2):
            inputs = tuple(testing.random_inputs(mod["main"], seed, sizes))
            written = copy.deepcopy(inputs)
            try:
                result = testing.interpret(mod, *written)
            except rx.Error:
                continue
            slack = 2**-9 if "f16" in text else 1e-4
            calls.append(Call(f"seed_{seed}", inputs, result, (slack, slack), written))
        if calls:
            yield mod["main"], calls


def onnx_nodes() -> Iterator[Check]:
    """The last of ONNX's own tests for each operator, of those on small arrays of NumPy's types."""
    chosen = {}
    for name, test in node_tests().items():
        arrays = [*itertools.chain(*test.data_sets[0])]
        if "_expanded" not in name and all(
            isinstance(x, np.ndarray) and x.dtype.type.__module__ == "numpy" and x.size < 5000
            for x in arrays
        ):
            chosen[operator_of(name)] = test
    for test in chosen.values():
        inputs, outputs = test.data_sets[0]
        call = Call(
            test.name, tuple(inputs), outputs if outputs[1:] else outputs[0], (test.rtol, test.atol)
        )
        try:
            mod = from_onnx(onnx.ModelProto.FromString(test.model.SerializeToString()))
        except rx.Error:
            continue
        if "packed" not in mod.text():
            yield mod["main"], [call]


SUITES = {each.__name__: each for each in (arithmetic, schedules, generated, onnx_nodes)}
