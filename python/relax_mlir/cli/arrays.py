"""The arrays that go into a call from the command line, and those that come out."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from ..files import replacing
from ..runtime.abi import numpy_dtype
from ..runtime.signature import Parameter

Arguments: TypeAlias = tuple[list[NDArray[Any]], dict[str, NDArray[Any]]]


def split_input(spec: str) -> tuple[str, str]:
    """The parameter's name, if one is given, and the path."""
    name, _, path = spec.partition("=")
    return (name, path) if path and not os.path.exists(spec) else ("", spec)


def _restored(array: object) -> NDArray[Any]:
    if not isinstance(array, np.ndarray):
        raise ValueError("an archive holds another kind of file")
    # The format has no name for bfloat16, which NumPy saves as two bytes of no type.
    return array.view(numpy_dtype("bfloat16")) if array.dtype == "V2" else array


def _load(path: str) -> NDArray[Any] | dict[str, NDArray[Any]]:
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return _restored(loaded)
        with loaded:
            return {name: _restored(array) for name, array in loaded.items()}
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror or error}") from None
    except Exception as error:  # From NumPy, zipfile, zlib or the parser of the header.
        raise Error(f"'{path}' is not an .npy or .npz file of numbers, or is damaged") from error


def read_inputs(specs: Sequence[str]) -> Arguments:
    """`FILE.npy` goes by position, and `NAME=FILE.npy` and the arrays of `FILE.npz` by name."""
    positional: list[NDArray[Any]] = []
    named: dict[str, NDArray[Any]] = {}
    for spec in specs:
        name, path = split_input(spec)
        loaded = _load(path)
        if isinstance(loaded, dict) and name:
            raise Error(f"{spec}: the arrays of an .npz file have their own names")
        if not isinstance(loaded, dict) and not name:
            positional.append(loaded)
            continue
        for key, array in loaded.items() if isinstance(loaded, dict) else [(name, loaded)]:
            if named.setdefault(key, array) is not array:
                raise Error(f"the input '{key}' is given twice, the second time in '{path}'")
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
        arrays.append(np.asarray(array).astype(numpy_dtype(str(parameter.dtype))))
    return arrays, {}


def flatten(result: Any) -> list[NDArray[Any]]:
    if isinstance(result, tuple):
        return [array for item in result for array in flatten(item)]
    return [] if result is None else [np.asarray(result)]


def as_json(array: NDArray[Any]) -> Any:
    """Nested lists. What JSON has no number for is "nan", "inf" or "-inf"."""
    if "float" not in array.dtype.name:
        return array.tolist()
    wide = array.astype("float64")
    values, is_odd = wide.astype(object), ~np.isfinite(wide)
    values[is_odd] = wide[is_odd].astype(str)
    return values.tolist()


def write_results(path: str, results: Mapping[str, NDArray[Any]]) -> None:
    is_archive = path.lower().endswith(".npz")
    if not is_archive and len(results) != 1:
        raise Error(f"there are {len(results)} results, so '{path}' must end in .npz")
    with replacing(path) as partial, open(partial, "wb") as file:
        if is_archive:
            arrays: dict[str, Any] = dict(results)
            np.savez(file, **arrays)
        else:
            np.save(file, next(iter(results.values())))
