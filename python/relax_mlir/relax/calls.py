"""Calls of the module's functions and kernels."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..ir import prim_expr
from ..ir.arguments import as_ints, as_list, as_name, kind_of
from ..ir.global_var import GlobalVar as GlobalVar
from ..ir.operator import Op
from ..ir.origin import located_error
from ..ir.prim_expr import NUMBERS, Size
from ..ir.struct_info import (
    ObjectStructInfo,
    PrimStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
    as_struct_info,
)
from .composites import COMPOSITES
from .dialect_names import dialect_name
from .emitter import Emitter
from .expr import Closure, Expr, ExprLike, OpCall, PrimValue, ShapeExpr, Tuple, Var, as_expr
from .globals import Callee

type Arguments = Expr | Sequence[ExprLike]
type ResultInfo = StructInfo | Sequence[StructInfo]


def _as_global(callee: object) -> GlobalVar:
    if not isinstance(callee, GlobalVar | str):
        advice = "; add it with bb.add_func first" if hasattr(callee, "param_names") else ""
        raise located_error(f"the callee must be a GlobalVar, not {kind_of(callee)}{advice}")
    return GlobalVar(callee) if isinstance(callee, str) else callee


class _Arguments:
    """Python's numbers wait for the callee, whose parameters give them a dtype."""

    def __init__(self, values: Iterable[object]) -> None:
        self._values = list(values)
        self.exprs = tuple(as_expr(v) for v in self._values if not isinstance(v, NUMBERS))

    def resolve(self, emitter: Emitter, emitted: list[Var], params: Iterable[object]) -> list[Var]:
        others, formals, resolved = iter(emitted), iter(params), []
        for value in self._values:
            formal = next(formals, None)
            if not isinstance(value, NUMBERS):
                resolved.append(next(others))
                continue
            dtype = formal.dtype if isinstance(formal, PrimStructInfo) else None
            resolved.append(emitter.evaluate(PrimValue(prim_expr.const(value, dtype))))
        return resolved


class ExternFunc(Expr):
    """The name of a packed function, as the callee or the first argument of its call."""

    global_symbol: str

    def __init__(self, global_symbol: str) -> None:
        super().__init__(global_symbol=as_name(global_symbol, "the function's name"))

    def _parts(self) -> tuple[Any, ...]:
        return (self.global_symbol,)

    def __call__(self, *args: ExprLike) -> Expr:
        return Call(self, args)

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        raise located_error(f"the packed function '{self.global_symbol}' can only be called")


class Call(Expr):
    """Calls a Relax function, a kernel, a closure, a packed function or an `Op`.

    A kernel's call is impure, and gives `()`. For an `Op`, the arguments, `attrs` and
    `sinfo_args` are laid out as a visitor is shown them.
    """

    op: Any
    attrs: Any = None
    sinfo_args: Sequence[StructInfo] = ()
    _arguments: _Arguments

    def __init__(
        self,
        op: GlobalVar | Op | Expr,
        args: Iterable[Any],
        attrs: Mapping[str, Any] | None = None,
        sinfo_args: Sequence[StructInfo] | None = None,
    ) -> None:
        values = as_list(args, "the arguments")
        if isinstance(op, Op | Expr):
            infos = [as_struct_info(info) for info in as_list(sinfo_args or (), "sinfo_args")]
            if isinstance(op, ExternFunc):
                result = infos or [ObjectStructInfo()]
                remade = _operator_call(Op("relax.call_packed"), [op, *values], {}, result)
            elif isinstance(op, Expr):
                remade = op(*values)
            elif isinstance(attrs, Written) and attrs.op == op:
                remade = attrs.call_again(values)
            else:
                remade = _operator_call(op, values, {} if attrs is None else attrs, infos)
            super().__init__(
                op=op, args=tuple(values), attrs=attrs, sinfo_args=infos, _remade=remade
            )
        else:
            arguments = _Arguments(values)
            super().__init__(op=_as_global(op), args=arguments.exprs, _arguments=arguments)

    @property
    def _operands(self) -> Sequence[Expr]:
        return [vars(self)["_remade"]] if "_remade" in vars(self) else self.args

    @property
    def _takes_buffers(self) -> bool:
        return True

    def _parts(self) -> tuple[Any, ...]:
        return self.op, *self.args, repr(dict(self.attrs or {}))

    def __repr__(self) -> str:
        return f"<call of {self.op}>"

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        if "_remade" in vars(self):
            return args[0]
        name, is_kernel, signature = emitter.functions.callee(self.op)
        operands = self._arguments.resolve(emitter, args, signature.params)
        if emitter.reads_buffers:
            for position, formal in enumerate(signature.params[: len(operands)]):
                if isinstance(formal, TensorStructInfo):
                    operands[position] = emitter.as_tensor(operands[position])
        operands = operands if is_kernel else emitter.as_arguments(operands, signature.params)
        # A wrong count is the callee's error to report, so each argument gets some mode.
        modes = [*signature.access, *["read"] * len(operands)][: len(operands)]
        attributes: dict[str, Any] = {
            "callee": emitter.context.reference(name),
            "access": emitter.context.access(modes),
        }
        if not is_kernel and not signature.purity:
            attributes["impure"] = True
        return emitter.operator("tir.call" if is_kernel else "call", operands, attributes)


