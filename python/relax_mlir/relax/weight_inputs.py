"""Weights as parameters of `main`, as TVM's importers can leave them."""

from collections.abc import Iterable
from typing import Any

from _relax_mlir import native

from .. import nd
from ..ir.function import Function
from ..ir.module import IRModule, as_module
from .expr import Constant, Var
from .views import describe, view_of, with_body

#: The attribute of `main` that names the function which gives those weights as a tuple.
_HOLDER = "params"


def keep_as_inputs(mod: IRModule, names: Iterable[str]) -> IRModule:
    """`main` takes these weights after its inputs. The module holds them until `detach_params`."""
    function, weights = mod["main"], mod._contents.table
    variables = {name: Var(name, weights[name].struct_info) for name in names if name in weights}
    bindings = describe(function)

    def describe_weights(block: native.Block) -> None:
        for op in block.operations():
            if (
                op.name == "relax.weight"
                and (name := native.decode(op.attributes["name"])) in variables
            ):
                bindings.describe_as(op.results[0], variables[name])
            for [inner] in op.regions:
                describe_weights(inner)

    describe_weights(function._operation.regions[0][0])
    params, body = view_of(function, bindings)
    taking = with_body(function, body, params=[*params, *variables.values()])
    holder = Function([], [Constant(weights[name], name) for name in variables])
    attributes = {"num_input": len(params), _HOLDER: "main_params"}
    return mod.with_function("main", taking.with_attrs(attributes)).with_function(
        "main_params", holder
    )


def detach_params(mod: IRModule) -> tuple[IRModule, dict[str, list[Any]]]:
    """The module without the weights that `keep_params_as_input` left, and those by function."""
    found = {}
    for name, function in as_module(mod).functions.items():
        if holder := function.attrs.get(_HOLDER):
            body = mod[holder].body
            values = body.blocks[-1].bindings[-1].value.args
            found[str(name)] = [nd.array(constant.data) for constant in values]
            mod = mod.with_function(name, function.without_attr(_HOLDER)).without_function(holder)
    return mod, found
