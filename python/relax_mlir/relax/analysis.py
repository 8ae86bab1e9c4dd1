"""Questions about modules."""

import itertools
from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from _relax_mlir import native

from ..errors import Error
from ..ir import prim_expr
from ..ir.arguments import as_instance
from ..ir.function import BaseFunc, Function
from ..ir.global_var import GlobalVar
from ..ir.module import IRModule, as_module
from ..ir.sizes import decide
from ..ir.struct_info import (
    FuncStructInfo,
    ObjectStructInfo,
    StructInfo,
    TupleStructInfo,
    as_struct_info,
    join,
    result_of_call,
)
from ..ir.writer import ModuleWriter
from ..transform import run_pipeline
from .calls import Call
from .control_flow import Loop, SeqExpr, VarBinding
from .expr import Expr, Var
from .expr_functor import post_order_visit
from .views import nodes_of, variables_of

__all__ = [
    "BaseCheckResult", "all_global_vars", "all_vars", "bound_vars", "computable_at_compile_time",
    "contains_impure_call", "count_ops", "definable_tir_vars_in_struct_info",
    "defined_symbolic_vars", "derive_call_ret_struct_info", "detect_recursion",
    "erase_to_well_defined", "free_symbolic_vars", "free_vars", "get_var2val", "name_to_binding",
    "post_order_visit", "remove_all_unused", "struct_info_base_check", "struct_info_lca",
    "tir_vars_in_struct_info", "udchain", "well_formed",
]  # fmt: skip


def well_formed(obj: IRModule | BaseFunc, check_struct_info: bool = True) -> bool:
    """Whether it passes the verifier, as every module does that this package hands out."""
    owner = obj if isinstance(obj, BaseFunc) else as_module(obj)
    try:
        native.verify(owner._contents.module)
    except Error:
        return False
    return True


def remove_all_unused(func: BaseFunc) -> BaseFunc:
    """The function without the bindings that nothing uses and that have no effect."""
    public = IRModule().with_function(as_instance(func, BaseFunc, "func").name, func)
    writer = ModuleWriter(public._contents)
    writer.builder.set_private(func.name, False)
    cleaned = run_pipeline(IRModule._of(writer.snapshot()), "relax-dead-code-elimination")
    writer = ModuleWriter(cleaned._contents)
    writer.builder.set_private(func.name, func.is_private)
    return IRModule._of(writer.snapshot())[func.name]


def count_ops(obj: IRModule | BaseFunc) -> dict[str, int]:
    """How many ops of each name, such as "relax.to_vdevice", a module or one function holds.

    A composite counts under its own name too, and so do its parts.
    """
    if isinstance(obj, BaseFunc):
        return native.count_ops(obj._contents.module, obj.name)
    return native.count_ops(as_module(obj)._module, None)


def _body(expr: Function | Expr) -> Expr:
    body: Expr = expr.body if isinstance(expr, Function) else as_instance(expr, Expr, "it")
    return body


def _bindings(expr: Function | Expr) -> list[VarBinding]:
    sequences = (node for node in nodes_of(_body(expr)) if isinstance(node, SeqExpr))
    return [x for sequence in sequences for block in sequence.blocks for x in block.bindings]


def bound_vars(expr: Function | Expr) -> list[Var]:
    """Parameters, of loops too, and the variables of bindings."""
    owners = [x for x in (expr, *nodes_of(_body(expr))) if isinstance(x, Function | Loop)]
    return [*(x for owner in owners for x in owner.params), *(x.var for x in _bindings(expr))]


def free_vars(expr: Function | Expr) -> list[Var]:
    bound = set(bound_vars(expr))
    return [var for var in variables_of(_body(expr)) if var not in bound]


def all_vars(expr: Function | Expr) -> list[Var]:
    return bound_vars(expr) + free_vars(expr)


def all_global_vars(expr: Function | Expr) -> list[GlobalVar]:
    return list(dict.fromkeys(x for x in nodes_of(_body(expr)) if isinstance(x, GlobalVar)))


def get_var2val(func: Function) -> dict[Var, Expr]:
    return {binding.var: binding.value for binding in _bindings(func)}


def name_to_binding(func: Function) -> dict[str, list[VarBinding]]:
    found: dict[str, list[VarBinding]] = {}
    for binding in _bindings(func):
        found.setdefault(binding.var.name_hint, []).append(binding)
    return found


def udchain(dfb: Any) -> dict[Var, list[Var]]:
    """For each variable of a block, those whose bindings in it use that."""
    users: dict[Var, list[Var]] = {}
    for binding in dfb.bindings:
        for var in variables_of(binding.value):
            users.setdefault(var, []).append(binding.var)
        users.setdefault(binding.var, [])
    return users


def contains_impure_call(expr: Function | Expr, own_name: object = None) -> bool:
    """Whether something in it has an effect. Calls of the function `own_name` do not count."""

    def is_impure(call: Call) -> bool:
        if isinstance(call.op, GlobalVar):
            return call.op != own_name and not call.op.struct_info.purity
        name = getattr(call.op, "name", "relax.call_packed")
        is_pure = getattr(call.attrs, "pure", False)
        return name in _IMPURE or (name == "relax.invoke" and not is_pure)

    return any(is_impure(node) for node in nodes_of(_body(expr)) if isinstance(node, Call))


