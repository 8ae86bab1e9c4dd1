"""Steps that make composites, and the same operators spelled out for a pass to raise."""

import math
from collections.abc import Callable

from ... import relax
from ...relax import Expr, op
from ...relax.op.definition import sizes_of
from .draft import Draft, Step, Tensor
from .layers import features, finish


def _either_order(d: Draft, combine: Callable[[Expr, Expr], Expr], a: Expr, b: Expr) -> Expr:
    return combine(b, a) if d.chance(0.5) else combine(a, b)


def _attention(d: Draft, x: Tensor) -> None:
    def heads(count: int) -> Expr:
        split = op.reshape(features(d, x, 4 * count), [-1, count, 4])
        return d.emit(op.permute_dims(split, [1, 0, 2]))

    shared = d.choose.choice([1, 2, 4])
    query, key, value = heads(4), heads(shared), heads(shared)
    length = sizes_of(query)[1]
    offset = d.choose.choice([None, 0, 1, -1])
    masks = [None, op.arange(length) % 3 > 0, (op.arange(length) % 2).astype("float32")]
    mask, softcap = d.choose.choice(masks), d.choose.choice([None, 2.0])
    if d.chance(0.5):
        window = None if offset is None else d.choose.choice([None, 2])
        attend = op.nn.scaled_dot_product_attention
        return finish(d, attend(query, key, value, mask, 0.25, offset, window, softcap), False)

    key, value = (op.repeat(each, 4 // shared, 0) for each in (key, value))
    scores = query @ op.permute_dims(key, [0, 2, 1])
    scores = _either_order(d, op.multiply, scores, relax.const(0.25))
    scores = op.tanh(scores / softcap) * softcap if softcap else scores
    if mask is not None and mask is masks[2]:
        scores = _either_order(d, op.add, scores, mask)
    if offset is not None:
        visible = op.tril(op.ones([length, length], "bool"), abs(offset))
        scores = op.where(visible, scores, -math.inf)
    finish(d, op.nn.softmax(scores) @ value, False)


def _norm(d: Draft, x: Tensor) -> None:
    rows, weight = features(d, x, 6), relax.const(d.numbers(6))
    if d.chance(0.2):
        normal = op.nn.batch_norm(rows, weight, weight, weight, op.abs(weight), 1, 0.5)
        return finish(d, normal[0], False)
    if d.chance(0.3):
        return finish(d, op.nn.rms_norm(rows, weight, epsilon=0.5), False)
    centred = rows - op.mean(rows, -1, True) if d.chance(0.5) else rows
    factor = op.rsqrt(op.mean(centred * centred, -1, True) + 0.5)
    scaled = _either_order(d, op.multiply, _either_order(d, op.multiply, centred, factor), weight)
    finish(d, scaled + weight if d.chance(0.5) else scaled, False)


def _rotary(d: Draft, x: Tensor) -> None:
    rows, cos, sin = features(d, x, 6), relax.const(d.numbers(6)), relax.const(d.numbers(6))
    if d.chance(0.5):
        return finish(d, op.nn.rotary_embedding(rows, cos, sin, d.chance(0.5)), True)
    halves = op.split(rows, 2, -1)
    turned = op.concat([-halves[1], halves[0]], -1) * sin
    finish(d, _either_order(d, op.add, rows * cos, turned), True)


def _others(d: Draft, x: Tensor) -> None:
    rows = features(d, x, 6)
    count = sizes_of(rows)[0]
    choices: list[Callable[[], Expr]] = [
        lambda: op.clip(rows, -1, 2),
        lambda: op.topk(rows, 2)[0],
        lambda: op.nn.pad(rows, [0, count, 1, 0], pad_value=2),
        lambda: op.image.resize1d(op.expand_dims(rows, 0), 12, method="nearest_neighbor"),
        lambda: op.nn.avg_pool1d(op.expand_dims(rows, 0), 2) * 2,
    ]
    finish(d, d.choose.choice(choices)(), True)


STEPS: list[Step] = [_attention, _norm, _rotary, _others]
