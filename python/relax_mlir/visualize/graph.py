"""A function as a graph of its bindings, coloured by device."""

from __future__ import annotations

from dataclasses import dataclass, field

from _relax_mlir import native

from ..errors import Error
from ..ir.arguments import kind_of
from ..ir.function import BaseFunc, Function
from ..ir.module import IRModule
from ..ir.struct_info import PrimStructInfo, Shape, ShapeStructInfo, StructInfo, TupleStructInfo
from ..ir.types import Types
from ..relax.op_names import tvm_name

UNPLACED = "#eeeeee"
#: Light enough for black text, and apart for the colour-blind.
_COLOURS = ("#a6cee3", "#fdbf6f", "#b2df8a", "#cab2d6", "#fb9a99", "#ffff99", "#8dd3c7", "#d9b38c")
_LONGEST_LINE = 48


@dataclass
class Node:
    lines: list[str]
    colour: str
    #: The positions of earlier nodes.
    inputs: list[int]


@dataclass
class Graph:
    name: str
    nodes: list[Node] = field(default_factory=list)
    #: For each device that occurs, its colour.
    legend: dict[str, str] = field(default_factory=dict)


def _describe(info: StructInfo) -> str:
    match info:
        case TupleStructInfo(fields=fields):
            return f"({', '.join(map(_describe, fields))})"
        case PrimStructInfo(dtype=dtype, value=value):
            return dtype if value is None else str(value)
        case ShapeStructInfo():
            return f"shape {Shape(info.sizes()) if info.ndim >= 0 else '*'}"
    sizes = Shape(info.sizes()) if getattr(info, "ndim", -1) >= 0 else "[*]"
    return f"{getattr(info, 'dtype', 'function')}{sizes}"


class _Reader:
    def __init__(self, function: Function) -> None:
        self.graph = Graph(function.name)
        self._types = Types(function._contents.context)
        self._devices = [str(device) for device in function._contents.devices]
        self._nodes: dict[int, int] = {}

    def add(self, title: str, inputs: list[native.Value], results: list[native.Value]) -> None:
        infos = [self._types.read(value.type) for value in results]
        devices = [str(device) for info in infos if (device := getattr(info, "vdevice", None))]
        lines = [title, *filter(None, [", ".join(map(_describe, infos))]), *devices[:1]]
        colour = UNPLACED
        for device in devices[:1]:
            self._devices += [device] * (device not in self._devices)
            colour = self.graph.legend[device] = _COLOURS[
                self._devices.index(device) % len(_COLOURS)
            ]
        self._nodes.update((value.id, len(self.graph.nodes)) for value in results)
        sources = dict.fromkeys(
            self._nodes[value.id] for value in inputs if value.id in self._nodes
        )
        self.graph.nodes.append(Node(list(map(_printable, lines)), colour, list(sources)))

    def read(self, block: native.Block) -> list[native.Value]:
        """Returns what the block yields."""
        *ops, terminator = block.operations()
        for op in ops:
            if op.name in ("relax.shape", "sym.value", "relax.scalar"):
                continue
            inputs = op.operands
            is_composite = op.name == "relax.composite"
            for [inner] in () if is_composite else op.regions:
                for carried, init in zip(inner.arguments(), op.operands[1:], strict=False):
                    self.add("carried", [init], [carried])
                inputs = inputs + self.read(inner)
            if op.name == "relax.dataflow":
                pairs = zip(op.results, inputs, strict=True)
                self._nodes.update(
                    (a.id, self._nodes[b.id]) for a, b in pairs if b.id in self._nodes
                )
                continue
            keys = () if is_composite else ("callee", "name")
            subjects = [native.decode(op.attributes[k]) for k in keys if k in op.attributes]
            title = " ".join(map(str, [tvm_name(op).removeprefix("relax."), *subjects]))
            self.add(f"{op.label} = {title}" if op.label else title, inputs, op.results)
        return terminator.operands


def _printable(line: str) -> str:
    """Neither XML nor DOT can hold control characters."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
    return text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 3] + "..."


def graph_of(subject: IRModule | BaseFunc, function: str) -> Graph:
    chosen = subject[function] if isinstance(subject, IRModule) else subject
    if not isinstance(chosen, Function):
        raise Error(f"only a Relax function has a graph, not a {kind_of(chosen)}")
    reader, [[body]] = _Reader(chosen), chosen._operation.regions
    for name, value in zip(chosen.param_names, body.arguments(), strict=True):
        reader.add(name, [], [value])
    reader.add("return", reader.read(body), [])
    return reader.graph


def _dot_string(*lines: str) -> str:
    escaped = (
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def to_dot(mod: IRModule | BaseFunc, function: str = "main") -> str:
    """A function in Graphviz's language, with one colour for each device."""
    graph = graph_of(mod, function)
    lines = [f"digraph {_dot_string(_printable(graph.name))} {{"]
    lines.append('  node [shape=box, style="rounded,filled", fontname="monospace"];')
    for position, node in enumerate(graph.nodes):
        lines.append(
            f'  n{position} [label={_dot_string(*node.lines)}, fillcolor="{node.colour}"];'
        )
        lines += [f"  n{source} -> n{position};" for source in node.inputs]
    return "\n".join([*lines, "}", ""])
