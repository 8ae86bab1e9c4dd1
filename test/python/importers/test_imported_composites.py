"""An imported operator is the composite that a call makes, and a spelled-out one is raised."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
import torch
from torch.nn import functional as F

import relax_mlir as rx
from building import assert_same, count, normal
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.frontend.torch import from_exported_program

IMAGE, HEADS = {"x": [1, 4, 6, 6]}, {"x": [2, 4, 5, 8], "k": [2, 2, 5, 8]}
VECTORS = IMAGE | {"w": [4]}


@pytest.mark.parametrize(
    ("name", "shapes", "body"),
    [
        ("relax.nn.attention", HEADS, "y = Attention<is_causal = 1, softcap = 2.0>(x, k, k)"),
        ("relax.nn.attention_bias", HEADS | {"m": [5, 5]}, "y = Attention(x, k, k, m)"),
        ("relax.nn.rotary_embedding", HEADS | {"c": [2, 5, 4]}, "y = RotaryEmbedding(x, c, c)"),
        ("relax.nn.rms_norm", IMAGE | {"w": [6]}, "y = RMSNormalization(x, w)"),
        ("relax.nn.batch_norm", VECTORS, "v = Abs(w) y = BatchNormalization(x, w, w, w, v)"),
        ("relax.nn.avg_pool2d", IMAGE, "y = AveragePool<kernel_shape = [2, 2]>(x)"),
        ("relax.clip", IMAGE | {"a": []}, "b = Abs(a) y = Clip(x, a, b)"),
        ("relax.nn.pad", IMAGE, "p = Constant<value_ints = [0,0,1,1,0,0,2,0]>() y = Pad(x, p)"),
        ("relax.topk", IMAGE, "k = Constant<value_ints = [2]>() y, i = TopK(x, k)"),
        (
            "relax.image.resize2d",
            IMAGE,
            's = Constant<value_floats=[1.0,1.0,1.5,2.0]>() y = Resize<mode="linear">(x, "", s)',
        ),
    ],
)
def test_from_onnx(name, shapes, body):
    declared = ", ".join(f"float{shape or ''} {key}" for key, shape in shapes.items())
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 23]> g ({declared}) => (y) {{ {body} }}'
    )
    model = onnx.shape_inference.infer_shapes(model)
    feed = {
        key: np.asarray(normal(*shape, seed=k)) for k, (key, shape) in enumerate(shapes.items())
    }
    mod = from_onnx(model)
    assert count(mod, name) == 1
    [expected] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    assert_same(rx.compile(mod)(**feed), expected, 1e-4)


def imported(function, *inputs):
    class Module(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    mod = from_exported_program(torch.export.export(Module(), inputs))
    result = rx.compile(mod)(*(x.numpy() for x in inputs))
    assert_same(result, function(*inputs).numpy(), 1e-4)
    return mod


def randn(*shape):
    return torch.from_numpy(normal(*shape, seed=sum(shape)))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("relax.nn.attention", lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True)),
        ("relax.nn.group_norm", lambda x: F.group_norm(x, 2)),
        ("relax.clip", lambda x: x.clamp(0, 1)),
        ("relax.image.resize2d", lambda x: F.interpolate(x, scale_factor=2)),
        ("relax.image.resize2d", lambda x: F.interpolate(x, (5, 9), mode="bilinear")),
        ("relax.nn.pad", lambda x: F.pad(x, (1, 2))),
        ("relax.topk", lambda x: x.topk(2).values),
    ],
)
def test_from_pytorch(name, function):
    assert count(imported(function, randn(1, 4, 6, 6)), name) == 1


def test_a_llama_layer_that_pytorch_spells_out():
    def rotate(x, cos, sin):
        return x * cos + torch.cat((-x[..., 4:], x[..., :4]), -1) * sin

    def repeat(x):
        return x[:, :, None].expand(2, 2, 2, 5, 8).reshape(2, 4, 5, 8)

    def layer(x, weight, cos, sin):
        x = weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
        q, k, v = (part.view(2, 5, -1, 8).transpose(1, 2) for part in x.split([32, 16, 16], -1))
        scores = rotate(q, cos, sin) @ repeat(rotate(k, cos, sin)).transpose(2, 3) / 8**0.5
        hidden = torch.ones(5, 5, dtype=torch.bool).triu(1)
        return scores.masked_fill(hidden, -torch.inf).softmax(-1) @ repeat(v)

    mod = imported(layer, randn(2, 5, 64), randn(64), randn(5, 8), randn(1, 5, 8))
    raised = rx.run_pipeline(mod, "relax-optimize")
    names = ("relax.nn.rms_norm", "relax.nn.rotary_embedding", "relax.nn.attention")
    assert [count(raised, name) for name in names] == [1, 2, 1]
    attention = rx.relax.dpl.is_op("relax.nn.attention")(varg_default_wildcard=True)
    [found] = rx.relax.dpl.find_matches(attention, raised["main"])
    assert found[attention].attrs.causal_mask == "TopLeft"
    assert [x.struct_info.sizes()[2] for x in found[attention].args] == [4, 2, 2]


@pytest.mark.parametrize("options", [{"is_causal": True}, {"attn_mask": torch.arange(5)[None] < 4}])
def test_a_hidden_key_may_be_nan(options):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, **options)[:, :, :-1]

    class Module(torch.nn.Module):
        def forward(self, *inputs):
            return attend(*inputs)

    q, k, v = (randn(1, 2, 5, width) for width in (8, 8, 6))
    exe, expected = (
        rx.compile(from_exported_program(torch.export.export(Module(), (q, k, v)))),
        attend(q, k, v),
    )
    k = k.clone()
    k[:, :, -1] = torch.nan
    assert_same(exe(q.numpy(), k.numpy(), v.numpy()), expected.numpy())
