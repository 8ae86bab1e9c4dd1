"""A Relax function as one with `@R.function`."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
from _relax_mlir import native

from ...errors import Error
from ...ir.arguments import FLOATS
from ...ir.prim_expr import variables_in
from ...ir.types import Types
from ...ir.weights import MAX_INLINE_ELEMENTS, Weight
from ..parsing.values import printed_weights
from . import scalars
from .operators import Operators
from .text import (
    FunctionPrinter,
    ModuleInfo,
    Unspeakable,
    attributes_text,
    call,
    device_text,
    float_text,
    quoted,
    shape_text,
    size_code,
    size_text,
    targets,
    tuple_of,
)

#: The attributes that the ops with a spelling of their own may have.
_ATTRIBUTES = {
    "relax.call": {"callee", "access", "impure"},
    "tir.call": {"callee", "access"},
    "relax.call_tir": {"callee"},
    "relax.call_tir_inplace": {"callee", "inplace"},
    "relax.call_packed": {"name", "pure"},
    "relax.call_dps_packed": {"name"},
    "relax.print": {"format"},
    "relax.assert_op": {"format"},
    "relax.weight": {"name", "digest"},
    "relax.constant": {"value"},
    "relax.scalar": {"value"},
    "relax.tuple_item": {"index"},
    "tir.alloc": {"zeroed"},
    **{name: set() for name in ("relax.tuple", "relax.shape", "relax.match_cast", "sym.value")},
}
#: Anywhere else, script reads a buffer as a tensor.
_TAKE_BUFFERS = ("relax.call", "tir.call", "relax.call_packed", "relax.to_tensor")


def info_text(type_: native.Type, *, in_signature: bool = False, access: str = "inout") -> str:
    def sizes(dims: Sequence[native.Attribute] | None) -> tuple[list[str], str | None]:
        """The argument for the sizes, or else `ndim`."""
        if dims is None or (dims and all(x.describe_expr()[0] == "unknown" for x in dims)):
            return [], str(len(dims)) if dims else None
        return [shape_text(dims, in_signature=in_signature)], None

    match type_.describe():
        case "tensor", dims, dtype, device:
            (shape, ndim), dtype = sizes(dims), dtype or "any"
            if shape:
                return call("R.Tensor", *shape, quoted(dtype), *filter(None, [device_text(device)]))
            return call("R.Tensor", dtype=quoted(dtype), ndim=ndim, vdevice=device_text(device))
        case "buffer", dims, dtype, device:
            mode = quoted(access) if in_signature else None
            text = shape_text(dims, in_signature=in_signature)
            return call("R.Buffer", text, quoted(dtype), access=mode, vdevice=device_text(device))
        case "shape", dims:
            shape, ndim = sizes(dims)
            return call("R.Shape", *shape, ndim=ndim)
        case "dim", [size]:
            return call("R.Prim", value=size_text(size, in_signature=in_signature))
        case "scalar", dtype if dtype == scalars.dtype_of(type_):
            return call("R.Prim", quoted(dtype))
        case "tuple", items:
            return call("R.Tuple", *(info_text(x, in_signature=in_signature) for x in items))
        case ("object",):
            return "R.Object"
        case "func", params, modes, result, pure if set(modes) <= {"read"}:
            listed = tuple_of(info_text(x, in_signature=True) for x in params)
            returned = info_text(result, in_signature=True)
            return call("R.Callable", listed, returned, purity=None if pure else "False")
    raise Unspeakable


def _kind(value: native.Value) -> str:
    return str(value.type.describe()[0])


def _elements_text(array: Any) -> str:
    if array.ndim:
        return f"[{', '.join(map(_elements_text, array))}]"
    if array.dtype.name not in FLOATS:
        return repr(array.item())
    is_short = array.dtype.name == "float32" and np.isfinite(array)
    return str(array) if is_short else float_text(float(array))


class RelaxPrinter(FunctionPrinter):
    def __init__(
        self, module: ModuleInfo, function: native.Operation, operators: Operators
    ) -> None:
        super().__init__(module, function)
        self._operators, self._composite_calls = operators, operators.composite_calls
        self._texts: dict[int, str] = {}

    def run(self) -> list[str]:
        [[body]] = self.function.regions
        parameters = {}
        for value, label, mode in zip(body.arguments(), self.labels, self.modes, strict=True):
            [name] = self._define([value], str(label))
            parameters[name] = info_text(value.type, in_signature=True, access=mode)
        [returned] = self._body(body)
        self.out.add(f"return {returned}")
        result = info_text(self.signature.describe()[3], in_signature=True)
        pure = "False" if "impure" in self.attributes else None
        return self.assemble("R.function", parameters, f" -> {result}", "R", pure=pure)

    def _define(self, values: Sequence[native.Value], hint: str, default: str = "v") -> list[str]:
        names = [self.names.fresh(hint, default) for _ in values]
        self._texts.update((value.id, name) for value, name in zip(values, names, strict=True))
        return names

    def _operand(self, value: native.Value) -> str:
        if value.id not in self._texts and _kind(value) == "dim":
            return call("R.prim_value", size_code(value.type.describe()[1][0]).text)
        return self._texts[value.id]

    def _body(self, block: native.Block) -> list[str]:
        """Returns what the block yields."""
        *ops, terminator = block.operations()
        if terminator.attributes:
            raise Unspeakable
        owner = block.owner
        is_first = (
            owner.name != "relax.func" and owner.regions[0][0].operations()[-1].id == terminator.id
        )
        own = ("name", "options") if owner.name == "relax.composite" else ()
        extra = {key: value for key, value in owner.attributes.items() if key not in own}
        if is_first and (attributes := attributes_text(self.context, extra)):
            self.out.add(call("R.region_attr", attributes))
        calls, implied = self._composite_calls.find(ops)
        for op in ops:
            if op.regions and not op.name.startswith("relax."):
                raise Unspeakable
            if op.id in implied:
                continue
            if op.id in calls:
                self._assign(op, op.results, calls[op.id](list(map(self._operand, op.operands))))
            elif op.regions:
                getattr(self, f"_{op.name.removeprefix('relax.')}")(op)
            else:
                self._binding(op, terminator if op is ops[-1] else None)
        return list(map(self._operand, terminator.operands))

    def _binding(self, op: native.Operation, terminator: native.Operation | None) -> None:
        """`terminator` is given if it follows at once."""
        operands, results = list(map(self._operand, op.operands)), op.results
        text = self._spell(op, operands)
        if op.name == "relax.match_cast":
            if not text:
                raise Unspeakable
            results = results[:1]
        elif text and len(results) == 1 and self._is_inline(op, terminator):
            self._texts[results[0].id] = text
            return
        self._assign(op, results, text or self._generic(op, operands), is_generic=not text)

    def _assign(
        self,
        op: native.Operation,
        results: Sequence[native.Value],
        text: str,
        *,
        is_generic: bool = False,
    ) -> None:
        is_local = op.parent and op.parent.name in ("relax.dataflow", "relax.composite")
        names = self._define(results, op.label, "lv" if is_local else "gv")
        if len(names) == 1 and not is_generic:
            self.out.add(f"{names[0]}: {info_text(results[0].type)} = {text}")
            return
        if not is_generic:
            self._announce(names, results)
        self.out.add(f"{targets(names)} = {text}" if names else text)

    def _is_inline(self, op: native.Operation, terminator: native.Operation | None) -> bool:
        described = op.results[0].type.describe()
        if op.name == "relax.tuple":
            is_exact = [x.id for x in described[1]] == [x.type.id for x in op.operands]
            users = [user.id for user in op.results[0].users()]
            return bool(
                is_exact
                and terminator
                and terminator.name == "relax.return"
                and users == [terminator.id]
            )
        if op.name == "relax.constant":
            shape = native.decode(op.attributes["value"]).shape
            sizes = [size.describe_expr()[:2] for size in described[1] or ()]
            is_exact = described[1] is not None and sizes == [("const", n) for n in shape]
            return op.is_expression and is_exact and not described[3] and np.prod(shape) <= 4
        return op.is_expression and op.name != "relax.weight"

    def _announce(self, names: Sequence[str], values: Sequence[native.Value]) -> None:
        for name, value in zip(names, values, strict=True):
            self.out.add(f"{name}: {info_text(value.type)}")

    def _generic(self, op: native.Operation, operands: Sequence[str]) -> str:
        if "callee" in op.attributes:
            self.out.add(self.callee(op))
        if op.name == "relax.weight":
            raise Unspeakable
        infos = [info_text(value.type) for value in op.results]
        return call(
            "R.operation",
            quoted(op.name),
            *operands,
            attrs=attributes_text(self.context, op.attributes),
            out_sinfo=(infos[0] if len(infos) == 1 else tuple_of(infos)) if infos else None,
            segments=tuple_of(map(str, op.segments)) if op.segments else None,
        )

    def _spell(self, op: native.Operation, operands: list[str]) -> str | None:
        """None if only `R.operation` says exactly this."""
        if op.name not in _TAKE_BUFFERS and any(_kind(x) == "buffer" for x in op.operands):
            return None
        if op.name not in _ATTRIBUTES:
            return self._operators.spell(op, operands) if op.name.startswith("relax.") else None
        values = {key: native.decode(value) for key, value in op.attributes.items()}
        if values.keys() - _ATTRIBUTES[op.name] or any(
            isinstance(x, bytes) for x in values.values()
        ):
            return None
        infos = [info_text(value.type) for value in op.results]
        out_sinfo = infos[0] if len(infos) == 1 else f"[{', '.join(infos)}]"
        match op.name.split(".")[1]:
            case "call":
                return call(self.callee(op), *operands)
            case "call_tir" if infos:
                return call("R.call_tir", self.callee(op), tuple_of(operands), out_sinfo=out_sinfo)
            case "call_tir_inplace" if infos and list(values["inplace"]) == sorted(
                values["inplace"]
            ):
                modes = self.module.signatures[values["callee"]].describe()[2]
                indices = [
                    i if i in values["inplace"] else -1 for i, m in enumerate(modes) if m != "read"
                ]
                arguments = self.callee(op), tuple_of(operands)
                return call(
                    "R.call_tir_inplace",
                    *arguments,
                    inplace_indices=str(indices),
                    out_sinfo=out_sinfo,
                )
            case "call_packed" if values["name"]:
                word = "R.call_pure_packed" if "pure" in values else "R.call_packed"
                return call(word, quoted(values["name"]), *operands, sinfo_args=out_sinfo)
            case "call_dps_packed" if values["name"]:
                return call(
                    "R.call_dps_packed",
                    quoted(values["name"]),
                    tuple_of(operands),
                    out_sinfo=out_sinfo,
                )
            case "print":
                return call("R.print", *operands, format=quoted(values["format"]))
            case "assert_op":
                return call(
                    "R.assert_op",
                    operands[0],
                    tuple_of(operands[1:]),
                    format=quoted(values["format"]),
                )
            case "tuple":
                return tuple_of(operands) if operands else "R.tuple()"
            case "tuple_item":
                return f"{operands[0]}[{values['index']}]"
            case "shape":
                return call("R.shape", shape_text(op.results[0].type.describe()[1]))
            case "value":
                return call("R.prim_value", size_code(op.results[0].type.describe()[1][0]).text)
            case "scalar":
                return self._scalar(op)
            case "constant":
                return self._constant(op.attributes["value"], values["value"])
            case "weight" if values["name"]:
                return self._weight(values["name"], infos[0])
            case "alloc":
                _, dims, dtype, device = op.results[0].type.describe()
                word = "R.alloc_buffer" if values else "R.builtin.alloc_tensor"
                return call(word, shape_text(dims), quoted(dtype), vdevice=device_text(device))
            case "view" if not values["operandSegmentSizes"][1]:
                _, dims, _, _ = op.results[0].type.describe()
                return call("R.view_buffer", operands[0], shape_text(dims))
            case "match_cast":
                return self._match_cast(op, operands[0], infos[0])
        return None

    def _scalar(self, op: native.Operation) -> str | None:
        type_ = op.results[0].type
        scalar = (
            scalars.constant(op.attributes["value"], type_)
            if _kind(op.results[0]) == "scalar"
            else None
        )
        return call("R.prim_value", scalar.code.text) if scalar and not scalar.is_size else None

    def _constant(self, attribute: native.Attribute, array: Any) -> str | None:
        if not isinstance(array, np.ndarray) or not 0 < array.size <= MAX_INLINE_ELEMENTS:
            return None
        try:
            written = (
                np.where(array != array, np.array(np.nan, array.dtype), array)
                if array.dtype.name in FLOATS
                else array
            )
            is_exact = Weight.copy_of(written).elements(self.context).id == attribute.id
        except Error:
            return None
        return (
            call("R.const", _elements_text(array), quoted(array.dtype.name)) if is_exact else None
        )

    def _weight(self, name: str, info: str) -> str:
        weight = self.module.contents.table[name]
        printed_weights[weight.digest, weight.dtype, weight.shape] = weight
        data = quoted(base64.b64encode(weight.data).decode()) if self.module.shows_weights else None
        return call("R.weight", quoted(name), info, quoted(weight.digest), data=data)

    def _match_cast(self, op: native.Operation, operand: str, info: str) -> str:
        types = Types(self.context)
        bound = [value.type.describe()[1][0] for value in op.results[1:]]
        variables = [types.symbols.read(size) for size in bound]
        named = variables_in(*types.read(op.results[0].type).sizes())
        is_in_order = [id(x) for x in named if any(x is v for v in variables)] == list(
            map(id, variables)
        )
        binds = None if is_in_order else shape_text(bound)
        return call("R.match_cast", operand, info, binds=binds)

    def _ending(self, names: Sequence[str], values: Sequence[str]) -> None:
        text = call("R.yield_", *values)
        self.out.add(f"{targets(names)} = {text}" if names else text)

    def _has_plain_outputs(self, op: native.Operation) -> bool:
        """Whether `R.output` gives these results: some bindings, then every symbol bound inside."""
        *ops, terminator = op.regions[0][0].operations()
        yielded = terminator.operands
        bound = [
            x.id for inner in ops if inner.name == "relax.match_cast" for x in inner.results[1:]
        ]
        outputs = yielded[: max(len(yielded) - len(bound), 0)]
        named = {inner.results[0].id for inner in ops if inner.name == "relax.match_cast"} | {
            x.id
            for inner in ops
            if not inner.is_expression and inner.name != "relax.match_cast"
            for x in inner.results
        }
        return (
            [x.type.id for x in yielded] == [x.type.id for x in op.results]
            and [x.id for x in yielded[len(outputs) :]] == bound
            and len({x.id for x in outputs} & named) == len(outputs)
        )

    def _dataflow(self, op: native.Operation) -> None:
        [[body]] = op.regions
        if self._has_plain_outputs(op):
            with self.out.block("with R.dataflow()"):
                yielded = zip(
                    op.results, body.operations()[-1].operands, self._body(body), strict=True
                )
                outputs = {
                    result.id: text for result, value, text in yielded if value.id in self._texts
                }
                self.out.add(call("R.output", *outputs.values()))
            self._texts |= outputs
            return
        names = self._define(op.results, op.label, "gv")
        self._announce(names, op.results)
        with self.out.block("with R.dataflow()"):
            self._ending(names, self._body(body))

    def _composite(self, op: native.Operation) -> None:
        name, options = (op.attributes[key] for key in ("name", "options"))
        if not isinstance(native.decode(name), str) or any(
            _kind(x) == "buffer" for x in op.operands
        ):
            raise Unspeakable
        header = call(
            "R.composite",
            quoted(native.decode(name)),
            *map(self._operand, op.operands),
            options=attributes_text(self.context, options.entries()),
        )
        names = self._define(op.results, op.label, "gv")
        self._announce(names, op.results)
        with self.out.block(f"with {header}"):
            self._ending(names, self._body(op.regions[0][0]))

    def _if(self, op: native.Operation) -> None:
        names = self._define(op.results, op.label, "gv")
        self._announce(names, op.results)
        for header, [body] in zip(
            (f"if {self._operand(op.operands[0])}", "else"), op.regions, strict=True
        ):
            with self.out.block(header):
                values = self._body(body)
                self.out.add(f"{targets(names)} = {', '.join(values)}" if names else "pass")

    def _loop(self, op: native.Operation) -> None:
        [[body]] = op.regions
        condition, *inits = map(self._operand, op.operands)
        names, carried = self._define(op.results, op.label, "gv"), body.arguments()
        self._announce(names, op.results)
        infos = f"[{', '.join(info_text(value.type) for value in carried)}]"
        variables = [self._define([value], value.label, "carried")[0] for value in carried]
        with self.out.block(
            f"for {targets(variables)} in {call('R.loop', condition, tuple_of(inits), infos)}"
        ):
            self._ending(names, self._body(body))
