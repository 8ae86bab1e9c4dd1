"""Operators that draw random numbers."""

import struct

from ... import tir
from ...ir.arguments import FLOATS
from ...ir.prim_expr import Size
from ...relax import Expr, const, op
from ...relax.op.definition import Loops, dtype_of, narrowed, sizes_of, widened, working_dtype
from .node import Node, converts
from .tensors import element_type


def _seed(node: Node) -> int | None:
    """Most operators have it as a float, whose bits then tell 0.25 from 0.5."""
    seed: int | float | None = node.attribute("seed")
    if not isinstance(seed, float):
        return seed
    is_whole = seed.is_integer() and abs(seed) < 2**63
    return int(seed) if is_whole else int.from_bytes(struct.pack("<d", seed), "little", signed=True)


def _stated_dtype(node: Node, default: str) -> str:
    code = node.attribute("dtype")
    return default if code is None else element_type(code, f"the result of {node.op_type}")


def _unit(node: Node, sizes: list[Size], like: Expr) -> Expr:
    dtype = working_dtype(dtype_of(node.floats(like)))
    return op.random.uniform(sizes, dtype=dtype, seed=_seed(node))


@converts(
    "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", loops=True, weak=True
)
def _random(node: Node) -> Expr:
    if node.op_type.endswith("Like"):
        sizes, dtype = sizes_of(node[0]), _stated_dtype(node, dtype_of(node[0]))
    else:
        sizes, dtype = node.attribute("shape"), _stated_dtype(node, "float32")
    node.one_of("dtype", dtype, FLOATS)
    if "Normal" in node.op_type:
        mean, scale = node.attribute("mean", 0.0), node.attribute("scale", 1.0)
        return op.random.normal(sizes, mean, scale, dtype, _seed(node))
    low, high = node.attribute("low", 0.0), node.attribute("high", 1.0)
    return op.random.uniform(sizes, low, high, dtype, _seed(node))


@converts("Bernoulli", loops=True, weak=True)
def _bernoulli(node: Node) -> Expr:
    happens = _unit(node, list(sizes_of(node[0])), node[0]) < widened(node[0])
    return node.cast(happens, _stated_dtype(node, dtype_of(node[0])))


@converts("Multinomial", loops=True, weak=True)
def _multinomial(node: Node) -> Expr:
    """A search by halves for the first class whose running total exceeds a draw."""
    batch, classes = node.ranked(node.floats(node[0]), 2, "the input")
    node.check(1, classes, "needs at least one class", at_most=True)
    if (count := node.attribute("sample_size", 1)) < 0:
        raise node.error(f"sample_size must not be negative, not {count}")
    logits = node.cast(node[0], "float64")
    weights = op.exp(logits - op.max(logits, 1, keepdims=True))
    kernel = Loops(node)
    totals = kernel.operand("totals", op.cumsum(weights, 1))
    draws = kernel.operand("draws", _unit(node, [batch, count], logits))
    chosen = kernel.result("chosen", [batch, count], "int64")
    halvings = classes.bit_length() if isinstance(classes, int) else 40
    with kernel.loop(batch, "row") as row, kernel.loop(count, "sample") as sample:
        goal = kernel.let(draws[row, sample] * totals[row, classes - 1])
        chosen[row, sample] = 0
        with kernel.loop(halvings, "halving") as halving:
            stride = tir.const(1, "int64") << halvings - 1 - halving
            later = kernel.let(chosen[row, sample] + stride)
            with kernel.if_(later < classes), kernel.if_(totals[row, later - 1] <= goal):
                chosen[row, sample] = later
    dtype = node.one_of("dtype", _stated_dtype(node, "int32"), ("int32", "int64"))
    return node.cast(kernel.run(), dtype)


@converts("Dropout", loops=lambda proto: any(proto.input[2:]))
def _dropout(node: Node) -> list[Expr]:
    for name in ("ratio", "seed", "is_test"):
        node.attribute(name)
    x, training = node[0], node.constant(2)
    if not node.has(2) or (training is not None and not training.any()):
        return [x, op.ones_like(x, "bool" if node.opset >= 10 else None)]
    given = node.scalar(1) if node.has(1) else const(0.5)
    ratio = node.emit(op.where(node.scalar(2), node.cast(given, working_dtype(dtype_of(x))), 0))
    node.require(op.logical_and(ratio >= 0, ratio < 1), "the ratio must be from 0 up to 1")
    is_kept = node.emit(_unit(node, list(sizes_of(x)), x) >= ratio)
    return [narrowed(op.where(is_kept, widened(x) * (1 / (1 - ratio)), 0), x), is_kept]
