"""The pieces of Python text that kernels and functions share."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from _relax_mlir import native

from ...errors import Error
from ...ir.arguments import MAX_NESTING
from ...ir.attributes import stored_key
from ...ir.contents import Contents
from ...ir.device import VDevice

COMPARISON, OR, XOR, AND, SHIFT, SUM, PRODUCT, UNARY, ATOM = range(9)
#: Python allows 20 nested blocks, and the class and the function take none of them.
_MOST_BLOCKS = 19
_MOST_SIZE_NODES = 200
_RESERVED = frozenset(
    ["I", "R", "T", "cls", "Module", "range", "self", "_", "__debug__", *keyword.kwlist]
)


class Unspeakable(Exception):
    """Script cannot say this, so its function is printed in MLIR's syntax."""


class Code(NamedTuple):
    text: str
    precedence: int = ATOM

    def at_least(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def infix(lhs: Code, sign: str, rhs: Code, precedence: int) -> Code:
    left = lhs.at_least(precedence + (precedence == COMPARISON))
    return Code(f"{left} {sign} {rhs.at_least(precedence + 1)}", precedence)


def quoted(text: str) -> str:
    """A literal, in double quotes where that needs no more escapes."""
    literal = repr(text)
    return literal if '"' in text or literal[0] == '"' else f'"{literal[1:-1]}"'


def tuple_of(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({listed[0]},)" if len(listed) == 1 else f"({', '.join(listed)})"


def call(callee: str, *arguments: str, **keywords: str | None) -> str:
    given = (f"{key}={value}" for key, value in keywords.items() if value is not None)
    return f"{callee}({', '.join([*arguments, *given])})"


def targets(names: Iterable[str]) -> str:
    return ", ".join(names) or "()"


def is_identifier(name: str) -> bool:
    # A class would mangle a name with two underscores in front.
    is_plain = re.fullmatch(r"(?!__)[A-Za-z_]\w*", name, re.ASCII)
    return bool(is_plain) and name not in _RESERVED


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._suffixes: dict[str, int] = {}

    def fresh(self, hint: str, default: str = "v") -> str:
        if kept := self.keep(hint):
            return kept
        stem = re.sub(r"\W+", "_", hint, flags=re.ASCII).strip("_") or default
        name = stem = stem if not stem[0].isdigit() else f"{default}{stem}"
        while name in self._taken or not is_identifier(name):
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._suffixes[stem]}"
        self._taken.add(name)
        return name

    def keep(self, name: str) -> str | None:
        """The name itself, if it is free and an identifier."""
        if name in self._taken or not is_identifier(name):
            return None
        self._taken.add(name)
        return name

    def release(self, names: Iterable[str]) -> None:
        """For names whose scope has ended."""
        self._taken.difference_update(names)
        self._suffixes.clear()


class Lines:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 0

    def add(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        if self.depth > _MOST_BLOCKS:
            raise Unspeakable
        self.add(f"{header}:")
        self.depth += 1
        count = len(self.lines)
        yield
        if len(self.lines) == count:
            self.add("pass")
        self.depth -= 1


def size_code(size: native.Attribute, *, by_call: bool = False) -> Code:
    """With `by_call`, it needs no symbol to be declared."""
    budget = iter(range(_MOST_SIZE_NODES))

    def visit(node: native.Attribute) -> Code:
        kind, value, name, operands = node.describe_expr()
        if next(budget, None) is None or "\ufffd" in name:
            raise Unspeakable
        if kind == "unknown":
            return Code("None")
        if kind == "const":
            return Code(str(value), ATOM if value >= 0 else UNARY)
        if kind == "symbol":
            return Code(
                name if is_identifier(name) and not by_call else call("I.symbol", quoted(name))
            )
        result, *rest = map(visit, operands)
        if kind == "add":
            for term in [*rest, *[Code(str(value))] * bool(value)]:
                is_negative = re.match(r"-\d+( \* |$)", term.text)
                term = Code(re.sub(r"^-(1 \* )?", "", term.text), PRODUCT) if is_negative else term
                result = infix(result, "-" if is_negative else "+", term, SUM)
            return result
        if kind == "mul" and value != 1:
            result, rest = Code(str(value)), [result, *rest]
        for operand in rest:
            if kind in ("mul", "floordiv"):
                result = infix(result, "*" if kind == "mul" else "//", operand, PRODUCT)
            else:
                result = Code(call(f"T.{kind}", result.text, operand.text))
        return result

    return visit(size)


def size_text(size: native.Attribute, *, in_signature: bool) -> str:
    text = size_code(size).text
    if not in_signature or size.describe_expr()[0] in ("const", "unknown"):
        return text
    return size_code(size, by_call=True).text if "I.symbol(" in text else quoted(text)


def shape_text(sizes: Iterable[native.Attribute], *, in_signature: bool = False) -> str:
    return tuple_of(size_text(size, in_signature=in_signature) for size in sizes)


def device_text(device: object) -> str | None:
    if device is not None and not isinstance(device, VDevice):
        raise Unspeakable
    return None if device is None else quoted(str(device))


def float_text(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'


def literal(value: Any) -> str:
    """An argument of a function in `relax.op`."""
    if isinstance(value, str | VDevice):
        return quoted(str(value))
    if isinstance(value, Code):
        return value.text
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    return float_text(value) if isinstance(value, float) else repr(value)


def _python_value(context: native.Context, attribute: native.Attribute) -> str | None:
    def spell(value: Any, depth: int) -> str:
        if depth >= MAX_NESTING or (isinstance(value, float) and not math.isfinite(value)):
            raise Unspeakable
        match value:
            case bool() | int() | float():
                return repr(value)
            case str():
                return quoted(value)
            case tuple():
                return call("I.array", *map(str, value))
            case list():
                return f"[{', '.join(spell(item, depth + 1) for item in value)}]"
            case dict() if all(value):
                return dict_text({key: spell(item, depth + 1) for key, item in value.items()})
        raise Unspeakable

    try:
        value = native.decode(attribute)
        text = spell(value, 0)
        return text if context.attribute(value).id == attribute.id else None
    except (Unspeakable, Error, RuntimeError):  # The last is for a number past 64 bits.
        return None


def verbatim(attribute: native.Attribute) -> str:
    return call("I.attr", quoted(attribute.text()))


def attribute_text(context: native.Context, attribute: native.Attribute) -> str:
    return _python_value(context, attribute) or verbatim(attribute)


def dict_text(entries: Mapping[str, str]) -> str:
    if any("\ufffd" in key for key in entries):
        raise Unspeakable
    return f"{{{', '.join(f'{quoted(key)}: {value}' for key, value in entries.items())}}}"


def attributes_text(
    context: native.Context, attributes: Mapping[str, native.Attribute]
) -> str | None:
    entries = {key: attribute_text(context, value) for key, value in attributes.items()}
    return dict_text(entries) if entries else None


def owner_attributes_text(
    context: native.Context, attributes: Mapping[str, native.Attribute]
) -> str | None:
    """Those of a function or a module, whose keys the parser would otherwise rename or drop."""
    entries = {}
    for key, attribute in attributes.items():
        short = next(
            (x for x in (key.removeprefix("user."), key) if x and stored_key(x) == key), ""
        )
        is_special = (
            not short
            or short == "global_symbol"
            or short.startswith("tirx.")
            or short == "tir.noalias"
        )
        value = None if is_special else _python_value(context, attribute)
        entries[short if value else key] = value or verbatim(attribute)
    return dict_text(entries) if entries else None


class ModuleInfo(NamedTuple):
    contents: Contents
    #: For each function, its name in the class, and its type.
    members: Mapping[str, str]
    signatures: Mapping[str, native.Type]
    shows_weights: bool


class FunctionPrinter:
    """What printing a kernel and a Relax function have in common."""

    _SIGNATURE = ("sym_name", "sym_visibility", "function_type", "access", "arg_names", "impure")

    def __init__(self, module: ModuleInfo, function: native.Operation) -> None:
        self.module, self.context, self.function = module, module.contents.context, function
        self.out = Lines()
        self.symbols = [symbol.describe_expr()[2] for symbol in function.symbols()]
        self.names = Names(self.symbols)
        self._members = module.members
        self._calls_others = False
        self.attributes = function.attributes
        if self.attributes.keys() & {"arg_attrs", "res_attrs"}:
            raise Unspeakable
        self.signature = module.signatures[native.decode(self.attributes["sym_name"])]
        self.labels: list[Any] = native.decode(self.attributes["arg_names"])
        self.modes: list[str] = native.decode(self.attributes["access"])

    def callee(self, op: native.Operation) -> str:
        self._calls_others = True
        return f"cls.{self._members[native.decode(op.attributes['callee'])]}"

    def assemble(
        self,
        decorator: str,
        parameters: Mapping[str, str],
        result: str,
        word: str,
        **options: str | None,
    ) -> list[str]:
        """`self.out` holds the body, and `word` is the alias that `func_attr` is in."""
        name = native.decode(self.attributes["sym_name"])
        if not all(isinstance(label, str) for label in self.labels):
            raise Unspeakable
        visibility = self.attributes.get("sym_visibility")
        options |= {
            "private": "True" if visibility and native.decode(visibility) == "private" else None,
            "name": quoted(name) if self._members[name] != name else None,
            "param_names": tuple_of(map(quoted, self.labels))
            if list(parameters) != self.labels
            else None,
        }
        listed = [f"{key}: {annotation}" for key, annotation in parameters.items()]
        header = [f"def {self._members[name]}({', '.join(listed)}){result}:"]
        if len(header[0]) > 96 and listed:
            header = [f"def {self._members[name]}(", *(f"    {x}," for x in listed), f"){result}:"]

        extra = {k: v for k, v in self.attributes.items() if k not in self._SIGNATURE}
        attributes = owner_attributes_text(self.context, extra)
        prologue = [call(f"{word}.func_attr", attributes)] if attributes else []
        body = "\n".join(self.out.lines)
        used = set(re.findall(r"\w+", body))
        prologue += [
            f"{symbol} = T.int64()"
            for symbol in self.symbols
            if is_identifier(symbol) and symbol in used and symbol not in parameters
        ]
        prologue += ["cls = Module"] * self._calls_others
        statements = [*prologue, *self.out.lines] or ["pass"]
        marked = call(decorator, **options) if any(options.values()) else decorator
        return [f"@{marked}", *header, *(f"    {line}" for line in statements)]
