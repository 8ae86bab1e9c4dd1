"""One Relax function, from its signature to its result."""

from __future__ import annotations

from collections.abc import Sequence

from _relax_mlir import native

from ..ir.arguments import unique_names
from ..ir.origin import current_origin, located_error
from ..ir.prim_expr import variables_in
from ..ir.struct_info import StructInfo, TupleStructInfo, access_of
from .emitter import Emitter
from .expr import Expr, Var
from .globals import Globals


class FunctionFrame:
    """`params` is None if they are named at the end. `pure` is None if purity is to be inferred."""

    def __init__(
        self,
        functions: Globals,
        name: str,
        params: Sequence[Var] | None,
        result: StructInfo | None,
        pure: bool | None,
    ) -> None:
        self.emitter = emitter = Emitter(functions, name)
        self.is_finished = False
        self._name, self._result, self._pure = name, result, pure
        module = functions.module

        specs = self._parameter_specs(params or ())
        result_type = emitter.types.write(result or TupleStructInfo([]))
        location = module.location(current_origin())
        self._body = module.builder.begin_function(
            name, specs, result_type, pure is False, location
        )
        module.symbols[name] = emitter.types.symbols.by_name
        emitter.enter("function", self._body, params or ())
        for symbol in variables_in(*(s for var in params or () for s in var.struct_info.sizes())):
            emitter.bind_symbol(symbol)
        if params is None:
            emitter.late_parameters = {}

    def _parameter_specs(self, params: Sequence[Var]) -> list[native.Parameter]:
        if len(set(params)) != len(params):
            raise located_error(f"a variable is a parameter of '{self._name}' twice")
        types, module = self.emitter.types, self.emitter.module
        names = unique_names([var.name_hint for var in params])
        return [
            (name, types.write(info), access_of(info), module.location(var.origin, name))
            for name, var in zip(names, params, strict=True)
            for info in [var.struct_info]
        ]

    def finish(self, output: Expr, params: Sequence[Var] | None) -> None:
        emitter = self.emitter
        if self.is_finished:
            raise located_error("emit_func_output must be called exactly once in a function")
        if len(emitter.regions) > 1:
            raise located_error(
                f"emit_func_output cannot be inside a '{emitter.region.kind}' region"
            )
        if (params is None) != (emitter.late_parameters is None):
            raise located_error("give the parameters once: to function, or to emit_func_output")

        with emitter.step():
            result = emitter.evaluate(output)
            if params is not None:
                self._set_late_parameters(params)
            if self._result is not None:
                result = emitter.conform(result, self._result)
            emitter.module.builder.finish_function(
                self._body,
                emitter.value(result),
                self._result is None,
                self._pure is None,
                emitter.module.location(current_origin()),
            )
        self.is_finished = True

    def _set_late_parameters(self, params: Sequence[Var]) -> None:
        emitter, specs = self.emitter, self._parameter_specs(params)
        values = [emitter.value(var) for var in params]
        for var in set(emitter.late_parameters or ()) - set(params):
            raise located_error(f"'{var.name_hint}' is used, but is no parameter of '{self._name}'")
        emitter.module.builder.set_parameters(self._body, specs, values)
        emitter.late_parameters = dict(zip(params, self._body.arguments(), strict=True))
        emitter.replace_values(values, self._body.arguments())
