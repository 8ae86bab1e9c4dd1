"""Branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..ir.arguments import kind_of
from ..ir.origin import Node, located_error, originating_from
from ..ir.struct_info import StructInfo
from .emitter import Emitter
from .expr import Expr, ExprLike, Var, as_expr

type Branch = ExprLike | Callable[[], ExprLike]
type LoopBody = Callable[..., tuple[ExprLike, ExprLike]]


class If(Expr):
    """Evaluates one of two branches: each an expression, or a function that returns one."""

    _branches: tuple[Expr | Callable[[], ExprLike], ...]

    def __init__(self, cond: ExprLike, true_branch: Branch, false_branch: Branch) -> None:
        branches = tuple(b if callable(b) else as_expr(b) for b in (true_branch, false_branch))
        super().__init__(args=(as_expr(cond, "a condition"),), _branches=branches)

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
