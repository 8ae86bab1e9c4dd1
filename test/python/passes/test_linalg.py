"""`to_linalg`, judged by upstream's own tools."""

import numpy as np
import pytest
import torch

import relax_mlir as rx
import upstream
from building import assert_close, build, normal, tensor
from relax_mlir import relax, tir
from relax_mlir.frontend.torch import from_exported_program
from relax_mlir.relax import op

n = tir.Var("n")


def test_a_transformer_layer_of_any_length_gives_the_results_of_pytorch():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True).eval()
    length = {1: torch.export.Dim("length", max=64)}
    program = torch.export.export(layer, (torch.zeros(1, 3, 8),), dynamic_shapes=[length])
    module = rx.to_linalg(from_exported_program(program))
    assert "tensor<1x?x8xf32>" in str(module)
    run = upstream.load(module)
    for x in (normal(1, 2, 8), normal(1, 7, 8)):
        assert_close(run(x)[0], layer(torch.tensor(x)).detach().numpy())


def test_control_flow_tuples_and_sequential_kernels():
    weight = normal(2, 1, 3, 3)

    def body(bb, x, indices):
        doubled = bb.emit_loop(True, op.abs(x), lambda y: (op.sum(y) < 100.0, y + y))
        chosen = bb.emit_if(op.sum(x) > 0.0, lambda: x, lambda: -x)
        image = op.nn.conv2d(op.reshape(x, [1, 1, -1, 4]), relax.const(weight), padding=1)
        return doubled, (chosen, op.cumsum(x, 0)), op.take(x, indices, 0), op.argmax(x, 1), image

    run = upstream.load(rx.to_linalg(build([tensor("x", [n, 4]), tensor("i", [2], "int64")], body)))
    x = normal(5, 4)
    doubled = 2 * np.abs(x)
    while doubled.sum() < 200:
        doubled *= 2
    image = torch.conv2d(torch.tensor(x)[None, None], torch.tensor(weight), padding=1).numpy()
    expected = doubled, x * np.sign(x.sum()), x.cumsum(0), x[[4, 1]], x.argmax(1), image
    for pair in zip(run(x, np.array([4, 1])), expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize(
    ("body", "what"),
    [
        (lambda bb, x: op.call_pure_packed("f", x, sinfo_args=x.struct_info), "relax.call_packed"),
        (lambda bb, x: bb.match_cast(x, relax.ObjectStructInfo()), "relax.object"),
    ],
)
def test_what_it_cannot_express_is_named(body, what):
    with pytest.raises(rx.Error, match=f"(?s)test_linalg.py.*cannot express.*{what}"):
        rx.to_linalg(build([tensor("x", [n])], body))
