"""Handles on functions. One keeps the module that it came from, so it can be put in another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NoReturn, Self

from _relax_mlir import native

from .. import hooks
from .arguments import as_attribute
from .attributes import by_user_key, stored_key
from .contents import Contents
from .global_var import GlobalVar, Name
from .prim_expr import Var
from .scriptable import Scriptable
from .struct_info import FuncStructInfo, Items, StructInfo
from .types import Types


class _Attributes(dict[str, Any]):
    """Also as `attrs.key`. That of a public function answers for "global_symbol" with its name."""

    symbol: str | None = None

    def __missing__(self, key: str) -> Any:
        if key != "global_symbol" or self.symbol is None:
            raise KeyError(key)
        return self.symbol

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(f"the function has no attribute '{key}'") from None

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("a function never changes; use with_attr or without_attr")

    __setitem__ = __delitem__ = _refuse


@dataclass(frozen=True, eq=False, repr=False, init=False)
class BaseFunc(Scriptable):
    name: str
    is_private: bool
    #: Whether it is a kernel without a body.
    is_external: bool
    _contents: Contents
    _type: native.Type
    _param_names: native.Attribute

    @classmethod
    def _of(cls, *values: object) -> Self:
        function = object.__new__(cls)
        vars(function).update(zip((x.name for x in fields(cls)), values, strict=True))
        return function

    @cached_property
    def _view(self) -> tuple[Any, Any]:
        return hooks.view(self)

    @property
    def params(self) -> tuple[Any, ...]:
        """A `relax.Var` for each parameter; of a kernel, a `tir.Buffer` or a scalar."""
        return Items(self._view[0])

    @property
    def body(self) -> Any:
        """An immutable view: a `relax.SeqExpr`, or the statements of a kernel."""
        return self._view[1]

    def __call__(self, *args: Any) -> Any:
        """A `relax.Call`. The function joins the module in which that is emitted."""
        return hooks.call(GlobalVar(self.name, self), args)

    def same_as(self, other: object) -> bool:
        return self is other

    @cached_property
    def struct_info(self) -> FuncStructInfo:
        return Types(self._contents.context, symbols=self._symbols).read_signature(self._type)

    @cached_property
    def _symbols(self) -> dict[str, Var]:
        return dict(self._contents.symbols.get(self.name, {}))

    @property
    def param_names(self) -> tuple[str, ...]:
        return Items(self._param_names.to_python())

    @property
    def attrs(self) -> Mapping[str, Any]:
        stored = native.attributes(self._contents.module, self.name).to_python()
        # The operator that a kernel was legalised from is the compiler's own note.
        attrs = _Attributes(by_user_key({k: x for k, x in stored.items() if k != "relax.operator"}))
        attrs.symbol = None if self.is_private else self.name
        return attrs

    def with_attr(self, key: str | Mapping[str, object], value: object = None) -> Self:
        """A copy with one more attribute, or with those of a dict. See `IRModule.with_attr`."""
        entries = key if isinstance(key, Mapping) else {key: value}
        return self._with({k: as_attribute(v, f"'{k}'") for k, v in entries.items()})

    with_attrs = with_attr

    def without_attr(self, key: str) -> Self:
        return self._with({key: None})

    def _with(self, attributes: Mapping[str, object]) -> Self:
        source = self._contents
        module = native.extract(source.module, self.name, source.context)
        for key, value in attributes.items():
            native.set_attribute(module, stored_key(key), value, self.name)
        native.verify(module)
        values = {x.name: getattr(self, x.name) for x in fields(self)}
        return self._of(*(values | {"_contents": source.derive(module)}).values())

    def text(self, *, locations: bool = False) -> str:
        """The function as MLIR, which is also what `str` gives."""
        return native.to_text(self._contents.module, self.name, locations)

    @cached_property
    def _operation(self) -> native.Operation:
        symbol = self._contents.context.attribute(self.name).id
        ops = native.top_level(self._contents.module)
        return next(op for op in ops if getattr(op.attributes.get("sym_name"), "id", 0) == symbol)

    def __repr__(self) -> str:
        return self.text()

    def __deepcopy__(self, memo: object) -> BaseFunc:
        return self


class Function(BaseFunc):
    """A Relax function. To make one of a body is to emit that, so it is checked at once."""

    def __init__(
        self,
        params: Iterable[Any],
        body: Any,
        ret_struct_info: StructInfo | None = None,
        is_pure: bool = True,
        attrs: Mapping[str, object] | None = None,
    ) -> None:
        vars(self).update(
            vars(hooks.build(Function, params, body, ret_struct_info, is_pure, attrs))
        )

    def bind_params(self, binding_map: Mapping[Any, Any]) -> Function:
        """See `relax.transform.BindParams`."""
        bound: Function = hooks.bind(self, "BindParams", binding_map)
        return bound

    def bind_symbolic_vars(self, binding_map: Mapping[Any, Any]) -> Function:
        """See `relax.transform.BindSymbolicVars`."""
        bound: Function = hooks.bind(self, "BindSymbolicVars", binding_map)
        return bound

    @property
    def ret_struct_info(self) -> StructInfo:
        return self.struct_info.ret

    @property
    def is_pure(self) -> bool:
        return self.struct_info.purity


class PrimFunc(BaseFunc):
    """A kernel, of buffers and scalars and of statements. Its access modes are inferred."""

    def __init__(
        self, params: Iterable[Any], body: Any, attrs: Mapping[str, object] | None = None
    ) -> None:
        vars(self).update(vars(hooks.build(PrimFunc, params, body, attrs)))

    @property
    def buffer_map(self) -> Mapping[Any, Any]:
        """As in TVM, from a parameter to its buffer. Here the two are one."""
        return {param: param for param in self.params if hasattr(param, "shape")}

    def with_body(self, new_body: Any) -> PrimFunc:
        """The kernel of the same name, parameters and attributes, with other statements."""
        kernel: PrimFunc = hooks.build(PrimFunc, self.params, new_body, None, self)
        return kernel

    def specialize(self, param_map: Mapping[Any, Any]) -> PrimFunc:
        """With values for symbols and scalars. A buffer's entry gives its sizes by example."""
        kernel: PrimFunc = hooks.build(PrimFunc, self.params, self.body, None, self, param_map)
        return kernel


def functions_of(contents: Contents) -> dict[str, BaseFunc]:
    return {
        Name(name): (PrimFunc if is_kernel else Function)._of(
            name, is_private, is_external, contents, type_, names
        )
        for name, is_kernel, is_private, is_external, type_, names in native.functions(
            contents.module
        )
    }
