"""Evaluating scalar expressions inside a kernel."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from _relax_mlir import native

from ..ir.arguments import MAX_NESTING
from ..ir.origin import Origin, located_error
from ..ir.prim_expr import COMPARISONS, PrimExpr, as_expr
from ..ir.traversal import fold
from ..ir.types import Types
from ..ir.writer import ModuleWriter
from .arithmetic import INDEX, Arithmetic, Scalar
from .statements import Array, Reduction

#: Sizes and constants become ops only when it is known which dtype they are needed in.
type Evaluated = Scalar | native.Attribute | PrimExpr


class UnsignedParameter(Scalar):
    """It becomes signless where it is computed with."""


class Evaluator:
    """Knows the block that ops go to, and what is in scope there. Its tables go by identity."""

    def __init__(self, module: ModuleWriter, types: Types, body: native.Block, origin: Origin):
        self.module, self.types, self.block = module, types, body
        self.arithmetic = Arithmetic(module, types, lambda: self.block, origin)
        #: The values of indices, scalars and arrays.
        self.bound: ChainMap[int, Any] = ChainMap()
        #: What the current statement has computed.
        self.computed: ChainMap[int, Any] = ChainMap()
        #: A merge region has no branches, and nothing in it that needs a guard.
        self._is_merging = False

    def draft(
        self, op: str, origin: Origin, *regions: Sequence[tuple[str, str]]
    ) -> list[native.Block]:
        """The blocks of an op that is yet to be made, with arguments of these names and dtypes."""
        if len(self.bound.maps) > MAX_NESTING:
            message = f"regions are nested deeper than the limit of {MAX_NESTING}"
            raise located_error(message, origin)
        arguments = [
            [(self.arithmetic.type_of(t), self.module.location(origin, name)) for name, t in region]
            for region in regions
        ]
        return self.module.builder.draft(self.block, op, arguments, self.module.location(origin))

    @contextmanager
    def inside(self, block: native.Block, *, rebinds: bool = False) -> Iterator[None]:
        """If the block `rebinds` variables, nothing that was computed outside it is reused."""
        outer = self.block, self.bound, self.computed
        self.block, self.bound = block, self.bound.new_child()
        self.computed = ChainMap() if rebinds else self.computed.new_child()
        yield
        self.block, self.bound, self.computed = outer

    @contextmanager
    def merging(self, region: native.Block) -> Iterator[None]:
        self._is_merging = True
        with self.inside(region, rebinds=True):
            yield
        self._is_merging = False

    def create(self, op: str, origin: Origin, *args: Any, **options: Any) -> list[native.Value]:
        return self.module.create(self.block, op, origin, *args, **options)

    def buffer(self, array: Array, origin: Origin) -> native.Value:
        value: native.Value | None = self.bound.get(id(array))
        if value is None:
            raise located_error(f"'{array.name}' is not in scope in this kernel", origin)
        return value

    def value(self, expr: PrimExpr, dtype: str) -> Scalar:
        evaluated = self.evaluate(expr)
        self.arithmetic.origin = expr.origin
        return self.realize(evaluated, dtype)

    def natural(self, expr: PrimExpr) -> Scalar:
        """In its own type. That of a symbolic size is the index type."""
        evaluated = self.evaluate(expr)
        self.arithmetic.origin = expr.origin
        if not isinstance(evaluated, native.Attribute):
            return self.realize(evaluated, evaluated.dtype)
        return self.realize(
            evaluated, "int64" if evaluated.describe_expr()[0] == "const" else INDEX
        )

    def evaluate(self, expr: PrimExpr) -> Evaluated:
        result: Evaluated = fold(expr, _eager_operands, self._evaluate_node, self.computed)
        return result

    def realize(self, x: Evaluated, dtype: str) -> Scalar:
        arithmetic = self.arithmetic
        if isinstance(x, PrimExpr):
            x = arithmetic.constant(x.value, x.dtype)
        elif isinstance(x, native.Attribute):
            kind, number, _, _ = x.describe_expr()
            if kind == "const":
                x = arithmetic.constant(number, INDEX if dtype == INDEX else "int64")
            else:
                x = arithmetic.op("tir.dim", [], INDEX, expr=x)
        elif isinstance(x, UnsignedParameter):
            x = arithmetic.op("tir.signless", [x], x.dtype)
        return arithmetic.convert(x, dtype)

    def _evaluate_node(self, node: PrimExpr, operands: list[Evaluated]) -> Evaluated:
        if id(node) in self.bound:
            return self.bound[id(node)]  # type: ignore[no-any-return]
        if node.is_size and all(isinstance(x, native.Attribute) for x in operands):
            return self.types.symbols.write_node(node, operands)  # type: ignore[arg-type]
        if node.op == "const":
            return node
        if node.op in ("index", "scalar", "var"):
            what = "an index whose loop is not" if node.op == "index" else "a scalar that is not"
            raise located_error(f"'{node.value}' is {what} in scope here", node.origin)
        if node.op == "if":
            return self._branch(node, operands[0])
        if node.op == "reduce":
            return self._reduce(node)
        self.arithmetic.origin = node.origin
        return self._apply(node, operands)

    def _apply(self, node: PrimExpr, operands: list[Evaluated]) -> Evaluated:
        arithmetic, op = self.arithmetic, node.op
        if op == "load":
            indices = [self.realize(x, INDEX).value for x in operands]
            values = [self.buffer(node.value, node.origin), *indices]
            types, segments = [arithmetic.type_of(node.dtype)], (1, len(indices), 0)
            [loaded] = self.create("tir.load", node.origin, values, {}, types, segments=segments)
            return Scalar(loaded, node.dtype)
        if op in ("as_index", "as_word"):
            return self.realize(operands[0], INDEX if op == "as_index" else "int64")
        if op == "cast":
            if node.dtype == "int64" and _is_index(operands[0]):
                return operands[0]
            return self.realize(operands[0], node.dtype)
        if op == "bitcast":
            source = self.realize(operands[0], node.operands[0].dtype)
            return arithmetic.op("arith.bitcast", [source], node.dtype)
        if len(operands) == 1:
            return arithmetic.compute(op, self.realize(operands[0], node.dtype))

        dtype = node.value if op in COMPARISONS else node.dtype
        if dtype == "int64" and all(map(_is_index, operands[-2:])):
            dtype = INDEX
        a, b = (self.realize(x, dtype) for x in operands[-2:])
        if op == "select":
            return arithmetic.select(self.realize(operands[0], "bool"), a, b)
        return arithmetic.compute(op, a, b)

    def _branch(self, node: PrimExpr, condition: Evaluated) -> Scalar:
        self.arithmetic.origin = node.origin
        if self._is_merging:
            a, b = (self.value(side, node.dtype) for side in node.operands[1:])
            return self.arithmetic.select(self.realize(condition, "bool"), a, b)
        tested = self.realize(condition, "bool").value
        blocks = self.draft("scf.if", node.origin, (), ())
        for block, side in zip(blocks, node.operands[1:], strict=True):
            with self.inside(block):
                self.create("scf.yield", node.origin, [self.value(side, node.dtype).value])
        types = [self.arithmetic.type_of(node.dtype)]
        [result] = self.create("scf.if", node.origin, [tested], {}, types, drafted=blocks[0])
        return Scalar(result, node.dtype)

    def _reduce(self, node: PrimExpr) -> Scalar:
        reduction, position = node.value
        if id(reduction) not in self.computed:
            self.computed[id(reduction)] = self._fold_axes(reduction, node.origin)
        return Scalar(self.computed[id(reduction)][position], node.dtype)

    def _fold_axes(self, reduction: Reduction, origin: Origin) -> list[native.Value]:
        dtypes = [carried.dtype for carried in reduction.carried]
        inits = [self.value(*pair).value for pair in zip(reduction.inits, dtypes, strict=True)]
        axes = [(index.value, INDEX) for index, _, _ in reduction.axes]
        state = [("acc", dtype) for dtype in dtypes]
        block, *merge = self.draft(
            "tir.reduce", origin, axes + state, *[state * 2] * reduction.merges
        )
        arguments = block.arguments()
        carried = arguments[len(axes) :]

        with self.inside(block, rebinds=True):
            for (index, start, _), argument in zip(reduction.axes, arguments, strict=False):
                position = Scalar(argument, INDEX)
                if start != 0:
                    offset = self.value(as_expr(start), INDEX)
                    position = self.arithmetic.compute("add", position, offset)
                self.bound[id(index)] = position
            for variable, argument in zip(reduction.carried, carried, strict=True):
                self.bound[id(variable)] = Scalar(argument, variable.dtype)
            self.create("tir.yield", origin, self._next_values(reduction, carried, origin))

        for region in merge:
            with self.merging(region):
                variables = (*reduction.carried, *reduction.incoming)
                for variable, argument in zip(variables, region.arguments(), strict=True):
                    self.bound[id(variable)] = Scalar(argument, variable.dtype)
                merged = zip(reduction.updates, dtypes, strict=True)
                self.create("tir.yield", origin, [self.value(*pair).value for pair in merged])

        extents = {"extents": self.types.dims(extent for _, _, extent in reduction.axes)}
        types = [value.type for value in inits]
        return self.create("tir.reduce", origin, inits, extents, types, drafted=block)

    def _next_values(
        self, reduction: Reduction, carried: list[native.Value], origin: Origin
    ) -> list[native.Value]:
        def update() -> list[native.Value]:
            for variable, term in zip(reduction.incoming, reduction.terms, strict=True):
                self.bound[id(variable)] = self.value(term, variable.dtype)
            pairs = zip(reduction.updates, reduction.carried, strict=True)
            return [self.value(expr, variable.dtype).value for expr, variable in pairs]

        if reduction.where is None:
            return update()
        condition = self.value(reduction.where, "bool").value
        taken, skipped = self.draft("scf.if", origin, (), ())
        with self.inside(taken):
            self.create("scf.yield", origin, update())
        self.module.create(skipped, "scf.yield", origin, carried)
        types = [value.type for value in carried]
        return self.create("scf.if", origin, [condition], {}, types, drafted=taken)


def _eager_operands(node: PrimExpr) -> Sequence[PrimExpr]:
    return node.operands[:1] if node.op == "if" else node.operands


def _is_index(x: Evaluated) -> bool:
    return isinstance(x, native.Attribute) or (isinstance(x, Scalar) and x.dtype == INDEX)
