"""Modules: trees of parameters and caches, whose methods are exported as functions."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import relax, tir
from ..checkpoints import Checkpoint
from ..compiler import compile
from ..errors import Error
from ..ir import IRModule
from ..ir.arguments import FLOATS, DTypeLike, as_dtype, as_list, as_mapping, kind_of
from ..ir.origin import located_error
from ..ir.prim_expr import Size
from ..runtime import Executable
from . import spec as specs
from .cache import KVCache
from .tensor import Parameter, Tensor, Trace, current_trace, unwrap

#: For each method, the description of each of its parameters.
type Spec = Mapping[str, Mapping[str, specs.Tensor | specs.Int | type]]

_NAMES_LISTED = 5


def _members(owner: object, prefix: str, path: frozenset[int]) -> Iterator[tuple[str, object]]:
    """All that a module holds, at any depth, with dotted names."""
    children: Iterable[tuple[object, object]] = ()
    if isinstance(owner, list | tuple):
        children = enumerate(owner)
    elif isinstance(owner, dict):
        children = owner.items()
    if isinstance(owner, Module):
        children = [*children, *vars(owner).items()]
    for key, child in children:
        if id(child) not in path:
            yield f"{prefix}{key}", child
            yield from _members(child, f"{prefix}{key}.", path | {id(child)})


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(f"'{name}'" for name in names[:_NAMES_LISTED]) + more


class Module:
    """Its parameters are found among its attributes, and those of the modules that it holds."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    if TYPE_CHECKING:
        forward: Callable[..., Any]

    def _named[T](self, kind: type[T], prefix: str = "") -> list[tuple[str, T]]:
        members = _members(self, prefix, frozenset([id(self)]))
        return [(name, member) for name, member in members if isinstance(member, kind)]

    def _distinct[T](self, kind: type[T], prefix: str = "") -> list[tuple[str, T]]:
        """Something that is shared has the first of its names."""
        first: dict[int, tuple[str, T]] = {}
        for name, member in self._named(kind, prefix):
            first.setdefault(id(member), (name, member))
        return list(first.values())

    def named_parameters(self, prefix: str = "") -> Iterator[tuple[str, Parameter]]:
        return iter(self._distinct(Parameter, prefix))

    def parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters())

    def state_dict(self, *, prefix: str = "") -> dict[str, Parameter]:
        """A shared parameter is there under each of its names."""
        return dict(self._named(Parameter, prefix))

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copies arrays into the parameters, or after an error changes none.

        It returns the names that are missing and those that are unexpected, which are errors if it
        is `strict`. A shared parameter needs only one of its names.
        """
        given, own = set(as_mapping(state_dict, "state_dict")), self.state_dict()
        sources = {id(own[name]): name for name in reversed(own) if name in given}
        missing = [name for name, p in self.named_parameters() if id(p) not in sources]
        unexpected = sorted(given - set(own))
        if strict and (missing or unexpected):
            problems = [f"lack {_some(missing)}"] * bool(missing)
            problems += [f"have {_some(unexpected)}, which the module does not"] * bool(unexpected)
            raise Error(f"the weights {', and '.join(problems)}")
        weights = {}
        for name in sources.values():
            value = state_dict[name]
            data = value.data if isinstance(value, Parameter) else value
            weights[name] = None if data is None else own[name].converted(data, f"'{name}'")
        for name, weight in weights.items():
            own[name]._weight = weight
        return missing, unexpected

    def load_safetensors(
        self, path: str | os.PathLike[str], strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """`load_state_dict` from a file, an index of shards, or a folder with either."""
        return self.load_state_dict(Checkpoint(path), strict)

    def to(self, dtype: DTypeLike) -> Module:
        """Changes the dtype of every floating-point parameter and cache."""
        for parameter in self.parameters():
            if parameter.dtype in FLOATS:
                parameter.to(dtype)
        for _, cache in self._distinct(KVCache):
            if cache.dtype in FLOATS:
                cache.dtype = as_dtype(dtype)
        return self

    def new_state(self, **sizes: int) -> dict[str, NDArray[Any]]:
        """An empty array for each cache, by name. The keywords give the symbolic sizes."""
        state = {}
        for name, cache in self._distinct(KVCache):
            shape: list[Any] = [sizes.get(n, n) if isinstance(n, str) else n for n in cache.shape]
            for size in (size for size in shape if isinstance(size, str)):
                raise Error(f"the cache '{name}' needs a value for '{size}'")
            state[name] = np.zeros(shape, cache.dtype)
        return state

    def export_tvm(self, spec: Spec) -> tuple[IRModule, list[tuple[str, Parameter]]]:
        """A function for each method in `spec`, and the parameters that have no data.

        Each function takes its inputs, then the caches, then those parameters.
        """
        open_parameters = [(name, p) for name, p in self.named_parameters() if p.data is None]
        builder = relax.BlockBuilder()
        counts = {
            name: self._export(builder, name, dict(as_mapping(inputs, name)), open_parameters)
            for name, inputs in as_mapping(spec, "spec").items()
        }
        mod = builder.get()
        for name, count in counts.items() if open_parameters else ():
            mod = mod.with_function(name, mod[name].with_attr("num_input", count))
        return mod, open_parameters

    def export(self, spec: Spec) -> IRModule:
        return self.export_tvm(spec)[0]

    def jit(self, spec: Spec, **options: Any) -> Executable:
        """Exports and compiles. `options` are keywords of `rx.compile`."""
        return compile(self.export(spec), **options)

    def _export(
        self,
        builder: relax.BlockBuilder,
        name: str,
        inputs: dict[str, Any],
        open_parameters: list[tuple[str, Parameter]],
    ) -> int:
        """Returns how many of the function's parameters are not weights."""
        if not callable(method := getattr(self, name, None)):
            raise located_error(f"{kind_of(self)} has no method '{name}'")
        try:
            order = inspect.signature(method).bind(**inputs)
        except TypeError as error:
            raise located_error(f"the spec of '{name}' does not fit the method: {error}") from None
        symbols: dict[str, tir.Var] = {}

        def sizes(shape: Iterable[int | str]) -> list[Size]:
            given = as_list(shape, "a shape")
            return [symbols.setdefault(n, tir.Var(n)) if isinstance(n, str) else n for n in given]

        variables, arguments = [], dict[str, Any]()
        for key in [
            *(k for k in order.arguments if k in inputs),
            *(k for k in inputs if k not in order.arguments),
        ]:
            if isinstance(given := inputs[key], specs.Tensor):
                variables.append(
                    relax.Var(key, relax.TensorStructInfo(sizes(given.shape), given.dtype))
                )
                arguments[key] = Tensor(variables[-1])
            elif given is int or given is specs.Int or isinstance(given, specs.Int):
                [arguments[key]] = sizes([key])
                variables.append(relax.Var(key, relax.PrimStructInfo(value=arguments[key])))
            else:
                raise located_error(f"'{key}' must be a spec.Tensor or int, not {kind_of(given)}")

        trace = Trace(builder, {id(p): label for label, p in self.named_parameters()})
        caches = self._distinct(KVCache)
        arrays: list[tuple[str, KVCache | Parameter]] = [*caches, *open_parameters]
        for label, held in arrays:
            info = (
                held.struct_info
                if isinstance(held, Parameter)
                else relax.BufferStructInfo(sizes(held.shape), held.dtype, access="inout")
            )
            variables.append(relax.Var(label, info))
            trace.values[id(held)] = variables[-1]

        token = current_trace.set(trace)
        try:
            with builder.function(name, variables):
                with nullcontext() if caches else builder.dataflow():
                    result = unwrap(method(**arguments))
                    result = () if result is None else result
                    result = result if caches else builder.emit_output(result)
                builder.emit_func_output(result)
        finally:
            current_trace.reset(token)
        return len(inputs) + len(caches)


class ModuleList(Module, list[Any]):
    """A list of modules. Calling it calls them in turn."""

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x
