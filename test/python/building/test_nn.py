"""Models written with `nn`, against PyTorch, and separating the work on their weights."""

import json

import numpy as np
import pytest
import safetensors.numpy
import torch

import relax_mlir as rx
from building import assert_same, build, count, normal, symbols, tensor
from relax_mlir import nn, relax, te
from relax_mlir.nn import op, spec

ROWS = {"forward": {"x": spec.Tensor(["n", 4])}}


def mlp():
    return nn.ModuleList([nn.Linear(4, 96), nn.ReLU(), nn.Linear(96, 2, bias=False)])


def mlp_weights():
    return {"0.weight": normal(96, 4), "0.bias": normal(96), "2.weight": normal(2, 96)}


def mlp_in_numpy(x):
    first, bias, second = mlp_weights().values()
    return np.maximum(x @ first.T + bias, 0) @ second.T


def test_layers_take_pytorchs_weights():
    layers = torch.nn
    pairs = [
        (nn.Conv2D(4, 6, 3, 2, 1, groups=2), layers.Conv2d(4, 6, 3, 2, 1, groups=2)),
        (nn.BatchNorm(6), layers.BatchNorm2d(6)),
        (nn.SiLU(), layers.SiLU()),
        (nn.ConvTranspose2D(6, 4, 3, 2, 1, 1), layers.ConvTranspose2d(6, 4, 3, 2, 1, 1)),
        (nn.GroupNorm(2, 4), layers.GroupNorm(2, 4)),
        (nn.GELU("tanh"), layers.GELU("tanh")),
        (nn.LayerNorm(8), layers.LayerNorm(8)),
        (nn.Linear(8, 5), layers.Linear(8, 5)),
        (nn.RMSNorm(5, bias=False), layers.RMSNorm(5, 1e-5)),
    ]
    ours, theirs = nn.ModuleList(a for a, _ in pairs), layers.Sequential(*(b for _, b in pairs))
    torch.manual_seed(0)
    weights = {k: v.uniform_(0.1, 1) for k, v in theirs.state_dict().items() if v.ndim}
    assert ours.load_state_dict(weights) == ([], [])
    exe = ours.jit({"forward": {"x": spec.Tensor(["n", 4, "h", 7])}})
    for x in (normal(1, 4, 3, 7), normal(2, 4, 6, 7)):
        assert_same(exe(x), theirs.eval()(torch.from_numpy(x)).detach().numpy(), 1e-4)


def test_attention_with_a_cache_matches_llamas_over_the_whole_sequence():
    import transformers

    llama = transformers.models.llama.modeling_llama
    config = transformers.LlamaConfig(
        hidden_size=32, num_attention_heads=4, num_key_value_heads=2, attn_implementation="sdpa"
    )
    torch.manual_seed(0)
    theirs, x = llama.LlamaAttention(config, 0), torch.randn(2, 7, 32)
    angles = llama.LlamaRotaryEmbedding(config)(x, torch.arange(7)[None])
    expected = theirs(x, angles, None)[0].detach().numpy()

    ours = nn.Attention(
        32, 4, 2, bias=False, causal=True, rope_theta=1e4, cache_size="room", batch_size="b"
    )
    ours.load_state_dict(theirs.state_dict())
    mod = ours.export({"forward": {"position": int, "x": spec.Tensor(["b", "n", 32])}})
    assert mod["forward"].param_names == ["x", "position", "keys", "values"]
    exe, state = rx.compile(mod), ours.new_state(room=7, b=2)
    for start, end in ((0, 3), (3, 4), (4, 7)):
        assert_same(exe(x[:, start:end], start, **state), expected[:, start:end])
        assert exe.last_call.buffer_copies == 0
    before = state["keys"].copy()
    with pytest.raises(rx.Error, match="the cache is full"):
        exe(x[:, :2], 6, **state)
    assert_same(state["keys"], before, 0)


def test_tensors_index_and_compute_like_numpy():
    def twice(a):
        return te.compute(a.shape, lambda i, j: a[i, j] * 2)

    class Model(nn.Module):
        def forward(self, x):
            values, _ = op.topk(x, 2)
            return (
                x[-1, None, ::-1],
                (1 - x[..., 1:3]) / x.shape[0],
                values @ x[:2],
                op.tensor_expr_op(twice, "twice", [x]),
            )

    x = normal(3, 4)
    top = -np.sort(-x)[:, :2]
    assert_same(Model().jit(ROWS)(x), [x[-1, None, ::-1], (1 - x[:, 1:3]) / 3, top @ x[:2], 2 * x])
    with pytest.raises(rx.Error, match="only while a module is exported"):
        mlp()(nn.Tensor.from_const(x))
    with pytest.raises(rx.Error, match="test_nn.py.*inner dimensions differ"):
        mlp().export({"forward": {"x": spec.Tensor([1, 5])}})
    with pytest.raises(rx.Error, match="does not fit the method"):
        mlp().export({"forward": {"y": int}})


