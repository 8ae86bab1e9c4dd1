"""The names that exist only because TVM has them, and what each stands for here.

A module asks `find` for a name that it lacks, so nothing here is loaded until a program uses it.
"""

import importlib

_OPERATIONS = "Add Sub Mul Div Mod FloorDiv FloorMod EQ NE LT LE GT GE"
#: By module, from TVM's name to "module:attribute", or to a module.
_NAMES = {
    "": {
        **{"get_global_func": "runtime:get_global_func", "DataType": "tvm_api:DataType"},
        **{"TVMError": "errors:Error", "lower": "tvm_api:lower"},
        "register_global_func": "runtime:register_func",
    },
    "ir": {
        **{"transform": "transform", "instrument": "instrument"},
        **{"save_json": "tvm_api:save_json", "load_json": "tvm_api:load_json"},
        **{"PrimType": "ir.struct_info:PrimStructInfo", "Array": "ir.struct_info:Items"},
    },
    "relax": {
        **{"extern": "relax.calls:ExternFunc", "Binding": "relax.control_flow:VarBinding"},
        **{"Executable": "runtime:Executable", "frontend": "relax.frontend"},
        "testing": "relax.testing",
    },
    "relax.transform": {
        **{
            "CallTIRRewrite": "relax.transform:LowerCallTIR",
            "PassContext": "transform:PassContext",
        },
        **dict.fromkeys(
            ["Normalize", "AttachGlobalSymbol", "RemovePurityChecking", "RewriteDataflowReshape"],
            "tvm_api:unneeded_pass",
        ),
    },
    "runtime": {
        **{"Module": "runtime:Executable", "load_module": "runtime:load", "ndarray": "nd"},
        **{"NDArray": "nd:NDArray", "Device": "ir:VDevice", "cpu": "nd:cpu", "device": "nd:device"},
        **{"ShapeTuple": "runtime.values:ShapeTuple", "DataType": "tvm_api:DataType"},
        **{
            "container": "runtime",
            "tensor": "nd:array",
            "Tensor": "nd:NDArray",
            "empty": "nd:empty",
        },
    },
    "script.tir": {
        **dict.fromkeys(["Var", "SizeVar"], "script.parsing.values:declare"),
        "power": "tir:pow",
        **{name: f"tir:{name}" for name in _OPERATIONS.split()},
        **{"indexdiv": "tir:floordiv", "indexmod": "tir:floormod"},
    },
    "tir": {
        **{"indexdiv": "tir:floordiv", "indexmod": "tir:floormod", "power": "tir:pow"},
        **{"Stmt": "tir.statements:Statement", "SeqStmt": "ir.struct_info:Items"},
        "PyStmtExprVisitor": "tir.stmt_functor:StmtExprVisitor",
        "PyStmtExprMutator": "tir.stmt_functor:StmtExprMutator",
        "decl_buffer": "tvm_api:decl_buffer",
    },
}


def find(module: str, name: str, otherwise: str = "") -> object:
    target = _NAMES[module.partition(".")[2]].get(name)
    if target is None:
        raise AttributeError(otherwise or f"module {module!r} has no attribute {name!r}")
    home, _, attribute = target.partition(":")
    found = importlib.import_module(f"{__package__}.{home}")
    return getattr(found, attribute) if attribute else found
