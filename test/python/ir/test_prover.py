"""The canonical form and the prover, against evaluation at every small point."""

import itertools
import operator
import random

import pytest

from building import symbols
from relax_mlir import tir

SYMBOLS = symbols("a b c")
POINTS = [*itertools.product(range(6), repeat=3), *itertools.product((0, 13, 1000), repeat=3)]
analyzer = tir.Analyzer()


def floordiv(x, y):
    return x // y if y else 0


#: How to build each operation, and how to evaluate it.
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (tir.floordiv, floordiv),
    (tir.min, min),
    (tir.max, max),
]
SOURCE_NAMES = {"floordiv": floordiv, "min": min, "max": max}


def random_expression(rng, depth):
    """An expression, and its value at each point."""
    if depth == 0 or rng.random() < 0.15:
        if rng.random() < 0.4:
            number = rng.choice([-3, -1, 1, 1, 2, 2, 3, 4, 6])
            return tir.const(number, "int64"), [number] * len(POINTS)
        index = rng.choice([0, 0, 0, 1, 1, 2])
        return SYMBOLS[index], [point[index] for point in POINTS]
    make, evaluate = rng.choice(OPERATIONS)
    (x, xs), (y, ys) = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
    if make is tir.floordiv and not any(ys):
        return x, xs
    return make(x, y), list(map(evaluate, xs, ys))


def evaluate_at(expr, point):
    if isinstance(expr, int):
        return expr
    if isinstance(expr, tir.Var):
        return point["abc".index(expr.name)]
    if not expr.operands:
        return expr.value
    functions = SOURCE_NAMES | {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
    return functions[expr.op](*(evaluate_at(operand, point) for operand in expr.operands))


@pytest.mark.parametrize("seed", range(4))
def test_the_canonical_form_keeps_every_value(seed):
    rng = random.Random(seed)
    for _ in range(100):
        expr, values = random_expression(rng, 3)
        canonical = analyzer.simplify(expr)
        assert [evaluate_at(canonical, point) for point in POINTS] == values, expr
        assert str(analyzer.simplify(canonical)) == str(canonical)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("relation", [operator.le, operator.eq])
def test_every_answer_holds_at_every_point(relation, seed):
    rng, decided = random.Random(seed), 0
    for _ in range(600):
        (x, xs), (y, ys) = random_expression(rng, 3), random_expression(rng, 2)
        answer = analyzer.decide(relation(x, y))
        if answer is not None:
            decided += 1
            assert set(map(relation, xs, ys)) == {answer}, (x, y)
    assert decided > 60


a, b, c = SYMBOLS


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((a + b) * (a - b), a * a - b * b),
        (tir.floordiv(4 * a + 6, 2), 2 * a + 3),
        (tir.floordiv(tir.floordiv(a, 2), 3), tir.floordiv(a, 6)),
        (tir.floordiv(6 * a + 3, 4), tir.floordiv(3 * a + 1, 2)),
        (tir.min(a, tir.min(b, a + 1)), tir.min(b, a)),
        (tir.max(a * b, 0), b * a),
    ],
)
def test_equal_expressions_have_one_form(left, right):
    assert str(analyzer.simplify(left)) == str(analyzer.simplify(right))


@pytest.mark.parametrize(
    ("condition", "answer"),
    [
        (tir.min(a, 5) + tir.max(a - 5, 0) == a, True),
        (tir.floordiv(a, 2) + tir.floordiv(a + 1, 2) == a, True),
        (tir.floormod(a, 4) < 4, True),
        (tir.floordiv(a, b) <= a, True),
        (tir.min(a, 1) <= tir.min(a, 512), True),
        (2 * a == 2 * b + 1, False),
        (a + 1 == a, False),
        (a + b + 1 <= tir.max(a, b), False),
        (a == b, None),
        (a * a <= a, None),
    ],
)
def test_known_answers(condition, answer):
    assert analyzer.decide(condition) is answer
