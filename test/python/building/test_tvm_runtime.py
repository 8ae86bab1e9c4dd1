"""What TVM's programs do around a compiled module, and with `nn`."""

import numpy as np
import pytest
import torch

import relax_mlir as rx
from building import assert_close, build, normal, tensor
from relax_mlir import relax, tir
from relax_mlir.relax import op
from relax_mlir.relax.frontend import detach_params, nn
from relax_mlir.relax.frontend.torch import from_exported_program
from relax_mlir.relax.testing import nn as layers
from relax_mlir.script import tir as T

X = normal(2, 4)
SPEC = {"forward": {"x": nn.spec.Tensor([2, 4], "float32")}}


def test_export_load_and_time(tmp_path):
    mod = build([tensor("x", [tir.Var("n"), 4])], lambda bb, x: (x + x, op.shape_of(x)))
    relax.build(mod, rx.target.Target("llvm", host="llvm")).export_library(tmp_path / "model.so")
    vm = relax.VirtualMachine(rx.runtime.load_module(tmp_path / "model.so"), rx.cpu())
    doubled, shape = vm["main"](rx.nd.array(X))
    assert_close(doubled.numpy(), 2 * X)
    assert shape == rx.runtime.ShapeTuple([2, 4])
    timing = vm.time_evaluator("main", rx.cpu(), number=2, repeat=3)(rx.nd.array(X))
    assert len(timing.results) == 3 and timing.min <= timing.median <= timing.max


def test_weights_are_kept_as_inputs_and_detached():
    layer = torch.nn.Linear(4, 3)
    program = torch.export.export(layer, (torch.tensor(X),))
    mod, params = detach_params(
        from_exported_program(program, keep_params_as_input=True, unwrap_unit_return_tuple=True)
    )
    assert not mod.params and len(mod["main"].params) == 3
    assert_close(rx.compile(mod)(X, *params["main"]), layer(torch.tensor(X)).detach().numpy())


@T.prim_func
def negate(a: T.Buffer((2, 4)), b: T.Buffer((2, 4))):
    for i, j in T.grid(2, 4):
        b[i, j] = -a[i, j]


def test_a_mutator_puts_in_a_kernel_and_a_registered_function():
    rx.register_func("test.square", lambda x, y: np.square(x, out=y), override=True)

    class Custom(nn.Module):
        def forward(self, x):
            like = nn.Tensor.placeholder(x.shape, x.dtype)
            return nn.tensor_ir_op(negate, "negate", [nn.extern("test.square", [x], like)], like)

    class Net(nn.Module):
        def __init__(self):
            self.layers = nn.ModuleList([nn.ReLU(), nn.SiLU()])

        def forward(self, x):
            return self.layers[1](self.layers[0](x))

    class Swap(nn.Mutator):
        def visit_module(self, name, node):
            return Custom() if name == "net.layers.1" else self.visit(name, node)

    assert_close(Swap().visit("net", Net()).jit(SPEC)["forward"](X), -(np.maximum(X, 0) ** 2))


def test_an_effect_is_carried_from_call_to_call():
    seen = []
    rx.register_func("test.note", lambda place, x: seen.append(x.sum()), override=True)

    class Total(nn.Effect):
        def emit_init(self, name_hint, builder):
            return [builder.emit(op.zeros([2, 4]))]

        def create(self, name_hint):
            return [tensor(name_hint, [2, 4])]

        def set_state(self, state_vars):
            [self.value] = state_vars

        def finalize(self):
            return [self.value]

    class Net(nn.Module):
        def __init__(self):
            self.total = Total()

        def forward(self, x):
            nn.op.debug_func("test.note", x)
            result = nn.wrap_nested(self.total.value + x._expr, "total")
            self.total.value = result._expr
            return result

    forward = Net().jit(SPEC, debug=True, out_format="numpy")["forward"]
    assert_close(np.stack([forward(X), forward(X)]), [X, 2 * X])
    assert seen == [X.sum()] * 2
    with pytest.raises(rx.Error, match="debug=True"):
        Net().export_tvm(SPEC)


def test_the_layers_of_the_course():
    bb, model = relax.BlockBuilder(), layers.Sequential(layers.Linear(4, 3), layers.ReLU())
    with bb.function("main"):
        data = layers.Placeholder([2, 4])
        bb.emit_func_output(model(data), [data, *model.parameters()])
    assert [x.shape for x in layers.init_params(bb.get())] == [(4, 3), (3,)]
    expected = np.maximum(X @ normal(4, 3) + normal(3), 0)
    assert_close(rx.compile(bb.get())(X, normal(4, 3), normal(3)), expected)
