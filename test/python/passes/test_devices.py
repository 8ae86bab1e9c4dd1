"""The rules of device inference, one by one."""

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, build, count, normal, symbols, tensor
from relax_mlir import IRModule, relax, te
from relax_mlir.relax import op, transform
from relax_mlir.relax.op import hint_on_device as hint

CPU, CUDA = rx.VDevice("cpu"), rx.VDevice("cuda", 0)
DEVICES = [CPU, CUDA]
[n] = symbols("n")
realize = transform.RealizeVDevice()


def vector(name, device=None):
    return tensor(name, [n], vdevice=device)


def program(params, body, **options):
    return build(
        [vector(p) if isinstance(p, str) else p for p in params], body, vdevices=DEVICES, **options
    )


def placement(mod, name="main"):
    """The devices of the parameters and of the result, and the number of copies."""
    info = mod[name].struct_info
    results = getattr(info.ret, "fields", [info.ret])
    assert count(mod, "relax.hint_on_device") == 0
    rx.assert_structural_equal(realize(mod), mod)
    return (
        [p.vdevice for p in info.params],
        [r.vdevice for r in results],
        count(mod, "relax.to_vdevice"),
    )


def test_a_hint_flows_both_ways():
    mod = program("xyz", lambda bb, x, y, z: (hint(x, CPU) + y) * z)
    assert placement(realize(mod)) == ([CPU] * 3, [CPU], 0)


def test_a_hint_on_a_placed_value_is_a_copy():
    def body(bb, x, y, z):
        b = bb.emit(hint(bb.emit(x + hint(y, CPU), "a"), CUDA))
        return (b + b) * hint(z, CUDA)

    mod = realize(program("xyz", body))
    assert placement(mod) == ([CPU, CPU, CUDA], [CUDA], 1)
    assert "relax.to_vdevice %a " in str(mod)


def test_a_result_places_what_feeds_it():
    result = relax.TupleStructInfo([relax.TensorStructInfo([n], vdevice=CUDA)] * 2)
    mod = program("xyzu", lambda bb, x, y, z, u: [x + y, op.exp(z)], ret_struct_info=result)
    assert placement(realize(mod)) == ([CUDA, CUDA, CUDA, None], [CUDA, CUDA], 0)


def test_modules_that_share_a_function_are_left_alone():
    first = program("xy", lambda bb, x, y: hint(x, CUDA) + y)
    second = IRModule().with_function("main", first["main"])
    before = str(first), str(second)
    rx.assert_structural_equal(realize(first), realize(first))
    assert (str(first), str(second)) == before
    assert second["main"].struct_info.params[0].vdevice is None


@pytest.mark.parametrize(
    ("value", "kind"), [(np.float32(2), "constant"), (normal(5000, 1), "weight")]
)
def test_a_constant_is_duplicated(value, kind):
    def body(bb, x, y):
        with bb.dataflow():
            shared = bb.emit_output(relax.const(value))
        return [x + shared, y + shared, x * shared]

    mod = realize(program([vector("x", CPU), vector("y", CUDA)], body))
    assert placement(mod) == ([CPU, CUDA], [CPU, CUDA, CPU], 0)
    assert count(transform.DeadCodeElimination()(mod), f"relax.{kind}") == 2


def lines_named(error):
    with open(__file__) as file:
        source = file.read().splitlines()
    places = [line.split(":")[1] for line in str(error.value).splitlines() if __file__ in line]
    return "\n".join(source[int(number) - 1] for number in places)


def test_a_conflict_shows_both_annotations():
    x = relax.Var("x", relax.TensorStructInfo([n], vdevice=CPU))
    y = relax.Var("y", relax.TensorStructInfo([n], vdevice=CUDA))
    mod = program([x, y], lambda bb, x, y: x + y)
    with pytest.raises(rx.Error, match="(?s)device conflict.*says cpu:0.*says cuda:0") as error:
        realize(mod)
    assert all(part in lines_named(error) for part in ("vdevice=CPU", "vdevice=CUDA", "x + y"))


def test_the_first_hint_places_the_input():
    mod = program("x", lambda bb, x: [hint(x, CUDA), hint(x, CPU)])
    assert placement(realize(mod)) == ([CUDA], [CUDA, CPU], 1)


