"""From an exported program to a module: its inputs, weights, ranges and mutations."""

from __future__ import annotations

import ast
import copy
import functools
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from ...errors import Error
from ...ir import IRModule, origin
from ...ir.arguments import as_instance, as_mapping
from ...ir.origin import located_error, originating_from
from ...ir.prim_expr import PrimExpr
from ...ir.sizes import decide
from ...relax import BlockBuilder, BufferStructInfo, Expr, PrimStructInfo, Tuple, Var
from ...relax.expr import as_expr
from ...relax.weight_inputs import keep_as_inputs
from ...transform import run_pipeline
from .call import Converter, name_of
from .decomposing import decompositions
from .examples import is_complex, strided_calls
from .expanding import Expander
from .functional import without_mutation
from .graph import Scope, has_loops, parameter_info, refuse_unsupported
from .pairs import pair_up
from .randomness import draws
from .state import State
from .strides import with_eager_strides
from .symbols import Symbols

_MUTATIONS = ("BUFFER_MUTATION", "PARAMETER_MUTATION", "USER_INPUT_MUTATION")
#: PyTorch traces as if sizes were at least this, and runs the program on smaller ones all the same.
_ASSUMED_LEAST = 2


class _SymbolicExtremes(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.func, ast.Name) or node.func.id not in ("min", "max"):
            return node
        function = ast.Attribute(ast.Name("torch"), f"sym_{node.func.id}")
        return functools.reduce(lambda a, b: ast.Call(function, [a, b], []), node.args)


def _with_symbolic_guards(program: ExportedProgram) -> ExportedProgram:
    """Tracing runs the guards' code, whose min and max would assume the example's winner."""
    program = copy.copy(program)
    program._guards_code = [
        ast.unparse(_SymbolicExtremes().visit(ast.parse(code))) for code in program._guards_code
    ]
    return program


def _with_eager_strides(program: ExportedProgram) -> ExportedProgram:
    """Results are row-major, so only `as_strided` can tell."""
    if not strided_calls(program.graph):
        return program
    program = copy.copy(program)
    program._graph_module = with_eager_strides(program.graph_module, "val")
    program._graph_signature = copy.deepcopy(program.graph_signature)
    outputs: Any = program.graph.output_node().args[0]
    for spec, output in zip(program.graph_signature.output_specs, outputs, strict=True):
        if isinstance(output, torch.fx.Node):
            spec.arg.name = output.name
    return program


def _decomposed(program: ExportedProgram, custom: Mapping[str, Converter]) -> ExportedProgram:
    """Without mutation, and in operators that have converters as far as PyTorch knows a way."""
    expander = Expander(custom)
    if functional := without_mutation(program, expander):
        return functional
    table = decompositions(torch.export.default_decompositions().materialize(), custom)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = program.run_decompositions(table)
    expander.expand(program.graph_module)
    return program


def _with_real_boundary(program: ExportedProgram, allows_pairs: bool) -> None:
    specs = zip(program.graph.nodes, program.graph_signature.input_specs, strict=False)
    given = [node for node, spec in specs if spec.kind == InputKind.USER_INPUT]
    ends = [*given, *program.graph.output_node().all_input_nodes]
    if not allows_pairs and (node := next(filter(is_complex, ends), None)):
        raise Error(
            f"'{node.name}' is complex, but an executable takes and gives only real tensors; "
            "with complex_as_pairs=True it has a last axis for the two parts"
        )
    pair_up(program.graph)


def _check_ranges(scope: Scope, program: ExportedProgram) -> None:
    for expr, bounds in program.range_constraints.items():
        if isinstance(size := scope.symbols.as_formula(expr), PrimExpr):
            s = scope.steps("the program was exported for a range of sizes")
            if bounds.lower > _ASSUMED_LEAST:
                s.check(
                    int(bounds.lower), size, f"{size} must be at least {bounds.lower}", at_most=True
                )
            if bounds.upper.is_Integer and bounds.upper < 2**62:
                s.check(
                    size, int(bounds.upper), f"{size} must be at most {bounds.upper}", at_most=True
                )


def _guards(program: ExportedProgram) -> list[Any]:
    """What the trace assumed of the sizes, beyond their ranges."""
    examples = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    mode = torch._guards.detect_fake_mode(examples)
    if mode is None or (sizes := mode.shape_env) is None:
        return []
    if program._guards_code:
        # A loaded program has them only as code, and running that records them again.
        specs = zip(examples, program.graph_signature.input_specs, strict=True)
        check = getattr(program.module(), "_guards_fn", lambda *_: None)
        check(*(example for example, spec in specs if spec.kind == InputKind.USER_INPUT))
    assumed = dict.fromkeys(sizes.replace(guard.expr) for guard in sizes.guards)
    # Some only say that a size does not overflow.
    guards = [each for each in assumed if all(abs(n) < 2**62 for n in each.atoms(sympy.Integer))]
    # Loading and decomposing add inequalities where they choose a copy over a view.
    has_own = any("!=" in code for code in program._guards_code)
    return [guard for guard in guards if has_own or getattr(guard, "rel_op", None) != "!="]


def _only_excludes_one(guard: Any, large: Symbols) -> bool:
    """Whether it holds for all the sizes that `large` gives, or says that a size is not 1."""
    if getattr(guard, "rel_op", None) == "!=":
        equality = large.as_relation(guard.negated)
        return guard.rhs == 1 or (equality is not None and decide(*equality[:2]) is False)
    relation = large.as_relation(guard)
    return relation is not None and bool(decide(*relation[:2], at_most=relation[2]))


