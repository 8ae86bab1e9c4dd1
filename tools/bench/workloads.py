"""The models that are timed: each as an ONNX file with dynamic sizes, and as a PyTorch module."""

import functools
import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networks
import torch
import transformers
from model import minilm_path
from torch.export import Dim

_EXPORTS = Path(__file__).resolve().parents[2] / "build" / "benchmark-models"
RESULTS = _EXPORTS.with_name("benchmark-times.json")
_BATCH, _LENGTH = Dim("batch", max=64), Dim("length", max=1023)
transformers.logging.disable_progress_bar()


class _Call(torch.nn.Module):
    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


@dataclass(frozen=True)
class Model:
    name: str
    load: Callable[[], Any]
    call: Callable[..., Any]
    #: From a batch size and a length.
    inputs: Callable[[int, int], list[torch.Tensor]]
    #: The dynamic axes of each input, or the file that was published.
    source: list[dict[int, Any]] | Callable[[], str]

    @functools.cached_property
    def module(self) -> torch.nn.Module:
        torch.manual_seed(0)
        return _Call(self.load(), self.call).eval()

    def path(self) -> str:
        if callable(self.source):
            return self.source()
        path = _EXPORTS / f"{self.name}.onnx"
        if not path.exists():
            _EXPORTS.mkdir(parents=True, exist_ok=True)
            logging.getLogger("torch.onnx").setLevel(logging.ERROR)
            partial, shapes = path.with_suffix(".partial"), (tuple(self.source),)
            with warnings.catch_warnings(action="ignore"):
                example = tuple(self.inputs(2, 9))
                program = torch.export.export(self.module, example, dynamic_shapes=shapes)
                torch.onnx.export(program, f=partial, external_data=False, verbose=False)
            partial.rename(path)
        return str(path)


def _published(kind: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(transformers, kind).from_pretrained(name)


def _tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(1000, 30000, (batch, length))


def _sentences(batch: int, length: int) -> list[torch.Tensor]:
    ones = torch.ones((batch, length), dtype=torch.int64)
    return [_tokens(batch, length), ones, ones * 0]


def _encode(model: Any, *inputs: torch.Tensor) -> Any:
    names = ("input_ids", "attention_mask", "token_type_ids")
    return model(**dict(zip(names, inputs, strict=True))).last_hidden_state


def _of_images(name: str, load: Callable[[], Any], side: int = 224) -> Model:
    def images(batch: int, _: int) -> list[torch.Tensor]:
        return [torch.randn(batch, 3, side, side)]

    def call(model: Any, x: torch.Tensor) -> Any:
        return getattr(result := model(x), "logits", result)

    return Model(name, load, call, images, [{0: _BATCH}])


def _untrained(name: str, make: Callable[[], Any], side: int = 224) -> tuple[Model, int, int]:
    """Only its time matters, but its activations get an ordinary size."""

    def load() -> Any:
        model = make()
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            model.train()(torch.randn(2, 3, side, side))
        return model

    return _of_images(name, load, side), 1, 0


def _mobilenet() -> Any:
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    return transformers.MobileNetV2ForImageClassification(config)


def _convnext() -> Any:
    config = transformers.ConvNextConfig(num_labels=1000, layer_scale_init_value=0.1)
    return transformers.ConvNextForImageClassification(config)


def _vocoder() -> Any:
    config = transformers.SpeechT5HifiGanConfig(
        upsample_initial_channel=256, initializer_range=0.04
    )
    return transformers.SpeechT5HifiGan(config)


def _decode(model: Any, token: torch.Tensor, *past: torch.Tensor) -> Any:
    cache = transformers.DynamicCache(config=model.config)
    for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(keys, values, layer)
    logits = model(token, past_key_values=cache, use_cache=True).logits
    return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


_minilm = _published("AutoModel", "sentence-transformers/all-MiniLM-L6-v2")
_gpt2 = _published("AutoModelForCausalLM", "distilbert/distilgpt2")
_images = functools.partial(_published, "AutoModelForImageClassification")
MINILM = Model("minilm", _minilm, _encode, _sentences, minilm_path)

#: Each with its batch size and length.
WORKLOADS: dict[str, tuple[Model, int, int]] = {
    "minilm-1x16": (MINILM, 1, 16),
    "minilm-1x128": (MINILM, 1, 128),
    "minilm-8x128": (MINILM, 8, 128),
    "resnet-50": (_of_images("resnet-50", _images("microsoft/resnet-50")), 1, 0),
    "vit-base": (_of_images("vit-base", _images("google/vit-base-patch16-224")), 1, 0),
    "distilgpt2-prefill-128": (
        Model(
            "distilgpt2",
            _gpt2,
            lambda model, tokens: model(tokens, use_cache=False).logits,
            lambda batch, length: [_tokens(batch, length)],
            [{0: _BATCH, 1: _LENGTH}],
        ),
        1,
        128,
    ),
    "distilgpt2-decode-128": (
        Model(
            "distilgpt2-decode",
            _gpt2,
            _decode,
            lambda batch, length: [
                _tokens(batch, 1),
                *(torch.randn(batch, 12, length, 64) for _ in range(12)),
            ],
            [{0: _BATCH}, *[{0: _BATCH, 2: Dim("past", max=1022)}] * 12],
        ),
        1,
        128,
    ),
    "whisper-tiny-encoder": (
        Model(
            "whisper-tiny-encoder",
            lambda: _published("AutoModel", "openai/whisper-tiny")().encoder,
            lambda model, features: model(features).last_hidden_state,
            lambda batch, _: [torch.randn(batch, 80, 3000) / 2],
            [{0: _BATCH}],
        ),
        1,
        0,
    ),
    "mobilenet-v2": _untrained("mobilenet-v2", _mobilenet),
    "resnext-50": _untrained("resnext-50", networks.resnext),
    "convnext-tiny": _untrained("convnext-tiny", _convnext),
    "detector-640": _untrained("detector", networks.Detector, 640),
    "unet-256": _untrained("unet", networks.UNet, 256),
    "hifigan-100": (
        Model(
            "hifigan",
            _vocoder,
            lambda model, spectrogram: model(spectrogram),
            lambda batch, length: [torch.randn(batch, length, 80)],
            [{0: _BATCH, 1: _LENGTH}],
        ),
        1,
        100,
    ),
}
