"""Replacing a function's bindings in a builder's module, by one of MLIR's rewrite patterns."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from _relax_mlir import native

from ..ir.arguments import as_instance, kind_of
from ..ir.function import BaseFunc, Function
from ..ir.module import IRModule
from ..ir.origin import located_error, originating_from
from ..ir.struct_info import BufferStructInfo, TupleStructInfo
from ..ir.types import Types
from .binding import LEAVES, Bindings, RewritingEmitter
from .block_builder import BlockBuilder
from .composites import region_of
from .emitter import Region
from .expr import Expr, ExprLike, Var, as_expr

#: Gives what is to replace an op, or None.
type Replace = Callable[[native.Operation], ExprLike | None]


class FunctionRewriter:
    """While `run` offers an op, the builder emits just before that op."""

    is_finished = False

    def __init__(self, builder: BlockBuilder, name: str) -> None:
        self._builder, module = builder, builder._module
        self.function = next(
            op
            for op in native.top_level(module.module)
            if op.name == "relax.func" and native.decode(op.attributes["sym_name"]) == name
        )
        self.emitter = emitter = RewritingEmitter(builder._functions, name)
        emitter.types = Types(module.context, module.devices, dict(module.symbols.get(name, {})))
        module.symbols[name] = emitter.types.symbols.by_name
        self.bindings = emitter.bindings = Bindings(emitter.types, module._weights, module)
        # The verifier knows where each is in scope.
        for symbol in self.function.symbols():
            emitter._symbols.add(emitter.types.symbols.read(symbol))  # type: ignore[arg-type]

    def run(self, replace: Replace, *, erases_unused: bool, offers_leaves: bool = False) -> None:
        """Offers each binding once, in order, with its operands as rewritten so far.

        A composite comes before its parts.
        """

        def offer(op: native.Operation, draft: native.Block) -> list[native.Value] | None:
            if (op.name in LEAVES and not offers_leaves) or not self.bindings.is_binding(op):
                return None
            emitter = self.emitter
            emitter.regions.append(Region(region_of(op), draft))
            emitter.root_id, self._builder._outputs = op.id, [{}]
            try:
                result = replace(op)
                if result is None:
                    return None
                with originating_from(op.origin):
                    values = self._values(op, emitter.evaluate(as_expr(result, "a replacement")))
                newest = draft.newest()
                if op.label and newest and [x.id for x in newest.results] == [x.id for x in values]:
                    newest.set_label(op.label)
                self.bindings.forget_rewritten()
                return values
            finally:
                emitter.leave()

        self._builder._frames.append(self)  # type: ignore[arg-type]
        outputs = self._builder._outputs
        try:
            native.rewrite(self.function, offer, erases_unused)
        finally:
            self.bindings.forget_all()
            self._builder._frames.pop()
            self._builder._outputs = outputs

    def _values(self, op: native.Operation, var: Var) -> list[native.Value]:
        emitter, old = self.emitter, op.results
        if op.name == "relax.match_cast" and len(old) > 1:
            raise located_error("a match_cast that binds symbols cannot be replaced")
        is_tuple = isinstance(var.struct_info, TupleStructInfo)
        parts: Sequence[Var] = [var] if len(old) == 1 else emitter.items(var) if is_tuple else [var]
        if old and len(parts) != len(old):
            raise located_error(f"the op has {len(old)} results, but its replacement {len(parts)}")
        for value, part in zip(old, parts, strict=False):
            before, after = emitter.types.read(value.type), part.struct_info
            if type(before) is not type(after) or (
                isinstance(before, BufferStructInfo) and before != after
            ):
                raise located_error(
                    f"a {kind_of(before)} cannot be replaced by this {kind_of(after)}"
                )
            if emitter.value(part).id in (x.id for x in old):
                raise located_error("a binding cannot be replaced by its own variable")
        return [emitter.value(part) for part in parts[: len(old)]]


def builder_around(function: BaseFunc) -> BlockBuilder:
    """A builder on a copy of a function, with what that calls."""
    contents = as_instance(function, Function, "the function")._contents
    extracted = native.extract(contents.module, function.name, contents.context)
    return BlockBuilder(IRModule._of(contents.derive(extracted)))


def unless_same(original: Expr, result: ExprLike | None) -> ExprLike | None:
    return None if result is original else result