def _check_guards(scope: Scope, guards: list[Any]) -> None:
    """As with the ranges, what only tells sizes of 1 from larger ones is not held against them."""
    s, symbols = scope.steps("the program was exported for some sizes only"), scope.symbols
    large = Symbols()
    large.values.update({name: size + _ASSUMED_LEAST for name, size in symbols.values.items()})
    for guard in filter(symbols.knows, guards):
        if not _only_excludes_one(guard, large):
            symbols.require(s, guard, f"'{symbols.describe(guard)}' must hold")


def as_result(value: Any) -> Expr:
    return Tuple([]) if value is None else as_expr(value, "an output")


def from_exported_program(
    exported_program: ExportedProgram,
    *,
    custom_convert_map: Mapping[Any, Converter] | None = None,
    keep_params_as_input: bool = False,
    unwrap_unit_return_tuple: bool = True,
    complex_as_pairs: bool = False,
) -> IRModule:
    """Imports what `torch.export.export` gives, as the function `main`.

    Its parameters are the program's flattened inputs, then the buffers that it mutates. Whatever
    is mutated is an `inout` buffer. The other parameters, buffers and constants become weights.

    With `keep_params_as_input`, `main` takes the model's parameters last: see `detach_params`.
    Without `unwrap_unit_return_tuple`, a single result is in a tuple too.
    With `complex_as_pairs`, `main` takes and gives complex tensors as `view_as_real` has them.
    """
    as_instance(exported_program, ExportedProgram, "the program")
    custom = {
        key if isinstance(key, str) else name_of(key): converter
        for key, converter in as_mapping(custom_convert_map or {}, "custom_convert_map").items()
    }
    try:
        exported_program = _with_symbolic_guards(exported_program)
        program = _decomposed(_with_eager_strides(exported_program), custom)
        guards = _guards(exported_program)
    except Exception as error:
        raise Error(f"PyTorch cannot decompose the program: {error}") from error
    refuse_unsupported(program.graph_module, custom)
    _with_real_boundary(program, complex_as_pairs)
    signature, builder, symbols = program.graph_signature, BlockBuilder(), Symbols()
    returned: Any = program.graph.output_node().args[0]
    pairs = zip(signature.output_specs, returned, strict=True)
    mutated = {spec.target: node for spec, node in pairs if spec.kind.name in _MUTATIONS}
    nodes = program.graph.find_nodes(op="placeholder")
    examples = [node.meta.get("val") for node in nodes]
    names = [spec.target or spec.arg.name for spec in signature.input_specs]

    inputs: dict[int, Var] = {}
    for position, spec in sorted(
        enumerate(signature.input_specs), key=lambda p: p[1].target is not None
    ):
        name = names[position]
        with originating_from(origin.Node(name)):
            if spec.kind == InputKind.CUSTOM_OBJ:
                raise located_error("script objects are not supported")
            is_given = spec.kind == InputKind.USER_INPUT and not isinstance(
                spec.arg, ConstantArgument
            )
            if is_given or name in mutated:
                info: Any = parameter_info(examples[position], symbols, name)
                if name in mutated:
                    info = BufferStructInfo(info.sizes(), info.dtype, access="inout")
                inputs[position] = Var(name, info)

    with originating_from(origin.Node("main")), builder.function("main", inputs.values()):
        scope = Scope(builder, symbols, custom)
        _check_ranges(scope, program)
        _check_guards(scope, guards)
        values: dict[int, Any] = {}
        for position, var in inputs.items():
            info = var.struct_info
            values[position] = info.value if isinstance(info, PrimStructInfo) else var
            if isinstance(info, BufferStructInfo):
                state = State(scope, var, range(examples[position].ndim))
                state.follow(nodes[position], mutated[names[position]])
                values[position] = state.read()

        has_effects = mutated or custom or draws(program.graph)
        has_regions = has_loops(program.graph) or any(program.graph_module.children())
        is_straight = not has_effects and not has_regions
        with builder.dataflow() if is_straight else nullcontext():
            tensors: dict[str, Any] = {**program.state_dict, **program.constants}
            for position, spec in enumerate(signature.input_specs):
                if isinstance(spec.arg, ConstantArgument):
                    values[position] = spec.arg.value
                elif position not in values and nodes[position].users and spec.target:
                    with originating_from(origin.Node(names[position])):
                        values[position] = scope.weight(tensors[names[position]], names[position])
            outputs = scope.run(program.graph_module, [values.get(k) for k in range(len(names))])
            emit = builder.emit_output if is_straight else builder.emit
            outputs = [emit(as_result(value)) for value in outputs]

        results = []
        for spec, value in zip(signature.output_specs, outputs, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                results.append(value)
            elif spec.kind.name not in (*_MUTATIONS, "TOKEN"):
                raise located_error(f"an output of the kind {spec.kind.name} is not supported")
        is_bare = len(results) == 1 and unwrap_unit_return_tuple
        builder.emit_func_output(results[0] if is_bare else results)
    mod = run_pipeline(builder.get(), "relax-dead-code-elimination")
    return keep_as_inputs(mod, signature.parameters) if keep_params_as_input else mod
