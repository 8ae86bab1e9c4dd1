"""From a function with `@R.function` to a Relax function."""

from __future__ import annotations

import ast
import builtins
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ...errors import Error
from ...ir import prim_expr
from ...ir.arguments import kind_of
from ...ir.function import BaseFunc
from ...ir.origin import located_error
from ...ir.prim_expr import COMPARISONS, PrimExpr
from ...ir.struct_info import (
    BufferStructInfo,
    FuncStructInfo,
    ObjectStructInfo,
    PrimStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
    as_struct_info,
)
from ...relax import Expr, GlobalVar, Var, const, control_flow, op
from ...relax.emitter import Emitter
from ...relax.expr import Closure, ShapeExpr, as_expr
from ...relax.op.creation import size_as_tensor
from .interpreter import Interpreter, Yield
from .names import Lessons, Region, Scope, check_iterations, is_lost
from .source import Source
from .values import owner_attributes, to_attribute

if TYPE_CHECKING:
    from .modules import Definition, ModuleParser

#: Their written types are no summary of something more precise.
_TYPED_AS_WRITTEN = (
    "relax.weight",
    "relax.shape",
    "relax.match_cast",
    "sym.value",
    "tir.alloc",
    "tir.view",
)
_TENSOR_OPS = dict(
    zip(
        (*COMPARISONS, "and", "or", "xor"),
        [
            "equal",
            "not_equal",
            "less",
            "less_equal",
            "greater",
            "greater_equal",
            "logical_and",
            "logical_or",
            "logical_xor",
        ],
        strict=True,
    )
)


@dataclass(frozen=True)
class DataflowFrame:
    pass


@dataclass(frozen=True)
class CompositeFrame:
    name: str
    operands: tuple[Any, ...]
    options: Mapping[str, Any]


@dataclass(frozen=True)
class While:
    condition: Any
    inits: tuple[Any, ...]
    infos: tuple[StructInfo, ...] | None


def as_script_info(info: object) -> StructInfo:
    """`R.Tensor` stands for `R.Tensor()`."""
    try:
        return as_struct_info(info)
    except Error:
        message = f"expected struct info such as R.Tensor(...), not {kind_of(info)}"
        raise located_error(message) from None


def _is_partial(info: StructInfo) -> bool:
    if isinstance(info, TupleStructInfo):
        return any(map(_is_partial, info.fields))
    if isinstance(info, FuncStructInfo):
        return _is_partial(info.ret)
    return isinstance(info, ObjectStructInfo) or "_lacks_dtype" in vars(info)


def completed(info: StructInfo, actual: StructInfo) -> StructInfo:
    """`info`, with what it leaves out taken from `actual`."""
    if isinstance(info, ObjectStructInfo):
        return actual
    match info, actual:
        case TensorStructInfo(), TensorStructInfo() | BufferStructInfo() if _is_partial(info):
            sized = actual if info.ndim < 0 else info
            device = info.vdevice or actual.vdevice
            return TensorStructInfo(sized.shape, actual.dtype, device, sized.ndim)
        case FuncStructInfo(), FuncStructInfo() if _is_partial(info.ret):
            return actual
        case TupleStructInfo(fields=ours), TupleStructInfo(fields=theirs) if len(ours) == len(
            theirs
        ):
            return TupleStructInfo(map(completed, ours, theirs))
    return info


def as_condition(value: Any) -> Any:
    """A comparison of sizes becomes one of tensors."""
    if not isinstance(value, PrimExpr) or value.op == "const":
        return value
    if value.op not in _TENSOR_OPS:
        raise located_error(f"'{value}' is not a condition")
    operands = (
        size_as_tensor(x)
        if value.op in COMPARISONS
        else (const(bool(x.value)) if x.op == "const" else as_condition(x))
        for x in value.operands
    )
    return getattr(op, _TENSOR_OPS[value.op])(*operands)


def _holds_expr(value: object) -> bool:
    return isinstance(value, Expr) or (isinstance(value, tuple) and any(map(_holds_expr, value)))


