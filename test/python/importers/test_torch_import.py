"""What the importer makes of a PyTorch program as a whole."""

from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import relax_mlir as rx
from exporting import assert_matches, compiled, exported
from relax_mlir.frontend.torch import from_exported_program
from relax_mlir.relax import op


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 16), nn.Linear(16, 9, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids, *, scale, flag):
        return {"logits": self.head(self.embed(ids)) * scale, "flag": flag}


def test_names_weights_and_constant_arguments():
    model, ids, scale = Tied(), torch.tensor([[1, 2, 8]]), torch.tensor(2.0)
    shapes = {"ids": {1: Dim("length")}, "scale": None, "flag": None}
    program = torch.export.export(model, (ids,), {"scale": scale, "flag": 3}, dynamic_shapes=shapes)
    mod = from_exported_program(program)
    assert mod["main"].param_names == ["ids", "scale"] and len(mod.params) == 1
    expected = model(ids[:, :2], scale=scale, flag=3)["logits"].detach().numpy()
    model.embed.weight.data.zero_()
    exe = rx.compile(mod)
    logits, flag = exe(ids=ids[:, :2], scale=scale)
    np.testing.assert_allclose(logits, expected, 1e-5, 1e-5)
    assert flag == 3
    for index, message in ((9, "out of range"), (-1, "negative")):
        with pytest.raises(rx.Error, match=f"node 'embedding'.*{message}"):
            exe(np.array([[index]]), scale)


def test_ranges_and_derived_sizes():
    def function(x, y):
        return x + y[1:]

    n = Dim("n", min=3, max=6)
    exe = compiled(function, [torch.randn(4), torch.randn(5)], [{0: n}, {0: n + 1}])
    assert_matches(exe, function, torch.randn(6), torch.randn(7))
    for size, other, message in ((2, 3, "at least 3"), (7, 8, "at most 6"), (4, 6, "1 = 5")):
        with pytest.raises(rx.Error, match=message):
            exe(torch.randn(size), torch.randn(other))


@pytest.mark.parametrize("saved", [False, True])
def test_what_the_trace_assumed_is_checked(saved, tmp_path):
    def function(x):
        return x + 1 if x.shape[0] % 3 == 0 else x - 1

    program = exported(function, [torch.randn(6)], [{0: Dim.AUTO}])
    if saved:
        torch.export.save(program, tmp_path / "program.pt2")
        program = torch.export.load(tmp_path / "program.pt2")
    exe = rx.compile(from_exported_program(program))
    assert_matches(exe, function, torch.randn(9))
    with pytest.raises(rx.Error, match=r"exported for some sizes only.*inputs_0_0, 3"):
        exe(torch.randn(7))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))
        self.norm = nn.BatchNorm1d(3)

    def forward(self, x):
        self.total += x.sum(0)
        x[:, 1].mul_(2)
        return self.norm(x) + self.total


def test_mutated_inputs_and_buffers_are_written():
    model = Counter()
    mod = from_exported_program(torch.export.export(model, (torch.randn(4, 3),)))
    state = {name: buffer.numpy().copy() for name, buffer in model.named_buffers()}
    assert mod["main"].param_names == ["x", *state] and not mod["main"].is_pure
    exe = rx.compile(mod)
    for _ in range(2):
        theirs = torch.randn(4, 3)
        ours = theirs.clone()
        np.testing.assert_allclose(exe(ours, **state), model(theirs).detach(), 1e-5, 1e-5)
        assert torch.equal(ours, theirs)
        for name, buffer in model.named_buffers():
            np.testing.assert_allclose(state[name], buffer, 1e-5, 1e-6)


def written_in_place(x, cache):
    y = torch.relu_(x * 2)
    with torch.no_grad():
        y += x.sum(0)
    cache.index_copy_(0, torch.tensor([1]), y[:1])
    return y.view(-1).mul_(3), cache + 1


def written_under_a_view(x, cache):
    y = x * 2
    row, same = y[0], y.type_as(x)
    same.add_(cache)
    return row + 1, y


@pytest.mark.parametrize(("function", "traces"), [(written_in_place, 0), (written_under_a_view, 1)])
def test_only_writes_that_others_see_need_a_new_trace(function, traces):
    ours = [torch.randn(2, 3), torch.randn(2, 3)]
    theirs, program = [x.clone() for x in ours], exported(function, [x.clone() for x in ours])
    code, method = str(program.graph), type(program).run_decompositions
    with mock.patch.object(
        type(program), "run_decompositions", autospec=True, side_effect=method
    ) as spy:
        results = rx.compile(from_exported_program(program))(*ours)
    torch.testing.assert_close([*map(torch.tensor, results), *ours], [*function(*theirs), *theirs])
    assert spy.call_count == traces and str(program.graph) == code


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(3), torch.arange(3.0)))

    def forward(self, z):
        return z * self.turns


def test_complex_inputs_and_results_as_pairs():
    model, z = Rotary(), torch.randn(2, 3, dtype=torch.complex64)
    mod = from_exported_program(torch.export.export(model, (z,)), complex_as_pairs=True)
    result = torch.tensor(rx.compile(mod)(torch.view_as_real(z)))
    torch.testing.assert_close(torch.view_as_complex(result), model(z))


def test_unsupported_operators_are_listed_and_can_be_supplied():
    x = torch.tensor([0.5, 3.0])
    program = exported(lambda x: torch._standard_gamma(x) + torch.poisson(x) * 0, [x])
    with pytest.raises(rx.Error, match=r"gamma.default, in node '_standard_gamma'\n  aten.poisson"):
        from_exported_program(program)
    converters = {
        torch.ops.aten._standard_gamma.default: lambda call, x, _: op.negative(x),
        "aten.poisson": lambda call, *_: op.ones(call.shape, call.dtype),
    }
    mod = from_exported_program(program, custom_convert_map=converters)
    assert rx.compile(mod)(x).tolist() == [-0.5, -3]


def test_bad_programs():
    with pytest.raises(rx.Error, match="must be of type ExportedProgram"):
        from_exported_program(nn.ReLU())
    with pytest.raises(rx.Error, match="is complex.*complex_as_pairs"):
        from_exported_program(exported(torch.neg, [torch.ones(2, dtype=torch.complex64)]))
    with pytest.raises(rx.Error, match="call eval"):
        attend = torch.nn.functional.scaled_dot_product_attention
        from_exported_program(exported(lambda x: attend(x, x, x, None, 0.5), [torch.ones(1, 2, 2)]))
