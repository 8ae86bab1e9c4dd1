"""`relax.frontend.nn` has TVM's meanings, and `relax_mlir.nn` its own."""

import inspect

import numpy as np
import pytest
import torch
from torch.nn import functional

from building import assert_same, normal
from relax_mlir import nn as own
from relax_mlir.relax.frontend import nn
from relax_mlir.relax.frontend.nn import op, spec

_CONV = {"bias": None, "stride": 1, "padding": 0, "dilation": 1, "groups": 1}
#: Every default of these operators in TVM 0.18, but for that of `name`.
DEFAULTS = {
    "argsort": {"axis": -1, "descending": False, "dtype": "int32"},
    "chunk": {"dim": 0},
    "conv1d": _CONV,
    "conv1d_transpose": {"bias": None, "stride": 1, "padding": 0, "output_padding": 0} | _CONV,
    "conv2d": _CONV | {"data_layout": "NCHW"},
    "conv3d": _CONV | {"data_layout": "NCDHW"},
    "empty": {"dtype": "float32"},
    "full": {"dtype": "float32"},
    "gelu": {"approximate": None},
    "group_norm": {"eps": 1e-5, "channel_axis": 1, "axes": None},
    "layer_norm": {"weight": None, "bias": None, "eps": 1e-5},
    "matmul": {"out_dtype": None},
    "ones": {"dtype": "float32"},
    "pad": {"mode": "constant", "value": 0},
    "permute_dims": {"axes": None},
    "repeat": {"axis": None},
    "rms_norm": {"epsilon": 1e-5},
    "scaled_dot_product_attention": {"attn_mask": None, "is_causal": False, "scale": None},
    "softmax": {"axis": -1},
    "sort": {"axis": -1, "descending": False},
    "split": {"axis": 0},
    "squeeze": {"axis": -1},
    "sum": {"axis": None, "keepdims": False},
    "take": {"axis": None},
    "topk": {"k": 1, "axis": -1, "ret_type": "both", "largest": True, "dtype": "int32"},
    "triu": {"diagonal": 0},
    "zeros": {"dtype": "float32"},
}


def run(function, *arrays):
    class Model(nn.Module):
        def forward(self, a, b):
            return function(*(a, b)[: len(arrays)])

    a, b = arrays[0], arrays[-1]
    inputs = {"a": spec.Tensor(a.shape, a.dtype.name), "b": spec.Tensor(b.shape, b.dtype.name)}
    return Model().jit({"forward": inputs})(a, b)


@pytest.mark.parametrize("name", DEFAULTS)
def test_defaults_and_their_order(name):
    *parameters, last = inspect.signature(getattr(op, name)).parameters.values()
    found = [(p.name, p.default) for p in parameters[-len(DEFAULTS[name]) :]]
    assert found == list(DEFAULTS[name].items()) and last.name == "name"


@pytest.mark.parametrize(("ops", "diagonal"), [(op, 0), (own.op, 3)])
def test_the_causal_mask(ops, diagonal):
    q, k = normal(1, 2, 3, 8), normal(1, 5, 3, 8, seed=1)
    actual = run(lambda q, k: ops.scaled_dot_product_attention(q, k, k, is_causal=True), q, k)
    q, k = (torch.from_numpy(x).transpose(1, 2) for x in (q, k))
    mask = torch.ones(2, 5, dtype=torch.bool).tril(diagonal)
    assert_same(actual, functional.scaled_dot_product_attention(q, k, k, mask).transpose(1, 2))


def test_where_the_two_differ():
    x = normal(1, 3, 1)
    theirs = run(lambda x: (op.squeeze(x), op.full([2], 1), nn.Tensor.from_const(np.ones(2))), x)
    assert_same(theirs, [x[..., 0], np.ones(2, "float32"), np.ones(2, "float32")])
    ours = run(lambda x: (own.op.squeeze(x), own.Tensor.from_const(np.ones(2))), x)
    assert_same(ours, [x[0, :, 0], np.ones(2)])


def test_tvms_arguments():
    def forward(x):
        assert isinstance(x + x, nn.Tensor)
        return (
            op.reshape(x, [0, -1], "flat"),
            x.reshape(0, 0, -1),
            op.concat([x, x], dim=1),
            op.triu(x, diagonal=1),
            op.where(op.relu(x=x), x, op.add(a=x, b=x)),
            nn.permute(x, [2, 0, 1]),
            op.cumsum(x),
        )

    x = normal(2, 3, 4)
    expected = [x.reshape(2, 12), x, np.concatenate([x, x], 1), np.triu(x, 1)]
    assert_same(
        run(forward, x), [*expected, np.where(x > 0, x, x + x), x.transpose(2, 0, 1), x.cumsum()]
    )


def test_layers_with_tvms_options():
    conv, norm = nn.Conv2D(4, 6, 3, data_layout="NHWC"), nn.GroupNorm(2, 6, affine=False)
    linear = nn.Linear(6, 2, dtype="float16", out_dtype="float32")
    for parameter in (*conv.parameters(), *linear.parameters()):
        parameter.data = normal(*parameter.shape)
    x, half = normal(1, 5, 5, 4), normal(3, 6, dtype="float16")
    actual = run(lambda x, half: (norm(conv(x), 3, [1, 2]), linear(half)), x, half)
    image = functional.conv2d(
        *map(torch.tensor, (x.transpose(0, 3, 1, 2), conv.weight.data, conv.bias.data))
    )
    product = half.astype("f") @ linear.weight.data.astype("f").T + linear.bias.data
    assert_same(actual, [functional.group_norm(image, 2).permute(0, 2, 3, 1), product], 1e-4)