def _free_names(function: ast.FunctionDef) -> list[str]:
    """Those that it reads before it assigns them, in that order."""
    mentions = sorted(
        (node.lineno, True, 0, node.arg if isinstance(node, ast.arg) else node.name)
        if isinstance(node, ast.arg | ast.FunctionDef)
        else (statement.end_lineno or 0, True, 0, node.id)
        if isinstance(node.ctx, ast.Store)
        else (node.lineno, False, node.col_offset, node.id)
        for statement in ast.walk(function)
        if isinstance(statement, ast.stmt)
        for node in ast.walk(statement)
        if isinstance(node, ast.arg | ast.FunctionDef | ast.Name)
    )
    is_assigned: dict[str, bool] = {}
    for _, assigns, _, name in mentions:
        is_assigned.setdefault(name, assigns)
    return [name for name, assigned in is_assigned.items() if not assigned]


class FunctionParser(Interpreter):
    DECORATOR = "@R.function"

    def __init__(self, module: ModuleParser, source: Source, lessons: Lessons) -> None:
        super().__init__(module, source, lessons)
        self.builder = module.builder
        self.attributes: dict[str, Any] = {}
        #: Annotations without a value, for the next binding of their names.
        self._announced: dict[str, StructInfo] = {}
        #: For the regions that are open, by their depth.
        self._region_attributes: dict[int, dict[str, Any]] = {}
        #: Of the open dataflow region: for a name, its value inside and that value as an output.
        self._outputs: dict[str, tuple[Expr, Var]] | None = None

    @property
    def emitter(self) -> Emitter:
        return self.builder._emitter

    def define(self, definition: Definition) -> None:
        tree = self.source.tree
        with self.running():
            captured = self._capture(definition)
            params = self._parameters(definition.param_names) + captured
            is_any_tuple = getattr(tree.returns, "attr", "") == "Tuple"
            is_given = tree.returns and not is_any_tuple
            result = self._info(tree.returns) if tree.returns and is_given else ObjectStructInfo()
            # A call of itself needs a result, so what is left out then takes its default.
            is_recursive = tree.returns and any(
                getattr(node.func, "attr", getattr(node.func, "id", "")) == tree.name
                and ast.unparse(node.func).split(".")[0]
                in {tree.name, *self.module.aliases_in(tree)}
                for node in ast.walk(tree)
                if isinstance(node, ast.Call)
            )
            result = TupleStructInfo([]) if is_any_tuple and is_recursive else result
            declared = None if _is_partial(result) and not is_recursive else result
            pure = None if "relax.force_pure" in ast.unparse(tree) else definition.is_pure
            with self.builder.function(
                definition.name,
                params,
                ret_struct_info=declared,
                pure=pure,
                private=definition.is_private,
            ):
                self.emitter.reads_buffers = True
                function = self.emitter.region.block.owner
                *body, last = tree.body
                returns = isinstance(last, ast.Return)
                self.visit_all(body if returns else tree.body)
                with self.at(last):
                    value = (
                        self.evaluate(last.value)
                        if isinstance(last, ast.Return) and last.value
                        else ()
                    )
                    output = self.emit(value)
                    if is_any_tuple and not isinstance(output.struct_info, TupleStructInfo):
                        raise located_error(f"expected a tuple, not {output.struct_info}")
                    if declared is None:
                        output = self.emitter.conform(output, completed(result, output.struct_info))
                    for key, attribute in self.attributes.items():
                        function.set_attribute(key, attribute)
                    self.builder.emit_func_output(output)

    def _capture(self, definition: Definition) -> list[Var]:
        """The parameters by which a local function gets what it uses of the one around it."""
        if definition.captures is None:
            return []
        params = [Var(name, info) for name, info in definition.captures]
        for param in params:
            if isinstance(self.names.get(param.name_hint), Expr):
                self.bind(param.name_hint, param)
        self.bind(self.source.tree.name, Closure(GlobalVar(definition.name), params))
        return params

    def visit_functiondef(self, node: ast.FunctionDef) -> None:
        """A local function is a private one of the module, which takes its captures last."""
        match node.decorator_list:
            case [ast.Call(decorator, _, keywords)]:
                options = {keyword.arg: self.evaluate(keyword.value) for keyword in keywords}
            case [decorator]:
                options = {}
            case _:
                raise self.error(node, "a local function needs @R.function or @T.prim_func")
        is_kernel = getattr(self.evaluate(decorator), "__name__", "") == "prim_func"
        used = {x: self.names[x] for x in _free_names(node) if x in self.names and not is_kernel}
        values = {name: self.emit(x) for name, x in used.items() if isinstance(x, Expr)}
        infos = [var.struct_info for var in values.values()]
        given = {x for info in infos for x in info.sizes() if isinstance(x, prim_expr.Var)}
        named = [x for x in used.values() if isinstance(x, PrimExpr)]
        symbols = prim_expr.variables_in(*named, *(x for info in infos for x in info.sizes()))
        symbols = [x for x in symbols if x not in given and not self.emitter.unbound_symbols(x)]
        captures = [*zip(values, infos, strict=True)]
        captures += [(f"{x.name}_value", PrimStructInfo(value=x)) for x in symbols]
        callee = self.module.define_local(
            replace(self.source, tree=copy.deepcopy(node), names=dict(self.names)),
            f"{self.emitter.name}_{node.name}",
            is_kernel,
            bool(options.get("pure", not is_kernel)),
            captures,
        )
        self.bind(node.name, callee if is_kernel else Closure(callee, [*values.values(), *symbols]))

    def _info(self, node: ast.expr) -> StructInfo:
        info = self.annotation(node)
        with self.at(node):
            return TupleStructInfo([]) if info is None else as_script_info(info)

    def _parameters(self, labels: Sequence[str]) -> list[Var]:
        written, params = self._written_parameters(), []
        for position, node in enumerate(self.parameters()):
            assert node.annotation
            info = self._info(node.annotation)
            with self.at(node):
                if isinstance(info, TensorStructInfo) and node.arg in written:
                    if info.shape is None or any(size is None for size in info.shape):
                        raise located_error(f"'{node.arg}' is written, so it needs a shape")
                    info = BufferStructInfo(info.shape, info.dtype, written[node.arg], info.vdevice)
                params.append(Var(labels[position] if position < len(labels) else node.arg, info))
            self.bind(node.arg, params[-1])
        # A symbol that a string names needs no declaration.
        free = _free_names(self.source.tree)
        for size in prim_expr.variables_in(*(x for var in params for x in var.struct_info.sizes())):
            is_known = size.name in self.names or size.name in vars(builtins)
            if not is_known and size.name in free:
                self.bind(size.name, size)
        return params

    def _written_parameters(self) -> dict[str, str]:
        """The mode of each name that a direct call writes."""
        nodes = list(ast.walk(self.source.tree))
        aliases = {
            target.id: node.value.id
            for node in nodes
            if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Name)
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            if isinstance(target, ast.Name)
        }
        uses = [node.id for node in nodes if isinstance(node, ast.Name)]
        classes, modes = self.module.aliases_in(self.source.tree), dict[str, str]()
        for call in nodes:
            if not isinstance(call, ast.Call):
                continue
            for argument, mode in zip(call.args, self._modes_of(call, classes), strict=False):
                if mode != "read" and isinstance(argument, ast.Name):
                    modes[argument.id] = mode if uses.count(argument.id) == 1 else "inout"
                    if argument.id in aliases:
                        modes[aliases[argument.id]] = "inout"
        return modes

    def _modes_of(self, call: ast.Call, aliases: set[str | None]) -> Sequence[str]:
        match call:
            case ast.Call(ast.Attribute(attr="call_packed"), [ast.Constant(str(name)), *_]):
                return ["read", *self.module.kernel_modes(name)]
        callee = call.func
        if isinstance(callee, ast.Name) and isinstance(
            known := self.names.get(callee.id), BaseFunc
        ):
            return known.struct_info.access
        if isinstance(callee, ast.Attribute) and getattr(callee.value, "id", 0) in aliases:
            return self.module.modes_of(callee.attr)
        return ()

    def set_attributes(self, attributes: dict[str, Any]) -> None:
        kept = {
            k: v for k, v in attributes.items() if k != "global_symbol" or kind_of(v) == "Verbatim"
        }
        self.attributes |= owner_attributes(self.context, kept)

    def set_region_attributes(self, attributes: dict[str, Any]) -> None:
        if len(self.emitter.regions) < 2:
            raise located_error(
                "R.region_attr must be inside a dataflow region, a branch or a loop"
            )
        depth = len(self.emitter.regions) - 1
        self._region_attributes.setdefault(depth, {}).update(to_attribute(self.context, attributes))

    def _finish_region(self) -> None:
        """To be called once the op of a region is made."""
        op = self.emitter.region.block.newest()
        for key, value in self._region_attributes.pop(len(self.emitter.regions), {}).items():
            assert op
            op.set_attribute(key, value)

    def evaluate(self, node: ast.expr) -> Any:
        # A function from outside the module joins it when it is first named.
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and isinstance(self.names.get(part.id), BaseFunc):
                self.names[part.id] = GlobalVar(self.module.require(self.names[part.id]))
        return super().evaluate(node)

    def emit(self, value: Any) -> Var:
        """As a value, which a buffer is not."""
        return self.emitter.as_tensor(self.builder.emit(as_expr(value)))

    def annotate(self, var: Var, info: StructInfo, *, is_new: bool) -> Var:
        """Gives a value the struct info: in its own type if it is new, and else by a cast."""
        emitter, actual = self.emitter, var.struct_info
        info = completed(info, actual)
        if isinstance(actual, BufferStructInfo) and isinstance(info, TensorStructInfo):
            shape = info.shape or actual.shape
            info = BufferStructInfo(shape, info.dtype, actual.access, info.vdevice)
        if info == actual:
            return var
        if emitter.is_group(var) and isinstance(info, TupleStructInfo):
            items = emitter.items(var)
            if len(items) == len(info.fields):
                pairs = zip(items, info.fields, strict=True)
                return emitter.group([self.annotate(*pair, is_new=is_new) for pair in pairs])
        value, type_ = emitter.value(var), emitter.type_in_scope(info)
        if not value.type.refines(type_):
            return emitter.match_cast(var, info)
        producer = value.producer
        keeps_type = (
            producer and producer.name in _TYPED_AS_WRITTEN and not type_.refines(value.type)
        )
        if is_new and producer and not keeps_type:
            value.set_type(type_)
            return emitter.wrap(value)
        device = getattr(info, "vdevice", None)
        is_moved = device is not None and emitter.types.read(type_) != actual
        return (
            emitter.match_cast(var, info)
            if is_moved and not getattr(actual, "vdevice", None)
            else var
        )

    def name(self, target: ast.Name, value: Any) -> Any:
        info = self._announced.pop(target.id, None)
        if not _holds_expr(value) and (info is None or not isinstance(value, tuple | PrimExpr)):
            return value
        # What is bound already keeps its name and its type.
        is_new = not isinstance(value, Var) or vars(value).pop("_is_unnamed", False)
        var = self.builder.emit(as_expr(value), target.id * (is_new and target.id != "_"))
        return self.annotate(var, info, is_new=is_new and self._is_unused(var)) if info else var

    def _is_unused(self, var: Var) -> bool:
        parts = self.emitter.items(var) if self.emitter.is_group(var) else [var]
        return not any(self.emitter.is_group(x) or self.emitter.value(x).users() for x in parts)

    def items(self, value: Any, target: ast.expr) -> list[Any]:
        if not isinstance(value, Expr) or isinstance(value, ShapeExpr):
            return super().items(value, target)
        var = self.builder.emit(value)
        return self._fresh(self.emitter.items(var), is_new=not isinstance(value, Var))

    @staticmethod
    def _fresh(results: Sequence[Var], *, is_new: bool = True) -> list[Var]:
        for var in results if is_new else ():
            vars(var)["_is_unnamed"] = True
        return list(results)

    def bind_results(self, ending: ast.stmt | None, results: Sequence[Any]) -> None:
        if isinstance(ending, ast.Assign):
            self._fresh(results)
            for target in ending.targets:
                is_one = isinstance(target, ast.Name) and len(results) == 1
                self.assign(target, results[0] if is_one else tuple(results), None)

    def visit_augassign(self, node: ast.AugAssign) -> None:
        current = self.names.get(getattr(node.target, "id", ""))
        if isinstance(current, Var) and isinstance(current.struct_info, BufferStructInfo):
            raise self.error(node, "only a kernel updates a buffer in place")
        super().visit_augassign(node)

    def _handed(self, region: Region) -> list[Var]:
        """The present values of the names that a region hands on."""
        values = []
        for name, origin in region.handed.items():
            value = self.names.handed_value(region, name)
            is_buffer = isinstance(value, Var) and isinstance(value.struct_info, BufferStructInfo)
            if is_buffer or not _holds_expr(value):
                kind = "a buffer" if is_buffer else f"Python's {kind_of(value)}"
                raise region.refusal(name, origin, f"that hands on only Relax values, not {kind}")
            values.append(self.emit(value))
        return values

    def visit_annassign(self, node: ast.AnnAssign) -> None:
        if not isinstance(node.target, ast.Name):
            raise self.error(node, "only a name can be annotated")
        value = self.evaluate(node.value) if node.value else None
        self._announced[node.target.id] = self._info(node.annotation)
        if node.value:
            self.assign(node.target, value, node.value)

    def visit_expr(self, node: ast.Expr) -> None:
        value = self.evaluate(node.value)
        if isinstance(value, Yield):
            raise self.error(node, "yield_ must be the last statement of a region")
        if isinstance(value, Expr):
            self.builder.emit(value)

    def visit_return(self, node: ast.Return) -> None:
        raise self.error(node, "`return` must be the last statement of the function itself")

    def output(self, values: Sequence[Any]) -> None:
        if self._outputs is None:
            raise located_error("R.output must be inside `with R.dataflow()`")
        for value in values:
            names = [x for x in self.names.scopes[-1].hidden if self.names.get(x) is value]
            if not isinstance(value, Var | Closure) or not names:
                raise located_error("R.output takes names that the dataflow region has bound")
            self._outputs |= dict.fromkeys(names, (value, self.builder.emit_output(value)))

    def visit_with(self, node: ast.With) -> None:
        frame = self.evaluate(node.items[0].context_expr)
        if len(node.items) > 1 or not isinstance(frame, DataflowFrame | CompositeFrame):
            raise self.error(node, "a function has only `with R.dataflow()` and `R.composite(...)`")
        statements, ending = self.split_yield(node.body)
        if isinstance(frame, CompositeFrame):
            if not ending:
                raise self.error(node, "a composite ends with `results = R.yield_(values...)`")
            return self._composite(frame, node, statements, ending)
        region = self.regions.visit(node, "a dataflow region")
        if ending:
            return self._exact_dataflow(region, statements, ending)
        self._outputs = outputs = dict[str, tuple[Expr, Var]]()
        with self.builder.dataflow(), self.names.scope() as scope:
            self.visit_all(statements)
            results = list(map(self.builder.emit_output, self._handed(region)))
        self._outputs = None
        self._finish_region()
        for name, (inner, outer) in outputs.items():
            if scope.changed.get(name) is inner:
                self.bind(name, outer)
                del scope.changed[name]
        self._leave_dataflow(region, scope, results)

    def _leave_dataflow(self, region: Region, scope: Scope, results: Sequence[Var]) -> None:
        """It runs once, so Python's values outlive it. A use of a new local is told its lack."""
        for name, value in list(scope.changed.items()):
            is_new = name not in self.names and name not in region.handed
            if is_new or not (isinstance(value, Var) or is_lost(value)):
                self.names.keep(scope, name)
                del scope.changed[name]
        self.leave(region, [scope], results)

    def _yielded(self, ending: ast.stmt | None) -> tuple[Any, ...]:
        return (
            self.evaluate(ending.value).values if isinstance(ending, ast.Assign | ast.Expr) else ()
        )

    def _exact_dataflow(self, region: Region, statements: list[ast.stmt], ending: ast.stmt) -> None:
        emitter = self.emitter
        [block] = emitter.draft("dataflow")
        announced, self._announced = self._announced, {}
        emitter.enter("dataflow", block)
        with self.names.scope() as scope:
            self.visit_all(statements)
            own = [self.emit(value) for value in self._yielded(ending)]
            emitter.create("yield", own + self._handed(region))
        emitter.leave()
        self._announced = announced
        results = [emitter.wrap(value) for value in emitter.create("dataflow", [], drafted=block)]
        self._finish_region()
        for var in results:
            size = getattr(var.struct_info, "value", None)
            if isinstance(size, PrimExpr) and size.op == "var" and emitter.unbound_symbols(size):
                emitter.bind_symbol(emitter.unbound_symbols(size)[0], emitter.value(var))
        self._leave_dataflow(region, scope, results[len(own) :])
        self.bind_results(ending, results[: len(own)])

    def _composite(
        self, frame: CompositeFrame, node: ast.With, statements: list[ast.stmt], ending: ast.stmt
    ) -> None:
        emitter, operands = self.emitter, list(map(self.emit, frame.operands))
        region = self.regions.visit(node, "a composite", can_hand_on=False)
        [block] = emitter.draft("composite")
        announced, self._announced = self._announced, {}
        emitter.enter("composite", block)
        with self.names.scope() as scope:
            self.visit_all(statements)
            emitter.create("yield", [self.emit(value) for value in self._yielded(ending)])
        emitter.leave()
        self._announced = announced
        attributes = {"name": frame.name, "options": to_attribute(self.context, frame.options)}
        values = emitter.create(
            "composite", operands, attributes, segments=(len(operands), 0), drafted=block
        )
        self._finish_region()
        self.leave(region, [scope], [])
        self.bind_results(ending, list(map(emitter.wrap, values)))

    def _assigned_last(self, body: list[ast.stmt]) -> list[str]:
        match body[-1:]:
            case [ast.Assign([target]) | ast.AnnAssign(target, value=ast.expr())]:
                return [name for name in self.names_in(target) if name != "_"]
            case [ast.If(_, first, second)] if self._assigned_last(first) == self._assigned_last(
                second
            ):
                return self._assigned_last(first)
        return []

    def visit_if(self, node: ast.If) -> None:
        condition = self.evaluate(node.test)
        if not isinstance(condition, Expr | PrimExpr):
            return self.visit_all(node.body if condition else node.orelse)
        names, others = map(self._assigned_last, (node.body, node.orelse))
        if names and others and names != others:
            raise self.error(node, "both branches must end by assigning the same name")
        names = names and others
        emitter, tested = self.emitter, self.emit(as_condition(condition))
        blocks = emitter.draft("if", 2)
        announced, region, scopes = self._announced, self.regions.visit(node, "a branch"), []
        for block, body in zip(blocks, (node.body, node.orelse), strict=True):
            emitter.enter("if", block)
            self._announced = {}
            with self.names.scope() as scope:
                self.visit_all(body)
                own = [self.emit(self.names[name]) for name in names]
                emitter.create("yield", own + self._handed(region))
            scopes.append(scope)
            emitter.leave()
        self._announced = announced
        results = self._fresh(
            list(map(emitter.wrap, emitter.create("if", [tested], drafted=blocks[0])))
        )
        self._finish_region()
        self.leave(region, scopes, results[len(names) :])
        for name, var in zip(names, results, strict=False):
            self.assign(ast.Name(name), var, None)

    def visit_for(self, node: ast.For) -> None:
        loop = self.evaluate(node.iter)
        if node.orelse:
            raise self.error(node, "a loop has no `else`")
        if not isinstance(loop, While):
            # A loop over Python's values repeats its statements.
            for item in self.items(loop, node.iter):
                self.assign(node.target, item, None)
                self.visit_all(node.body)
            return
        statements, ending = self.split_yield(node.body)
        announced, self._announced = self._announced, {}
        region, scopes, own = self.regions.visit(node, "a loop"), [], len(loop.inits)

        def body(*carried: Var) -> tuple[Any, Any]:
            with self.names.scope() as scope:
                for name, var in zip(region.handed, carried[own:], strict=True):
                    self.bind(name, var)
                self.unpack(node.target, carried[:own])
                scope.variables.update(self.names_in(node.target))
                self.visit_all(statements)
                if not (values := self._yielded(ending)):
                    raise self.error(node, "a loop ends with R.yield_(again, next values...)")
                again, updates = self.emit(as_condition(values[0])), map(self.emit, values[1:])
                returned = again, [*updates, *self._handed(region)]
            check_iterations(region, scope)
            scopes.append(scope)
            return returned

        condition, inits = self.emit(as_condition(loop.condition)), list(map(self.emit, loop.inits))
        infos = [var.struct_info for var in inits] if loop.infos is None else list(loop.infos)
        handed = self._handed(region)
        infos += [var.struct_info for var in handed]
        results = control_flow.emit_loop(self.emitter, condition, inits + handed, infos, body, True)
        self._announced = announced
        self._finish_region()
        self.leave(region, scopes, results[own:])
        self.bind_results(ending, results[:own])
