"""Building a module, one binding at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ..ir.arguments import as_attribute, as_instance, as_list, as_mapping, as_name, as_text, kind_of
from ..ir.attributes import stored_key
from ..ir.device import DeviceLike, DeviceList, as_device
from ..ir.function import BaseFunc, PrimFunc
from ..ir.module import IRModule, as_module, function_name
from ..ir.origin import located_error
from ..ir.struct_info import FuncStructInfo, StructInfo, as_struct_info
from ..ir.writer import ModuleWriter
from . import control_flow, te_calls
from .calls import GlobalVar
from .emitter import Emitter
from .expr import DataflowVar, Expr, ExprLike, Var, as_expr
from .function_frame import FunctionFrame
from .globals import Globals
from .inference import with_struct_info

_current: ContextVar[BlockBuilder | None] = ContextVar("builder", default=None)


def _as_parameters(params: Var | Iterable[Var] | None) -> list[Var] | None:
    if params is None:
        return None
    items = [params] if isinstance(params, Expr) else as_list(params, "the parameters")
    return [as_instance(item, Var, "a parameter") for item in items]


class BlockBuilder:
    """Builds a module, or adds to a copy of `mod`. After an error it is as it was before the call.

    With `vdevices`, only those devices may be named. Otherwise the module lists the ones that are.
    """

    def __init__(
        self, mod: IRModule | None = None, *, vdevices: Iterable[DeviceLike] | None = None
    ) -> None:
        listed = [] if vdevices is None else as_list(vdevices, "vdevices")
        base = None if mod is None else as_module(mod)._contents
        self._module = ModuleWriter(base, DeviceList(listed, closed=bool(listed)))
        self._functions = Globals(self._module)
        self._frames: list[FunctionFrame] = []
        #: For each open dataflow region, its outputs and what each was made of.
        self._outputs: list[dict[Var, object]] = []

    @property
    def _emitter(self) -> Emitter:
        if not self._frames:
            raise located_error("this must be inside `with bb.function(...)`")
        if self._frames[-1].is_finished:
            raise located_error("nothing can follow emit_func_output")
        return self._frames[-1].emitter

    def get(self) -> IRModule:
        """The module so far. The builder may go on, without changing it."""
        for name in self._functions.open:
            raise located_error(f"the function '{name}' is not finished")
        for name in self._functions.declared:
            raise located_error(f"the function '{name}' is declared, but never defined")
        return IRModule._of(self._module.snapshot())

    finalize = get

    @contextmanager
    def function(
        self,
        name: str,
        params: Var | Iterable[Var] | None = None,
        attrs: Mapping[str, object] | None = None,
        *,
        ret_struct_info: StructInfo | None = None,
        pure: bool | None = None,
        private: bool = False,
    ) -> Iterator[GlobalVar]:
        """Builds a function, which `emit_func_output` ends.

        Its result and purity are inferred unless they are given. A function that calls itself needs
        `ret_struct_info`; a device in it says where the result is.
        """
        name, variables = as_name(name, "a function's name"), _as_parameters(params)
        result = None if ret_struct_info is None else as_struct_info(ret_struct_info)
        attributes = as_attribute(as_mapping(attrs or {}, "attrs"), "attrs")
        functions, builder = self._functions, self._module.builder
        declared = functions.declared.get(name)
        if declared:
            self._check_against_declaration(name, declared, variables, result, pure)
            result, pure = declared.ret, declared.purity
            builder.erase(name)
        else:
            functions.claim(name)

        frame = FunctionFrame(functions, name, variables, result, pure)
        builder.set_private(name, bool(private))
        for key in attributes.keys() - {"global_symbol"}:
            frame.emitter.region.block.owner.set_attribute(stored_key(key), attributes[key])
        functions.declared.pop(name, None)
        functions.open[name] = result is not None and variables is not None
        self._frames.append(frame)
        token = _current.set(self)
        try:
            yield functions.reference(name)
            if not frame.is_finished:
                raise located_error(f"the function '{name}' ends without emit_func_output")
        finally:
            _current.reset(token)
            self._frames.pop()
            del functions.open[name]
            if not frame.is_finished:
                builder.erase(name)
                if declared:
                    self.declare_function(name, declared)

    @staticmethod
    def _check_against_declaration(
        name: str,
        declared: FuncStructInfo,
        params: list[Var] | None,
        result: StructInfo | None,
        pure: bool | None,
    ) -> None:
        given = FuncStructInfo(
            [var.struct_info for var in params or ()],
            result or declared.ret,
            declared.purity if pure is None else pure,
        )
        if given != declared:
            raise located_error(f"'{name}' was declared as {declared}, but is defined as {given}")

    def declare_function(self, name: str, struct_info: FuncStructInfo) -> GlobalVar:
        """Lets a function be called before it is built, as mutual recursion needs."""
        info = as_instance(struct_info, FuncStructInfo, "a signature")
        self._functions.claim(as_name(name, "a function's name"))
        params = [Var("", param) for param in info.params]
        FunctionFrame(self._functions, name, params, info.ret, info.purity)
        self._functions.declared[name] = info
        return self._functions.reference(name)

    def emit_func_output(
        self, output: ExprLike, params: Var | Iterable[Var] | None = None
    ) -> GlobalVar:
        """Ends the function. A list is returned as a tuple, and `()` returns nothing."""
        if not self._frames:
            raise located_error("emit_func_output must be inside `with bb.function(...)`")
        frame = self._frames[-1]
        frame.finish(as_expr(output, "a function's result"), _as_parameters(params))
        self._functions.open[frame.emitter.name] = True
        return self._functions.reference(frame.emitter.name)

    @contextmanager
    def dataflow(self) -> Iterator[None]:
        """A region without effects or control flow. Only what `emit_output` gives outlives it."""
        emitter, locals_ = self._emitter, dict[Var, object]()
        with control_flow.dataflow(emitter) as outputs:
            self._outputs.append(locals_)
            try:
                yield
            finally:
                outputs += self._outputs.pop()
        for var, local in locals_.items():
            if isinstance(local, DataflowVar):
                emitter.bind(local, emitter.value(var))

    def emit(
        self, expr: ExprLike, name_hint: str = "", *, vdevice: DeviceLike | None = None
    ) -> Var:
        """Adds the ops of an expression. `vdevice` annotates its value with a device."""
        expr, device = as_expr(expr), None if vdevice is None else as_device(vdevice)
        return self._emit(lambda emitter: emitter.evaluate(expr), name_hint, device)

    def normalize(self, expr: ExprLike) -> Expr:
        """The expression with its struct info. Inside a function, this emits it."""
        if self._frames:
            return self.emit(expr)
        return with_struct_info(as_expr(expr), self._module)

    def emit_normalized(self, binding: control_flow.VarBinding) -> None:
        """Emits a binding, whose variable then stands for its value."""
        control_flow.BindingBlock([binding])._emit(self._emitter)

    @staticmethod
    def current() -> BlockBuilder | None:
        """The builder of the innermost function that is being built."""
        return _current.get()

    def _emit(self, make: Callable[[Emitter], Var], name: str, device: Any = None) -> Var:
        emitter, name = self._emitter, as_text(name, "a value's name")
        with emitter.step() as start:
            var = make(emitter)
            if device is not None:
                var = emitter.annotate(var, device, start)
            if name:
                start.name_newest(name)
                var = emitter.alias(var, name)
            return var

    def emit_output(
        self, output: ExprLike, name_hint: str = "", *, vdevice: DeviceLike | None = None
    ) -> Var:
        """Like `emit`, for a value that is also visible after the dataflow region."""
        emitter = self._emitter
        if emitter.region.kind != "dataflow":
            raise located_error("emit_output must be inside `with bb.dataflow()`")
        var = control_flow.output_of(emitter, self.emit(output, name_hint, vdevice=vdevice))
        self._outputs[-1][var] = output
        return var

    def match_cast(self, value: ExprLike, struct_info: StructInfo, name_hint: str = "") -> Var:
        """Checks a value against struct info, at run time if need be, and binds its new symbols."""
        expr, info = as_expr(value), as_struct_info(struct_info)
        return self._emit(lambda e: e.match_cast(e.evaluate(expr), info), name_hint)

    def emit_if(
        self,
        condition: ExprLike,
        true_branch: control_flow.Branch,
        false_branch: control_flow.Branch,
        name_hint: str = "",
    ) -> Var:
        """Each branch is a function without arguments, which may emit, and returns a value."""
        return self.emit(control_flow.If(condition, true_branch, false_branch), name_hint)

    def emit_loop(
        self,
        condition: ExprLike,
        init: Expr | Sequence[ExprLike],
        body: control_flow.LoopBody,
        struct_info: StructInfo | Sequence[StructInfo] | None = None,
        name_hint: str = "",
    ) -> Var:
        """A while loop. `body(*values)` returns whether to go on, and the next values.

        It carries one value, or a list of them and then gives a tuple. They keep the struct info of
        `init` unless `struct_info` is given, where None stands for a size that changes.
        """
        is_list = isinstance(init, list | tuple)
        values = as_list(init, "init") if is_list else [init]

        def make(emitter: Emitter) -> Var:
            first, *inits = emitter.evaluate_all([condition, *values])
            if struct_info is None:
                infos = [var.struct_info for var in inits]
            else:
                given = as_list(struct_info, "struct_info") if is_list else [struct_info]
                infos = list(map(as_struct_info, given))
            results = control_flow.emit_loop(emitter, first, inits, infos, body, is_list)
            return emitter.group(results) if is_list else results[0]

        return self._emit(make, name_hint)

    def call_te(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Expr:
        """Makes a kernel of `func`, called with TE tensors in place of Relax values.

        It returns the `call_tir`. The keyword `primfunc_name_hint` names the kernel, and
        `primfunc_attrs` gives it attributes.
        """
        if not callable(func):
            raise located_error(f"expected a function written in TE, not {kind_of(func)}")
        default = getattr(func, "__name__", "").replace("<lambda>", "")
        name = as_text(kwargs.pop("primfunc_name_hint", None) or default, "a kernel's name")
        attributes = as_attribute(kwargs.pop("primfunc_attrs", None) or {}, "primfunc_attrs")
        emitter = self._emitter
        with emitter.step():
            return te_calls.call_te(emitter, func, args, kwargs, name or "compute", attributes)

    def emit_te(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Var:
        """Emits `call_te`. The keyword `name_hint` names the value."""
        name = kwargs.pop("name_hint", "")
        return self.emit(self.call_te(func, *args, **kwargs), name)

    def update_func(self, gv: GlobalVar | str, updated_func: BaseFunc) -> None:
        """Replaces a function of the module."""
        name = function_name(gv)
        if name in self._functions.open or any(f.emitter.name == name for f in self._frames):
            raise located_error(f"the function '{name}' is not finished")
        self._module.link(as_instance(updated_func, BaseFunc, "updated_func"), name)

    def add_func(self, func: BaseFunc, func_name: str) -> GlobalVar:
        """Adds a function under that name, or a similar one if it is taken.

        A kernel becomes private, and is shared with an equal one that was added before.
        """
        function, stem = as_instance(func, BaseFunc, "func"), as_text(func_name, "func_name")
        if isinstance(function, PrimFunc):
            name = self._module.add_kernel(function, stem or "kernel")
            return self._functions.reference(self._functions.kernel_handle(name))
        name = self._module.free_name(stem or "function")
        self._module.link(function, name)
        return self._functions.reference(name)
