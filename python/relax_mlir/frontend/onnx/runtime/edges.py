"""From what a caller passes to arrays, and from arrays to strings, dicts and lists."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .description import Port
from .values import InvalidArgument


def as_array(value: Any, port: Port) -> NDArray[Any]:
    """Lists and numbers take the input's dtype. An array must have it already."""
    try:
        if isinstance(value, list | tuple | int | float | str) and not isinstance(
            value, np.generic
        ):
            return np.array(value, port.dtype)
        if hasattr(value, "__array__"):
            return np.asarray(value)
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
    except (TypeError, ValueError, OverflowError, RuntimeError, BufferError) as error:
        raise InvalidArgument(f"the input '{port.name}' is no {port.type}: {error}") from None
    raise InvalidArgument(f"the input '{port.name}' must be an array, not {type(value).__name__}")


def check(port: Port, array: NDArray[Any]) -> None:
    if array.dtype.name != port.dtype and not (port.dtype == "object" and array.dtype.kind in "US"):
        raise InvalidArgument(f"the input '{port.name}' must be {port.type}, not {array.dtype}")
    # As in ONNX Runtime, an input that is declared without axes may have any.
    pairs = zip(port.shape, array.shape, strict=False)
    fits = all(wanted == given for wanted, given in pairs if isinstance(wanted, int))
    if port.shape and not (fits and array.ndim == len(port.shape)):
        shapes = f"{port.shape}, not {list(array.shape)}"
        raise InvalidArgument(f"the input '{port.name}' must have the shape {shapes}")


class Vocabulary:
    """The strings of a model by their codes. Others get further codes, for one call."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = np.array(words, object)
        self._codes = {word: code for code, word in enumerate(words)}

    def encode(self, array: NDArray[Any], others: dict[str, int]) -> NDArray[Any]:
        codes = self._codes

        def code_of(value: object) -> int:
            word = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            return (
                codes[word] if word in codes else others.setdefault(word, len(codes) + len(others))
            )

        values = array.ravel().tolist()
        found = [codes[x] if type(x) is str and x in codes else code_of(x) for x in values]
        return np.array(found, np.int64).reshape(array.shape)

    def decode(self, codes: NDArray[Any], others: dict[str, int]) -> NDArray[Any]:
        words = np.append(self._words, np.array([*others], object)) if others else self._words
        return np.asarray(words[codes], object)


def as_maps(keys: Sequence[Any], scores: NDArray[Any]) -> list[dict[Any, float]]:
    """A dict for each row. Filling many by columns takes a third of the time."""
    rows = scores if scores.ndim > 1 else scores[None]
    if len(rows) < 8:
        return [dict(zip(keys, row, strict=False)) for row in rows.tolist()]
    maps: list[dict[Any, float]] = [{} for _ in range(len(rows))]
    for key, column in zip(keys, rows.T.tolist(), strict=True):
        for each, score in zip(maps, column, strict=True):
            each[key] = score
    return maps


def unpacked(elements: NDArray[Any], table: NDArray[Any]) -> list[NDArray[Any]]:
    return [elements[k : k + math.prod(sizes)].reshape(sizes) for k, *sizes in table.tolist()]
