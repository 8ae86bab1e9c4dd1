"""A kernel as statements, and a kernel made of statements.

The statements are those of its script, so what `show` prints is what a visitor finds.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from _relax_mlir import native

from ..ir import prim_expr
from ..ir.arguments import as_attribute, as_instance, as_list, as_mapping, kind_of
from ..ir.attributes import stored_key
from ..ir.function import BaseFunc, functions_of
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr
from ..ir.struct_info import Items
from ..ir.writer import ModuleWriter
from ..tir import statements as s
from ..tir import stmt_functor
from ..tir.blocks import BlockConverter
from ..tir.lowering import lower_kernel
from .parsing.buffers import ScriptBuffer
from .parsing.kernels import written_kernels
from .reading import from_source

_OWN_ATTRIBUTES = {"sym_name", "sym_visibility", "function_type", "access", "arg_names"}


def _frozen(node: Any) -> Any:
    lists = {key: Items(x) for key, x in vars(node).items() if isinstance(x, list)}
    return replace(node, **lists) if lists else None


def read_kernel(kernel: BaseFunc) -> tuple[list[Any], Items]:
    """The parameters and the statements."""
    token = written_kernels.set(recorded := dict[str, s.Kernel]())
    try:
        from_source(kernel.script())
    finally:
        written_kernels.reset(token)
    if kernel.name not in recorded:
        raise located_error(f"'{kernel.name}' holds ops that script has no statements for")
    written = recorded[kernel.name]
    return [x.value for x in written.parameters], Items(
        stmt_functor.ir_transform(written.body, None, _frozen)
    )


def _specialized(params: list[Any], body: Any, given: Mapping[Any, Any]) -> tuple[list[Any], Any]:
    nodes: list[Any] = []
    stmt_functor.post_order_visit(body, nodes.append)
    buffers = [x for x in params if isinstance(x, s.Array)]
    buffers += [x.array for x in nodes if isinstance(x, s.Alloc | s.View)]
    sizes = prim_expr.variables_in(
        *(x for x in params if isinstance(x, PrimExpr)),
        *(size for x in buffers for size in x.shape),
    )
    by_name, values = {size.name: size for size in sizes}, dict[Any, Any]()
    for key, value in given.items():
        if isinstance(key, s.Array):
            pairs = zip(key.shape, value.shape, strict=True)
            values |= {
                size: prim_expr.as_expr(x) for size, x in pairs if isinstance(size, prim_expr.Var)
            }
        elif isinstance(key, prim_expr.Var | str) and str(key) in by_name:
            values[by_name[str(key)]] = prim_expr.as_expr(value)
        elif any(key is param for param in params):
            values[key] = prim_expr.const(value, key.dtype)
        else:
            raise located_error(f"the kernel has no parameter or symbol '{key}'")
    fixed, symbols = set(map(id, values)), dict(values)
    for buffer in buffers:
        shape = [prim_expr.substitute(size, symbols) for size in buffer.shape]
        values[buffer] = ScriptBuffer(shape, buffer.dtype, buffer.name)
    kept = [values.get(x, x) if isinstance(x, s.Array) else x for x in params if id(x) not in fixed]
    return kept, stmt_functor.substitute(body, values)


def build_kernel(
    params: Iterable[Any],
    body: Any,
    attrs: Mapping[str, object] | None,
    like: BaseFunc | None = None,
    values: Mapping[Any, Any] | None = None,
) -> BaseFunc:
    """It takes its name, its attributes and its callees from `like`."""
    listed = as_list(params, "params")
    statements = [body] if isinstance(body, s.Statement) else as_list(body, "the body")
    for param in listed:
        if not isinstance(param, s.Array | PrimExpr):
            raise located_error(f"a parameter is a buffer or a scalar, not a {kind_of(param)}")
    for statement in statements:
        as_instance(statement, s.Statement, "a statement")
    if values is not None:
        listed, statements = _specialized(listed, statements, as_mapping(values, "param_map"))
    attributes = {stored_key(k): x for k, x in as_attribute(attrs or {}, "attrs").items()}
    name, writer = "main", ModuleWriter()
    if like:
        source, name = like._contents, like.name
        writer = ModuleWriter(source.derive(native.extract(source.module, name, source.context)))
        writer.builder.erase(name)
        kept = like._operation.attributes.keys() - _OWN_ATTRIBUTES - {"relax.operator"}
        attributes = {key: like._operation.attributes[key] for key in kept}
    converted = BlockConverter("tir.is_scheduled" in attributes).convert(statements)
    parameters = [s.Parameter(x, is_symbol=getattr(x, "is_size", False)) for x in listed]
    for unbound in lower_kernel(
        writer, name, s.Kernel(parameters, converted, attributes=attributes)
    ):
        raise located_error(f"no parameter determines the symbol '{unbound.name}'")
    writer.builder.set_private(name, bool(like and like.is_private))
    return functions_of(writer.snapshot())[name]
