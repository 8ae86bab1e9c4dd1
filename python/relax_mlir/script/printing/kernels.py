"""A kernel as a function with `@T.prim_func`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from _relax_mlir import native

from ...ir.arguments import DTYPES
from ...tir.arithmetic import INDEX
from ...tir.blocks import UNROLL, VECTORIZE
from . import scalars
from .scalars import Scalar, dtype_of, own_attributes
from .text import (
    Code,
    FunctionPrinter,
    Lines,
    ModuleInfo,
    Unspeakable,
    attributes_text,
    call,
    device_text,
    is_identifier,
    quoted,
    shape_text,
    size_code,
    size_text,
    targets,
    tuple_of,
)

#: A longer or deeper expression is given a name.
_LONGEST_TEXT, _MOST_DEPTH = 72, 8


def _kind(value: native.Value) -> str:
    return (
        str(value.type.describe()[0]) if native.type_text(value.type).startswith("!") else "scalar"
    )


def _walk(block: native.Block) -> Iterator[native.Operation]:
    for op in block.operations():
        yield op
        for region in op.regions:
            for inner in region:
                yield from _walk(inner)


def _is_constant(op: native.Operation) -> bool:
    return op.is_expression and op.name in ("arith.constant", "tir.dim")


def _inlinable(ops: Sequence[native.Operation]) -> set[int]:
    """The ops of a block that may wait for the statement that their one use is in."""
    positions = {op.id: position for position, op in enumerate(ops)}
    statements: dict[int, int] = {}
    next_write = next_fixed = len(ops)
    for position, op in reversed(list(enumerate(ops))):
        users = op.results[0].users() if len(op.results) == 1 else []
        if len(users) == 1 and users[0].id in positions:
            statement = statements.get(users[0].id, positions[users[0].id])
            is_branch = op.name == "scf.if" and not op.may_write
            if statement <= (next_write if op.is_expression else next_fixed if is_branch else -1):
                statements[op.id] = statement
        next_write = position if op.may_write else next_write
        next_fixed = next_fixed if op.is_expression else position
    return set(statements)


class KernelPrinter(FunctionPrinter):
    def __init__(self, module: ModuleInfo, function: native.Operation) -> None:
        super().__init__(module, function)
        self._scalars: dict[int, Scalar] = {}
        self._buffers: dict[int, str] = {}
        self._scope_names: list[str] = []
        #: Counts the statements that are more than an assignment of an expression.
        self._complex = 0
        self._has_views = False

    def run(self) -> list[str]:
        [region] = self.function.regions
        if len(region) > 1:
            raise Unspeakable
        names = {op.name for block in region for op in _walk(block)}
        self._has_views = "tir.view" in names
        says_read = not region or "tir.call" in names
        parameters: dict[str, str] = {}
        types = self.signature.describe()[1]
        values = region[0].arguments() if region else [None] * len(types)
        for label, mode, type_, value in zip(self.labels, self.modes, types, values, strict=True):
            name, annotation = self._parameter(
                str(label), type_, mode if says_read or mode != "read" else None, parameters
            )
            parameters[name] = annotation
            if value and type_.describe()[0] == "buffer":
                self._buffers[value.id] = name
            elif value and type_.describe()[0] == "scalar":
                self._scalars[value.id] = Scalar(Code(name), type_.describe()[1])
        if region:
            self._body(region[0])
        else:
            self.out.add("...")
        return self.assemble("T.prim_func", parameters, "", "T")

    def _parameter(
        self, label: str, type_: native.Type, mode: str | None, earlier: Mapping[str, str]
    ) -> tuple[str, str]:
        match type_.describe():
            case "buffer", *_:
                return self.names.fresh(label), self._buffer_type(
                    "T.Buffer", type_, True, access=mode and quoted(mode)
                )
            case "dim", [size]:
                # A parameter that is named as its symbol is that symbol.
                own = size.describe_expr()[2]
                is_own = own == label and is_identifier(own) and own not in earlier
                name = own if is_own else self.names.fresh(label)
                return name, call("T.Size", size_text(size, in_signature=True))
        return self.names.fresh(label), f"T.{type_.describe()[1]}"

    @staticmethod
    def _buffer_type(
        word: str, type_: native.Type, in_signature: bool = False, **more: str | None
    ) -> str:
        _, sizes, dtype, device = type_.describe()
        shape = shape_text(sizes, in_signature=in_signature)
        return call(word, shape, quoted(dtype), **more, vdevice=device_text(device))

    def _fresh(self, hint: str, default: str = "v") -> str:
        self._scope_names.append(self.names.fresh(hint, default))
        return self._scope_names[-1]

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer, self._scope_names = self._scope_names, []
        yield
        self.names.release(self._scope_names)
        self._scope_names = outer

    def _scalar(self, value: native.Value) -> Scalar:
        if value.id not in self._scalars:
            raise Unspeakable
        return self._scalars[value.id]

    def _operand(self, value: native.Value) -> str:
        if _kind(value) == "dim":
            return call("T.Size", size_code(value.type.describe()[1][0]).text)
        return self._buffers.get(value.id) or self._scalar(value).typed()

    def _define(
        self, values: Sequence[native.Value], hint: str, dtypes: Sequence[str] = ()
    ) -> list[str]:
        names = [self._fresh(hint) for _ in values]
        for value, name, dtype in zip(
            values, names, dtypes or [dtype_of(v.type) for v in values], strict=True
        ):
            if _kind(value) == "buffer":
                self._buffers[value.id] = name
            elif _kind(value) == "scalar":
                self._scalars[value.id] = Scalar(Code(name), dtype)
            else:
                raise Unspeakable
        return names

    def _body(self, block: native.Block) -> list[Scalar]:
        """Returns what the block yields."""
        *ops, terminator = everything = block.operations()
        if terminator.attributes or terminator.name not in ("tir.yield", "tir.return", "scf.yield"):
            raise Unspeakable
        self._statements(ops, _inlinable(everything))
        return list(map(self._scalar, terminator.operands))

    def _statements(self, ops: Sequence[native.Operation], inlinable: set[int]) -> None:
        for op in ops:
            if op.name == "sym.value" and op.is_expression and not op.attributes:
                continue
            scalar = self._if(op) if op.name == "scf.if" else self._expression(op)
            if scalar:
                is_short = len(scalar.code.text) <= _LONGEST_TEXT and scalar.depth <= _MOST_DEPTH
                if (
                    _is_constant(op)
                    or op.name == "tir.signless"
                    or (op.id in inlinable and is_short)
                ):
                    self._scalars[op.results[0].id] = scalar
                else:
                    [name] = self._define(op.results, "", [scalar.dtype])
                    self.out.add(f"{name} = {scalar.code.text}")
            elif op.name != "scf.if":
                self._complex += 1
                self._statement(op)

    def _element(self, buffer: native.Value, indices: Sequence[native.Value]) -> str:
        return f"{self._buffers[buffer.id]}[{targets(self._scalar(x).as_index() for x in indices)}]"

    def _is_plain_access(self, op: native.Operation) -> bool:
        values = [*op.operands, *op.results]
        return not op.attributes and not any(dtype_of(x.type).startswith("vector") for x in values)

    def _expression(self, op: native.Operation) -> Scalar | None:
        if len(op.results) != 1 or op.regions:
            return None
        attributes, operands = op.attributes, op.operands
        if op.name == "tir.load":
            if not self._is_plain_access(op):
                return None
            depth = 1 + max((self._scalar(x).depth for x in operands[1:]), default=0)
            code = Code(self._element(operands[0], operands[1:]))
            return Scalar(code, operands[0].type.describe()[2], depth=depth)
        if _is_constant(op) and len(attributes) == 1:
            if op.name == "arith.constant":
                return scalars.constant(attributes["value"], op.results[0].type)
            size = attributes["expr"]
            return (
                Scalar(size_code(size), INDEX, True) if size.describe_expr()[0] != "const" else None
            )
        if op.name == "tir.signless" and op.is_expression and not attributes:
            return None if operands[0].producer else self._scalar(operands[0])
        if not operands or any(_kind(value) != "scalar" for value in operands):
            return None
        return scalars.arithmetic(op, list(map(self._scalar, operands)))

    def _statement(self, op: native.Operation) -> None:
        name, operands, attributes = op.name, op.operands, op.attributes
        if name in ("tir.for", "tir.reduce", "tir.block"):
            if not (name == "tir.block" and self._tvm_block(op)):
                self._loop(op)
        elif name == "scf.while":
            self._while(op)
        elif op.regions:
            raise Unspeakable
        elif name == "tir.store" and self._is_plain_access(op):
            self._store(op, self._scalar(operands[0]))
        elif name == "tir.alloc" and attributes.keys() <= {"zeroed"}:
            text = self._buffer_type(
                "T.alloc_buffer", op.results[0].type, zeroed="True" if attributes else None
            )
            self.out.add(f"{self._define(op.results, op.label or 'buffer')[0]} = {text}")
        elif (
            name == "tir.view"
            and not attributes
            and operands[0].type.describe()[2:] == op.results[0].type.describe()[2:]
        ):
            offset = [self._scalar(value).as_index() for value in operands[1:]]
            text = call(
                "T.view",
                self._buffers[operands[0].id],
                shape_text(op.results[0].type.describe()[1]),
                *offset,
            )
            self.out.add(f"{self._define(op.results, op.label or 'view')[0]} = {text}")
        elif (
            name == "tir.assert"
            and len(attributes) == len(operands) == 1
            and isinstance(message := native.decode(attributes["text"])[0], str)
        ):
            self.out.add(f"assert {self._scalar(operands[0]).code.text}, {quoted(message)}")
        elif (
            name == "tir.call"
            and len(attributes) == 2
            and all(map(self._is_plain_argument, operands))
        ):
            arguments = (
                size_code(x.type.describe()[1][0]).text if _kind(x) == "dim" else self._operand(x)
                for x in operands
            )
            self.out.add(call(self.callee(op), *arguments))
        else:
            self._generic(op)

    def _is_plain_argument(self, value: native.Value) -> bool:
        if _kind(value) != "scalar":
            return True
        scalar = self._scalar(value)
        return not scalar.is_size and scalar.dtype == dtype_of(value.type) != INDEX

    def _store(self, op: native.Operation, value: Scalar) -> None:
        buffer, *indices = op.operands[1:]
        dtype = buffer.type.describe()[2]
        # The parser changes the sign by itself, and makes an index an integer.
        stored = value.source if value.source and value.dtype == dtype == "int64" else value
        self.out.add(f"{self._element(buffer, indices)} = {stored.code.text}")

    def _generic(self, op: native.Operation) -> None:
        if "callee" in op.attributes:
            self.out.add(self.callee(op))
        types = [
            self._buffer_type("T.Buffer", x.type)
            if _kind(x) == "buffer"
            else quoted(dtype_of(x.type))
            for x in op.results
        ]
        text = call(
            "T.op",
            quoted(op.name),
            *map(self._operand, op.operands),
            attrs=attributes_text(self.context, own_attributes(op)),
            types=(types[0] if len(types) == 1 else tuple_of(types)) if types else None,
            segments=tuple_of(map(str, op.segments)) if op.segments else None,
        )
        self.out.add(f"{targets(self._define(op.results, ''))} = {text}" if op.results else text)

    def _ending(self, results: Sequence[str], values: Sequence[Scalar]) -> None:
        if values:
            self.out.add(f"{targets(results)} = {call('T.yield_', *(x.typed() for x in values))}")

    def _if(self, op: native.Operation) -> Scalar | None:
        """Prints a statement, unless it can return an expression."""
        if op.attributes:
            raise Unspeakable
        outer, complex_before, sides = self.out, self._complex, []
        results = [self._fresh("") for _ in op.results]
        for region in op.regions:
            self.out = Lines()
            self.out.depth = outer.depth + 1
            with self._scope():
                sides.append((self.out.lines, self._body(region[0]) if region else []))
        self.out = outer
        condition = self._scalar(op.operands[0])
        [(then_lines, first), (else_lines, second)] = sides
        if len(results) == 1 and not then_lines and not else_lines and first[0].dtype in DTYPES:
            a, b = first[0], second[0]
            dtype = b.dtype if a.constant is not None else a.dtype
            arms = (x.in_dtype(dtype).code.text for x in (a, b))
            self.names.release(results)
            self._scope_names.remove(results[0])
            depth = 1 + max(condition.depth, a.depth, b.depth)
            return Scalar(
                Code(call("T.if_then_else", condition.code.text, *arms)), dtype, depth=depth
            )

        self._complex = complex_before + 1
        for header, (lines, values) in zip(
            (f"if {condition.code.text}", "else"), sides, strict=True
        ):
            if lines or values or header != "else":
                with self.out.block(header):
                    self.out.lines += lines
                    self._ending(results, values)
        for value, name, model in zip(op.results, results, first, strict=True):
            self._scalars[value.id] = Scalar(Code(name), model.dtype)
        return None

    def _extents(self, op: native.Operation) -> list[str]:
        if op.name == "tir.for":
            return [self._scalar(op.operands[0]).as_index()]
        return [size_code(size).text for size in native.decode(op.attributes["extents"])]

    def _loop(self, op: native.Operation) -> None:
        attributes, extents = op.attributes, self._extents(op)
        attributes.pop("extents", None)
        word = {"tir.for": "serial", "tir.block": "spatial", "tir.reduce": "reduce"}[op.name]
        marks = {
            "serial": [("parallel", "parallel"), (UNROLL, "unroll")],
            "spatial": [(VECTORIZE, "vectorized")],
        }
        for key, marked in marks.get(word, []) if len(extents) == 1 else []:
            if word != "parallel" and key in attributes and attributes[key].text() == "unit":
                word = marked
                del attributes[key]
        if "parallel" in attributes:
            raise Unspeakable
        inits = [self._scalar(value) for value in op.operands[op.name == "tir.for" :]]
        dtypes = [init.dtype for init in inits]
        options = {
            "init": f"[{', '.join(init.typed() for init in inits)}]" if inits else None,
            "annotations": attributes_text(self.context, attributes),
        }
        is_range = word == "serial" and not any(options.values())
        header = call("range" if is_range else f"T.{word}", *extents, **options)
        results, [body] = self._define(op.results, "", dtypes), op.regions[0]
        with self._scope():
            arguments = body.arguments()
            names = self._define(arguments[: len(extents)], "k" if word == "reduce" else "i")
            names += self._define(arguments[len(extents) :], "acc", dtypes)
            with self.out.block(f"for {targets(names)} in {header}"):
                for [merge] in op.regions[1:]:
                    self._merge(merge, dtypes)
                self._ending(results, self._body(body))

    def _while(self, op: native.Operation) -> None:
        [[test], [body]] = op.regions
        *ops, ending = everything = test.operations()
        is_plain = [x.id for x in ending.operands[1:]] == [x.id for x in test.arguments()]
        if op.attributes or ending.attributes or not is_plain:
            raise Unspeakable
        inits = list(map(self._scalar, op.operands))
        dtypes = [init.dtype for init in inits]
        results = self._define(op.results, "", dtypes)
        header = call("T.repeat", *(init.typed() for init in inits))
        with self._scope():
            names = self._define(test.arguments(), "acc", dtypes)
            for before, after in zip(test.arguments(), body.arguments(), strict=True):
                self._scalars[after.id] = self._scalars[before.id]
            with self.out.block(f"for {targets(names)} in {header}"):
                self._statements(ops, _inlinable(everything))
                self.out.add(call("T.condition", self._scalar(ending.operands[0]).code.text))
                self._ending(results, self._body(body))

    def _merge(self, region: native.Block, dtypes: list[str]) -> None:
        with self._scope():
            names = self._define(region.arguments(), "part", dtypes * 2)
            with self.out.block(f"with T.merge() as ({', '.join(names)})"):
                self.out.add(call("T.yield_", *(x.typed() for x in self._body(region))))

    def _keeps_points_apart(self, op: native.Operation) -> bool:
        """Whether the parser will see that the block's points are independent."""
        [body] = op.regions[0]
        elements: dict[int, set[tuple[object, ...]]] = {}
        needed = {
            x.id for x, size in zip(body.arguments(), self._extents(op), strict=True) if size != "1"
        }
        written = set()
        for inner in _walk(body):
            operands = inner.operands[inner.name == "tir.store" :]
            if inner.name not in ("tir.load", "tir.store") or not self._is_plain_access(inner):
                if any(_kind(x) == "buffer" for x in (*inner.operands, *inner.results)):
                    return False
                continue
            point = tuple(index.id for index in operands[1:])
            elements.setdefault(operands[0].id, set()).add(point)
            if inner.name == "tir.store":
                is_simple = all(
                    not x.producer or x.producer.name == "arith.constant" for x in operands[1:]
                )
                if not is_simple or needed - set(point):
                    return False
                written.add(operands[0].id)
        return not self._has_views and all(len(elements[buffer]) == 1 for buffer in written)

    def _plain_reduction(
        self, body: native.Block
    ) -> tuple[native.Operation, native.Operation] | None:
        """The reduction and the store, if that is all that a block does."""
        ops = [op for op in body.operations()[:-1] if not _is_constant(op)]
        if [op.name for op in ops] != ["tir.reduce", "tir.store"]:
            return None
        reduce, store = ops
        is_plain = (
            [x.id for x in reduce.results] == [store.operands[0].id]
            and len(reduce.attributes) == len(reduce.regions) == 1
            and self._extents(reduce)
            and all(
                op.name != "tir.load" or op.operands[0].id != store.operands[1].id
                for op in _walk(body)
            )
            and dtype_of(reduce.results[0].type) == store.operands[1].type.describe()[2]
        )
        return (reduce, store) if is_plain else None

    def _tvm_block(self, op: native.Operation) -> bool:
        """Prints a block as loops around `T.block`, if that parses back to it."""
        assert op.parent
        is_top = op.parent.name == "tir.prim_func"
        if not is_top or VECTORIZE in op.attributes or not self._keeps_points_apart(op):
            return False
        [body] = op.regions[0]
        start, reduction = len(self.out.lines), self._plain_reduction(body)
        if reduction and self._print_tvm_block(op, reduction):
            return True
        del self.out.lines[start:]
        return self._print_tvm_block(op, None)

    def _print_tvm_block(
        self, op: native.Operation, reduction: tuple[native.Operation, native.Operation] | None
    ) -> bool:
        [body] = op.regions[0]
        axes, extents = body.arguments(), self._extents(op)
        kinds = "S" * len(axes)
        if reduction:
            extents += self._extents(reduction[0])
            axes += reduction[0].regions[0][0].arguments()[:-1]
            kinds = kinds.ljust(len(axes), "R")
        stores = [inner.operands[1] for inner in _walk(body) if inner.name == "tir.store"]
        label = op.label or (self._buffers[stores[0].id] if stores else "block")
        attributes = {key: value for key, value in op.attributes.items() if key != "extents"}
        with self._scope(), self._maybe_loops(kinds, extents) as loops:
            with self.out.block(
                f"with {call('T.block', quoted('block' if label == 'root' else label))}"
            ):
                names = [
                    self._define([axis], f"v{loop}")[0]
                    for axis, loop in zip(axes, loops, strict=True)
                ]
                if names:
                    self.out.add(
                        f"{targets(names)} = T.axis.remap({quoted(kinds)}, [{', '.join(loops)}])"
                    )
                if annotations := attributes_text(self.context, attributes):
                    self.out.add(call("T.block_attr", annotations))
                if not reduction:
                    self._body(body)
                    return True
                return self._reduction_in_memory(body, *reduction)

    @contextmanager
    def _maybe_loops(self, kinds: str, extents: Sequence[str]) -> Iterator[list[str]]:
        loops = [self._fresh("i" if kind == "S" else "k") for kind in kinds]
        if not loops:
            yield loops
            return
        with self.out.block(f"for {targets(loops)} in {call('T.grid', *extents)}"):
            yield loops

    def _reduction_in_memory(
        self, body: native.Block, reduce: native.Operation, store: native.Operation
    ) -> bool:
        before = self._complex
        self._statements([op for op in body.operations() if _is_constant(op)], set())
        with self.out.block("with T.init()"):
            self._store(store, replace(self._scalar(reduce.operands[0]), source=None))
        [inner] = reduce.regions[0]
        element = Code(self._element(store.operands[1], store.operands[2:]))
        self._scalars[inner.arguments()[-1].id] = Scalar(element, dtype_of(reduce.results[0].type))
        self._store(store, replace(self._body(inner)[0], source=None))
        return self._complex == before
