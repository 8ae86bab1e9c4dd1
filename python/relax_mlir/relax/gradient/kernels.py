"""The gradient of a kernel whose blocks each fill buffers of their own, as those of TE do.

The adjoint kernel goes through the blocks backwards. At each point it computes the block's values
again, and then adds their gradients to those of the elements that they were loaded from:

    y[i] = x[p[i]] * 2        ->        dx[p[i]] += dy[i] * 2

Two points may load one element, so its loops run in order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import tir
from ...ir.arguments import FLOATS
from ...ir.function import PrimFunc
from ...ir.origin import located_error
from ...ir.prim_expr import PrimExpr, as_expr, const
from ...ir.struct_info import TupleStructInfo
from ...tir import statements as s
from ...tir.blocks import BlockConverter
from ...tir.stmt_functor import post_order_visit
from ..block_builder import BlockBuilder
from ..calls import call_tir
from ..expr import Expr, Var

#: By operation, from its result and its operands, its derivative by each.
_DERIVATIVES: dict[str, Callable[..., Sequence[Any]]] = {
    "add": lambda y, a, b: (1, 1),
    "sub": lambda y, a, b: (1, -1),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y / b),
    "pow": lambda y, a, b: (b * a ** (b - 1), tir.Select(a == 0, 0, y * tir.log(a))),
    "max": lambda y, a, b: ((a > b).astype(y.dtype), (a <= b).astype(y.dtype)),
    "min": lambda y, a, b: ((a < b).astype(y.dtype), (a >= b).astype(y.dtype)),
    "neg": lambda y, x: [-1],
    "abs": lambda y, x: [(x > 0).astype(y.dtype) - (x < 0).astype(y.dtype)],
    "exp": lambda y, x: [y],
    "exp2": lambda y, x: [y * math.log(2)],
    "log": lambda y, x: [1 / x],
    "log2": lambda y, x: [1 / (x * math.log(2))],
    "log10": lambda y, x: [1 / (x * math.log(10))],
    "log1p": lambda y, x: [1 / (x + 1)],
    "sqrt": lambda y, x: [0.5 / y],
    "rsqrt": lambda y, x: [-0.5 * y / x],
    "sin": lambda y, x: [tir.cos(x)],
    "cos": lambda y, x: [-tir.sin(x)],
    "tan": lambda y, x: [1 + y * y],
    "atan": lambda y, x: [1 / (1 + x * x)],
    "tanh": lambda y, x: [1 - y * y],
    "sigmoid": lambda y, x: [y * (1 - y)],
    "erf": lambda y, x: [tir.exp(-x * x) * (2 / math.sqrt(math.pi))],
    **dict.fromkeys(["floor", "ceil", "round", "trunc", "const", "bitcast"], lambda *_: ()),
}


class _UnsupportedError(Exception):
    """Says what the kernel holds."""


def _nodes(root: Any) -> list[Any]:
    found: list[Any] = []
    post_order_visit(root, found.append)
    return found


def _is_sum(
    update: PrimExpr, carried: PrimExpr, definitions: dict[int, Sequence[PrimExpr]]
) -> bool:
    """Whether every way to the next value only adds to the carried one."""

    def uses(expr: PrimExpr) -> bool:
        parts = [x for node in _nodes(expr) for x in definitions.get(id(node), ())]
        return any(node is carried for node in _nodes(expr)) or any(map(uses, parts))

    def is_sum(expr: PrimExpr) -> bool:
        if id(expr) in definitions or expr.op in ("if", "select"):
            return all(map(is_sum, definitions.get(id(expr), expr.operands[1:])))
        using = [x for x in expr.operands if uses(x)]
        return expr is carried or (expr.op == "add" and len(using) == 1 and is_sum(using[0]))

    return is_sum(update)


class _Adjoint:
    def __init__(self) -> None:
        #: The gradient of each buffer, and for each named scalar a buffer without axes.
        self.gradients: dict[int, s.Array] = {}
        self.allocations: list[s.Statement] = []

    def local(self, like: Any, shape: Sequence[Any] = ()) -> s.Array:
        self.gradients[id(like)] = gradient = s.Array(shape, like.dtype, "gradient")
        self.allocations.append(s.Alloc(gradient, zeroed=True))
        return gradient

    def _into(self, expr: PrimExpr, seed: PrimExpr) -> list[s.Statement]:
        """Adds `seed` times the derivative of `expr` to the gradient of all that it reads."""
        if expr.dtype not in FLOATS:
            return []
        if expr.op in ("load", "scalar"):
            gradient = self.gradients.get(id(expr.value if expr.op == "load" else expr))
            at = expr.operands
            return [] if gradient is None else [s.Store(gradient, at, gradient[at] + seed)]
        if expr.op in ("if", "select"):
            first, second = (self._into(x, seed) for x in expr.operands[1:])
            return [s.Branch(expr.operands[0], first, second)]
        if expr.op == "cast":
            return self._into(expr.operands[0], seed.astype(expr.operands[0].dtype))
        if expr.op not in _DERIVATIVES:
            raise _UnsupportedError(f"'{expr.op}'")
        pairs = zip(expr.operands, _DERIVATIVES[expr.op](expr, *expr.operands), strict=False)
        return [step for x, factor in pairs for step in self._into(x, seed * factor)]

    def _reverse(
        self, body: Sequence[s.Statement], results: Sequence[tuple[PrimExpr, PrimExpr]] = ()
    ) -> list[s.Statement]:
        """The body without its stores, and then backwards. `results` pairs values with seeds."""
        forward = [
            x
            for x in body
            if not isinstance(x, s.Store) and (not isinstance(x, s.Branch) or x.results)
        ]
        for variable in (x for statement in forward for x in _defined_by(statement)):
            if variable.dtype in FLOATS:
                forward = [*forward, s.Store(self.local(variable), (), const(0, variable.dtype))]
        steps = [step for value, seed in results for step in self._into(value, seed)]
        return forward + steps + [step for x in reversed(body) for step in self.backward(x)]

    def _seeds(self, values: Sequence[PrimExpr], variables: Sequence[PrimExpr]) -> list[Any]:
        pairs = zip(values, variables, strict=True)
        return [(x, self.gradients[id(y)][()]) for x, y in pairs if id(y) in self.gradients]

    def backward(self, statement: s.Statement) -> list[s.Statement]:
        match statement:
            case s.Store(array, indices, value) if id(array) in self.gradients:
                return self._into(value, self.gradients[id(array)][indices])
            case s.Let(variable, value):
                return [
                    step for pair in self._seeds([value], [variable]) for step in self._into(*pair)
                ]
            case s.Branch(condition, body, otherwise, yields, results):
                sides = zip((body, otherwise), yields, strict=True)
                first, second = (self._reverse(x, self._seeds(y, results)) for x, y in sides)
                return [s.Branch(condition, first, second)]
            case s.Block(indices, extents, body):
                return _in_order(indices, extents, self._reverse(body))
            case s.Reduce():
                return self._through_reduction(statement)
            case s.Store() | s.Assert() | s.Merge():
                return []
        raise _UnsupportedError("loops in order, views or calls")

    def _through_reduction(self, reduce: s.Reduce) -> list[s.Statement]:
        carried, body = reduce.carried, [x for x in reduce.body if not isinstance(x, s.Merge)]
        definitions: dict[int, Sequence[PrimExpr]] = {}
        for node in _nodes(body):
            if isinstance(node, s.Let):
                definitions[id(node.variable)] = [node.value]
            elif isinstance(node, s.Branch):
                definitions |= dict(
                    zip(map(id, node.results), zip(*node.yields, strict=True), strict=True)
                )
        seeds, steps = self._seeds(carried.updates, carried.results), list[s.Statement]()
        for variable, init, update, result in zip(
            carried.variables, carried.inits, carried.updates, carried.results, strict=True
        ):
            if id(result) not in self.gradients:
                continue
            if _is_sum(update, variable, definitions):
                steps += self._into(init, self.gradients[id(result)][()])
                continue
            last = definitions.get(id(update), [update])[0]
            terms = [x for x in last.operands if x is not variable]
            if last.op not in ("max", "min") or len(terms) != 1 or len(seeds) != 1:
                raise _UnsupportedError("a reduction that is no sum, maximum or minimum")
            # The first term that equals the result takes the gradient, and leaves none.
            gradient = self.gradients[id(result)]
            taken = PrimExpr("scalar", result.dtype, value="taken")
            inner = self._reverse(
                body, [(terms[0], tir.Select(terms[0] == result, gradient[()], 0))]
            )
            inner += [
                s.Let(taken, tir.Select(terms[0] == result, 0, gradient[()])),
                s.Store(gradient, (), taken),
            ]
            return _in_order(reduce.indices, reduce.extents, [s.Let(variable, result), *inner])
        # A sum's derivatives do not depend on what it has reached.
        values = [s.Let(*pair) for pair in zip(carried.variables, carried.inits, strict=True)]
        return steps + _in_order(
            reduce.indices, reduce.extents, values + self._reverse(body, seeds)
        )


def _defined_by(statement: s.Statement) -> Sequence[PrimExpr]:
    if isinstance(statement, s.Let):
        return [statement.variable]
    results: Sequence[PrimExpr] = getattr(getattr(statement, "carried", statement), "results", ())
    return results


def _in_order(
    indices: Sequence[PrimExpr], extents: Sequence[Any], body: list[s.Statement]
) -> list[s.Statement]:
    for index, extent in reversed(list(zip(indices, extents, strict=True))):
        body = [s.For(index, as_expr(extent), False, body)]
    return body


def _adjoint_kernel(kernel: PrimFunc) -> PrimFunc:
    """It takes the operands, then the results' gradients, and gives those of the float tensors."""
    modes = list(zip(kernel.params, kernel.struct_info.access, strict=True))
    operands = [x for x, mode in modes if mode == "read"]
    results = [x for x, mode in modes if mode != "read"]
    body = BlockConverter(keeps_order=False).convert(list(kernel.body))
    blocks = [x for x in body if isinstance(x, s.Block)]
    shared = [x for x in body if not isinstance(x, s.Block)]
    if not all(isinstance(x, s.Alloc | s.Let | s.Assert | s.Operation) for x in shared):
        raise _UnsupportedError("loops in order, views or calls")
    loaded, filled = set[int](), set[int]()
    for block in blocks:
        stored = [id(x.array) for x in _nodes(block) if isinstance(x, s.Store)]
        loaded |= {id(x.value) for x in _nodes(block) if isinstance(x, PrimExpr) and x.op == "load"}
        if len(set(stored)) < len(stored) or (filled | loaded) & set(stored):
            raise _UnsupportedError("a buffer that is updated")
        filled |= set(stored)

    adjoint, scratch = _Adjoint(), [*results, *(x.array for x in shared if isinstance(x, s.Alloc))]
    given = [s.Array(x.shape, x.dtype, f"d_{x.name}") for x in results]
    wanted = [s.Array(x.shape, x.dtype, f"d_{x.name}") for x in operands if _is_float_buffer(x)]
    adjoint.gradients |= zip(map(id, filter(_is_float_buffer, operands)), wanted, strict=True)
    steps: list[s.Statement] = [_fill(x, lambda _, x=x: const(0, x.dtype)) for x in wanted]  # type: ignore[misc]
    for buffer, gradient in itertools.zip_longest(scratch, given):
        if buffer.dtype in FLOATS and id(buffer) not in loaded and gradient:
            adjoint.gradients[id(buffer)] = gradient
        elif buffer.dtype in FLOATS:
            local = adjoint.local(buffer, buffer.shape)
            steps += [_fill(local, gradient.__getitem__)] if gradient else []
    for let in (x for x in shared if isinstance(x, s.Let) and x.variable.dtype in FLOATS):
        adjoint.local(let.variable)
    again = [
        b
        for b in blocks
        if any(isinstance(x, s.Store) and id(x.array) in loaded for x in _nodes(b))
    ]
    for statement in reversed([x for x in body if isinstance(x, s.Block | s.Let)]):
        steps += adjoint.backward(statement)
    allocations = [*adjoint.allocations, *(s.Alloc(x) for x in results if again)]
    forward = [x for x in body if x in shared or x in again]
    return PrimFunc([*operands, *given, *wanted], [*allocations, *forward, *steps])


