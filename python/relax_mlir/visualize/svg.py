"""Drawing a graph in rows, with no other program."""

from __future__ import annotations

import bisect
import itertools
import statistics
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

from ..ir.function import BaseFunc
from ..ir.module import IRModule
from .graph import Graph, graph_of

#: In pixels, for a monospaced font of 12.
_CHARACTER, _LINE, _PADDING, _GAP = 7.3, 15, 8, 28


@dataclass
class _Box:
    width: float
    height: float
    left: float = 0
    top: float = 0

    @property
    def centre(self) -> float:
        return self.left + self.width / 2


def _rows(graph: Graph) -> list[list[int]]:
    """Each node is below its inputs. One without any stands just above its first user."""
    depths: list[int] = []
    for node in graph.nodes:
        depths.append(max((depths[source] + 1 for source in node.inputs), default=0))
    first_uses: dict[int, int] = {}
    for position, node in enumerate(graph.nodes):
        for source in node.inputs:
            first_uses[source] = min(first_uses.get(source, depths[position]), depths[position])
    rows: list[list[int]] = [[] for _ in range(max(depths) + 1)]
    for position, node in enumerate(graph.nodes):
        rows[depths[position] if node.inputs else first_uses.get(position, 1) - 1].append(position)
    return rows


def _lay_out(graph: Graph) -> list[_Box]:
    boxes = [
        _Box(
            max(map(len, node.lines)) * _CHARACTER + 2 * _PADDING,
            len(node.lines) * _LINE + _PADDING,
        )
        for node in graph.nodes
    ]

    def wanted_centre(position: int) -> float:
        centres = [boxes[source].centre for source in graph.nodes[position].inputs]
        return statistics.mean(centres) if centres else float("inf")

    top: float = _GAP + _LINE * bool(graph.legend)
    for row in filter(None, _rows(graph)):
        left: float = _GAP
        for position in sorted(row, key=wanted_centre):
            box = boxes[position]
            # A little to the left of its inputs, so that a long chain does not drift right.
            wanted = wanted_centre(position) - box.width / 2 if graph.nodes[position].inputs else 0
            box.left, box.top = max(left, 0.8 * wanted), top
            left = box.left + box.width + _GAP
        top += max(boxes[position].height for position in row) + _GAP
    return boxes


class _Router:
    """An edge that would cross a box goes down a lane to the right of the rows between its ends."""

    def __init__(self, boxes: list[_Box]) -> None:
        self._rows: dict[float, list[_Box]] = {}
        for box in sorted(boxes, key=lambda box: box.top):
            self._rows.setdefault(box.top, []).append(box)
        self._tops = list(self._rows)
        self._lanes = itertools.cycle(range(_PADDING, _GAP, 4))

    def path(self, source: _Box, target: _Box) -> str:
        x, y = source.centre, source.top + source.height
        first, last = (
            bisect.bisect(self._tops, source.top),
            bisect.bisect_left(self._tops, target.top),
        )
        between = [box for top in self._tops[first:last] for box in self._rows[top]]
        steps = [(x, y)]
        if any(box.left - _PADDING < x < box.left + box.width + _PADDING for box in between):
            x = max(box.left + box.width for box in between) + next(self._lanes)
        if between:
            steps += [(x, self._tops[first]), (x, target.top - _GAP)]
        end = min(max(x, target.left + _PADDING), target.left + target.width - _PADDING)
        curves = (
            f"C{a:.0f},{(b + d) / 2:.0f} {c:.0f},{(b + d) / 2:.0f} {c:.0f},{d:.0f}"
            for (a, b), (c, d) in itertools.pairwise([*steps, (end, target.top)])
        )
        return f"M{steps[0][0]:.0f},{y:.0f} {' '.join(curves)}"


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    values = {
        key.strip("_").replace("_", "-"): f"{value:.0f}" if isinstance(value, float) else str(value)
        for key, value in attributes.items()
    }
    element = SubElement(parent, tag, values)
    element.text = text
    return element


def to_svg(mod: IRModule | BaseFunc, function: str = "main") -> str:
    """A function as a picture, with one colour for each device."""
    graph = graph_of(mod, function)
    boxes = _lay_out(graph)
    router = _Router(boxes)
    svg = Element(
        "svg",
        {"xmlns": "http://www.w3.org/2000/svg", "font-family": "monospace", "font-size": "12"},
    )
    _add(svg, "rect", width="100%", height="100%", fill="white")
    marker = _add(
        _add(svg, "defs"),
        "marker",
        id="arrow",
        markerWidth=8,
        markerHeight=8,
        refX=8,
        refY=4,
        orient="auto",
    )
    _add(marker, "path", d="M0,0 L8,4 L0,8 z", fill="#555")

    left: float = _GAP
    for device, colour in graph.legend.items():
        _add(svg, "rect", x=left, y=_PADDING, width=_LINE, height=_LINE, fill=colour)
        _add(svg, "text", device, x=left + _LINE + 4, y=_PADDING + 12)
        left += _LINE + _GAP + len(device) * _CHARACTER
    for node, box in zip(graph.nodes, boxes, strict=True):
        for source in (boxes[position] for position in node.inputs):
            path = router.path(source, box)
            _add(
                svg,
                "path",
                d=path,
                fill="none",
                stroke="#555",
                marker_end="url(#arrow)",
                class_="edge",
            )
    for node, box in zip(graph.nodes, boxes, strict=True):
        group = _add(svg, "g", class_="node")
        _add(
            group,
            "rect",
            x=box.left,
            y=box.top,
            width=box.width,
            height=box.height,
            rx=6,
            fill=node.colour,
            stroke="#555",
        )
        for number, line in enumerate(node.lines, 1):
            _add(
                group, "text", line, x=box.centre, y=box.top + number * _LINE, text_anchor="middle"
            )
    svg.set("width", f"{max(left, *(box.left + box.width + _GAP for box in boxes)):.0f}")
    svg.set("height", f"{max(box.top + box.height + _GAP for box in boxes):.0f}")
    return tostring(svg, encoding="unicode")
