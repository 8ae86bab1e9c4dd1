"""Ranks sentences by their similarity to a query, with all-MiniLM-L6-v2 as published.

    tools/env python examples/embed.py ["a query" ["a sentence"...]]

The first run downloads the model (90 MB) from Hugging Face.
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
#: The model was trained on no more.
MAX_TOKENS = 256
QUERY = "How do I make my program run faster?"
SENTENCES = [
    "The cat slept on the warm windowsill all afternoon.",
    "Profiling shows where the code spends most of its time.",
    "Knead the dough for ten minutes, then let it rise.",
    "An optimizing compiler can speed up software considerably.",
    "She ran the marathon in under four hours.",
]


def embed(model, tokenizer, texts):
    """One unit vector for each text: the mean over its tokens."""
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    encodings = tokenizer.encode_batch(texts)
    ids = np.array([encoding.ids for encoding in encodings], np.int64)
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    states = model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
    total = (states * mask[:, :, None]).sum(axis=1)
    return total / np.linalg.norm(total, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    model = rx.compile(from_onnx(hf_hub_download(REPOSITORY, "onnx/model.onnx")))

    query, *sentences = embed(model, tokenizer, [options.query, *options.sentences])
    print(options.query)
    scores = np.array(sentences) @ query
    for score, sentence in sorted(zip(scores, options.sentences, strict=True), reverse=True):
        print(f"{score:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
