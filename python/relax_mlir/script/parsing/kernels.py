"""From a function with `@T.prim_func` to a kernel."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ...ir.arguments import DTYPES, INTEGERS, MAX_NESTING, as_text, kind_of
from ...ir.function import PrimFunc
from ...ir.origin import located_error
from ...ir.prim_expr import NUMBERS, PrimExpr, Size, as_expr, const
from ...ir.struct_info import PrimStructInfo, as_shape
from ...relax import GlobalVar
from ...tir import statements as s
from ...tir.blocks import UNROLL, VECTORIZE, BlockConverter, ScriptBlock, is_size
from ...tir.intrinsics import as_condition
from ...tir.lowering import lower_kernel
from .buffers import BufferRegion, ScriptBuffer
from .handing import as_dtype_of, joined_dtype
from .interpreter import Interpreter, Yield
from .names import Lessons, Region, Scope, StartAgain, check_iterations
from .source import Source
from .values import owner_attributes, symbol, to_attribute

if TYPE_CHECKING:
    from .modules import ModuleParser

#: An integer parameter that is named in a call of one of these is a size.
_TAKE_SIZES = ("Buffer", "match_buffer", "alloc_buffer", "sblock_alloc_buffer", "grid", "spatial")
#: What these say is inferred, and their arguments are slices, which are no expressions.
_IGNORED_CALLS = ("reads", "writes")
_UNORDERED_LOOPS = ("parallel", "vectorized", "spatial")
#: What always holds here.
_IMPLIED_ATTRIBUTES = ("tir.noalias", "tirx.noalias", "global_symbol")
#: While it is set, this gets each kernel as it was written, with its blocks in their loops.
written_kernels: ContextVar[dict[str, s.Kernel] | None] = ContextVar("kernels", default=None)


class Handle:
    """A parameter that `T.match_buffer` has yet to describe."""


@dataclass(frozen=True)
class Loops:
    """What a `for` runs over."""

    #: "serial", "parallel", "vectorized", "unroll", "spatial", "reduce" or "repeat".
    kind: str
    starts: tuple[Any, ...]
    extents: tuple[Any, ...]
    inits: tuple[Any, ...] = ()
    annotations: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Frame:
    """What a `with` opens: a block of some name, or else its `init`."""

    block_name: str | None


class MergeFrame:
    """What `with T.merge()` opens."""


def as_scalar(value: object) -> PrimExpr:
    if isinstance(value, BufferRegion):
        raise located_error("a slice of a buffer is not a value; index it, or use T.match_buffer")
    if not isinstance(value, (PrimExpr, *NUMBERS)):
        raise located_error(f"expected a number or a scalar expression, not {kind_of(value)}")
    return as_expr(value)


def _is_computed(value: object) -> bool:
    """Whether it needs ops, which an assignment makes at once."""
    if not isinstance(value, PrimExpr) or vars(value).get("_is_axis"):
        return False
    return value.op == "load" or (bool(value.operands) and not value.is_size)


def _declares_axes(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Attribute(attr="axis") | ast.Name("axis"))):
            return True
    return False


def _as_extent(value: object) -> PrimExpr:
    if (extent := as_scalar(value)).dtype not in INTEGERS:
        raise located_error(f"the bounds of a loop must be integers, not {extent.dtype}")
    return const(extent.value) if extent.op == "const" else extent


class KernelParser(Interpreter):
    DECORATOR = "@T.prim_func"

    def __init__(
        self, module: ModuleParser, source: Source, lessons: Lessons, param_names: Sequence[str]
    ) -> None:
        super().__init__(module, source, lessons)
        self.attributes: dict[str, Any] = {}
        self._param_names = param_names
        self._parameters: list[s.Parameter | Handle] = []
        self._bodies: list[list[s.Statement]] = [[]]
        self._blocks: list[ScriptBlock] = []
        #: The body of each `T.reduce` being read, by identity, and the dtypes that it carries.
        self._reductions: dict[int, list[str]] = {}

    def define(self, name: str) -> None:
        tree = self.source.tree
        with self.running():
            self._declare_parameters()
            self.visit_all(tree.body)
            if (recorded := written_kernels.get()) is not None:
                recorded[name] = s.Kernel(self._finished_parameters(), self._bodies[0])
            converter = BlockConverter(keeps_order="tir.is_scheduled" in self.attributes)
            kernel = s.Kernel(
                self._finished_parameters(),
                converter.convert(self._bodies[0]),
                attributes=self.attributes,
                is_external=ast.unparse(tree.body[-1]) == "...",
            )
            if kernel.is_external and kernel.body:
                raise self.error(tree.body[-1], "'...' stands for a whole body that is external")
            if self.module.writer.builder.contains(name):
                self.module.writer.builder.erase(name)
            self._lower(name, kernel)

    @property
    def is_stub(self) -> bool:
        return not self._bodies[0] and not any(x.access for x in self._finished_parameters())

    def make_external(self, name: str, result_count: int) -> None:
        parameters = self._finished_parameters()
        buffers = [x for x in parameters if isinstance(x.value, s.Array)]
        modes = {x: "out" if x in buffers[-result_count:] else "read" for x in buffers}
        declared = [replace(x, access=modes.get(x)) for x in parameters]
        self.module.writer.builder.erase(name)
        self._lower(name, s.Kernel(declared, [], attributes=self.attributes, is_external=True))

    def declare(self, name: str) -> None:
        """Lets a kernel be called from within itself."""
        self._lower(name, s.Kernel(self._finished_parameters(), [], is_external=True))

    def _lower(self, name: str, kernel: s.Kernel) -> None:
        for parameter in kernel.parameters:
            value = parameter.value
            if kernel.is_external and isinstance(value, s.Array) and not parameter.access:
                raise located_error(
                    f"'{value.name}' needs access=: no mode is inferred for a kernel that is "
                    "external or recursive",
                    value.origin,
                )
        for unbound in lower_kernel(self.module.writer, name, kernel):
            raise located_error(f"no parameter of '{name}' determines the symbol '{unbound.name}'")

    def _declare_parameters(self) -> None:
        sizes = {
            word
            for call in ast.walk(self.source.tree)
            if isinstance(call, ast.Call) and getattr(call.func, "attr", "") in _TAKE_SIZES
            for argument in call.args[getattr(call.func, "attr", "") == "match_buffer" :]
            if not isinstance(argument, ast.Constant)
            for word in re.findall(r"\w+", ast.unparse(argument))
        }
        for position, node in enumerate(self.parameters()):
            assert node.annotation
            kind = self.annotation(node.annotation)
            label = self._param_names[position] if position < len(self._param_names) else node.arg
            with self.at(node):
                parameter = self._parameter(kind, node.arg, label, node.arg in sizes)
            self._parameters.append(parameter)
            self.bind(node.arg, parameter if isinstance(parameter, Handle) else parameter.value)

    @staticmethod
    def _parameter(kind: Any, name: str, label: str, is_size: bool) -> s.Parameter | Handle:
        if kind is Handle or isinstance(kind, Handle):
            return Handle()
        if isinstance(kind, ScriptBuffer):
            buffer = ScriptBuffer(kind.shape, kind.dtype, label)
            buffer.vdevice = kind.vdevice
            return s.Parameter(buffer, kind.access)
        if isinstance(kind, PrimStructInfo) and kind.value is not None:
            return s.Parameter(as_expr(kind.value), is_symbol=True)
        dtype = getattr(kind, "dtype", None)
        if not isinstance(dtype, str) or dtype not in DTYPES:
            raise located_error("a parameter is a T.Buffer, a T.handle or a scalar such as T.int64")
        if is_size and dtype in INTEGERS:
            return s.Parameter(symbol(name), is_symbol=True)
        return s.Parameter(PrimExpr("scalar", dtype, value=label))

    def _finished_parameters(self) -> list[s.Parameter]:
        for parameter, node in zip(self._parameters, self.parameters(), strict=True):
            if isinstance(parameter, Handle):
                raise self.error(node, f"the handle '{node.arg}' needs a T.match_buffer")
        return [x for x in self._parameters if isinstance(x, s.Parameter)]

    def match_buffer(self, handle: object, buffer: ScriptBuffer) -> None:
        positions = [i for i, parameter in enumerate(self._parameters) if parameter is handle]
        if not positions:
            raise located_error("T.match_buffer takes a T.handle parameter, once")
        self._parameters[positions[0]] = s.Parameter(buffer, buffer.access)

    def add(self, statement: s.Statement) -> None:
        self._bodies[-1].append(statement)

    def block(self, what: str) -> ScriptBlock:
        if not self._blocks:
            raise located_error(f"{what} must be inside `with T.block(...)`")
        return self._blocks[-1]

    def is_in_root(self) -> bool:
        return not self._blocks or self._blocks[-1].attributes is self.attributes

    def set_attributes(self, attributes: dict[str, Any]) -> None:
        kept = {
            re.sub(r"^tirx\.", "tir.", key): value
            for key, value in attributes.items()
            if key not in _IMPLIED_ATTRIBUTES or kind_of(value) == "Verbatim"
        }
        self.attributes |= owner_attributes(self.context, kept)

    def annotations(self, given: dict[str, Any]) -> dict[str, Any]:
        converted: dict[str, Any] = to_attribute(self.context, given)
        for key in converted.keys() & {"extents", "parallel"}:
            raise located_error(f"'{key}' cannot be the key of an annotation")
        return converted

    def call(self, callee: GlobalVar | PrimFunc, args: Sequence[Any]) -> None:
        name = self.module.require(callee)
        is_kernel, signature = self.module.writer.signature(name)
        if not is_kernel:
            raise located_error(f"a kernel can call only kernels, and '{name}' is not one")
        if len(args) != len(signature.params):
            count = len(signature.params)
            raise located_error(f"'{name}' takes {count} arguments, but is given {len(args)}")
        arguments = (
            arg if isinstance(arg, s.Array | PrimExpr) else const(arg, getattr(info, "dtype", None))
            for arg, info in zip(args, signature.params, strict=True)
        )
        self.add(s.Call(name, tuple(arguments)))

    @contextmanager
    def _inside(self, body: list[s.Statement]) -> Iterator[Scope]:
        if len(self._bodies) > MAX_NESTING:
            raise located_error(f"regions are nested deeper than the limit of {MAX_NESTING}")
        self._bodies.append(body)
        with self.names.scope() as scope:
            yield scope
        self._bodies.pop()

    def _region(self, nodes: list[ast.stmt]) -> tuple[tuple[PrimExpr, ...], ast.stmt | None]:
        """Visits statements, and returns what they yield and the statement that does."""
        statements, ending = self.split_yield(nodes)
        self.visit_all(statements)
        if not isinstance(ending, ast.Assign | ast.Expr):
            return (), None
        with self.at(ending):
            return tuple(map(as_scalar, self.evaluate(ending.value).values)), ending

    def name(self, target: ast.Name, value: Any) -> Any:
        if isinstance(value, s.Array) and not value.name:
            value.name = target.id
        return self._settled(value)

    def _settled(self, value: Any) -> Any:
        """With what it reads of buffers read now, before any later store."""
        if type(value) in (tuple, list):
            items = list(map(self._settled, value))
            return value if all(map(operator.is_, items, value)) else type(value)(items)
        return self._let(value) if _is_computed(value) else value

    def visit_assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        if len(node.targets) > 1 or isinstance(node.targets[0], ast.Tuple | ast.List):
            value = self._settled(list(value) if isinstance(value, Iterator) else value)
        for target in node.targets:
            self.assign(target, value, node.value)
            written = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
            if all(map(_declares_axes, written)):
                self.names.scopes[-1].axes.update(self.names_in(target))

    def _let(self, value: PrimExpr) -> PrimExpr:
        variable = PrimExpr("scalar", value.dtype, value="value")
        self.add(s.Let(variable, value))
        return variable

    def store(self, target: ast.expr, value: Any) -> None:
        buffer = self.evaluate(target.value) if isinstance(target, ast.Subscript) else None
        if not isinstance(buffer, s.Array) or not isinstance(target, ast.Subscript):
            raise self.error(target, "only a name or an element of a buffer can be assigned")
        element = self.evaluate(self._as_load(target))
        element = as_scalar(element)
        if isinstance(value, NUMBERS):
            value = const(value, buffer.dtype)
        scalar = as_scalar(value)
        if scalar.dtype not in DTYPES:
            raise self.error(target, f"only T.op can store a {scalar.dtype}")
        self.add(s.Store(element.value, element.operands, scalar.astype(buffer.dtype)))

    @staticmethod
    def _as_load(target: ast.expr) -> ast.expr:
        if not isinstance(target, ast.Subscript):
            return target
        return ast.copy_location(ast.Subscript(target.value, target.slice, ast.Load()), target)

    def visit_annassign(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            raise self.error(node, "an annotated name needs a value")
        value, dtype = (
            self.evaluate(node.value),
            getattr(self.annotation(node.annotation), "dtype", None),
        )
        if isinstance(value, (PrimExpr, *NUMBERS)) and dtype in DTYPES:
            is_index = as_expr(value).dtype == "int64" and dtype in ("int32", "int64")
            value = value if is_index else as_expr(value).astype(dtype)
        self.assign(node.target, value, node.value)

    def visit_expr(self, node: ast.Expr) -> None:
        if (
            isinstance(node.value, ast.Call)
            and getattr(node.value.func, "attr", "") in _IGNORED_CALLS
        ):
            return
        if isinstance(node.value, ast.Call):
            callee = self.evaluate(node.value.func)
            if isinstance(callee, GlobalVar | PrimFunc) and not node.value.keywords:
                arguments = ast.copy_location(ast.Tuple(node.value.args, ast.Load()), node)
                return self.call(callee, self.evaluate(arguments))
        value = self.evaluate(node.value)
        if isinstance(value, Yield | Loops | Frame):
            raise self.error(node, "this belongs at the end of a region, or after `for` or `with`")
        if _is_computed(value):
            self._let(value)

    def visit_assert(self, node: ast.Assert) -> None:
        condition = as_condition(as_scalar(self.evaluate(node.test)))
        message = self.evaluate(node.msg) if node.msg else "an assertion failed"
        self.add(s.Assert(condition, as_text(message, "a message")))

    def visit_if(self, node: ast.If) -> None:
        condition = self.evaluate(node.test)
        if not isinstance(condition, PrimExpr):
            return self.visit_all(node.body if condition else node.orelse)
        branch = s.Branch(condition.astype("bool"), [], [])
        region = self.regions.visit(node, "a branch")
        yields, endings, scopes, handed = [], [], [], []
        for body, nodes in ((branch.body, node.body), (branch.otherwise, node.orelse)):
            with self._inside(body) as scope:
                yielded, ending = self._region(nodes)
                handed.append({x: self.names.handed_value(region, x) for x in region.handed})
            yields.append(yielded)
            scopes.append(scope)
            if isinstance(ending, ast.Assign):
                endings.append(ending)
        first, second = yields
        if len(first) != len(second):
            raise self.error(node, f"one side yields {len(first)} values, the other {len(second)}")
        if len({tuple(self.names_in(x.targets[0])) for x in endings} - {("_",)}) > 1:
            raise self.error(node, "both sides must assign what they yield to the same names")
        count = len(first)
        for name in region.handed:
            dtype = joined_dtype(region, name, handed[0][name], handed[1][name])
            first += (as_dtype_of(handed[0][name], dtype),)
            second += (as_dtype_of(handed[1][name], dtype),)
        results = tuple(PrimExpr("scalar", x.dtype, value="value") for x in first)
        self.add(replace(branch, yields=(first, second), results=results))
        self.leave(region, scopes, results[count:])
        for ending in endings:
            self.bind_results(ending, results[:count])

    def visit_with(self, node: ast.With) -> None:
        frame = self.evaluate(node.items[0].context_expr)
        if isinstance(frame, MergeFrame) and len(node.items) == 1:
            return self._visit_merge(node)
        if isinstance(frame, ScriptBuffer) and (target := node.items[0].optional_vars):
            self.assign(target, frame, None)
            return self.visit_all(node.body)
        if not isinstance(frame, Frame) or len(node.items) > 1:
            raise self.error(
                node, "a kernel has `with T.block(...)` and `with T.init()`, one at a time"
            )
        if frame.block_name is None:
            with self._inside(self.block("T.init").init) as scope:
                self.visit_all(node.body)
            return self.leave(self.regions.visit(node, "T.init", can_hand_on=False), [scope], [])
        is_root = frame.block_name == "root" and len(self._bodies) == 1
        block = ScriptBlock(frame.block_name, attributes=self.attributes if is_root else {})
        self._blocks.append(block)
        with self._inside(self._bodies[0] if is_root else block.body) as scope:
            self.visit_all(node.body)
        self._blocks.pop()
        kind = "a block with T.where" if block.conditions else "a block"
        region = self.regions.visit(node, kind, can_hand_on=not block.conditions)
        self.names.lose(region, scope)
        for name in region.handed.keys() & scope.changed.keys():
            self.names.keep(scope, name)
        if not is_root:
            self.add(replace(block, hands_on=bool(region.handed)))

    def _visit_merge(self, node: ast.With) -> None:
        dtypes, target = (
            self._reductions.pop(id(self._bodies[-1]), None),
            node.items[0].optional_vars,
        )
        if not dtypes or target is None:
            raise self.error(
                node, "`with T.merge() as (...)` stands once, directly in a `T.reduce`"
            )
        variables = tuple(PrimExpr("scalar", dtype, value="acc") for dtype in dtypes * 2)
        body: list[s.Statement] = []
        with self._inside(body) as scope:
            self.unpack(target, list(variables))
            scope.variables.update(self.names_in(target))
            updates, _ = self._region(node.body)
        if len(updates) != len(dtypes):
            raise self.error(
                node, f"the loop carries {len(dtypes)} values, but merges {len(updates)}"
            )
        self.leave(self.regions.visit(node, "T.merge", can_hand_on=False), [scope], [])
        self.add(s.Merge(variables, body, updates))

    def visit_for(self, node: ast.For) -> None:
        loops = self._loops_of(node)
        if not isinstance(loops, Loops):
            for item in self.items(loops, node.iter):
                self.assign(node.target, item, None)
                self.visit_all(node.body)
            return
        if loops.kind == "repeat":
            return self._repeat(node, tuple(map(as_scalar, loops.inits)))
        count, is_unordered = len(loops.extents), loops.kind in _UNORDERED_LOOPS
        names = [*self.names_in(node.target), *["i"] * count][:count]
        indices = tuple(map(s.loop_index, names))
        starts = [_as_extent(start) for start in loops.starts]
        for index, start in zip(indices, starts, strict=True):
            vars(index).update(_start=start, _is_unordered=is_unordered)
        kind = f"a {loops.kind} loop" if is_unordered else "a loop"
        region = self.regions.visit(node, kind, can_hand_on=count > 0 and not is_unordered)
        before = {name: self.names.handed_value(region, name) for name in region.handed}
        # Until its dtype is known, a name keeps its first value, and the body shows the dtype.
        dtypes = {name: dtype for name in before if (dtype := self.regions.dtype(region, name))}
        own = len(loops.inits)
        inits = (
            *map(as_scalar, loops.inits),
            *(as_dtype_of(before[name], dtype) for name, dtype in dtypes.items()),
        )
        variables, results = (
            tuple(PrimExpr("scalar", init.dtype, value="acc") for init in inits) for _ in range(2)
        )
        body: list[s.Statement] = []
        if loops.kind == "reduce":
            self._reductions[id(body)] = [init.dtype for init in inits]
        with self._inside(body) as scope:
            for name, variable in zip(dtypes, variables[own:], strict=True):
                self.bind(name, variable)
            self.unpack(node.target, [*map(self._shifted, indices, starts), *variables[:own]])
            scope.variables.update(self.names_in(node.target))
            updates, ending = self._region(node.body)
            after = {name: self.names[name] for name in before}
        self._reductions.pop(id(body), None)
        if len(updates) != own:
            raise self.error(node, f"the loop carries {own} values, but yields {len(updates)}")
        check_iterations(region, scope)
        self._learn_dtypes(region, before | dict(zip(dtypes, inits[own:], strict=True)), after)
        updates += tuple(as_dtype_of(after[name], dtype) for name, dtype in dtypes.items())
        self.add(self._loop(loops, indices, body, s.Carried(variables, inits, updates, results)))
        self.leave(region, [scope], results[own:])
        self.bind_results(ending, results[:own])

    def visit_while(self, node: ast.While) -> None:
        if node.orelse:
            raise self.error(node, "a loop has no `else`")
        region = self.regions.visit(node, "a loop")
        before = {name: self.names.handed_value(region, name) for name in region.handed}
        dtypes = {name: dtype for name in before if (dtype := self.regions.dtype(region, name))}
        inits = tuple(as_dtype_of(before[name], dtype) for name, dtype in dtypes.items())
        variables, results = (
            tuple(PrimExpr("scalar", init.dtype, value="acc") for init in inits) for _ in range(2)
        )
        test: list[s.Statement] = []
        body: list[s.Statement] = []
        with self._inside(test) as scope:
            for name, variable in zip(dtypes, variables, strict=True):
                self.bind(name, variable)
            condition = as_scalar(self.evaluate(node.test)).astype("bool")
            self._bodies[-1] = body
            self.visit_all(node.body)
            after = {name: self.names[name] for name in before}
        check_iterations(region, scope)
        self._learn_dtypes(region, before | dict(zip(dtypes, inits, strict=True)), after)
        if condition.op == "const" and condition.value:
            raise self.error(node, "this loop would never end: a kernel has no `break`")
        updates = tuple(as_dtype_of(after[name], dtype) for name, dtype in dtypes.items())
        self.add(s.While(test, condition, body, s.Carried(variables, inits, updates, results)))
        self.leave(region, [scope], results)

    def _repeat(self, node: ast.For, inits: tuple[PrimExpr, ...]) -> None:
        """A while loop that names what it carries, as one is printed."""
        variables, results = (
            tuple(PrimExpr("scalar", init.dtype, value="acc") for init in inits) for _ in range(2)
        )
        calls = [getattr(getattr(x, "value", None), "func", None) for x in node.body]
        marks = [k for k, x in enumerate(calls) if getattr(x, "attr", "") == "condition"]
        if len(marks) != 1:
            raise self.error(node, "the body of `T.repeat` has one `T.condition(...)`")
        test: list[s.Statement] = []
        body: list[s.Statement] = []
        with self._inside(test) as scope:
            self.unpack(node.target, variables)
            scope.variables.update(self.names_in(node.target))
            self.visit_all(node.body[: marks[0]])
            condition = self.evaluate(node.body[marks[0]].value)  # type: ignore[attr-defined]
            self._bodies[-1] = body
            updates, ending = self._region(node.body[marks[0] + 1 :])
        if len(updates) != len(inits):
            raise self.error(
                node, f"the loop carries {len(inits)} values, but yields {len(updates)}"
            )
        region = self.regions.visit(node, "T.repeat", can_hand_on=False)
        check_iterations(region, scope)
        self.add(s.While(test, condition, body, s.Carried(variables, inits, updates, results)))
        self.leave(region, [scope], [])
        self.bind_results(ending, results)

    def _learn_dtypes(self, region: Region, before: dict[str, Any], after: dict[str, Any]) -> None:
        dtypes = {name: joined_dtype(region, name, before[name], after[name]) for name in before}
        if any(self.regions.dtype(region, name) != dtype for name, dtype in dtypes.items()):
            for name, dtype in dtypes.items():
                self.regions.learn_dtype(region, name, dtype)
            raise StartAgain

    @staticmethod
    def _shifted(index: PrimExpr, start: PrimExpr) -> PrimExpr:
        if start.op == "const" and start.value == 0:
            return index
        shifted = index + start
        vars(shifted)["_start"] = start
        return shifted

    def _loops_of(self, node: ast.For) -> Any:
        if node.orelse:
            raise self.error(node, "a loop has no `else`")
        match node.iter:
            case ast.Call(ast.Name("range"), [_] | [_, _] as bounds) if "range" not in self.names:
                *start, stop = map(self.evaluate, bounds)
                return Loops(
                    "serial", (start[0] if start else 0,), (stop - start[0] if start else stop,)
                )
            case ast.Call(ast.Name("range")) if "range" not in self.names:
                raise self.error(node.iter, "a loop steps by one; multiply its index instead")
        return self.evaluate(node.iter)

    def _loop(
        self,
        loops: Loops,
        indices: tuple[PrimExpr, ...],
        body: list[s.Statement],
        carried: s.Carried,
    ) -> s.Statement:
        extents, attributes = (
            list(map(_as_extent, loops.extents)),
            self.annotations(loops.annotations),
        )
        if loops.kind in ("spatial", "reduce") or (
            loops.kind == "vectorized" and is_size(extents[0])
        ):
            sizes: tuple[Size, ...] = as_shape(extents, "the extents", signed=True)
            if loops.kind == "reduce":
                return s.Reduce(indices, sizes, body, carried, attributes)
            marks = {VECTORIZE: True} if loops.kind == "vectorized" else {}
            return s.Block(indices, sizes, body, "", attributes | marks)
        if loops.kind == "unroll":
            attributes[UNROLL] = True
        if not indices:
            return s.Block((), (), body)
        # Each loop of a grid carries the values for the one around it.
        nest, levels = list(zip(indices, extents, strict=True)), [carried]
        for _ in nest[1:]:
            inner = levels.pop()
            variables, results = (tuple(map(replace, carried.variables)) for _ in range(2))
            levels.append(replace(inner, variables=variables, updates=results))
            levels.append(replace(inner, inits=variables, results=results))
        for (index, extent), level in zip(nest[::-1], levels[::-1], strict=True):
            body = [s.For(index, extent, loops.kind == "parallel", body, level, dict(attributes))]
        return body[0]


def start_of(value: PrimExpr) -> PrimExpr:
    """The first value of a loop's variable."""
    start: PrimExpr = vars(value).get("_start", const(0))
    return start
