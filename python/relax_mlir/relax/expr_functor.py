"""Going through the bindings of a function, to read them or to replace them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from _relax_mlir import native

from ..ir.function import BaseFunc, Function
from ..ir.module import IRModule
from ..ir.operator import Op
from ..ir.origin import located_error
from .binding import LEAVES, Bindings
from .block_builder import BlockBuilder
from .calls import Call, ExternFunc, GlobalVar
from .composites import enclosing
from .control_flow import BindingBlock, DataflowBlock, If, Loop, MatchCast, SeqExpr, VarBinding
from .expr import Constant, DataflowVar, Expr, PrimValue, ShapeExpr, Tuple, TupleGetItem, Var
from .rewriting import FunctionRewriter, unless_same
from .views import binding_of, describe

__all__ = ["PyExprMutator", "PyExprVisitor", "mutator", "visitor"]

_METHODS: dict[type, str] = {
    Constant: "visit_constant_",
    DataflowVar: "visit_dataflow_var_",
    Var: "visit_var_",
    ShapeExpr: "visit_shape_expr_",
    PrimValue: "visit_prim_value_",
    Tuple: "visit_tuple_",
    TupleGetItem: "visit_tuple_getitem_",
    Call: "visit_call_",
    GlobalVar: "visit_global_var_",
    ExternFunc: "visit_extern_func_",
    Op: "visit_op_",
    Function: "visit_function_",
    SeqExpr: "visit_seq_expr_",
    If: "visit_if_",
    Loop: "visit_loop_",
}
_BLOCK_METHODS = (
    *("visit_seq_expr_", "visit_if_", "visit_loop_"),
    *("visit_binding_block", "visit_binding_block_", "visit_dataflow_block_"),
)


def visitor[T: type](cls: T) -> T:
    """TVM asks for this on a subclass. Here it changes nothing."""
    return cls


mutator = visitor


def _plain_ops(
    bindings: Bindings, block: native.Block, with_parts: bool
) -> Iterator[native.Operation]:
    for op in block.operations()[:-1]:
        is_binding = bindings.is_binding(op)
        for [inner] in op.regions if with_parts or not is_binding else ():
            yield from _plain_ops(bindings, inner, with_parts)
        if is_binding and op.name not in LEAVES:
            yield op


def bindings_of(
    function: BaseFunc, *, with_parts: bool = True
) -> tuple[Bindings, list[native.Operation]]:
    """The ops that are bindings, at any depth and in order, and what describes them."""
    bindings = describe(function)
    return bindings, list(_plain_ops(bindings, function._operation.regions[0][0], with_parts))


def _is_copy(result: object, expr: Expr) -> bool:
    return (
        isinstance(result, Call)
        and isinstance(expr, Call)
        and result.op == expr.op
        and result.attrs is expr.attrs
        and list(map(id, result.args)) == list(map(id, expr.args))
    )


class _Functor:
    _bindings: Bindings | None = None

    def visit_expr(self, expr: Any) -> Any:
        """Calls the method for this kind of expression."""
        method = next((name for kind, name in _METHODS.items() if isinstance(expr, kind)), None)
        return getattr(self, method)(expr) if method else expr

    def lookup_binding(self, var: Var) -> Expr | None:
        """What a variable is bound to. None for a parameter, or the result of a branch or loop."""
        bindings: Bindings | None = vars(var).get("_described_by", self._bindings)
        return bindings.lookup(var) if bindings else None

    def _leaf(self, expr: Any) -> Any:
        return expr

    visit_constant_ = visit_var_ = visit_shape_expr_ = visit_prim_value_ = _leaf
    visit_global_var_ = visit_extern_func_ = visit_op_ = _leaf

    def visit_dataflow_var_(self, op: Var) -> Any:
        return self.visit_var_(op)


class PyExprVisitor(_Functor):
    """Override `visit_call_`, `visit_var_binding_` and so on, and call `visit_expr(function)`.

    A composite is visited after its parts. A visitor that overrides a method for blocks or branches
    goes through `function.body` instead, where a composite is one binding.
    """

    def visit_seq_expr_(self, op: SeqExpr) -> None:
        for block in op.blocks:
            self.visit_binding_block(block)
        self.visit_expr(op.body)

    def visit_binding_block(self, block: BindingBlock) -> None:
        is_dataflow = isinstance(block, DataflowBlock)
        (self.visit_dataflow_block_ if is_dataflow else self.visit_binding_block_)(block)

    def visit_binding_block_(self, block: BindingBlock) -> None:
        for binding in block.bindings:
            self.visit_binding(binding)

    visit_dataflow_block_ = visit_binding_block_

    def visit_if_(self, op: If) -> None:
        for part in (op.cond, op.true_branch, op.false_branch):
            self.visit_expr(part)

    def visit_loop_(self, op: Loop) -> None:
        self.visit_tuple_(op)
        for param in op.params:
            self.visit_var_def(param)
        self.visit_expr(op.body)

    def visit_function_(self, op: Function) -> None:
        if any(getattr(type(self), x) is not getattr(PyExprVisitor, x) for x in _BLOCK_METHODS):
            for param in op.params:
                self.visit_var_def(param)
            self.visit_expr(op.body)
            return
        outer, self._bindings = self._bindings, describe(op)
        try:
            self._visit_block(self._bindings, op._operation.regions[0][0])
        finally:
            self._bindings = outer

    def _visit_block(self, bindings: Bindings, block: native.Block) -> None:
        for value in block.arguments():
            self.visit_var_def(bindings.operand(value))
        for op in block.operations():
            if op.name == "relax.composite":
                self._visit_block(bindings, op.regions[0][0])
                if bindings.is_binding(op):
                    self.visit_binding(binding_of(bindings, op))
            elif op.regions or op.name in ("relax.return", "relax.yield"):
                is_output = block.owner.name in ("relax.dataflow", "relax.composite")
                for value in () if is_output else op.operands:
                    self.visit_expr(bindings.operand(value))
                for [inner] in op.regions:
                    self._visit_block(bindings, inner)
            elif op.name not in LEAVES:
                self.visit_binding(binding_of(bindings, op))

    def visit_binding(self, binding: VarBinding) -> None:
        is_cast = isinstance(binding, MatchCast)
        (self.visit_match_cast_ if is_cast else self.visit_var_binding_)(binding)

    def visit_var_binding_(self, binding: VarBinding) -> None:
        self.visit_expr(binding.value)
        self.visit_var_def(binding.var)

    visit_match_cast_ = visit_var_binding_

    def visit_var_def(self, var: Any) -> None:
        is_local = isinstance(var, DataflowVar)
        (self.visit_dataflow_var_def_ if is_local else self.visit_var_def_)(var)

    def visit_dataflow_var_def_(self, var: Var) -> None:
        self.visit_var_def_(var)

    def visit_var_def_(self, var: Var) -> None:
        pass

    def visit_call_(self, op: Call) -> None:
        for part in (op.op, *op.args):
            self.visit_expr(part)

    def visit_tuple_(self, op: Expr) -> None:
        for part in op.args:
            self.visit_expr(part)

    visit_tuple_getitem_ = visit_tuple_


def post_order_visit(expr: BaseFunc | Expr, fvisit: Callable[[Any], object]) -> None:
    """Calls `fvisit` on each expression of a function, after its parts."""

    class Visitor(PyExprVisitor):
        def visit_expr(self, expr: Any) -> None:
            super().visit_expr(expr)
            fvisit(expr)

    Visitor().visit_expr(expr)


class PyExprMutator(_Functor):
    """Like a visitor whose methods return replacements. `visit_expr(function)` gives a new one.

    `self.builder_` emits just before the binding that is being visited. It starts from `mod`.
    A composite is visited before its parts, and replacing one of those dissolves it.
    """

    def __init__(self, mod: IRModule | None = None) -> None:
        self.builder_ = BlockBuilder(mod)

    def visit_function_(self, op: Function) -> BaseFunc:
        if not hasattr(self, "builder_"):
            raise located_error("a mutator's __init__ must call super().__init__()")
        outer = self.builder_, self._bindings
        # On a copy, since the function joins the builder's module only by `update_func`.
        self.builder_ = builder = BlockBuilder(self.builder_.get().with_function(op.name, op))
        rewriter = FunctionRewriter(builder, op.name)
        self._bindings = bindings = rewriter.bindings

        def replace(operation: native.Operation) -> Any:
            if operation.name == "relax.match_cast":
                return None
            is_leaf = operation.name in LEAVES
            expr = (
                bindings.operand(operation.results[0])
                if is_leaf
                else bindings.definition(operation)
            )
            bindings.gave_composite = False
            result = unless_same(expr, self.visit_expr(expr))
            if result is None and bindings.gave_composite:
                # It may be looking for what the composite ends with.
                bindings.looks_up_parts = True
                result = unless_same(expr, self.visit_expr(expr))
                bindings.looks_up_parts = False
            # A copy of a part is no reason to dissolve its composite.
            return None if any(enclosing(operation)) and _is_copy(result, expr) else result

        try:
            rewriter.run(replace, erases_unused=False, offers_leaves=True)
            return builder.get()[op.name]
        finally:
            self.builder_, self._bindings = outer

    def _visit_parts(self, parts: tuple[Any, ...]) -> list[Any] | None:
        """None if all stay. A constant was visited where it is made."""
        leaves = (Constant, ShapeExpr, PrimValue)
        new = [part if isinstance(part, leaves) else self.visit_expr(part) for part in parts]
        return None if all(a is b for a, b in zip(new, parts, strict=True)) else new

    def visit_expr_post_order(self, expr: Any) -> Any:
        """The expression, with its parts visited."""
        if isinstance(expr, Call) and (new := self._visit_parts((expr.op, *expr.args))):
            return Call(new[0], new[1:], expr.attrs, expr.sinfo_args)
        if isinstance(expr, Tuple | TupleGetItem) and (new := self._visit_parts(expr.args)):
            return Tuple(new) if isinstance(expr, Tuple) else TupleGetItem(new[0], expr.index)
        return expr

    visit_call_ = visit_tuple_ = visit_tuple_getitem_ = visit_expr_post_order
