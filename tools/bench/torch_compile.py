"""`torch.compile(backend="relax")` beside eager mode and Inductor: inference, generating, training.

Both compilers are frozen for inference, and start with empty caches unless given `--cache`.
"""

import argparse
import contextlib
import copy
import functools
import os
import statistics
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers as tf
from timing import median_seconds, seconds
from torch._inductor import config

#: Compiles a function, or leaves it as it is.
type Compiler = Callable[[Any], Any]
#: Gives the call to time, whose result the engines must agree on.
type Task = Callable[[torch.nn.Module, Compiler], Callable[[], torch.Tensor]]

NEW_TOKENS = 32


class Workload(NamedTuple):
    model: Callable[[], torch.nn.Module]
    task: Task
    kind: str


def _tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(1000, (batch, length), generator=torch.Generator().manual_seed(0))


def _images(batch: int, side: int = 224) -> torch.Tensor:
    return torch.randn(batch, 3, side, side, generator=torch.Generator().manual_seed(0))


def _inferring(x: torch.Tensor) -> Task:
    def task(model: torch.nn.Module, compile: Compiler) -> Callable[[], torch.Tensor]:
        compiled = compile(model.eval())
        return torch.no_grad()(lambda: compiled(x)[0])

    return task


def _generating(cache: str | None) -> Task:
    def task(model: Any, compile: Compiler) -> Callable[[], torch.Tensor]:
        model.forward = compile(model.eval().forward)
        limits = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "pad_token_id": 0}
        return lambda: model.generate(
            _tokens(1, 16), do_sample=False, cache_implementation=cache, **limits
        )

    return task


def _training(x: torch.Tensor, optimiser: Callable[..., torch.optim.Optimizer]) -> Task:
    def task(model: torch.nn.Module, compile: Compiler) -> Callable[[], torch.Tensor]:
        labels, steps = torch.arange(len(x)) % 2, optimiser(model.train().parameters())
        compiled, update = compile(model), compile(steps.step)

        def step() -> torch.Tensor:
            steps.zero_grad()
            loss: torch.Tensor = compiled(x, labels=labels).loss
            loss.backward()  # type: ignore[no-untyped-call]
            update()
            return loss.detach()

        return step

    return task


def _built(kind: str, family: str, **sizes: Any) -> Callable[[], torch.nn.Module]:
    return lambda: getattr(tf, kind)(getattr(tf, f"{family}Config")(**sizes))  # type: ignore[no-any-return]


def _encoder(width: int, layers: int, heads: int) -> dict[str, int]:
    return {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
    }


def _smollm() -> torch.nn.Module:
    model: torch.nn.Module = tf.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32
    )
    return model


_RESNET_18 = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
WORKLOADS = {
    **{
        name: Workload(model, _inferring(x), "inference")
        for name, model, x in [
            ("minilm", _built("BertModel", "Bert", **_encoder(384, 6, 12)), _tokens(1, 128)),
            ("bert-base", _built("BertModel", "Bert"), _tokens(1, 128)),
            ("vit-small", _built("ViTModel", "ViT", **_encoder(384, 12, 6)), _images(1)),
            ("resnet-50", _built("ResNetForImageClassification", "ResNet"), _images(1)),
            ("mobilenet-v2", _built("MobileNetV2Model", "MobileNetV2"), _images(1)),
            ("convnext-tiny", _built("ConvNextModel", "ConvNext"), _images(1)),
        ]
    },
    "smollm2": Workload(_smollm, _generating(None), "generating"),
    "smollm2-static": Workload(_smollm, _generating("static"), "generating"),
    "resnet-18-step": Workload(
        _built("ResNetForImageClassification", "ResNet", **_RESNET_18),
        _training(_images(8), lambda weights: torch.optim.SGD(weights, 1e-3, 0.9)),
        "training",
    ),
    "bert-step": Workload(
        _built("BertForSequenceClassification", "Bert", **_encoder(256, 4, 4)),
        _training(_tokens(8, 128), lambda weights: torch.optim.AdamW(weights, 1e-5)),
        "training",
    ),
}


def compilers(freezes: bool) -> dict[str, Compiler]:
    ours = {"freeze": freezes, "fallback": False}

    def inductor(function: Any) -> Any:
        """Dynamo reads this setting too, so it cannot be an option."""
        compiled = torch.compile(function)

        @functools.wraps(function, updated=())
        def call(*args: Any, **kwargs: Any) -> Any:
            config.freezing = freezes
            try:
                return compiled(*args, **kwargs)
            finally:
                config.freezing = False

        return call

    return {
        "relax": lambda function: torch.compile(function, backend="relax", options=ours),
        "eager": lambda function: function,
        "inductor": inductor,
    }


def race(name: str, freezes: bool) -> float:
    """Prints a row, and gives our speed as a multiple of the faster peer's."""
    torch.compiler.reset()
    torch.manual_seed(0)
    workload = WORKLOADS[name]
    model, trains = workload.model(), workload.kind == "training"
    calls = [
        workload.task(copy.deepcopy(model), compile)
        for compile in compilers(freezes and not trains).values()
    ]
    first = list(map(seconds, calls))
    # Dropout draws differently in each, so that the losses only lie near each other.
    slack = 0.1 if trains else 1e-3
    torch.testing.assert_close(calls[0](), calls[1](), rtol=slack, atol=slack)
    times = median_seconds(calls, rounds=2 if workload.kind == "generating" else 4)
    speed = min(times[1:]) / times[0]
    cells = [name, *(f"{each * 1e3:.1f}" for each in times), f"{speed:.2f}x"]
    print("|", " | ".join([*cells, f"{first[0]:.1f}", f"{first[2]:.1f}"]), "|", flush=True)
    return speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=WORKLOADS, metavar="NAME")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--no-freeze", action="store_true")
    parser.add_argument("--cache", help="a folder that keeps both compilers' caches between runs")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    tf.logging.set_verbosity_error()
    keeping = contextlib.nullcontext(options.cache)
    with keeping if options.cache else tempfile.TemporaryDirectory() as folder:
        os.environ["RELAX_CACHE_DIR"] = f"{folder}/relax"
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/inductor"
        # What each sets up once in a process is no part of a model's time.
        for compile in compilers(False).values():
            compile(lambda x: x.exp().sum())(torch.ones(9))
        print("| Workload | Our ms | Eager | Inductor | Speed | Our first result, s | Inductor's |")
        speeds = {name: race(name, not options.no_freeze) for name in options.names or WORKLOADS}
    if means := [speed for name, speed in speeds.items() if WORKLOADS[name].kind == "inference"]:
        print(f"Inference: {statistics.geometric_mean(means):.2f}x as a geometric mean")


if __name__ == "__main__":
    main()