_IMPURE = ("relax.print", "relax.assert_op", "relax.call_packed", "relax.invoke_closure")


def computable_at_compile_time(func: Function) -> list[Var]:
    """The weights, which are the parameters from `num_input` on, and what needs only those."""
    known = dict.fromkeys(func.params[func.attrs.get("num_input", len(func.params)) :])
    symbols = {x for var in known for x in definable_tir_vars_in_struct_info(var.struct_info)}
    for binding in (x for block in func.body.blocks for x in block.bindings):
        is_ready = known.keys() >= set(free_vars(binding.value))
        if is_ready and symbols >= set(tir_vars_in_struct_info(binding.var.struct_info)):
            known |= {} if contains_impure_call(binding.value) else {binding.var: None}
    return list(known)


def detect_recursion(mod: IRModule) -> list[list[GlobalVar]]:
    """The groups of functions that call each other, or themselves."""
    functions = {name: f for name, f in as_module(mod).functions.items() if isinstance(f, Function)}
    callees = {name: {x.name_hint for x in all_global_vars(f)} for name, f in functions.items()}
    reached = {name: set(direct) for name, direct in callees.items()}
    for found in reached.values():
        pending = list(found)
        while pending:
            new = callees.get(pending.pop(), set()) - found
            found |= new
            pending += new
    groups = (
        tuple(x for x in functions if x in found and name in reached[x])
        for name, found in reached.items()
    )
    return [list(map(mod.get_global_var, group)) for group in dict.fromkeys(groups) if group]


def _sizes(info: StructInfo) -> list[Any]:
    if isinstance(info, FuncStructInfo):
        return [size for part in (*info.params, info.ret) for size in _sizes(part)]
    return list(as_struct_info(info).sizes())


def tir_vars_in_struct_info(sinfo: StructInfo) -> list[prim_expr.Var]:
    return prim_expr.variables_in(*_sizes(sinfo))


def definable_tir_vars_in_struct_info(sinfo: StructInfo) -> list[prim_expr.Var]:
    """The symbols that are a whole size."""
    return prim_expr.variables_in(*(x for x in _sizes(sinfo) if isinstance(x, prim_expr.Var)))


def defined_symbolic_vars(func: Function) -> list[prim_expr.Var]:
    return prim_expr.variables_in(*(x for var in bound_vars(func) for x in var.struct_info.sizes()))


def free_symbolic_vars(func: Function) -> list[prim_expr.Var]:
    """None: a function binds every symbol that it names."""
    as_instance(func, Function, "the function")
    return []


def struct_info_lca(lhs: StructInfo, rhs: StructInfo) -> StructInfo:
    """The most that holds of the values of both."""
    return join(as_struct_info(lhs), as_struct_info(rhs))


def erase_to_well_defined(
    sinfo: StructInfo, shape_var_map: Mapping[Any, Any] | None = None, var_map: object = None
) -> StructInfo:
    """With the symbols in the map replaced. A size that names another becomes unknown."""
    values = dict(shape_var_map or {})
    return as_struct_info(sinfo).map_sizes(
        lambda size: (
            prim_expr.substitute(size, values)
            if values.keys() >= {*prim_expr.variables_in(size)}
            else None
        )
    )


def derive_call_ret_struct_info(
    func_sinfo: FuncStructInfo, call: Call, ctx: object = None
) -> StructInfo:
    infos = [argument.struct_info for argument in call.args]
    loose = TupleStructInfo(func_sinfo.params).map_sizes(
        lambda x: x if isinstance(x, int) else None
    )
    if struct_info_base_check(loose, TupleStructInfo(infos)) == BaseCheckResult.FAIL_L0:
        raise Error(f"the arguments {infos} do not fit the parameters {func_sinfo.params}")
    return result_of_call(func_sinfo, infos)


class BaseCheckResult(IntEnum):
    """No value fits; some may, by their kind, dtype or rank; some may, by their sizes; all do."""

    FAIL_L0, FAIL_L1, FAIL_L2, PASS = range(4)


def struct_info_base_check(base: StructInfo, derived: StructInfo) -> BaseCheckResult:
    """How far the values that `derived` describes are ones that `base` does."""
    never, by_kind, by_size, always = BaseCheckResult
    if isinstance(base, ObjectStructInfo) or isinstance(derived, ObjectStructInfo):
        return always if isinstance(base, ObjectStructInfo) else by_kind
    if type(base) is not type(derived):
        return never
    if isinstance(base, FuncStructInfo):
        return always if base.is_base_of(derived) else never
    if isinstance(base, TupleStructInfo) and isinstance(derived, TupleStructInfo):
        results = map(struct_info_base_check, base.fields, derived.fields)
        return min(results, default=always) if len(base.fields) == len(derived.fields) else never
    found = [always]
    for key, unknown in (("dtype", ""), ("ndim", -1), ("vdevice", None)):
        wanted, given = (getattr(info, key, unknown) for info in (base, derived))
        found += [] if wanted in (unknown, given) else [by_kind if given == unknown else never]
    for wanted, given in itertools.zip_longest(base.sizes(), derived.sizes()):
        if wanted is not None:
            is_equal = None if given is None else decide(wanted, given)
            found.append({True: always, None: by_size, False: never}[is_equal])
    return min(found)
