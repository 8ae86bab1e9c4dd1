"""Seeded TE kernels with awkward indices, scheduled, against the same formulas in NumPy.

The elements are int32, so every order of a sum gives the same bits.
"""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import relax_mlir as rx
from compiling import HAS_AVX2, module_of
from relax_mlir import relax, te

SIZES = ("n", "n", "m", "m", 1, 3, 16, 20, 32, 70)


class InTE:
    where, minimum = staticmethod(te.if_then_else), staticmethod(te.min)
    compute = staticmethod(te.compute)

    @staticmethod
    def reduce(kind, extents, term):
        axes = [te.reduce_axis((0, extent)) for extent in extents]
        return getattr(te, kind)(term(axes), axis=axes)


class InNumPy:
    where, minimum = np.where, np.minimum

    @staticmethod
    def compute(shape, element):
        return np.broadcast_to(element(*np.indices(shape, sparse=True)), shape).astype(np.int32)

    @staticmethod
    def reduce(kind, extents, term):
        return getattr(np, kind)([term(list(point)) for point in np.ndindex(*extents)], axis=0)


def random_index(rng, axes, size):
    """A function from the axes' values to an index below `size`."""
    exact = [position for position, extent in enumerate(axes) if extent == size]
    if exact and rng.random() < 0.8:
        position = rng.choice([*exact, exact[-1]])
        return lambda _, at, size: at[position]
    i, j = rng.randrange(len(axes)), rng.randrange(len(axes))
    step = rng.choice([1, 2, 3, 16, 32])
    return rng.choice(
        [
            lambda _, at, size: at[i] % size,
            lambda _, at, size: size - 1 - at[i] % size,
            lambda _, at, size: (at[i] * step + at[j]) % size,
            lambda _, at, size: (at[i] - step) % size,
            lambda on, at, size: on.minimum(at[i] // step, size - 1),
            lambda on, at, size: on.minimum(at[i] + at[j], size - 1),
            lambda _, at, size: 0,
        ]
    )


def random_term(rng, axes, shapes, depth):
    """A function from the axes' values and the earlier tensors to an element."""
    if depth == 0 or rng.random() < 0.3:
        source = rng.choice([len(shapes) - 1, rng.randrange(len(shapes))])
        indices = [random_index(rng, axes, size) for size in shapes[source]]

        def load(on, at, tensors):
            sized = zip(indices, tensors[source].shape, strict=True)
            return tensors[source][tuple(index(on, at, size) for index, size in sized)]

        return load
    a, b = (random_term(rng, axes, shapes, depth - 1) for _ in "ab")
    axis = rng.randrange(len(axes))
    return rng.choice(
        [
            lambda *args: a(*args) + b(*args),
            lambda *args: a(*args) * b(*args),
            lambda on, at, ts: on.where(at[axis] % 5 < 2, a(on, at, ts), b(on, at, ts)),
            lambda on, at, ts: on.where(a(on, at, ts) > 0, b(on, at, ts), a(on, at, ts)),
        ]
    )


def random_stage(rng, shapes):
    shape = list(rng.choice([shapes[-1], rng.choice(shapes)]))
    if rng.random() < 0.6:
        shape = [*shape[: rng.randrange(min(len(shape), 2) + 1)], rng.choice(SIZES)]
    if rng.random() < 0.3:
        rng.shuffle(shape)
    kind = rng.choice([None, "max", "sum", "product", "product"])
    inner = [rng.choice(rng.choice(shapes)), *rng.choice([[], [], [3]])] if kind else []
    a, b = (random_term(rng, shape + inner, shapes, 0 if kind == "product" else 2) for _ in "ab")

    def stage(on, sizes, tensors):
        def element(*at):
            if not kind:
                return a(on, at, tensors)
            extents = [sizes.get(size, size) for size in inner]

            def term(steps):
                value = a(on, [*at, *steps], tensors)
                return value * b(on, [*at, *steps], tensors) if kind == "product" else value

            return on.reduce("max" if kind == "max" else "sum", extents, term)

        return on.compute([sizes.get(size, size) for size in shape], element)

    return shape, stage


def check(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shapes = [["n", "m"], [rng.choice(SIZES) for _ in range(3)]]
    shapes.append([rng.choice(SIZES[4:]) for _ in range(2)])
    weight, stages = numbers.integers(-9, 9, shapes[2], np.int32), []
    for _ in range(rng.randint(1, 4)):
        shape, stage = random_stage(rng, shapes)
        shapes.append(shape)
        stages.append(stage)

    def run(on, *inputs):
        tensors, sizes = list(inputs), dict(zip("nm", inputs[0].shape, strict=True))
        for stage in stages:
            tensors.append(stage(on, sizes, tensors))
        return tensors[-1]

    def body(bb, x, y):
        return bb.emit_te(lambda *inputs: run(InTE, *inputs), x, y, relax.const(weight))

    target = "cpu -mcpu=x86-64-v3" if HAS_AVX2 and seed % 2 else "cpu"
    exe = rx.compile(module_of(body, "int32", x=shapes[0], y=shapes[1]), target, threads=3)
    for sizes in ({"n": 1, "m": 1}, {"n": 7, "m": 33}, {"n": 67, "m": 16}):
        x, y = (
            numbers.integers(-9, 9, [sizes.get(s, s) for s in shape], np.int32)
            for shape in shapes[:2]
        )
        with np.errstate(over="ignore"):
            expected = run(InNumPy, x, y, weight)
        assert_array_equal(exe(x, y), expected, strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_scheduled_kernel_matches_numpy(seed):
    check(seed)
