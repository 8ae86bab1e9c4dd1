"""From a function of PyTorch tensors to an executable, and comparing the two."""

import torch

import relax_mlir as rx
from relax_mlir.frontend.torch import from_exported_program
from relax_mlir.frontend.torch.tensors import to_array, to_tensor


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def exported(function, inputs, dynamic=None):
    shapes = None if dynamic is None else (tuple(dynamic),)
    return torch.export.export(Function(function), tuple(inputs), dynamic_shapes=shapes)


def compiled(function, inputs, dynamic=None):
    return rx.compile(from_exported_program(exported(function, inputs, dynamic)))


def assert_matches(exe, function, *inputs):
    results, expected = exe(*map(to_array, inputs)), function(*inputs)
    results = results if isinstance(results, tuple) else [results]
    expected = [expected] if isinstance(expected, torch.Tensor) else expected
    for position, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        tolerance = 2e-5 if wanted.element_size() > 2 else 1e-2
        torch.testing.assert_close(
            to_tensor(result),
            wanted.detach(),
            rtol=tolerance * wanted.is_floating_point(),
            atol=tolerance * wanted.is_floating_point(),
            equal_nan=True,
            msg=lambda text, position=position: f"result {position}: {text}",
        )