def test_a_conflict_shows_both_uses():
    def body(bb, p, x, y, wrap=lambda p: p):
        on_cpu = bb.emit(p + x)
        return [on_cpu, wrap(p) * y]

    params = ["p", vector("x", CPU), vector("y", CUDA)]
    with pytest.raises(rx.Error, match="device conflict") as error:
        realize(program(params, body))
    assert all(use in lines_named(error) for use in ("p + x", "wrap(p) * y"))
    hinted = program(params, lambda *args: body(*args, wrap=lambda p: hint(p, CUDA)))
    assert placement(realize(hinted)) == ([CPU, CPU, CUDA], [CPU, CUDA], 1)


def test_devices_flow_through_every_kind_of_op():
    def body(bb, x, y, z, flag):
        a = bb.emit_te(lambda t: te.compute(t.shape, lambda i: t[i] * 2.0), x)
        b = bb.emit_if(flag, lambda: a, lambda: bb.emit(relax.Tuple([z, y]))[1])
        c = bb.emit_loop(flag, b, lambda v: (relax.const(False), v + v))
        return hint(bb.match_cast(c, relax.TensorStructInfo(ndim=1)), CUDA) + op.ones(
            op.shape_of(z)
        )

    mod = program([*"xyz", tensor("flag", [], "bool")], body)
    assert placement(realize(mod)) == ([CUDA, CUDA, None, None], [CUDA], 0)


def test_a_recursive_private_function_is_duplicated():
    cpus = [rx.VDevice("cpu", 0), rx.VDevice("cpu", 1)]
    bb, a = relax.BlockBuilder(vdevices=cpus), vector("a")
    with bb.function("shrink", [a], ret_struct_info=a.struct_info, private=True) as shrink:
        bb.emit_func_output(bb.emit_if(op.max(a) > 1.0, lambda: shrink(a / 2.0), lambda: a))
    x, y = vector("x", cpus[0]), vector("y")
    with bb.function("main", [x, y]):
        bb.emit_func_output([shrink(x), hint(shrink(y), cpus[1]), shrink(x + x)])
    mod = realize(bb.get())
    assert placement(mod) == (cpus, [*cpus, cpus[0]], 0)
    assert [placement(mod, name)[0] for name in ("shrink", "shrink_1")] == [[cpu] for cpu in cpus]
    assert [r.item() for r in rx.compile(mod)(np.float32([3]), np.float32([5]))] == [
        0.75,
        0.625,
        0.75,
    ]


def test_calls_that_double_at_each_level_take_linear_time():
    bb, callee = relax.BlockBuilder(vdevices=DEVICES), lambda a: hint(a, CUDA)
    for level in range(60):
        a = vector("a")
        with bb.function(f"level{level}" if level < 59 else "main", [a], private=level < 59) as f:
            bb.emit_func_output(callee(callee(a)))
        callee = f
    mod = realize(bb.get())
    assert (placement(mod), len(mod.functions)) == (([CUDA], [CUDA], 0), 60)


def test_a_remark_leads_back_to_the_hint():
    remarks = []
    mod = program("xy", lambda bb, x, y: op.exp(hint(x, CUDA)) + y)
    transform.RealizeVDevice(explain=True)(mod, remarks=remarks)
    [about_y] = [remark for remark in remarks if "'y' is on cuda:0" in remark]
    steps = [line.split("note: ")[1] for line in about_y.splitlines() if "note: " in line]
    assert steps == [
        "cuda:0 comes through this add",
        "cuda:0 comes through this exp",
        "this hint puts its result on cuda:0",
    ]


def test_only_cpus_compile():
    mod = program("x", lambda bb, x: hint(op.exp(hint(x, CPU)), CUDA) + 1.0)
    with pytest.raises(rx.Error, match="cuda"):
        rx.compile(mod)
    run = rx.compile(transform.UpdateVDevice(rx.VDevice("cpu", 1), 1)(mod))
    assert_close(run(normal(4)), np.exp(normal(4)) + 1)
    assert run.last_call.device_copies == 1


def test_a_value_that_two_devices_share_survives_bufferizing():
    def body(bb, x, y):
        shared = bb.emit(op.negative(relax.const(2.0)))
        return [hint(x, CPU) + shared, hint(y, CUDA) + shared]

    lowered = rx.run_pipeline(program(["x", "y"], body), "relax-legalize-ops,relax-bufferize")
    assert count(realize(lowered), "relax.to_vdevice") == 0
