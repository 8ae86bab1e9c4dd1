"""What each pass changed, as one HTML page."""

from __future__ import annotations

import difflib
import html
import os
from collections.abc import Iterator
from importlib import resources
from string import Template
from typing import NamedTuple

from ..errors import Error
from ..files import replacing
from ..ir.module import IRModule
from ..script.printing.modules import ModulePrinter
from ..transform import PassInfo

#: Lines that stay are folded away, but for so many around each change.
_CONTEXT = 3
#: Matching lines is quadratic at worst, so longer functions are shown as replaced.
_MOST_MATCHED_LINES = 4000


class _Step(NamedTuple):
    name: str
    before: IRModule
    after: IRModule


def _lines(kind: str, lines: list[str]) -> str:
    return "".join(f'<div class="{kind}">{html.escape(line)}</div>' for line in lines)


def _unchanged(lines: list[str]) -> str:
    if len(lines) <= 2 * _CONTEXT + 2:
        return _lines("same", lines)
    hidden = lines[_CONTEXT:-_CONTEXT]
    summary = f"<summary>{len(hidden)} unchanged lines</summary>"
    fold = f"<details>{summary}{_lines('same', hidden)}</details>"
    return _lines("same", lines[:_CONTEXT]) + fold + _lines("same", lines[-_CONTEXT:])


def _changes(before: list[str], after: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Stretches of the two sides. They are equal where nothing changed."""
    if max(len(before), len(after)) > _MOST_MATCHED_LINES:
        yield before, after
        return
    for _, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes():
        yield before[a:b], after[c:d]


class PassDiff:
    """An instrument: `with PassContext(instruments=[diff]): ...`, and then `diff.save(path)`.

    `syntax` is "python" for script, or "mlir".
    """

    def __init__(self, syntax: str = "python") -> None:
        if syntax not in ("python", "mlir"):
            raise Error(f"syntax must be 'python' or 'mlir', not {syntax!r}")
        self._syntax = syntax
        self._steps: list[_Step] = []
        #: For each pass that is running: its input, and how many steps there were.
        self._running: list[tuple[IRModule, int]] = []

    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        self._running.append((mod, len(self._steps)))

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        before, count = self._running.pop()
        # A pass that ran others is shown by them, and by whatever it did after the last.
        if len(self._steps) > count:
            before = self._steps[-1].after
        if len(self._steps) == count or (before is not mod and not info.is_pipeline):
            self._steps.append(_Step(info.name, before, mod))

    def _functions(self, mod: IRModule) -> dict[str, list[str]]:
        if self._syntax == "mlir" or not mod.functions:
            texts = {name: function.text() for name, function in mod.functions.items()}
            return {name: text.splitlines() for name, text in (texts or {"": mod.text()}).items()}
        return ModulePrinter(mod._contents, shows_weights=False).parts()

    def html(self) -> str:
        """The page. It holds all that it needs."""
        links, sections = [], []
        latest: tuple[IRModule | None, dict[str, list[str]]] = None, {}
        for number, (name, before, after) in enumerate(self._steps, 1):
            old = latest[1] if latest[0] is before else self._functions(before)
            latest = after, self._functions(after)
            added = removed = 0
            parts = []
            for function in dict.fromkeys([*latest[1], *old]):
                rows = []
                for gone, new in _changes(old.get(function, []), latest[1].get(function, [])):
                    if gone == new:
                        rows.append(_unchanged(new))
                    else:
                        rows.append(_lines("removed", gone) + _lines("added", new))
                        added, removed = added + len(new), removed + len(gone)
                is_changed = old.get(function) != latest[1].get(function)
                heading = html.escape(function or "module")
                parts.append(
                    f'<details class="function"{" open" * is_changed}><summary>{heading}</summary>'
                    f"{''.join(rows)}</details>"
                )
            title, counts = (
                html.escape(name),
                f"+{added} -{removed}" if added or removed else "no change",
            )
            kind = "changed" if added or removed else "idle"
            links.append(
                f'<a href="#pass-{number}" class="{kind}">{title} <small>{counts}</small></a>'
            )
            sections.append(
                f'<section id="pass-{number}"><h1>{number}. {title}</h1>{"".join(parts)}</section>'
            )
        page = Template(resources.files(__package__).joinpath("pass_diff.html").read_text("utf-8"))
        return page.substitute(
            links="\n".join(links), sections="\n".join(sections) or "No pass ran."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        text = self.html()
        with replacing(path) as partial:
            partial.write_text(text, "utf-8")
