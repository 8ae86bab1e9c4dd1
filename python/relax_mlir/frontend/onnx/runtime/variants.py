"""The compiled forms of a session's model.

The first is for the inputs as they are declared, with one size for each name: that is nearly always
so, and it makes the best code. ONNX Runtime accepts more, so a call that fits no variant has one
compiled for it: with some sizes apart, an initializer as an input, or the ranks that it brings.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from .... import cache
from ....errors import Error
from ....model_cache import Notes, cached_or_built
from ....runtime import Executable
from .description import Description, Port, Shape
from .edges import Vocabulary
from .source import Source

if TYPE_CHECKING:
    from ..graph import Imported

type Arrays = Mapping[str, NDArray[Any]]

#: After so many variants, the next has a size of its own on every axis, and so fits all calls.
_MOST_SPLITS = 3
_seed: int | None = None


def set_seed(seed: int) -> None:
    """Sessions that are made from now on start their random numbers from this seed."""
    global _seed
    _seed = seed


class Variant:
    def __init__(self, executable: Executable, notes: Notes) -> None:
        self._notes = notes
        self.executable, self.function = executable, executable["main"]
        self.vocabulary = Vocabulary(notes["words"])
        self.packed: list[str] = notes["packed"]
        self.names: list[str] = notes["parameters"]
        shapes = [parameter.shape or () for parameter in self.function.parameters]
        self._ranks = list(map(len, shapes))
        first: dict[str, tuple[int, int]] = {}
        #: Pairs of an input and an axis, whose sizes must agree.
        self._ties = [
            (index, axis, *first[size])
            for index, shape in enumerate(shapes)
            for axis, size in enumerate(shape)
            if isinstance(size, str) and first.setdefault(size, (index, axis)) != (index, axis)
        ]
        self._fixed = [
            (index, axis, size)
            for index, shape in enumerate(shapes)
            for axis, size in enumerate(shape)
            if isinstance(size, int)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Variant, (self.executable, self._notes)

    def arguments(self, arrays: Arrays) -> list[NDArray[Any]] | None:
        """None unless they fit this variant."""
        if len(arrays) != len(self.names):
            return None
        try:
            arguments = [arrays[name] for name in self.names]
        except KeyError:
            return None
        shapes = [array.shape for array in arguments]
        if list(map(len, shapes)) != self._ranks:
            return None
        for index, axis, size in self._fixed:
            if shapes[index][axis] != size:
                return None
        for index, axis, other, its_axis in self._ties:
            if shapes[index][axis] != shapes[other][its_axis]:
                return None
        return arguments


def _has_users_converter(operators: list[str]) -> bool:
    """What such a function depends on cannot be known, so its models are imported at each start."""
    # Nothing is registered before that module is imported.
    table = getattr(sys.modules.get(__name__.rsplit(".", 2)[0] + ".node"), "REGISTERED", ())
    return any(operator in table for operator in operators)


def _onnx_stamp() -> object:
    spec = importlib.util.find_spec("onnx")
    return spec and spec.origin and cache.stamp(Path(spec.origin))


class Variants:
    """`sizes` are the dimensions that the session's options fix, and `given` its initializers."""

    def __init__(
        self,
        source: Source,
        threads: int | None,
        sizes: Mapping[tuple[str, str], int],
        given: Arrays,
    ) -> None:
        self._source, self._threads, self._sizes, self._seed = source, threads, dict(sizes), _seed
        self._given: dict[str, Shape] = {name: list(x.shape) for name, x in given.items()}
        self._lock = threading.Lock()
        #: The names that have been changed, by input and axis, so that sizes can differ.
        self._renamed: dict[tuple[str, int], str] = {}
        self._description: Description | None = None
        self.compiled: list[Variant] = []
        with contextlib.suppress(_NeedsRanks):
            self._add({})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @property
    def description(self) -> Description:
        assert self._description
        return self._description

    def for_call(self, arrays: Arrays) -> tuple[Variant, list[NDArray[Any]]]:
        """The arrays have been checked against the description."""
        with self._lock:
            if not any(variant.arguments(arrays) is not None for variant in self.compiled):
                self._add(self._shapes_for(arrays))
            fitting = ((variant, variant.arguments(arrays)) for variant in self.compiled)
            return next((variant, found) for variant, found in fitting if found is not None)

    def _shapes_for(self, arrays: Arrays) -> dict[str, Shape]:
        """Each name is split in as many as it has sizes, in this call and in those before it."""
        sizes_by_name: dict[str, list[int]] = {}

        def name_for(port: Port, axis: int, label: str) -> str | None:
            name, size = self._renamed.get((port.name, axis), label), arrays[port.name].shape[axis]
            sizes = sizes_by_name.setdefault(name, [])
            sizes += [size] * (size not in sizes)
            if position := sizes.index(size):
                name = self._renamed[port.name, axis] = f"{name} {len(self.compiled)}.{position}"
            return name if len(self.compiled) < _MOST_SPLITS else None

        def shape_for(port: Port) -> Shape:
            array = arrays[port.name]
            if port.labels is None or len(port.labels) != array.ndim:
                return [1 if port.labels == [] and array.size == 1 else None] * array.ndim
            labels = enumerate(port.labels)
            return [name_for(port, k, n) if isinstance(n, str) else n for k, n in labels]

        ports = *self.description.inputs, *self.description.overridable
        return {port.name: shape_for(port) for port in ports if port.name in arrays}

    def _add(self, shapes: dict[str, Shape]) -> None:
        shapes = self._given | shapes
        executable, notes, _ = cached_or_built(
            (self._source.name, self._sizes, shapes),
            (self._source.version, _onnx_stamp()),
            self._threads,
            lambda: self._build(shapes),
            self._is_current,
        )
        self._description = self._description or Description.from_json(notes["description"])
        if self._seed is not None:
            executable.seed(self._seed)
        self.compiled.append(Variant(executable, notes))

    def _changed_files(self, description: Description) -> list[str]:
        versions = description.external.items()
        return [name for name, version in versions if self._source.version_of(name) != version]

    def _is_current(self, notes: Notes) -> bool:
        description = Description.from_json(notes["description"])
        is_same = not self._description or self._description.external == description.external
        is_same &= self._source.name is not None and not self._changed_files(description)
        return is_same and not _has_users_converter(notes["operators"])

    def _build(self, shapes: dict[str, Shape]) -> tuple[Executable, Notes]:
        from ....compiler import compile

        if (imported := self._import(shapes)) is None:
            raise _NeedsRanks
        notes: Notes = {"description": self.description, **imported._asdict()}
        return compile(notes.pop("module"), "cpu", self._threads), notes

    def _import(self, shapes: dict[str, Shape]) -> Imported | None:
        from ..graph import import_model, refuse_unsupported
        from ..loading import parse_model
        from .describing import describe, describe_outputs, fix_sizes

        model = parse_model(self._source.read(), self._source.path)
        fix_sizes(model.graph, self._sizes)
        description = self._description or describe(model, self._source)
        for name in self._changed_files(description):
            raise Error(f"the external data '{name}' has changed since the session was made")

        ports, imported = [port for port in description.inputs if port.name not in shapes], None
        names = [size for port in ports for size in port.labels or () if isinstance(size, str)]
        attempt = functools.partial(import_model, model, self._source.path, shapes, has_text=True)
        if any(port.labels is None and port.type.startswith("tensor") for port in ports):
            refuse_unsupported(model)
        else:
            try:
                imported = attempt(share_symbols=True)
            except Error:
                # Sizes of one name may be such that they never agree.
                if len(set(names)) == len(names):
                    raise
                imported = attempt(share_symbols=False)
        if not self._description:
            self._description = description._replace(outputs=list(describe_outputs(model)))
        return imported


class _NeedsRanks(Exception):
    """Only a call can tell them."""
