"""Compiled models and their functions."""

from __future__ import annotations

import mmap
import numbers
import os
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from ..errors import Error
from . import storage
from .artifact import Artifact
from .explanation import Explanation
from .instance import CallCounts, Instance, fast_call
from .processor import thread_count
from .profile import KernelTime, Profile
from .signature import Parameter, parameter_from_json
from .timing import Timing, time_evaluator
from .values import Encoder

__all__ = ["CallCounts", "Executable", "Function", "load"]


class MissingFunctionError(Error, KeyError):
    __str__ = Error.__str__


def _quoted(names: Any) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"


class Function:
    """A public function or kernel of an `Executable`. Threads may call it at once."""

    def __init__(
        self, entry: dict[str, Any], artifact: Artifact, instance: Instance | None
    ) -> None:
        self.name: str = entry["name"]
        self.parameters: tuple[Parameter, ...] = tuple(
            map(parameter_from_json, entry["parameters"])
        )
        self._labels = [f"parameter '{p.name}' of '{self.name}'" for p in self.parameters]
        self._is_kernel: bool = entry["kernel"]
        self._artifact = artifact
        symbol = entry["symbol"] + (artifact.level.suffix if artifact.level else "")
        self._code = instance and (instance, instance.address_of(symbol))
        self._fast_entry = None
        takes_arrays = all(p.kind in ("tensor", "buffer") and p.dtype for p in self.parameters)
        if fast_call and self._code and not self._is_kernel and takes_arrays:
            self._fast_entry = self._code[0].fast_entry(self._code[1], self.parameters)

    def _arrange(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        names = [parameter.name for parameter in self.parameters]
        if not args and len(kwargs) == len(names) and kwargs.keys() == set(names):
            return tuple(map(kwargs.__getitem__, names))
        takes = f"'{self.name}' takes {len(names)} argument{'s' * (len(names) != 1)}"
        takes += f" ({_quoted(names)})" * bool(names)
        if len(args) > len(names):
            raise Error(f"{takes}, but was given {len(args) + len(kwargs)}")
        rest = names[len(args) :]
        for name in kwargs:
            if name not in names:
                raise Error(f"{takes}, and has no parameter '{name}'")
            if name not in rest:
                raise Error(f"parameter '{name}' of '{self.name}' was given twice")
            if rest.count(name) > 1:
                raise Error(f"'{self.name}' has several parameters '{name}': pass them by position")
        if missing := [name for name in rest if name not in kwargs]:
            given = len(args) + len(kwargs)
            raise Error(f"{takes}, but was given {given}: missing {_quoted(missing)}")
        return (*args, *(kwargs[name] for name in rest))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            args = self._arrange(args, kwargs)
        result = fast_call.run(self._fast_entry, args) if self._fast_entry else None
        if result is None or not self._code:
            return self._invoke(args, {})
        if isinstance(result, int):
            return self._code[0].finish(result)
        self._code[0].latest.counts = ()
        return result

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Makes one call, and gives the time of each kernel."""
        calls = self._artifact.interface["kernel_calls"]
        table = np.zeros((len(calls), 2), np.int64)
        self._invoke(args, kwargs, table.ctypes.data)
        return Profile(
            tuple(
                KernelTime(kernel, origin, shapes, runs, nanoseconds / 1e9)
                for (kernel, origin, shapes), (runs, nanoseconds) in zip(
                    calls, table.tolist(), strict=True
                )
                if runs
            )
        )

    def _invoke(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], profile: int | None = None
    ) -> Any:
        if not self._code:
            raise Error(f"this CPU lacks what the model was compiled for: {self._artifact.lacking}")
        if kwargs or len(args) != len(self.parameters):
            args = self._arrange(args, kwargs)
        encoder = Encoder()
        arguments = [
            encoder.encode(value, parameter, label, parameter.access != "read")
            for value, parameter, label in zip(args, self.parameters, self._labels, strict=True)
        ]
        instance, address = self._code
        result = instance.invoke(address, encoder.tuple_of(arguments), profile)
        return None if self._is_kernel else result

    def __repr__(self) -> str:
        return f"<compiled function {self.name}({', '.join(p.name for p in self.parameters)})>"


class Executable:
    """What `compile` and `load` return. Call it, or one of its functions: `exe["name"](x)`."""

    def __init__(self, artifact: Artifact, threads: int | None) -> None:
        self.threads = thread_count(threads)
        self._follows_machine = threads is None
        self._artifact = artifact
        self._time_limit: float | None = None
        self._tracer: Callable[..., dict[str, Any]] | None = None
        self._explanation: Explanation | None = None
        # A model for another CPU can still be saved.
        self._instance = (
            Instance(artifact, artifact.level, self.threads) if artifact.level else None
        )
        entries = artifact.interface["functions"]
        self.functions: Mapping[str, Function] = MappingProxyType(
            {entry["name"]: Function(entry, artifact, self._instance) for entry in entries}
        )
        graphs = [f for f in self.functions.values() if not f._is_kernel]
        candidates = graphs or list(self.functions.values())
        self._default = self.functions.get("main", candidates[0] if len(candidates) == 1 else None)

    def __getitem__(self, name: str) -> Function:
        if not isinstance(name, str) or name not in self.functions:
            known = _quoted(self.functions)
            raise MissingFunctionError(f"there is no public function {name!r}; there are: {known}")
        return self.functions[name]

    def _chosen(self, name: str | None) -> Function:
        """By default the one that a call of the executable runs."""
        return self[name] if name else self._default or self["main"]

    def __contains__(self, name: object) -> bool:
        return name in self.functions

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls "main", or else the only public function."""
        return (self._default or self["main"])(*args, **kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Makes one call, and gives the time of each kernel."""
        return (self._default or self["main"]).profile(*args, **kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Calls the model, and returns each value that it computes, in order and by name.

        A value without a name is called as in the module's text, `%3`. One in another function has
        `function/` in front, and the later ones of one name end in `@1`, `@2` and so on. The first
        trace compiles the module again, so that fusion hides no value.
        """
        if not self._tracer:
            raise Error("only what `compile` returned can be traced: a loaded model has no module")
        return self._tracer((self._default or self["main"]).name, *args, **kwargs)

    def seed(self, seed: int) -> None:
        """Starts the random numbers anew from this seed. Until then the system chose one."""
        if self._instance:
            self._instance.seed(seed)

    @property
    def time_limit(self) -> float | None:
        """The seconds after which a call fails, if any. It is not saved or pickled."""
        return self._time_limit

    @time_limit.setter
    def time_limit(self, seconds: float | None) -> None:
        if seconds is not None and not (isinstance(seconds, numbers.Real) and float(seconds) > 0):
            raise Error(f"a time limit is None or a positive number of seconds, not {seconds!r}")
        if self._instance:
            self._instance.limit_time(min(seconds or 0, 1e9))
        self._time_limit = seconds

    def stop(self) -> None:
        """Makes the calls that other threads are in fail soon. Later calls run as usual."""
        if self._instance:
            self._instance.stop()

    @property
    def last_call(self) -> CallCounts:
        """The copies made by this thread's latest call."""
        return CallCounts(*getattr(self._instance and self._instance.latest, "counts", ()))

    @property
    def cpu(self) -> str | None:
        """The `-mcpu` of the code that runs here, or None if this CPU can run none."""
        return self._artifact.level.cpu if self._artifact.level else None

    def _packed(self) -> Artifact:
        return self._instance.packed() if self._instance else self._artifact

    def explain(self) -> Explanation:
        """For each kernel, the path that it took, and why it missed a faster one."""
        if self._explanation is None:
            raise Error("a saved model keeps no explanation; ask the one that `compile` returned")
        return self._explanation

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a shared library that holds the weights too, and `relax_model.h` beside it.

        A failure leaves any old file whole.
        """
        storage.save(self._packed(), path)

    #: TVM's names.
    export_library = save
    mod = property(lambda self: self)

    def time_evaluator(
        self,
        func_name: str,
        dev: object = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
    ) -> Callable[..., Timing]:
        """A function that takes the arguments, and gives `repeat` means of `number` calls each.

        `number` grows until those calls take `min_repeat_ms`. A first call is not counted.
        """
        return time_evaluator(self[func_name], number, repeat, min_repeat_ms)

    def __reduce__(self) -> tuple[Any, ...]:
        return Executable, (self._packed(), None if self._follows_machine else self.threads)

    def __repr__(self) -> str:
        return f"<Executable with {_quoted(self.functions)}>"


def load(path: str | os.PathLike[str], threads: int | None = None) -> Executable:
    """Loads what `Executable.save` wrote. The file holds machine code: load only what you trust."""
    artifact, mapping = storage.load(path)
    if not artifact.level:
        raise Error(f"cannot load '{path}': this CPU lacks {artifact.lacking}")
    executable = Executable(artifact, threads)
    # Weights that have just been packed are not read again.
    mapping.madvise(mmap.MADV_DONTNEED)
    return executable
