"""Steps with regions, calls and effects."""

from typing import Any

from ... import relax
from ...relax import Expr, Var, op
from ...relax.expr import operator
from ...runtime import register_func
from .draft import Draft, Step, Tensor

register_func("relax.testing.log", lambda *values: None, override=True)
register_func("relax.testing.halve", lambda x: x / 2, override=True)
register_func("relax.testing.copy", lambda x, y: y.__setitem__(..., x), override=True)


def _condition(d: Draft, x: Tensor) -> Any:
    return d.chance(0.5) if d.chance(0.2) else op.sum(d.exact(x).var) > 0


def _unknown(x: Tensor) -> relax.TensorStructInfo:
    return relax.TensorStructInfo([None] * len(x.shape), "float32")


def _dataflow(d: Draft, x: Tensor) -> None:
    with d.builder.dataflow(), d.region(dataflow=True):
        d.grow(3)
        outputs = [Tensor(d.builder.emit_output(t.var), t.is_exact) for t in d.tensors[-2:]]
    d.tensors += outputs


def _branch(d: Draft, x: Tensor) -> None:
    changes_shape = d.chance(0.3)

    def body() -> Expr:
        with d.region():
            d.grow(2)
            y = d.like(x).var
            return op.concat([y, y]) if changes_shape and d.chance(0.5) else y

    d.add(relax.If(_condition(d, x), body, body), x.is_exact)


def _loop(d: Draft, x: Tensor) -> None:
    grows, rounds = d.chance(0.3), d.choose.randrange(3)
    carried = [None, *x.shape[1:]] if grows else x.shape

    def body(y: Var, count: Var) -> tuple[Expr, list[Expr]]:
        with d.region():
            own = d.add(y, x.is_exact)
            d.grow(2)
            new = d.add_bounded(d.like(own).var + own.var, x.is_exact).var
            return count + 1 < rounds, [op.concat([new, x.var]) if grows else new, count + 1]

    infos = [relax.TensorStructInfo(carried, "float32"), relax.TensorStructInfo([], "int32")]
    d.add(d.builder.emit_loop(rounds > 0, [x.var, relax.const(0)], body, infos)[0], x.is_exact)


def _loop_with_invariants(d: Draft, x: Tensor) -> None:
    """It hands one value on unchanged, and computes from that alone."""

    def body(total: Var, same: Var, count: Var) -> tuple[Any, Any]:
        return count < 1, [op.mod(total + op.abs(same), 5.0), same, count + 1]

    inits = [d.exact(x).var] * 2
    d.add(d.builder.emit_loop(relax.const(d.chance(0.8)), [*inits, relax.const(0)], body)[0], True)


def _parameter(d: Draft, x: Tensor) -> Tensor:
    """One that takes `x`, over symbols of its own."""
    sizes = [s if isinstance(s, int) and d.chance(0.5) else d.symbols(1)[0] for s in x.shape]
    return Tensor(Var(d.fresh("p"), relax.TensorStructInfo(sizes, "float32")), x.is_exact)


def _call(d: Draft, x: Tensor) -> None:
    x = d.exact(x)
    parameter = _parameter(d, x)
    with d.builder.function(d.fresh("helper"), [parameter.var], private=True) as callee:
        with d.region(parameter, sees_outside=False):
            d.grow(3)
            result = d.tensors[-1]
            d.builder.emit_func_output(result.var)
    for _ in range(d.choose.randrange(3)):
        d.add(callee(d.sibling(x).var), result.is_exact)


def _closure(d: Draft, x: Tensor) -> None:
    x = d.exact(x)
    first = _parameter(d, x)
    second = Tensor(Var(d.fresh("c"), first.var.struct_info), True)
    with d.builder.function(d.fresh("local"), [first.var, second.var], private=True) as callee:
        with d.region(second, first, sees_outside=False):
            d.grow(2)
            d.builder.emit_func_output(op.mod(d.like(first).var - second.var, 5.0))
    closure = d.emit(op.make_closure(callee, [d.sibling(x).var]))
    if d.chance(0.4):
        closure = d.builder.match_cast(closure, relax.ObjectStructInfo())
    d.add(
        op.invoke_closure(closure, [x.var], _unknown(x))
        if d.chance(0.3) or not callee.struct_info.purity
        else op.invoke_pure_closure(closure, [x.var], _unknown(x)),
        True,
    )


def _object(d: Draft, x: Tensor) -> None:
    """The value goes through types that say less of it."""
    vague = d.choose.choice(
        [
            relax.ObjectStructInfo(),
            relax.TensorStructInfo(x.shape, ""),
            relax.TensorStructInfo(None, ""),
        ]
    )
    hidden = d.builder.match_cast(x.var, vague)
    d.add(
        d.builder.match_cast(
            hidden, _unknown(x) if d.chance(0.3) else relax.TensorStructInfo(x.shape)
        ),
        x.is_exact,
    )


def _scalar_operand(d: Draft, x: Tensor) -> None:
    peak = op.max(op.concat([op.flatten(d.exact(x).var), op.zeros([1])]))
    d.add_bounded(x.var + operator("item", peak), x.is_exact)


def _recursion(d: Draft, x: Tensor) -> None:
    y, count = _parameter(d, x).var, Var("count", relax.TensorStructInfo([], "int32"))
    pure, names = not d.chance(0.5), [d.fresh("step") for _ in range(d.choose.randint(1, 2))]
    signature = relax.FuncStructInfo([y.struct_info, count.struct_info], y.struct_info, pure)
    functions = [d.builder.declare_function(name, signature) for name in names]
    for index, name in enumerate(names):
        with d.builder.function(name, [y, count], private=True):
            if not pure:
                d.emit(op.call_packed("relax.testing.log", count))
            deeper = functions[index - 1](op.negative(y), count - 1) + 1
            d.builder.emit_func_output(relax.If(count > 0, deeper, y))
    if not d.chance(0.2):
        d.add(functions[0](x.var, relax.const(2)), x.is_exact)


def _effect(d: Draft, x: Tensor) -> None:
    for _ in range(d.choose.randint(1, 2)):
        if d.chance(0.5):
            d.emit(op.print(x.var, op.shape_of(x.var), format="x = {}\t%s ü"))
        else:
            d.emit(op.call_packed("relax.testing.log", x.var, relax.PrimValue(x.shape[0])))


def _assertion(d: Draft, x: Tensor) -> None:
    bound = 1 if d.chance(0.1) else 1000
    d.emit(op.assert_op(op.logical_not(op.sum(d.exact(x).var) > bound), [x.var], "too much: {}"))


def _pure_foreign(d: Draft, x: Tensor) -> None:
    info = relax.TensorStructInfo(x.shape, "float32")
    if d.chance(0.5):
        d.add(op.call_dps_packed("relax.testing.copy", [x.var], info), x.is_exact)
    else:
        result = _unknown(x) if d.chance(0.3) else info
        d.add(op.call_pure_packed("relax.testing.halve", x.var, sinfo_args=result), False)


VALUE_STEPS: list[Step] = [_pure_foreign, _object, _scalar_operand]
OTHER_STEPS: list[Step] = [
    _dataflow,
    _branch,
    _loop,
    _loop_with_invariants,
    _call,
    _closure,
    _recursion,
    _effect,
    _assertion,
]