def test_safetensors(tmp_path):
    folder, weights, model = tmp_path / "é weights", mlp_weights(), mlp()
    folder.mkdir()
    for name, array in weights.items():
        safetensors.numpy.save_file({name: array.astype("float64")}, folder / f"{name}.safetensors")
    with pytest.raises(rx.Error, match="lack '0.weight', '2.weight'"):
        model.load_safetensors(folder / "0.bias.safetensors")
    with pytest.raises(rx.Error, match=r"'0.bias' is float32\[3\], but .* float32\[96\]"):
        model.load_state_dict(weights | {"0.bias": normal(3)})
    assert all(parameter.data is None for parameter in model.parameters())

    model.load_safetensors(folder)
    assert sorted(model.export(ROWS).params) == sorted(weights)
    assert_same(model.jit(ROWS)(normal(3, 4)), mlp_in_numpy(normal(3, 4)), 1e-4)
    (folder / "0.bias.safetensors").write_bytes(b"damaged")
    with pytest.raises(rx.Error, match="cannot read .*0.bias.safetensors"):
        model.load_safetensors(folder)


def test_an_index_says_which_shards_count(tmp_path):
    weights, index = mlp_weights(), tmp_path / "model.safetensors.index.json"
    shards = {name: f"é {name}.safetensors" for name in weights}
    for name, shard in shards.items():
        safetensors.numpy.save_file({name: weights[name]}, tmp_path / shard)
    safetensors.numpy.save_file({"0.bias": normal(3)}, tmp_path / "consolidated.safetensors")
    index.write_text(json.dumps({"metadata": {}, "weight_map": shards}), "utf-8-sig")
    for path in (tmp_path, index):
        model = mlp()
        assert model.load_safetensors(path) == ([], [])
        assert_same([p.data for p in model.parameters()], list(weights.values()))
    for shard, message in [
        ("gone.safetensors", "cannot read .*gone.safetensors"),
        (shards["2.weight"], "says that '0.bias' is in"),
        ("../other.safetensors", "outside its folder"),
        (3, "no index of shards"),
    ]:
        index.write_text(json.dumps({"weight_map": shards | {"0.bias": shard}}))
        with pytest.raises(rx.Error, match=message):
            mlp().load_safetensors(tmp_path)


def test_bfloat16_tensors_of_pytorch():
    weight = torch.nn.Parameter(torch.from_numpy(normal(4, 4)).bfloat16().T)
    expected = weight.detach().float().numpy()
    for dtype in ("bfloat16", "float32"):
        layer = nn.Linear(4, 4, bias=False, dtype=dtype)
        layer.load_state_dict({"weight": weight})
        assert_same(layer.weight.data, expected.astype(dtype), 0)
    mod = build([tensor("x", [4, 4], "bfloat16")], lambda _, x: x + relax.const(weight))
    bound = relax.transform.BindParams("main", {"x": weight})(mod)
    for result in (rx.compile(mod)(weight.detach()), rx.compile(bound)()):
        assert_same(result, (2 * expected).astype("bfloat16"), 0)


def test_parameters_without_data_are_arguments_whose_transforms_lift():
    mod, parameters = mlp().export_tvm(ROWS)
    weights, x = [mlp_weights()[name] for name, _ in parameters], normal(3, 4)
    assert_same(rx.compile(mod)(x, *weights), mlp_in_numpy(x), 1e-4)

    lifted = relax.transform.LiftTransformParams()(mod)
    assert count(lifted["forward"], "relax.permute_dims") == 0
    assert count(lifted["forward_transform_params"], "relax.permute_dims") == 2
    rx.assert_structural_equal(relax.transform.LiftTransformParams()(lifted), lifted)
    exe = rx.compile(lifted)
    assert_same(exe["forward"](x, *exe["forward_transform_params"](weights)), mlp_in_numpy(x), 1e-4)


def test_lifting_keeps_symbols_effects_and_branches(capsys):
    def body(bb, x, w, unused):
        with bb.dataflow():
            doubled = bb.emit_output(w * 2)
        total = bb.emit(relax.op.sum(doubled, 0))
        bb.emit(relax.op.print(relax.op.shape_of(w)))
        chosen = bb.emit_if(relax.op.sum(x) > 0, lambda: relax.op.exp(total), lambda: total)
        return [x + chosen, relax.op.zeros([rank]), total]

    [rank] = symbols("rank")
    mod = build([tensor("x", [4]), tensor("w", [rank, 4]), tensor("unused", [2])], body)
    lifted = relax.transform.LiftTransformParams()(
        mod.with_function("main", mod["main"].with_attr("num_input", 1))
    )
    assert [count(lifted["main"], f"relax.{name}") for name in ("multiply", "exp", "print")] == [
        0,
        1,
        1,
    ]
    exe, x, w = rx.compile(lifted), np.ones(4, "float32"), normal(3, 4)
    total = 2 * w.sum(0)
    results = exe(x, *exe["main_transform_params"]((w, normal(2))))
    assert_same(results, [x + np.exp(total), np.zeros(3, "float32"), total])
    assert "3, 4" in capsys.readouterr().out


def test_tvms_module_names():
    from relax_mlir.relax.frontend.nn import Module
    from relax_mlir.relax.frontend.onnx import from_onnx

    assert Module is nn.Module and from_onnx is rx.frontend.onnx.from_onnx
