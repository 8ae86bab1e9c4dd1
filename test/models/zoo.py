"""Published models from the Hugging Face hub, and their exports with dynamic shapes."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from torch.export import Dim

EXPORTS = Path(__file__).resolve().parents[2] / "build" / "exported-models"
BATCH = Dim("batch", max=64)


class Logits(torch.nn.Module):
    """Takes its inputs by position, and keeps no cache."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        options = {"use_cache": False} if self.model.can_generate() else {}
        return self.model(**dict(zip(self.names, inputs, strict=True)), **options).logits


@dataclass
class Model:
    name: str
    kind: str
    #: For each input, its dynamic axes.
    axes: dict[str, dict]
    #: From a batch size and a length.
    inputs: Callable[[int, int], tuple]

    def load(self, **options):
        model = getattr(transformers, self.kind).from_pretrained(self.name, **options)
        return Logits(model, list(self.axes)).eval()

    def export(self, module):
        shapes = (tuple(self.axes.values()),)
        return torch.export.export(module, self.inputs(2, 9), dynamic_shapes=shapes)

    def path(self, suffix):
        """Exports the model, unless an earlier run did."""
        path = EXPORTS / f"{self.name.partition('/')[2]}{suffix}"
        if not path.exists():
            EXPORTS.mkdir(parents=True, exist_ok=True)
            # PyTorch's ONNX exporter fails on the fused attention of T5.
            options = {"attn_implementation": "eager"} if suffix == ".onnx" else {}
            program, partial = self.export(self.load(**options)), path.with_name(f"partial{suffix}")
            with warnings.catch_warnings(action="ignore"):
                if suffix == ".onnx":
                    torch.onnx.export(program, f=partial, external_data=False, verbose=False)
                else:
                    torch.export.save(program, partial)
            partial.rename(path)
        return path


def tokens(batch, length):
    return torch.randint(3, 30000, (batch, length))


def padded(batch, length):
    """Tokens and their mask. Every row but the first is shorter than the batch."""
    lengths = torch.tensor([length] + [max(length - 2, 1)] * (batch - 1))
    return tokens(batch, length), (torch.arange(length) < lengths[:, None]).long()


def sequence(name, longest):
    return {0: BATCH, 1: Dim(name, max=longest)}


MODELS = {
    "resnet-50": Model(
        "microsoft/resnet-50",
        "AutoModelForImageClassification",
        {"pixel_values": {0: BATCH, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}},
        lambda batch, n: (torch.randn(batch, 3, 215 + n, 233 - n),),
    ),
    "vit-base": Model(
        "google/vit-base-patch16-224",
        "AutoModelForImageClassification",
        {"pixel_values": {0: BATCH}},
        lambda batch, _: (torch.randn(batch, 3, 224, 224),),
    ),
    "distilgpt2": Model(
        "distilbert/distilgpt2",
        "AutoModelForCausalLM",
        dict.fromkeys(["input_ids", "attention_mask"], sequence("length", 1023)),
        padded,
    ),
    "t5-small": Model(
        "google-t5/t5-small",
        "AutoModelForSeq2SeqLM",
        dict.fromkeys(["input_ids", "attention_mask"], sequence("source", 512))
        | {"decoder_input_ids": sequence("target", 512)},
        lambda batch, n: (*padded(batch, n + 3), tokens(batch, n)),
    ),
    "whisper-tiny": Model(
        "openai/whisper-tiny",
        "AutoModelForSpeechSeq2Seq",
        {"input_features": {0: BATCH}, "decoder_input_ids": sequence("length", 447)},
        lambda batch, n: (torch.randn(batch, 80, 3000) / 2, tokens(batch, n)),
    ),
}
