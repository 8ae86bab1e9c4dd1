"""Modules: trees of parameters and caches, whose methods are exported as functions."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import relax
from ..checkpoints import Checkpoint
from ..compiler import compile
from ..errors import Error
from ..ir import IRModule
from ..ir.arguments import FLOATS, DTypeLike, as_dtype, as_mapping
from ..runtime import Executable
from .cache import KVCache
from .effects import Effect, IOEffect
from .exporting import INITIALIZER, Exporter
from .tensor import Parameter

#: For each method, the description of each of its parameters.
type Spec = Mapping[str, Mapping[str, Any]]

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
        for _, effect in self._distinct(Effect):
            effect.to(as_dtype(dtype))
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

    def export_tvm(
        self, spec: Spec, debug: bool = False
    ) -> tuple[IRModule, list[tuple[str, Parameter]]]:
        """A function for each method in `spec`, and the parameters that have no data.

        Each function takes its inputs, then the caches, the state of any effects, and those
        parameters. `debug` adds the effect that `op.debug_func` and `op.print_` need.
        """
        exporter = Exporter(
            self,
            {id(parameter): name for name, parameter in self.named_parameters()},
            self._distinct(KVCache),
            [*[("_io", IOEffect())] * bool(debug), *self._distinct(Effect)],
            [(name, x) for name, x in self.named_parameters() if x.data is None],
            relax.BlockBuilder(),
        )
        if exporter.effects:
            exporter.initializer()
        for name, inputs in as_mapping(spec, "spec").items():
            exporter.method(name, inputs)
        return exporter.builder.get(), exporter.parameters

    def export(self, spec: Spec) -> IRModule:
        return self.export_tvm(spec)[0]

    def jit(self, spec: Spec, **options: Any) -> Any:
        """Exports and compiles, to an `Executable`. `options` are keywords of `rx.compile`.

        With effects, or with TVM's `debug`, `device` or `out_format`, it gives a `Stateful`.
        """
        as_tvm = {
            key: options.pop(key) for key in options.keys() & {"debug", "device", "out_format"}
        }
        executable = compile(self.export_tvm(spec, as_tvm.get("debug", False))[0], **options)
        if not as_tvm and INITIALIZER not in executable:
            return executable
        return Stateful(executable, spec, as_tvm.get("out_format", "torch" if as_tvm else "numpy"))


class Stateful:
    """`model["forward"](x)` calls a method, and keeps the effects' state for the next call."""

    def __init__(self, executable: Executable, spec: Spec, out_format: str) -> None:
        if out_format not in ("numpy", "torch"):
            raise Error(f"out_format must be 'numpy' or 'torch', not {out_format!r}")
        self.executable, self._spec, self._out_format = executable, spec, out_format
        self.effects = executable[INITIALIZER]() if INITIALIZER in executable else ()

    def _converted(self, result: Any) -> Any:
        if isinstance(result, np.ndarray) and self._out_format == "torch":
            return importlib.import_module("torch").from_numpy(result)
        return tuple(map(self._converted, result)) if type(result) is tuple else result

    def __getitem__(self, name: str) -> Callable[..., Any]:
        function = self.executable[name]
        mode = self._spec[name].get("$", {}).get("effect_mode", "plain") if self.effects else "none"

        def call(*args: Any) -> Any:
            if mode == "none":
                return self._converted(function(*args))
            count = len(self._spec[name].keys() - {"$"})
            state = [self.effects] if mode == "packed" else self.effects
            result, self.effects = function(*args[:count], *state, *args[count:])
            return self._converted(result)

        return call


class ModuleList(Module, list[Any]):
    """A list of modules. Calling it calls them in turn."""

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x
