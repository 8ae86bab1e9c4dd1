"""Streams a chat model's answer. The model is a Llama, written with `relax_mlir.nn`.

tools/env python examples/generate.py "Why is the sky blue?"
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import relax_mlir as rx
from relax_mlir import nn
from relax_mlir.nn import op, spec

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


def norm(config: dict[str, Any]) -> nn.RMSNorm:
    return nn.RMSNorm(config["hidden_size"], epsilon=config["rms_norm_eps"], bias=False)


class FeedForward(nn.Module):
    def __init__(self, hidden: int, inner: int) -> None:
        self.gate_proj = nn.Linear(hidden, inner, bias=False)
        self.up_proj = nn.Linear(hidden, inner, bias=False)
        self.down_proj = nn.Linear(inner, hidden, bias=False)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        return self.down_proj(op.silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        self.input_layernorm, self.post_attention_layernorm = norm(config), norm(config)
        self.self_attn = nn.Attention(
            config["hidden_size"],
            config["num_attention_heads"],
            config["num_key_value_heads"],
            bias=False,
            causal=True,
            rope_theta=config["rope_theta"],
            cache_size="capacity",
        )
        self.mlp = FeedForward(config["hidden_size"], config["intermediate_size"])

    def forward(self, x: nn.Tensor, position: rx.tir.Var) -> nn.Tensor:
        x = x + self.self_attn(self.input_layernorm(x), position=position)
        return x + self.mlp(self.post_attention_layernorm(x))


class Decoder(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        self.embed_tokens = nn.Embedding(config["vocab_size"], config["hidden_size"])
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["num_hidden_layers"]))
        self.norm = norm(config)


class Llama(nn.Module):
    """The attributes are named as in the published weights."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.model = Decoder(config)
        self.lm_head = nn.Linear(config["hidden_size"], config["vocab_size"], bias=False)
        if config["tie_word_embeddings"]:
            self.lm_head.weight = self.model.embed_tokens.weight

    def forward(self, tokens: nn.Tensor, position: rx.tir.Var) -> nn.Tensor:
        """The most likely token after `tokens`, which follow `position` that are in the cache."""
        x = self.model.embed_tokens(tokens)
        for layer in self.model.layers:
            x = layer(x, position)
        return op.argmax(self.lm_head(self.model.norm(x[:, -1])), -1)


class Generator:
    def __init__(self, name: str = MODEL) -> None:
        config = json.loads(Path(hf_hub_download(name, "config.json")).read_bytes())
        self.tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
        self.end = config["eos_token_id"]
        self.model = Llama(config)
        self.model.load_safetensors(hf_hub_download(name, "model.safetensors"))
        inputs = {"tokens": spec.Tensor([1, "length"], "int64"), "position": int}
        self.step = self.model.jit({"forward": inputs})

    def tokens(self, prompt: list[int], most: int) -> Iterator[int]:
        """Greedy decoding. One compiled function takes the prompt, and then each new token."""
        cache = self.model.new_state(capacity=len(prompt) + most)
        new, position = np.array([prompt]), 0
        for _ in range(most):
            new, position = self.step(new, position, **cache)[None], position + new.size
            yield (token := int(new.item()))
            if token == self.end:
                return


def main() -> None:
    parser = argparse.ArgumentParser(description="Streams a chat model's answer.")
    parser.add_argument("question", nargs="?", default="What is a compiler?")
    parser.add_argument("--tokens", type=int, default=100, help="the most tokens to generate")
    arguments = parser.parse_args()

    generator, stream = Generator(), DecodeStream(skip_special_tokens=True)
    prompt = generator.tokenizer.encode(CHAT.format(arguments.question)).ids
    start, count = time.perf_counter(), 0
    for token in generator.tokens(prompt, max(arguments.tokens, 0)):
        print(stream.step(generator.tokenizer, token) or "", end="", flush=True)
        count += 1
    print(f"\n\n{count} tokens in {time.perf_counter() - start:.1f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
