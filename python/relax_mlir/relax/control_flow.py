"""Blocks of bindings, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..ir.arguments import as_instance, as_list, kind_of
from ..ir.origin import Node, current_origin, located_error, originating_from
from ..ir.struct_info import Items, StructInfo, as_struct_info
from .emitter import Emitter
from .expr import DataflowVar, Expr, ExprLike, Tuple, Var, as_expr, as_exprs

type Branch = ExprLike | Callable[[], ExprLike]
type LoopBody = Callable[..., tuple[ExprLike, ExprLike]]


@dataclass(frozen=True)
class VarBinding:
    var: Var
    value: Expr


@dataclass(frozen=True)
class MatchCast(VarBinding):
    struct_info: StructInfo


@dataclass(frozen=True, init=False)
class BindingBlock:
    bindings: tuple[VarBinding, ...]

    def __init__(self, bindings: Iterable[VarBinding]) -> None:
        listed = as_list(bindings, "bindings")
        vars(self).update(bindings=Items(as_instance(x, VarBinding, "a binding") for x in listed))

    def _emit(self, emitter: Emitter) -> None:
        for binding in self.bindings:
            with emitter.step() as start:
                value = emitter.evaluate(as_expr(binding.value))
                if isinstance(binding, MatchCast):
                    value = emitter.match_cast(value, as_struct_info(binding.struct_info))
                if binding.var.name_hint:
                    start.name_newest(binding.var.name_hint)
            emitter.substitutes[binding.var] = value


class DataflowBlock(BindingBlock):
    """Its bindings have no effects, and those of a `DataflowVar` are seen only inside it."""

    def _emit(self, emitter: Emitter) -> None:
        with dataflow(emitter) as outputs:
            super()._emit(emitter)
            for var in (x.var for x in self.bindings if not isinstance(x.var, DataflowVar)):
                emitter.substitutes[var] = output_of(emitter, emitter.substitutes[var])
                outputs.append(emitter.substitutes[var])


class SeqExpr(Expr):
    """Blocks of bindings, and then a result."""

    blocks: tuple[BindingBlock, ...]
    body: Expr

    def __init__(self, blocks: Iterable[BindingBlock], body: ExprLike) -> None:
        listed = (as_instance(x, BindingBlock, "a block") for x in as_list(blocks, "blocks"))
        super().__init__(blocks=Items(listed), body=as_expr(body))

    @property
    def struct_info(self) -> StructInfo:
        return self.body.struct_info

    def _parts(self) -> tuple[Any, ...]:
        return *(x.value for block in self.blocks for x in block.bindings), self.body

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        with originating_from(None):
            for block in self.blocks:
                block._emit(emitter)
            return emitter.evaluate(self.body)


@contextmanager
def dataflow(emitter: Emitter) -> Iterator[list[Var]]:
    """A dataflow region. The variables in the list are its outputs."""
    origin, outputs = current_origin(), list[Var]()
    with emitter.step():
        [block] = emitter.draft("dataflow")
        emitter.enter("dataflow", block)
        yield outputs
        symbols = list(emitter.region.symbols)
        values = [*map(emitter.value, outputs), *(v for _, v in symbols if v is not None)]
        emitter.module.create(block, "relax.yield", origin, values)
        emitter.leave()
        with originating_from(origin):
            results = emitter.create("dataflow", [], drafted=block)
        for var, value in zip(outputs, results, strict=False):
            emitter.bind(var, value)
        for (symbol, _), value in zip(symbols, results[len(outputs) :], strict=True):
            emitter.bind_symbol(symbol, value)


def output_of(emitter: Emitter, local: Var) -> Var:
    """A variable for the same value, fit to be an output of its dataflow region."""
    var = emitter.bind(Var(local.name_hint, local.struct_info), emitter.value(local))
    vars(var)["_emitted"] = True
    return var


class Loop(Expr):
    """A while loop over `params`. The body gives a tuple: whether to go on, and their next values.

    It gives a tuple of their last ones.
    """

    params: tuple[Var, ...]
    body: Expr

    def __init__(
        self, cond: ExprLike, params: Iterable[Var], init: Iterable[ExprLike], body: ExprLike
    ) -> None:
        super().__init__(args=as_exprs([cond, *init]), params=Items(params), body=as_expr(body))

    def _parts(self) -> tuple[Any, ...]:
        return *self.args, self.body

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        def body(*carried: Var) -> tuple[Var, list[Var]]:
            emitter.substitutes.update(zip(self.params, carried, strict=True))
            again, *updated = _items(emitter, self.body)
            return again, updated

        infos = [param.struct_info for param in self.params]
        return emitter.group(emit_loop(emitter, args[0], args[1:], infos, body, True))


def _items(emitter: Emitter, expr: Expr) -> list[Var]:
    """Those of a tuple, which is not made if it is spelled out."""
    last = expr.body if isinstance(expr, SeqExpr) else expr
    if not isinstance(last, Tuple):
        return emitter.items(emitter.evaluate(expr))
    for block in getattr(expr, "blocks", ()):
        block._emit(emitter)
    return emitter.evaluate_all(last.args)


class If(Expr):
    """Evaluates one of two branches: each an expression, or a function that returns one."""

    _branches: tuple[Expr | Callable[[], ExprLike], ...]

    def __init__(self, cond: ExprLike, true_branch: Branch, false_branch: Branch) -> None:
        branches = tuple(b if callable(b) else as_expr(b) for b in (true_branch, false_branch))
        super().__init__(args=(as_expr(cond, "a condition"),), _branches=branches)

    cond = property(lambda self: self.args[0])
    true_branch = property(lambda self: self._branches[0])
    false_branch = property(lambda self: self._branches[1])

    def _parts(self) -> tuple[Any, ...]:
        return *self.args, *self._branches

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        blocks = emitter.draft("if", 2)
        for block, branch in zip(blocks, self._branches, strict=True):
            emitter.enter("if", block)
            # What a function emits comes from its own lines, not from the line of the `If`.
            with originating_from(self.origin if isinstance(self.origin, Node) else None):
                result = branch if isinstance(branch, Expr) else branch()
            emitter.create("yield", [emitter.evaluate(as_expr(result, "a branch's result"))])
            emitter.leave()
        return emitter.operator("if", args, drafted=blocks[0])


def emit_loop(
    emitter: Emitter,
    condition: Var,
    inits: Sequence[Var],
    infos: Sequence[StructInfo],
    body: LoopBody,
    is_list: bool,
) -> list[Var]:
    if len(infos) != len(inits):
        raise located_error(f"the loop carries {len(inits)} values, but describes {len(infos)}")
    inits = [emitter.conform(init, info) for init, info in zip(inits, infos, strict=True)]
    carried = [emitter.new_var(info) for info in infos]
    [block] = emitter.draft("loop", carried=carried)
    emitter.enter("loop", block, carried)

    returned = body(*carried)
    if not isinstance(returned, tuple) or len(returned) != 2:
        given = f"{len(returned)} items" if isinstance(returned, tuple) else kind_of(returned)
        raise located_error(
            f"a loop's body must return a condition and the next values, not {given}"
        )
    values = returned[1] if is_list else [returned[1]]
    if not isinstance(values, list | tuple) or len(values) != len(infos):
        raise located_error(f"a loop's body must return a list of {len(infos)} next values")
    again, *updated = emitter.evaluate_all([returned[0], *values])
    updated = [emitter.conform(value, info) for value, info in zip(updated, infos, strict=True)]
    emitter.create("yield", [again, *updated])
    emitter.leave()
    return [emitter.wrap(v) for v in emitter.create("loop", [condition, *inits], drafted=block)]
