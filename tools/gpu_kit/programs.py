"""The kernels and models that are timed, in PyTorch. It gives their results, and is their peer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from records import Seeded
from torch import nn
from torch.nn import functional

Shape = tuple[int, ...]


class _Calling(nn.Module):
    def __init__(self, call: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.call, self.layers = call, nn.ModuleList(layers)

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(*self.layers, *inputs)


@dataclass(frozen=True)
class Program:
    make: Callable[[], nn.Module]
    #: Of each input. A name is a size that is dynamic.
    shapes: list[tuple[int | str, ...]]
    #: For each run, the values of those names in the order in which they first appear.
    runs: list[Shape]
    dtype: str = "float32"
    #: If the inputs are tokens.
    vocabulary: int = 0
    #: Whether it is written as a user of PyTorch would write it for speed.
    has_peer: bool = True

    @property
    def names(self) -> list[str]:
        return [*dict.fromkeys(s for shape in self.shapes for s in shape if isinstance(s, str))]

    def module(self) -> nn.Module:
        torch.manual_seed(0)
        return _Calling(lambda model, *inputs: model(*inputs), self.make()).eval()

    def inputs(self, sizes: Shape) -> list[Seeded]:
        values: dict[int | str, int] = dict(zip(self.names, sizes, strict=True))
        dtype, *bounds = ("int64", 0, self.vocabulary) if self.vocabulary else (self.dtype, -1, 1.5)
        shapes = (tuple(int(values.get(size, size)) for size in shape) for shape in self.shapes)
        return [Seeded(index, dtype, shape, *bounds) for index, shape in enumerate(shapes)]


def _function(call: Callable[..., Any]) -> Callable[[], nn.Module]:
    return lambda: _Calling(call)


def _transformers(kind: str, result: str, **options: Any) -> Callable[[], nn.Module]:
    def make() -> nn.Module:
        import transformers

        model = getattr(transformers, kind)
        return _Calling(lambda model, x: model(x)[result], model(model.config_class(**options)))

    return make


class _Nibbles(nn.Module):
    """A linear layer with 4-bit weights, and a scale for each 32."""

    def __init__(self, side: int = 4096) -> None:
        super().__init__()
        codes = torch.zeros(side, side // 2, dtype=torch.uint8)
        self.codes = nn.Parameter(codes, requires_grad=False)
        self.scales = nn.Parameter(torch.randn(side, side // 32))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        codes = torch.stack([self.codes & 15, self.codes >> 4], 2).flatten(1)
        return x @ ((codes - 8.0) * self.scales.repeat_interleave(32, 1)).T


#: Those of SmolLM2-135M.
_DECODER_SIZES = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}


def _decoder() -> nn.Module:
    import transformers

    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**_DECODER_SIZES))
    return _Calling(lambda model, x: model(x, logits_to_keep=1).logits[0], model)


def _attention(dtype: str) -> Program:
    def attend(*operands: torch.Tensor) -> torch.Tensor:
        return functional.scaled_dot_product_attention(*operands, is_causal=True)

    return Program(_function(attend), [("batch", 12, "length", 64)] * 3, [(4, 1024)], dtype)


def _product(dtype: str) -> Program:
    runs: list[Shape] = [(1024, 1024, 1024), (4096, 4096, 4096)]
    return Program(_function(torch.matmul), [("m", "k"), ("k", "n")], runs, dtype)


def _bert(runs: list[Shape], dtype: str = "float32", **sizes: int) -> Program:
    make = _transformers("BertModel", "last_hidden_state", **sizes)
    return Program(make, [("batch", "length")], runs, dtype, vocabulary=30000)


def _classifier(kind: str, runs: list[Shape], dtype: str = "float32", **options: Any) -> Program:
    make = _transformers(f"{kind}ForImageClassification", "logits", num_labels=1000, **options)
    return Program(make, [("batch", 3, 224, 224)], runs, dtype)


PROGRAMS = {
    "matmul": _product("float32"),
    "matmul-f16": _product("float16"),
    "linear": Program(lambda: nn.Linear(4096, 4096), [("rows", 4096)], [(1,), (16,), (2048,)]),
    "linear-4bit": Program(_Nibbles, [("rows", 4096)], [(1,), (512,)], has_peer=False),
    "convolution": Program(
        lambda: nn.Conv2d(128, 128, 3, padding=1), [("batch", 128, 28, 28)], [(1,), (32,)]
    ),
    "attention": _attention("float32"),
    "attention-f16": _attention("float16"),
    "softmax": Program(_function(lambda x: x.softmax(1)), [("rows", "n")], [(16384, 1024)]),
    "layer-norm": Program(lambda: nn.LayerNorm(768), [("rows", 768)], [(16384,)]),
    "sum": Program(_function(torch.sum), [("n",)], [(1 << 23,)]),
    "column-sums": Program(_function(lambda x: x.sum(0)), [("rows", "n")], [(16384, 1024)]),
    "add-gelu": Program(_function(lambda x, y: functional.gelu(x + y)), [("n",)] * 2, [(1 << 24,)]),
    "transpose": Program(_function(lambda x: x.T.contiguous()), [("m", "n")], [(4096, 4096)]),
    "minilm": _bert(
        [(1, 128), (32, 128)], hidden_size=384, num_hidden_layers=6, intermediate_size=1536
    ),
    "bert-base": _bert([(1, 128), (8, 384)]),
    "bert-base-f16": _bert([(1, 128), (8, 384)], "float16"),
    "resnet-50": _classifier("ResNet", [(1,), (16,)]),
    "mobilenet-v2": _classifier("MobileNetV2", [(1,), (16,)], tf_padding=False),
    "vit-base": _classifier("ViT", [(1,), (8,)]),
    "decoder": Program(_decoder, [(1, "length")], [(1,), (256,)], "float16", vocabulary=49152),
}
