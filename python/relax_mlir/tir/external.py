"""Declaring a kernel that external code defines."""

from collections.abc import Mapping

from _relax_mlir import native

from ..ir.arguments import as_mapping, as_name, kind_of
from ..ir.function import PrimFunc, functions_of
from ..ir.origin import current_origin, located_error
from ..ir.struct_info import BufferStructInfo, PrimStructInfo
from ..ir.writer import ModuleWriter


def external_kernel(
    symbol: str, params: Mapping[str, BufferStructInfo | PrimStructInfo]
) -> PrimFunc:
    """A kernel without a body, which stands for the C function `symbol`.

    That takes a pointer for each buffer and a value for each scalar, then an `int64_t` for each
    symbol in the order in which they first appear. It returns 0, or a status that fails the call.
    """
    name, module = as_name(symbol, "a symbol"), ModuleWriter()
    types, origin, parameters = module.new_types(), current_origin(), []
    for key, info in as_mapping(params, "params").items():
        if not isinstance(info, BufferStructInfo | PrimStructInfo):
            raise located_error(f"'{key}' must be a buffer or a scalar, not {kind_of(info)}")
        access = info.access if isinstance(info, BufferStructInfo) else "read"
        label = as_name(key, "a parameter's name")
        parameters.append((label, types.write(info), access, module.location(origin, label)))
    module.builder.begin_kernel(name, parameters, module.location(origin))
    native.drop_body(module.module, name)
    module.symbols[name] = types.symbols.by_name
    kernel = functions_of(module.snapshot())[name]
    assert isinstance(kernel, PrimFunc)
    return kernel