def _is_float_buffer(param: object) -> bool:
    return isinstance(param, s.Array) and param.dtype in FLOATS


def _fill(buffer: s.Array, element: Callable[[Any], PrimExpr]) -> s.Block:
    at = tuple(s.loop_index("i") for _ in buffer.shape)
    return s.Block(at, tuple(buffer.shape), [s.Store(buffer, at, element(at))])


def through_kernel(y: Var, call: Any, g: Expr, builder: BlockBuilder) -> list[Any]:
    """The rule for `call_tir`."""
    callee, operands = call.args[0], call.args[1].args
    kernel = callee._function
    try:
        if kernel.is_external:
            raise _UnsupportedError("no body")
        adjoint = builder.add_func(_adjoint_kernel(kernel), f"{kernel.name}_adjoint")
    except _UnsupportedError as error:
        raise located_error(
            f"Gradient: the kernel '{kernel.name}' has {error}; see register_gradient", call.origin
        ) from None
    given = g.args if isinstance(y.struct_info, TupleStructInfo) else [g]
    modes = zip(kernel.params, kernel.struct_info.access, strict=True)
    is_wanted = [_is_float_buffer(x) for x, mode in modes if mode == "read"]
    found = builder.emit(call_tir(adjoint, [*operands, *given]))
    gradients = iter(found if sum(is_wanted) > 1 else [found])
    return [None, [next(gradients) if wanted else None for wanted in is_wanted]]
