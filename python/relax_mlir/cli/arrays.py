"""The arrays that go into a call from the command line, and those that come out."""

import io
import os
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from ..files import replacing
from ..runtime.signature import Parameter

type Arguments = tuple[list[NDArray[Any]], dict[str, NDArray[Any]]]


def split_input(spec: str) -> tuple[str, str]:
    """The parameter's name, if one is given, and the path."""
    name, _, path = spec.partition("=")
    return (name, path) if path and not os.path.exists(spec) else ("", spec)


def read_inputs(specs: Sequence[str]) -> Arguments:
    """`FILE.npy` goes by position, and `NAME=FILE.npy` and the arrays of `FILE.npz` by name."""
    positional, named = [], {}
    for spec in specs:
        name, path = split_input(spec)
        try:
            loaded = np.load(path)
            if not isinstance(loaded, np.ndarray):
                with loaded:
                    named.update(loaded)
            elif name:
                named[name] = loaded
            else:
                positional.append(loaded)
        except OSError as error:
            raise Error(f"cannot read '{path}': {error.strerror or error}") from None
        except (ValueError, EOFError, MemoryError, zipfile.BadZipFile):
            raise Error(f"'{path}' is not an .npy or .npz file of numbers, or is damaged") from None
    return positional, named


def make_inputs(parameters: Sequence[Parameter], settings: Sequence[str]) -> Arguments:
    """Random floats. Integers and bools are ones, which suit both indices and masks."""
    symbols = {s for p in parameters for s in p.shape or () if isinstance(s, str)} - {"?"}
    sizes = dict.fromkeys(symbols, 1)
    for setting in settings:
        name, _, value = setting.rpartition("=")
        if name not in symbols or not value.isdecimal():
            known = ", ".join(sorted(symbols)) or "none"
            raise Error(f"--size {setting}: expected SYMBOL=N, where the symbols are: {known}")
        sizes[name] = int(value)

    random, arrays = np.random.default_rng(0), []
    for parameter in parameters:
        if parameter.kind not in ("tensor", "buffer") or parameter.shape is None:
            raise Error(f"cannot make up the parameter '{parameter.name}'; give the inputs")
        shape = [sizes.get(size, 1) if isinstance(size, str) else size for size in parameter.shape]
        try:
            is_float = "float" in str(parameter.dtype)
            array = random.standard_normal(shape) if is_float else np.ones(shape)
        except (MemoryError, ValueError):
            raise Error(f"'{parameter.name}' of shape {shape} does not fit in memory") from None
        arrays.append(np.asarray(array).astype(parameter.dtype))
    return arrays, {}


def flatten(result: Any) -> list[NDArray[Any]]:
    if isinstance(result, tuple):
        return [array for item in result for array in flatten(item)]
    return [] if result is None else [np.asarray(result)]


def write_results(path: str, results: Sequence[NDArray[Any]]) -> None:
    data = io.BytesIO()
    if path.endswith(".npz"):
        arrays: dict[str, Any] = {f"output_{i}": array for i, array in enumerate(results)}
        np.savez(data, **arrays)
    elif len(results) == 1:
        np.save(data, results[0])
    else:
        raise Error(f"there are {len(results)} results, so '{path}' must end in .npz")
    with replacing(path) as partial:
        partial.write_bytes(data.getbuffer())
