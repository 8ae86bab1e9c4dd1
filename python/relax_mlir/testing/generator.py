"""Small random modules, each with the same computation written in NumPy."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import relax, te, tir
from ..ir import IRModule
from ..relax import Expr, Var, op

type Array = NDArray[Any]

#: Around the widths of vectors and register tiles.
_SIZES = (1, 2, 3, 7, 8, 16, 17, 33, 64, 70)
_erf = np.vectorize(math.erf, otypes=[np.float64])

# Every step is continuous and keeps values near 1, so that rounding errors stay small.
_UNARY: list[tuple[Callable[[Expr], Expr], Callable[[Array], Array]]] = [
    (op.nn.relu, lambda x: np.maximum(x, 0)),
    (op.nn.gelu, lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2),
    (op.tanh, np.tanh),
    (op.erf, _erf),
    (op.negative, np.negative),
    (op.sigmoid, lambda x: (1 + np.tanh(x / 2)) / 2),
    (lambda x: op.exp(-op.abs(x)), lambda x: np.exp(-np.abs(x))),
    (lambda x: op.log(x**2 + 1), lambda x: np.log(x**2 + 1)),
    (lambda x: x / op.sqrt(x * x + 0.5), lambda x: x / np.sqrt(x * x + 0.5)),
    (lambda x: op.where(x > 0, x, x * 0.25), lambda x: np.where(x > 0, x, x * 0.25)),
    (lambda x: op.sin(x.astype("float64")).astype("float32"), np.sin),
]
_BINARY: list[tuple[Callable[[Expr, Expr], Expr], Callable[[Array, Array], Array]]] = [
    (op.add, np.add),
    (op.subtract, np.subtract),
    (op.maximum, np.maximum),
    (lambda x, y: x * op.tanh(y), lambda x, y: x * np.tanh(y)),
]


@dataclass(frozen=True)
class _Step:
    result: Var
    operands: tuple[Var, ...]
    reference: Callable[..., Array]


@dataclass(frozen=True)
class Program:
    """`mod["main"]` takes two float32 tensors, and returns a tuple of tensors."""

    mod: IRModule
    _inputs: tuple[Var, ...]
    _steps: tuple[_Step, ...]
    _outputs: tuple[Var, ...]

    def random_inputs(self, seed: int) -> list[Array]:
        """Each seed gives the symbols other sizes."""
        generator, sizes = np.random.default_rng(seed), dict[object, int]()
        shapes = [
            [
                size
                if isinstance(size, int)
                else sizes.setdefault(size, generator.choice(_SIZES[:8]))
                for size in var.struct_info.sizes()
            ]
            for var in self._inputs
        ]
        return [generator.standard_normal(shape, np.float32) for shape in shapes]

    def reference(self, *inputs: Array) -> list[Array]:
        """The results by NumPy, computed in float64."""
        values = {var: x.astype(np.float64) for var, x in zip(self._inputs, inputs, strict=True)}
        for step in self._steps:
            values[step.result] = step.reference(*(values[var] for var in step.operands))
        return [values[var] for var in self._outputs]


def _shape(var: Var) -> list[Any]:
    return list(var.struct_info.sizes())


class _Generator:
    """Each method that takes `x` adds a step on it, unless its shape does not suit."""

    def __init__(self, seed: int, builder: relax.BlockBuilder) -> None:
        self.choose = random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        self._builder = builder
        self.values: list[Var] = []
        self.steps: list[_Step] = []

    def grow(self) -> None:
        kinds = [self._unary, self._binary, self._bias, self._dense] * 2
        kinds += [self._gram, self._softmax, self._layer_norm, self._reduce, self._permute]
        kinds += [self._merge_axes, self._concat, self._slice, self._take, self._shifted_sum]
        self.choose.choice(kinds)(self.choose.choice(self.values[-3:]))

    def _add(self, expr: Expr, reference: Callable[..., Array], *operands: Var) -> None:
        self.values.append(self._builder.emit(expr))
        self.steps.append(_Step(self.values[-1], operands, reference))

    def _weight(self, *shape: int, scale: float = 1) -> Array:
        return (self._numbers.standard_normal(shape) * scale).astype(np.float32)

    def _axis(self, x: Var) -> int:
        return self.choose.randrange(len(_shape(x)))

    def _sibling(self, x: Var) -> Var:
        return self.choose.choice([var for var in self.values if _shape(var) == _shape(x)])

    def _unary(self, x: Var) -> None:
        build, reference = self.choose.choice(_UNARY)
        self._add(build(x), reference, x)

    def _binary(self, x: Var) -> None:
        (build, reference), y = self.choose.choice(_BINARY), self._sibling(x)
        self._add(build(x, y), reference, x, y)

    def _bias(self, x: Var) -> None:
        sizes = [s if isinstance(s, int) and self.choose.random() < 0.7 else 1 for s in _shape(x)]
        bias = self._weight(*sizes[self._axis(x) :])
        self._add(x + relax.const(bias), lambda a: a + bias, x)

    def _dense(self, x: Var) -> None:
        if isinstance(depth := _shape(x)[-1], int):
            weight = self._weight(depth, self.choose.choice(_SIZES), scale=depth**-0.5)
            self._add(x @ relax.const(weight), lambda a: a @ weight, x)

    def _gram(self, x: Var) -> None:
        sizes, y = _shape(x), self._sibling(x)
        if len(sizes) > 1 and isinstance(sizes[-2], int | tir.Var):
            axes = [*range(len(sizes) - 2), -1, -2]
            product = x @ op.permute_dims(y, axes)
            self._add(op.tanh(product * 0.05), lambda a, b: np.tanh(a @ b.mT * 0.05), x, y)

    def _softmax(self, x: Var) -> None:
        axis = self._axis(x)

        def reference(a: Array) -> Any:
            return np.exp(a - np.logaddexp.reduce(a, axis, keepdims=True))

        self._add(op.nn.softmax(x, axis), reference, x)

    def _layer_norm(self, x: Var) -> None:
        if isinstance(depth := _shape(x)[-1], int):
            gamma, beta = self._weight(depth), self._weight(depth)

            def reference(a: Array) -> Any:
                centered = a - a.mean(-1, keepdims=True)
                return centered / np.sqrt(a.var(-1, keepdims=True) + 0.1) * gamma + beta

            normal = op.nn.layer_norm(x, relax.const(gamma), relax.const(beta), -1, 0.1)
            self._add(normal, reference, x)

    def _reduce(self, x: Var) -> None:
        name, axis = self.choose.choice(["mean", "max", "min"]), self._axis(x)
        keep = len(_shape(x)) == 1 or self.choose.random() < 0.3
        reduced = getattr(op, name)(x, axis, keep)
        if keep and self.choose.random() < 0.7:
            self._add(x - reduced, lambda a: a - getattr(a, name)(axis, keepdims=True), x)
        else:
            self._add(reduced, lambda a: getattr(a, name)(axis, keepdims=keep), x)

    def _permute(self, x: Var) -> None:
        axes = self.choose.sample(range(len(_shape(x))), len(_shape(x)))
        self._add(op.permute_dims(x, axes), lambda a: a.transpose(axes), x)

    def _merge_axes(self, x: Var) -> None:
        if len(sizes := _shape(x)) > 2:
            self._add(op.reshape(x, [-1, sizes[-1]]), lambda a: a.reshape(-1, a.shape[-1]), x)
        elif isinstance(sizes[-1], int) and sizes[-1] % 2 == 0:
            halves = op.reshape(x, [*sizes[:-1], 2, -1])
            self._add(halves, lambda a: a.reshape(*a.shape[:-1], 2, -1), x)

    def _concat(self, x: Var) -> None:
        y, axis = self._sibling(x), self._axis(x)
        self._add(op.concat([x, y], axis), lambda a, b: np.concatenate([a, b], axis), x, y)

    def _slice(self, x: Var) -> None:
        axis = self._axis(x)
        begin, end, stride = self.choose.choice(
            [(0, 5, 1), (-4, 999, 1), (0, 999, 2), (-1, -9, -1)]
        )
        index = (*[slice(None)] * axis, slice(begin, end, stride))
        self._add(op.strided_slice(x, [axis], [begin], [end], [stride]), lambda a: a[index], x)

    def _take(self, x: Var) -> None:
        axis = self._axis(x)
        bound = size if isinstance(size := _shape(x)[axis], int) else 1
        indices = self._numbers.integers(-bound, bound, self.choose.choice(_SIZES))
        self._add(op.take(x, relax.const(indices), axis), lambda a: a.take(indices, axis), x)

    def _shifted_sum(self, x: Var) -> None:
        """In TE: the mean of a window of three along the last axis, with zeros past its end."""

        def window(a: te.Tensor) -> Any:
            k = te.reduce_axis((0, 3), "k")

            def element(*at: tir.PrimExpr) -> Any:
                j = at[-1] + k
                return te.sum(te.if_then_else(j < a.shape[-1], a(*at[:-1], j), 0.0), axis=k) / 3

            return te.compute(a.shape, element)

        def reference(a: Array) -> Any:
            padded = np.concatenate([a, np.zeros((*a.shape[:-1], 2))], -1)
            return (padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]) / 3

        self._add(self._builder.call_te(window, x), reference, x)


def random_program(seed: int, steps: int = 8) -> Program:
    """A graph of so many steps, over symbolic and static sizes."""
    builder = relax.BlockBuilder()
    generator = _Generator(seed, builder)
    choose = generator.choose
    sizes: list[Any] = [choose.choice([tir.Var(name), choose.choice(_SIZES[:8])]) for name in "bn"]
    shape: list[Any] = [*sizes[choose.randrange(2) :], choose.choice([tir.Var("m"), *_SIZES])]
    inputs = tuple(Var(name, relax.TensorStructInfo(shape, "float32")) for name in "xy")
    generator.values += inputs

    with builder.function("main", inputs):
        with builder.dataflow():
            while len(generator.steps) < steps:
                generator.grow()
            outputs = (generator.values[-1], choose.choice(generator.values))
            results = [builder.emit_output(var) for var in outputs]
        builder.emit_func_output(results)
    return Program(builder.get(), inputs, tuple(generator.steps), outputs)
