"""Gradients, random numbers, frozen weights and foreign operators under `torch.compile`."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import relax_mlir as rx
from relax_mlir.frontend.torch import backend, from_exported_program

STRICT = {"fallback": False}


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)
    torch.compiler.reset()


def convolutions(x, w, b):
    return [
        F.conv2d(x, w[:, :2], b, (2, 1), (1, 0), (1, 2), groups=2),
        F.conv2d(x, w, None, 3, 1),
        F.conv_transpose2d(x, w, b, 2, 1, 1),
    ]


def pools_and_resizes(x):
    return [
        F.max_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (3, 2)),
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, (5, 11), mode="bilinear"),
    ]


def norms(x, w):
    return [
        F.batch_norm(x, None, None, w, w, training=True),
        F.group_norm(x, 2, w),
        F.layer_norm(x.mT, [4], w, w),
        F.embedding(torch.tensor([[1, 0], [1, 2]]), x[0], padding_idx=0),
    ]


def attention(q, k):
    attend = F.scaled_dot_product_attention
    return [attend(q, k, k, is_causal=True, enable_gqa=True), attend(k, k, k, k[..., :1].detach())]


@pytest.mark.parametrize(
    ("function", "shapes", "dynamic"),
    [
        (convolutions, [(2, 4, 9, 8), (4, 4, 3, 3), (4,)], False),
        (lambda x, w: [F.conv1d(x, w, None, 2, 1)], [(2, 4, 10), (6, 4, 3)], True),
        (pools_and_resizes, [(2, 3, 7, 8)], False),
        (norms, [(3, 4, 5), (4,)], False),
        (attention, [(2, 4, 5, 8), (2, 2, 5, 8)], False),
    ],
)
def test_gradients(function, shapes, dynamic):
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    compiled = torch.compile(function, backend="relax", dynamic=dynamic, options=STRICT)
    ours, theirs = compiled(*inputs), function(*inputs)
    slopes = [torch.randn_like(result) for result in theirs]
    gradients = (torch.autograd.grad(results, inputs, slopes) for results in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_random_numbers_follow_the_seed():
    def draw(x):
        chances = torch.bernoulli(x.detach() / 4), torch.randint(3, 6, x.shape), torch.randperm(9)
        return F.dropout(x, 0.25), torch.rand_like(x), torch.randn(x.shape), *chances

    compiled = torch.compile(draw, backend="relax", options=STRICT)
    x = torch.ones(40_000, requires_grad=True)
    torch.manual_seed(1)
    first, second = compiled(x), compiled(x)
    torch.manual_seed(1)
    torch.testing.assert_close(compiled(x), first)
    assert not any(map(torch.equal, first, second))

    dropped, uniform, normal, coins, dice, order = first
    means = [each.float().mean().item() for each in (dropped, uniform, normal, coins, dice)]
    assert means == pytest.approx([1, 0.5, 0, 0.25, 4], abs=0.02)
    assert normal.std().item() == pytest.approx(1, abs=0.02)
    assert dice.unique().tolist() == [3, 4, 5] and sorted(order.tolist()) == [*range(9)]
    torch.testing.assert_close(torch.autograd.grad(dropped.sum(), x)[0], dropped)


def test_an_exported_program_draws_from_its_own_seed():
    exe = rx.compile(from_exported_program(torch.export.export(nn.Dropout(), (torch.ones(99),))))
    results = [(exe.seed(seed), exe(torch.ones(99)).tolist())[1] for seed in (1, 1, 2)]
    assert results[0] == results[1] != results[2] and set(results[0]) == {0, 2}


@torch.no_grad()
def test_frozen_weights_belong_to_their_own_module():
    models = [nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).eval() for _ in range(2)]
    compiled = [torch.compile(m, backend="relax", options={"freeze": True}) for m in models]
    x = torch.randn(3, 8)
    expected = [model(x) for model in models]
    torch.testing.assert_close([each(x) for each in compiled], expected)
    models[0][0].weight += 1
    torch.testing.assert_close(compiled[0](x), expected[0])


@torch.library.custom_op("training_tests::halves", mutates_args=())
def halves(x: torch.Tensor, length: int) -> tuple[torch.Tensor, torch.Tensor]:
    return x[:length] / 2, x[length:] / 2


halves.register_fake(lambda x, length: (x[:length].clone(), x[length:].clone()))


def test_a_users_operator_runs_in_pytorch(recwarn):
    def function(x):
        first, second = halves(x.exp(), x.shape[0] // 3)
        return first.sum() + x, second.reshape(-1, 2) * 2, x.shape[0] + 1

    compiled = torch.compile(function, backend="relax", dynamic=True, options=STRICT)
    for length in 9, 12:
        x = torch.randn(length, 4)
        torch.testing.assert_close(compiled(x), function(x))
    assert not [each for each in recwarn if "leaves to PyTorch" in str(each.message)]


def test_pytorchs_own_operators_run_there_with_one_warning():
    def function(x):
        return torch.linalg.eigh(x @ x.T)[1].abs() + 1, torch.linalg.svd(x * 2).U.abs()

    x = torch.randn(4, 6)
    with pytest.warns(UserWarning, match="leaves to PyTorch: aten._linalg_eigh.*_svd") as told:
        torch.testing.assert_close(torch.compile(function, backend="relax")(x), function(x))
    assert sum("leaves to PyTorch" in str(each.message) for each in told) == 1
    with pytest.raises(Exception, match="(?s)unsupported operators.*_linalg_eigh"):
        torch.compile(function, backend="relax", options=STRICT)(x)


@pytest.mark.parametrize("foreach", [False, True])
def test_a_step_of_an_optimiser(foreach):
    def stepper(weights):
        optimiser = torch.optim.AdamW(weights, 0.1, amsgrad=True, foreach=foreach)
        for weight in weights:
            weight.grad = weight.detach().cos()

        def step():
            nn.utils.clip_grad_norm_(weights, 0.5, foreach=foreach)
            optimiser.step()

        return step

    ours, theirs = ([nn.Parameter(torch.arange(size)) for size in (6.0, 3.0)] for _ in range(2))
    for step in [
        torch.compile(stepper(ours), backend="relax", options=STRICT),
        stepper(theirs),
    ] * 2:
        step()
    torch.testing.assert_close(*([(x, x.grad) for x in each] for each in (ours, theirs)))


def test_a_checkpoint_drops_the_same_elements_in_both_passes():
    def function(x):
        return checkpoint(lambda y: F.dropout(y * 2).sin(), x, use_reentrant=False)

    x = torch.ones(1000, requires_grad=True)
    y = torch.compile(function, backend="relax", options=STRICT)(x)
    (slope,) = torch.autograd.grad(y.sum(), x)
    assert 400 < y.count_nonzero() < 600
    torch.testing.assert_close(slope, 4 * (4 * x).cos() * (y != 0))


def test_gamma_functions():
    x = torch.tensor([0, 1, 2, -1, -3, 1e-30, 1e30, torch.inf, -torch.inf, torch.nan]).double()
    x = torch.cat([x, torch.linspace(-20.03, 40, 500).double()])
    both = torch.compile(lambda x: (x.lgamma(), x.digamma()), backend="relax", options=STRICT)
    torch.testing.assert_close(
        both(x), (x.lgamma(), x.digamma()), rtol=1e-12, atol=1e-13, equal_nan=True
    )


@torch.no_grad()
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_frozen_matrices_keep_every_bit(dtype):
    model = nn.Linear(256, 256, bias=False)
    model.weight.copy_(model.weight.to(dtype))
    model.weight[-1] = 0
    compiled = torch.compile(model, backend="relax", options={"freeze": True})
    assert compiled(torch.eye(256)).equal(model.weight.T)


@torch.no_grad()
def test_a_cache_that_stays_in_place_is_not_frozen():
    cache = torch.ones(4)
    torch._dynamo.mark_static_address(cache)
    compiled = torch.compile(lambda x: x + cache, backend="relax", options={"freeze": True})
    assert compiled(torch.ones(4))[0] == 2
    cache += 1
    assert compiled(torch.ones(4))[0] == 3


@torch.no_grad()
def test_weights_that_are_not_frozen_may_change_and_move():
    model, x = nn.Linear(8, 8), torch.randn(3, 8)
    compiled = torch.compile(model, backend="relax")
    for change in (
        model.weight.neg_,
        model.weight.data.zero_,
        lambda: model.bias.set_(torch.ones(8)),
    ):
        compiled(x)
        change()
        torch.testing.assert_close(compiled(x), model(x))


@pytest.mark.parametrize("trains", [True, False])
def test_a_convolutional_network_trains(trains):
    def convolution(inputs, *geometry):
        return nn.Conv2d(inputs, 32, 3, *geometry, bias=False), nn.BatchNorm2d(32), nn.ReLU()

    layers = *convolution(3), nn.MaxPool2d(3, 2, 1), *convolution(32, 1, 1), *convolution(32, 2)
    theirs = nn.Sequential(*layers, nn.Conv2d(32, 32, 3, 1, 2, 2, 2)).train(trains)
    ours, x = copy.deepcopy(theirs), torch.randn(4, 3, 30, 31)
    for run in torch.compile(ours, backend="relax", options=STRICT), theirs:
        run(x).sin().mean().backward()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    gradients = ([each.grad for each in model.parameters()] for model in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-6)


class Caches(nn.Module):
    def forward(self, layers, rows, turned, flat, at, new):
        layers[1][:, at] = new
        rows[:, 2:4] = new * 2
        rows[-1, 0] = 3
        turned.transpose(0, 1).index_copy_(0, at.abs(), new.transpose(0, 1))
        flat.view(2, 3, 8)[1, :, at * 2] = new[..., 0]
        return layers.sum(0) + rows + turned.exp(), flat * 2


class Swap(nn.Module):
    def forward(self, layers, rows, turned, flat, at, new):
        before = rows * 1
        rows[at, at], old = new[0], turned.clone()
        turned.copy_(rows)
        flat[::3] += 1
        new.mul_(2)
        return before + old + rows.sum(), flat[at]


@pytest.mark.parametrize("model", [Caches(), Swap()])
def test_updates_in_place(model):
    def inputs():
        torch.manual_seed(0)
        caches = (torch.randn(shape) for shape in [(2, 3, 6, 4), (3, 6, 4), (3, 6, 4), (48,)])
        return [*caches, torch.tensor([1, -3]), torch.randn(3, 2, 4)]

    expected = model(*(changed := inputs()))
    mod = from_exported_program(torch.export.export(model, tuple(inputs())))
    exe = rx.compile(mod)
    for run in exe, torch.compile(model, backend="relax", options=STRICT):
        results = run(*(given := inputs()))
        torch.testing.assert_close([*map(torch.as_tensor, results), *given], [*expected, *changed])
    if isinstance(model, Caches):
        assert exe.last_call.buffer_copies == 0 and "write_back" not in mod.text()


def test_what_eager_mode_does_not_save_may_be_written():
    def function(x):
        return (x * 2).sin().sin(), x + 1

    x = torch.randn(50, requires_grad=True)
    gradients = []
    for run in torch.compile(function, backend="relax"), function:
        results = run(given := x * 1)
        given += 1
        results[0].mul_(3)
        gradients += torch.autograd.grad(sum(results).sum(), x)
    torch.testing.assert_close(*gradients)


@torch.no_grad()
def test_a_translation_is_recalled_only_where_it_holds(monkeypatch, tmp_path):
    monkeypatch.setenv("RELAX_CACHE_DIR", str(tmp_path))
    translations, translate = [], backend.translate
    monkeypatch.setattr(backend, "translate", lambda g: translations.append(g) or translate(g))

    def run(scale, rows, dtype=torch.float32):
        def function(x, total):
            for _ in range(20):
                x = model(x).tanh() * scale
            total += x.sum(0)
            return x[: min(len(x), 4)] if len(x) > 5 else x, len(x)

        torch.compiler.reset()
        model, x = nn.Linear(8, 8, dtype=dtype), torch.randn(rows, 8, dtype=dtype)
        torch._dynamo.mark_dynamic(x, 0)
        compiled = torch.compile(function, backend="relax", options={"freeze": True})
        totals = torch.ones(2, 8, dtype=dtype)
        torch.testing.assert_close(compiled(x, ours := totals[0].clone()), function(x, totals[1]))
        torch.testing.assert_close(ours, totals[1])
        assert ours._version == 1
        return len(translations)

    assert [run(0.5, 7), run(0.5, 9), run(0.25, 9), run(0.5, 3)] == [1, 1, 2, 3]
    assert run(0.5, 7, torch.float64) == 4
