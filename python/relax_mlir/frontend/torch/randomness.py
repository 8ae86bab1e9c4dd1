"""Random numbers, from a stream of our own."""

import math
from typing import Any

import torch
from torch import fx

from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.definition import dtype_of, sizes_of, widened, working_dtype
from ...relax.op.search import search_sorted
from .call import Call, Value, converts


def is_seeded(node: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def draws(graph: fx.Graph) -> bool:
    """Whether it may. Attention has the tag too, for its dropout."""
    return any(is_seeded(node) and "attention" not in str(node.target) for node in graph.nodes)


def _shape(c: Call) -> list[Size]:
    if c.option("generator") is not None:
        raise c.error("a generator of its own is not supported")
    return c.shape


def _chances(c: Call) -> Expr:
    """Fine enough for a comparison with any probability."""
    return c.emit(
        op.random.uniform(_shape(c), dtype="float64" if c.dtype == "float64" else "float32")
    )


@converts("rand", "rand_like")
def _rand(c: Call, _: object) -> Expr:
    return op.random.uniform(_shape(c), dtype=c.dtype)


@converts("uniform")
def _uniform(c: Call, _: Expr, low: Value, high: Value) -> Expr:
    start, end = (c.tensor(bound, working_dtype(c.dtype)) for bound in (low, high))
    return start + c.cast(_rand(c, None), working_dtype(c.dtype)) * (end - start)


@converts("randn", "randn_like")
def _randn(c: Call, _: object) -> Expr:
    return op.random.normal(_shape(c), dtype=c.dtype)


@converts("normal_functional", "normal")
def _normal(c: Call, *arguments: Value) -> Expr:
    given = arguments[1:3] if c.name == "normal_functional" else arguments[:2]
    mean, deviation = (c.tensor(each, working_dtype(c.dtype)) for each in given)
    return mean + op.random.normal(_shape(c), dtype=working_dtype(c.dtype)) * deviation


@converts("randint", "randint_like")
def _randint(c: Call, *arguments: Value) -> Expr:
    *low, high = arguments[1:] if c.name == "randint_like" else arguments[:-1]
    start, end = (c.tensor(bound, "int64") for bound in (low[0] if low else 0, high))
    steps = op.random.uniform(_shape(c), dtype="float64") * (end - start).astype("float64")
    return start + op.minimum(steps.astype("int64"), end - start - 1)


@converts("randperm")
def _permutation(c: Call, _: Size) -> Expr:
    return op.argsort(op.random.uniform(_shape(c), dtype="float64"), 0, dtype="int64")


@converts("bernoulli")
def _bernoulli(c: Call, x: Expr, probability: Value | None = None) -> Expr:
    chances = _chances(c)
    return chances < c.tensor(x if probability is None else probability, dtype_of(chances))


@converts("exponential")
def _exponential(c: Call, _: Expr, rate: float) -> Expr:
    return op.log1p(-_chances(c)) / -rate


@converts("geometric")
def _geometric(c: Call, _: Expr, chance: float) -> Expr:
    trials = op.log1p(-op.random.uniform(_shape(c), dtype="float64")) / math.log1p(-chance)
    return op.floor(trials) + 1


@converts("rrelu_with_noise_functional")
def _random_relu(
    c: Call, x: Expr, noise: Expr, low: float, high: float, draws: bool, _: None
) -> list[Expr]:
    slopes = (
        _uniform(c, x, low, high) if draws else c.tensor((low + high) / 2, working_dtype(c.dtype))
    )
    slopes = c.emit(op.where(x > 0, 1, slopes))
    return [widened(x) * slopes, slopes if draws else noise]


@converts("multinomial")
def _multinomial(c: Call, weights: Expr, count: Size, replaces: bool) -> Expr:
    weights = c.cast(weights, "float64")
    is_valid = op.logical_and(op.isfinite(weights), weights >= 0)
    c.require(is_valid, "a probability is negative or not finite")
    c.require(op.max(weights, -1) > 0, "the probabilities sum to zero")
    *rows, classes = sizes_of(weights)
    shape = _shape(c)
    if replaces or count == 1:
        totals = op.reshape(op.cumsum(weights, -1), [math.prod(rows), classes])
        chances = op.random.uniform([math.prod(rows), count], dtype="float64")
        marks = (1 - chances) * op.max(totals, 1, keepdims=True)
        return op.reshape(search_sorted(c, totals, marks, right=False), shape)
    # The classes arrive in a race, each after a time that is exponential at its own rate.
    times = -op.log1p(-op.random.uniform(sizes_of(weights), dtype="float64"))
    return op.topk(op.where(weights > 0, weights / times, -1), count, -1, "indices", dtype="int64")


@converts("native_dropout")
def _dropout(c: Call, x: Expr, rate: float, train: bool | None) -> list[Expr]:
    if not rate or train is False:
        return [x, op.ones_like(x, "bool")]
    kept = c.emit(_chances(c) >= rate)
    gain = c.tensor(1 / (1 - rate) if rate < 1 else 0, working_dtype(c.dtype))
    return [c.cast(x, working_dtype(c.dtype)) * (c.cast(kept, working_dtype(c.dtype)) * gain), kept]
