"""The hints that are worth trying on a kernel, from those that it has so far."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

type Hint = dict[str, int]

#: They tie a block to its neighbours and to the threads, whatever its own form is.
_SHARED = ("merge", "threads")


@dataclass(frozen=True)
class Loop:
    """A block or a reduction, as `tir-choose-schedule` reports it."""

    kind: str
    #: None for a symbolic one.
    extents: list[int | None]
    #: Of one register.
    lanes: int
    holds_reduction: bool
    #: The width of the panels of its weight, if that is packed.
    panel: int
    default: Hint

    @staticmethod
    def read(facts: dict[str, Any]) -> "Loop":
        entries = re.findall(r"(\w+) = (\d+)", facts["default"])
        facts = facts | {"default": {key: int(value) for key, value in entries}}
        return Loop(**facts)

    def bare(self) -> Hint:
        """No choice at all."""
        return _shared(self.default)


def _shared(hint: Hint) -> Hint:
    return {key: hint[key] for key in _SHARED if key in hint}


def _forms(loop: Loop, hint: Hint) -> Iterator[Hint]:
    """What changes the loop's shape: its tile, or its vector axis."""
    shared, lanes = _shared(hint), loop.lanes
    if loop.kind == "contraction":
        for vectors in [loop.panel // lanes] if loop.panel else (2, 4, 3, 1):
            for rows in (6, 4, 8, 3, 5, 12):
                if 4 <= rows * vectors <= 28:
                    pairs = {"pairs": loop.default.get("pairs", 0)}
                    yield shared | pairs | {"lanes": lanes, "rows": rows, "vectors": vectors}
    elif loop.kind in ("attention", "blocks"):
        yield loop.default
    if loop.kind in ("block", "reduction") or (loop.kind == "contraction" and not loop.panel):
        for axis, extent in enumerate(reversed(loop.extents), 1):
            if extent != 1:
                yield shared | {"lanes": lanes, "axis": axis}
        yield shared


def _options(loop: Loop, hint: Hint) -> dict[str, list[int]]:
    """The values to try for each key, in this form."""
    axes, lanes = list(range(1, len(loop.extents) + 1)), loop.lanes
    if loop.kind == "attention":
        return {"steps": [48, 96, 192], "chunk": [48, 96, 192]} if "chunk" in hint else {}
    if loop.kind == "blocks" or not hint.get("lanes"):
        return {}
    if "rows" in hint:
        chunks = {} if "chunk" in loop.default else {"chunk": [48, 96, 192, 288]}
        return {"steps": [64, 128, 256, 512], "jam": [1, 2, 4, 8]} | chunks
    if loop.kind == "reduction":
        return {"vectors": [1, 2, 4, 8]}
    options = {"lanes": [n * lanes for n in (1, 2, 4, 8) if n * lanes <= 64], "jam": [0, 2, 4, 7]}
    if loop.holds_reduction:
        options |= {"unroll": [0, 9, 16, 64], "interchange": [0, 1]}
    else:
        options["transpose"] = [0, *(axis for axis in axes if axis != hint["axis"])]
    if hint["axis"] == 1:
        options["fuse"] = [0, *axes[1:]]
    return options


def _plain(hint: Hint) -> Hint:
    return {key: value for key, value in hint.items() if value}


def _refinements(loop: Loop, hint: Hint) -> Iterator[Hint]:
    changes = ([{key: n} for n in values] for key, values in _options(loop, hint).items())
    for change in itertools.chain(*changes):
        yield hint | change
    if "merge" in loop.default:
        yield hint | {"merge": 0 if hint.get("merge") else loop.default["merge"]}


def neighbours(loops: list[Loop], hints: list[Hint]) -> Iterator[list[Hint]]:
    """Each changes one loop. They take turns, and those with no vectors yet try forms first."""

    def changes(index: int) -> Iterator[list[Hint]]:
        loop, hint = loops[index], hints[index]
        moves = _refinements(loop, hint), _forms(loop, hint)
        for changed in itertools.chain(*(moves if hint.get("lanes") else reversed(moves))):
            yield [*hints[:index], _plain(changed), *hints[index + 1 :]]

    # A reduction's own hint counts only if its block has no vectors.
    live, has_vectors = [], False
    for index, (loop, hint) in enumerate(zip(loops, hints, strict=True)):
        if loop.kind != "reduction":
            has_vectors = bool(hint.get("lanes"))
        if loop.kind != "reduction" or not has_vectors:
            live.append(index)
    for turn in itertools.zip_longest(*map(changes, live)):
        yield from filter(None, turn)
