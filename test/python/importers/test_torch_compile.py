"""`torch.compile` against eager mode."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_fuzzing


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)
    torch.compiler.reset()


def check(function, *calls, **options):
    """The results, their strides, and what is left in the arguments."""
    compiled = torch.compile(function, backend="relax", **options)
    for args in calls:
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        with torch.no_grad():
            got, expected = (compiled(*ours), ours), (function(*theirs), theirs)
        torch.testing.assert_close(
            got, expected, rtol=1e-5, atol=1e-5, equal_nan=True, check_stride=True
        )


def channels_last(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("seed", range(20))
def test_random_programs(seed):
    verdict, report = torch_fuzzing.fuzz(seed)
    assert verdict == "right", report


def test_dynamic_sizes_and_weights_that_change():
    model = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)

    def function(x, counter):
        counter.add_(1)
        return model(x), x[1:].mT, x.shape[1] * 2

    ours, counter = torch.compile(function, backend="relax", dynamic=True), torch.zeros(1)
    for length in (5, 3):
        x = torch.randn(4, length, 8)
        with torch.no_grad():
            model.linear1.bias += 1
            results = ours(x, counter)
            torch.testing.assert_close(results, function(x, torch.zeros(1)))
        assert results[1].data_ptr() == x[1:].data_ptr()
    assert counter.item() == 2


def test_a_view_whose_size_is_the_value_of_an_input():
    calls = [(torch.randn(2, 3), torch.tensor(more)) for more in (2, 5)]
    check(lambda x, more: F.pad(x, (1, more))[:, 1:], *calls)


def test_gradients():
    model, x = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1)), torch.randn(3, 4)
    losses = torch.compile(model, backend="relax")(x).sum(), model(x).sum()
    torch.testing.assert_close(*(torch.autograd.grad(y, model.parameters()) for y in losses))


def test_gradients_through_views_and_overlapping_inputs():
    def function(first, second):
        first.mul_(second.sum())
        product = first * second
        return product[1:], product, second[::2]

    gradients = []
    for f in (torch.compile(function, backend="relax"), function):
        leaf = torch.arange(8.0, requires_grad=True)
        line = leaf * 2
        part, whole, every_other = f(line[:5], line[3:])
        part.mul_(3)
        gradients += torch.autograd.grad(whole.sum() + every_other.sum() + line.sum(), leaf)
    torch.testing.assert_close(*gradients)


def test_literals():
    def function(x):
        centred = x - torch.tensor([0.5, 0.25, 0.125])
        centred[0] = 0
        fresh = torch.tensor([[1, 2], [3, 4]], dtype=torch.bfloat16).T
        fresh += 1
        return (
            centred[:, [2, 0]],
            fresh,
            torch.tensor(range(100)),
            torch.tensor([]),
            torch.tensor(True),
        )

    check(function, *[(torch.randn(4, 3),)] * 2)


def test_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": 50, "num_hidden_layers": 1}
    model = LlamaForCausalLM(LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2))
    model.eval()
    check(lambda ids: model(ids).logits, *[(torch.randint(50, (1, n)),) for n in (5, 7)])


FLOAT_USES = {
    "arithmetic": lambda x, s: ((x / s).softmax(0), x * (s * s - 1), s + 1, x > s, x.abs() ** s),
    "arguments": lambda x, s: (F.leaky_relu(x, s), x.add(x, alpha=s), x.clamp(max=s), x.fill_(s)),
    "layers": lambda x, s: (F.layer_norm(x, [8], eps=abs(s)), F.softplus(x, s), torch.full([2], s)),
    "branches": lambda x, s: x + int(s * 4) if s > 0.8 else x - s,
}


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("name", FLOAT_USES)
def test_float_that_changes(name, dynamic):
    check(FLOAT_USES[name], *[(torch.randn(8), s) for s in (0.7, 0.9, -1.3, 2.0)], dynamic=dynamic)


def test_integer_that_turns_negative():
    def function(x, k):
        return x.roll(k, 0), x[k:] * 2, x[k] + 1, x + k // 2 + k % 3, x.tril(k), k * 2, abs(k)

    check(function, *[(torch.randn(8, 4), k) for k in (2, 3, -3, -2, 0)])
    check(lambda x, k: x + k, *[(torch.arange(3), k) for k in (2, 3, 2**63 - 9, -(2**63))])


@pytest.mark.parametrize("norm_first", [False, True])
def test_fused_layers_of_eval_mode(norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.1, activation, 1e-3, True, norm_first).eval()
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[3], [5]])
    future = torch.ones(5, 5).triu(1).bool()
    check(layer, (x,), (x, future), (x, None, padding), (x, future, padding))
    check(lambda x: layer.self_attn(x, x, x, padding, average_attn_weights=norm_first), (x,))


def test_view_of_a_result_is_written_after_a_graph_break():
    def function(x):
        doubled, same = x * 2, x * 2
        left, row = doubled[:, :2], x[1]
        if doubled.sum() > 0:
            left.zero_()
            row += 1
        return doubled, same

    check(function, (torch.ones(3, 4),))


@pytest.mark.parametrize("dynamic", [False, True])
def test_overlap_of_inputs_changes_between_calls(dynamic):
    def function(first, second):
        first.mul_(3)
        second.add_(1)
        return first - second

    line = torch.randn(12)
    pairs = [(line[:5], other) for other in (torch.randn(5), line[3:8], line[1:6], line[6:11])]
    check(function, *pairs, (line[:5],) * 2, dynamic=dynamic)
    check(function, (line, line.view(torch.int32).view(torch.float32)), dynamic=dynamic)


def test_storage_offset_changes_between_calls():
    line = torch.arange(20.0)
    calls = [(line[k : k + 6],) for k in (0, 3, 7)]
    check(lambda x: (x[1:], x[2:].view(2, 2).T, x.view(torch.int16)), *calls)
    check(lambda x: (x.as_strided((2, 2), (3, 1)) + 1, x.as_strided((3,), (4,), 1) + 1), *calls)


def test_strides_are_those_of_eager_mode():
    def function(x):
        rolled = x.roll(1, 0)
        return x + 1, rolled, F.pad(x, (1, 1)), rolled.as_strided((4, 6), (7, 2)), x.mT.sin()

    check(function, (channels_last(2, 3, 4, 5),), (torch.randn(2, 3, 4, 5),))
    check(nn.Conv2d(3, 4, 3), (channels_last(2, 3, 6, 5),))


def test_write_through_as_strided():
    def function(x):
        stacked = torch.stack([x, x])
        stacked.as_strided((2, 2), (2, 1)).zero_()
        return stacked

    check(function, (torch.randn(4),))


def test_write_through_unfold():
    def function(x):
        x.unfold(0, 2, 2)[:, 0] = 7
        return x

    check(function, (torch.randn(4, 3),))
    with pytest.raises(Exception, match="an unfold that leaves elements out"):
        check(function, (torch.randn(5, 3),))
    x = torch.randn(7, requires_grad=True)
    torch.compile(lambda x: x.unfold(0, 2, 3).sum(), backend="relax")(x).backward()
    assert x.grad.tolist() == [1, 1, 0, 1, 1, 0, 0]


def test_view_as_a_dtype_of_another_width():
    def function(x):
        wide = (x + 1).view(torch.int64)
        x.view(torch.uint8)[1] = 7
        return x.view(torch.uint8) & 15, wide, wide - 1

    check(function, (torch.arange(300, 312).int(),))


def test_tensors_stay_resizable():
    layer, x = nn.Linear(4, 4), torch.ones(4)
    with torch.no_grad():
        result = torch.compile(layer, backend="relax")(x)
        for tensor in (x, result, layer.bias.data):
            before = tensor.clone()
            assert torch.equal(tensor.resize_(5000)[:4], before)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_resizing_that_keeps_the_size(mode):
    check(lambda x: F.interpolate(x, scale_factor=1.05, mode=mode), (torch.randn(1, 2, 15, 30),))


def test_modes_and_options():
    x = torch.randn(3)
    for mode in ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"):
        check(lambda x: x + 1, (x,), mode=mode)
    check(lambda x: x + 1, (x,), options={"threads": 1, "schedule": False})
    for given in ({"mode": "fast"}, {"options": {"fast": True}}):
        with pytest.raises(Exception, match="has no (mode|option) 'fast'; the choices are"):
            check(lambda x: x + 1, (x,), **given)
