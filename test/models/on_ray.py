"""The Ray example on a local cluster, against ONNX Runtime. `make test-ray` runs it."""

import subprocess
import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def test_a_corpus_is_embedded_in_order(root, tmp_path):
    lines = [f"Café number {i} " + "is open and " * (i % 7) + "serves tea." for i in range(150)]
    corpus, output = tmp_path / "my corpus.txt", tmp_path / "vectors.npy"
    corpus.write_text("\n".join(lines), encoding="utf-8")
    command = [sys.executable, root / "examples" / "embed_on_ray.py", corpus, output]
    subprocess.run(command, check=True, timeout=300)

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    for line, vector in zip(lines, np.load(output), strict=True):
        ids = np.array([tokenizer.encode(line).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        total = session.run(None, inputs)[0][0].sum(0)
        np.testing.assert_allclose(vector, total / np.linalg.norm(total), atol=1e-5)