class Written(Mapping[str, Any]):
    """The attributes of a call of `relax.op`: those of its arguments that are no expressions."""

    def __init__(self, op: Op, function: Callable[..., Expr], given: dict[str, Any]) -> None:
        self.op, self._function, self._given = op, function, given
        self._values = {key: x for key, x in given.items() if not _holds_exprs(x)}

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __getattr__(self, key: str) -> Any:
        if key not in vars(self).get("_values", ()):
            raise AttributeError(f"the call has no attribute '{key}'")
        return self[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def arguments(self) -> list[Any]:
        return [
            x if isinstance(x, Expr) else Tuple(x) for x in self._given.values() if _holds_exprs(x)
        ]

    def call_again(self, args: Sequence[Any]) -> Expr:
        keys = [key for key in self._given if key not in self._values]
        if len(keys) != len(args):
            raise located_error(f"{self.op.name} takes {len(keys)} arguments, not {len(args)}")
        return self._function(**self._given | dict(zip(keys, args, strict=True)))


def _holds_exprs(value: object) -> bool:
    is_list = isinstance(value, list | tuple) and bool(value)
    return isinstance(value, Expr) or (is_list and all(isinstance(x, Expr) for x in value))  # type: ignore[attr-defined]


class _WrittenCall(Call):
    """Most are only emitted, so the arguments are sorted out when they are asked for."""

    @functools.cached_property
    def attrs(self) -> Written:
        function, args, kwargs = vars(self)["_written"]
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        return Written(self.op, function, dict(bound.arguments))

    @functools.cached_property
    def args(self) -> tuple[Expr, ...]:  # type: ignore[override]
        return tuple(self.attrs.arguments())


def as_calls(namespace: dict[str, Any], prefix: str) -> None:
    """Lets each operator of a module give a `Call`, which shows how it was written."""

    def recording(op: Op, function: Callable[..., Expr]) -> Callable[..., Expr]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Expr:
            remade, written = function(*args, **kwargs), object.__new__(_WrittenCall)
            vars(written).update(
                op=op, origin=remade.origin, _remade=remade, _written=(function, args, kwargs)
            )
            return written

        return call

    for name in namespace["__all__"]:
        if inspect.isfunction(function := namespace[name]):
            namespace[name] = recording(Op(prefix + name), function)


def _operator_call(
    op: Op, args: list[Any], attrs: Mapping[str, Any], infos: list[StructInfo]
) -> Expr:
    if op.name in COMPOSITES:
        return COMPOSITES[op.name].call_again(args, attrs)
    name = dialect_name(op.name)
    attributes: dict[str, Any] = dict(getattr(attrs, "_attributes", attrs))
    if name == "relax.closure":
        return Closure(args[0], args[1:])
    callee, has_first = None, name in ("tir.view", "relax.invoke")
    takes_symbols = has_first or name.startswith("relax.call_")
    if name.startswith("relax.call_tir"):
        callee, *args = args
    elif name in ("relax.call_packed", "relax.call_dps_packed"):
        attributes["name"], *args = getattr(args[0], "global_symbol", args[0]), *args[1:]
        attributes |= {"pure": True} if "pure" in op.name else {}
    if name.startswith(("relax.call_tir", "relax.call_dps", "relax.concat")):
        args = argument_list(args[0])

    def expand(emitter: Emitter, operands: list[Var]) -> Expr:
        # They may be of another module, whose handles mean nothing in this one.
        moved = attrs.moved_to(emitter.types) if hasattr(attrs, "moved_to") else {}
        given = {
            key: emitter.types.element(value)
            if key.endswith("dtype") and isinstance(value, str)
            else tuple(value)
            if isinstance(value, list)
            else value
            for key, value in (attributes | moved).items()
            if value is not None and value is not False and (key, value) != ("out_dtype", "void")
        }
        if callee is not None:
            given["callee"] = emitter.context.reference(
                emitter.functions.callee(_as_global(callee)).name
            )
        if name == "relax.match_cast":
            return emitter.match_cast(operands[0], infos[0])
        sizes = (1, len(operands) - 1, 0) if has_first else (len(operands), 0)
        # An operator derives its own type.
        types = infos if takes_symbols or name in ("tir.alloc", "relax.dynamic_cast") else ()
        return emitter.operator(
            name, operands, given, types, segments=sizes if takes_symbols else ()
        )

    return OpCall("operation", args, expand)


def argument_list(args: Arguments) -> list[Any]:
    if isinstance(args, Tuple):
        return list(args.fields)
    return [args] if isinstance(args, Expr) else as_list(args, "the arguments")


def result_list(out_sinfo: ResultInfo | None) -> list[TensorStructInfo]:
    if isinstance(out_sinfo, TupleStructInfo):
        out_sinfo = out_sinfo.fields
    single = isinstance(out_sinfo, StructInfo)
    infos: list[Any] = [out_sinfo] if single else as_list(out_sinfo or (), "out_sinfo")
    for info in infos:
        if not isinstance(info, TensorStructInfo):
            raise located_error(f"out_sinfo must be TensorStructInfo, not {kind_of(info)}")
    return infos


def _kernel_call(
    op: str,
    kernel: GlobalVar,
    args: Arguments,
    out_sinfo: ResultInfo | None,
    tir_vars: ShapeExpr | Iterable[Size] | None,
    inplace_indices: tuple[int, ...] | None = None,
) -> Expr:
    kernel, wanted = _as_global(kernel), result_list(out_sinfo)
    sizes = tir_vars.struct_info.sizes() if isinstance(tir_vars, Expr) else tir_vars
    arguments = _Arguments([*argument_list(args), *as_list(sizes or (), "tir_vars")])

    def expand(emitter: Emitter, emitted: list[Var]) -> Expr:
        callee = emitter.functions.callee(kernel)
        attributes: dict[str, Any] = {"callee": emitter.context.reference(callee.name)}
        inplace: tuple[int, ...] = ()
        if op == "call_tir_inplace":
            inplace = attributes["inplace"] = _inplace_positions(callee, inplace_indices)
        parameters = enumerate(zip(callee.signature.params, callee.signature.access, strict=True))
        formals = [info for i, (info, mode) in parameters if mode == "read" or i in inplace]
        operands = arguments.resolve(emitter, emitted, formals)
        if isinstance(args, Expr) and operands and _is_tuple(operands[0]):
            operands[:1] = emitter.items(operands[0])

        # Results come in the order of the written parameters; TVM's indices may permute them.
        order = _result_order(callee, inplace_indices, len(wanted))
        written = [wanted[order.index(i)] for i in range(len(wanted))]
        types = [emitter.type_in_scope(info) for info in written]
        values = emitter.create(op, operands, attributes, types, segments=(len(operands), 0))
        if wanted and len(wanted) != len(values):
            raise located_error(
                f"{op}: '{callee.name}' gives {len(values)} results, "
                f"but out_sinfo describes {len(wanted)}"
            )
        results = [emitter.wrap(value) for value in values]
        results = [results[i] for i in _result_order(callee, inplace_indices, len(results))]
        if wanted:
            results = [emitter.conform(*pair) for pair in zip(results, wanted, strict=True)]
        return results[0] if len(results) == 1 else emitter.group(results)

    return OpCall(op, arguments.exprs, expand)


def _is_tuple(var: Var) -> bool:
    return isinstance(var.struct_info, TupleStructInfo)


def _inplace_positions(callee: Callee, indices: tuple[int, ...] | None) -> tuple[int, ...]:
    if indices is None:
        return tuple(i for i, mode in enumerate(callee.signature.access) if mode == "inout")
    return tuple(sorted(index for index in indices if index != -1))


def _result_order(callee: Callee, indices: tuple[int, ...] | None, count: int) -> list[int]:
    """For each result that the user sees, its position among the op's results."""
    written = [i for i, mode in enumerate(callee.signature.access) if mode != "read"]
    indices = indices or ()
    fresh = (i for i in written if i not in indices)
    positions = [next(fresh, -1) if index == -1 else index for index in indices] + list(fresh)
    if sorted(positions) != written or count != len(written):
        return list(range(count))
    return [written.index(position) for position in positions]


def call_tir(
    gvar: GlobalVar,
    args: Arguments,
    out_sinfo: ResultInfo | None = None,
    tir_vars: ShapeExpr | Iterable[Size] | None = None,
) -> Expr:
    """Calls a kernel as a pure function: one argument for each `read` parameter, then `tir_vars`.

    It gives a new tensor for each `out` parameter; several are a tuple. `out_sinfo` is needed only
    for symbols that the arguments leave open, and is checked where it is given.
    """
    return _kernel_call("call_tir", gvar, args, out_sinfo, tir_vars)


def call_tir_inplace(
    gvar: GlobalVar,
    args: Arguments,
    inplace_indices: int | Sequence[int] | None = None,
    out_sinfo: ResultInfo | None = None,
    tir_vars: ShapeExpr | Iterable[Size] | None = None,
) -> Expr:
    """Like `call_tir`, for a kernel that updates some of its arguments. No holder sees it.

    `inplace_indices` has, for each result, the position of the parameter that it updates, or -1 for
    a new tensor. By default the `inout` parameters are the ones updated.
    """
    indices = None if inplace_indices is None else as_ints(inplace_indices, "inplace_indices")
    return _kernel_call("call_tir_inplace", gvar, args, out_sinfo, tir_vars, indices)
