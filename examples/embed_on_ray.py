"""Embeds each line of a text file on Ray with all-MiniLM-L6-v2, which is compiled once.

    tools/env python examples/embed_on_ray.py corpus.txt vectors.npy [--address HOST:PORT]

It needs `pip install ray`. Without an address it starts a cluster on this machine's loopback.
"""

import argparse
import os
from pathlib import Path
from unittest import mock

import embed
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx

#: Each worker picks the best for its own CPU.
CLUSTER_TARGET = "cpu -mcpu=x86-64-v4,x86-64-v3,x86-64"
BATCH = 32


class Embedder:
    def __init__(self, model, tokenizer):
        self.model, self.tokenizer = model, tokenizer

    def run(self, texts):
        return embed.embed(self.model, self.tokenizer, texts)


def connect(address, workers):
    if address:
        import ray

        ray.init(address)
        return ray
    # Ray reads these on import. The first keeps it on loopback, with no search for another address.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    import ray

    # Its API server asks clouds for their metadata even with the dashboard and usage stats off, as
    # does detecting an accelerator. No option stops either.
    with (
        mock.patch("ray._private.node.Node.start_api_server"),
        mock.patch("ray._private.accelerators.get_all_accelerator_resource_names", set),
    ):
        ray.init(
            "local",
            _node_ip_address="127.0.0.1",
            num_cpus=workers,
            include_dashboard=False,
            object_store_memory=300 << 20,
        )
    return ray


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--address", help="of a running cluster")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    lines = options.corpus.read_text(encoding="utf-8-sig").splitlines()
    if not lines or options.workers < 1:
        parser.error("there must be a line to embed, and a worker")

    tokenizer = Tokenizer.from_file(hf_hub_download(embed.REPOSITORY, "tokenizer.json"))
    mod = from_onnx(hf_hub_download(embed.REPOSITORY, "onnx/model.onnx"))
    model = rx.compile(mod, CLUSTER_TARGET if options.address else "cpu", threads=1)

    ray = connect(options.address, options.workers)
    # Workers get the function and not its module, so they never import the compiler.
    ray.cloudpickle.register_pickle_by_value(embed)
    # The workers of one machine share the weights in its object store.
    stored, actor = ray.put(model), ray.remote(num_cpus=1)(Embedder)
    pool = ray.util.ActorPool([actor.remote(stored, tokenizer) for _ in range(options.workers)])
    batches = [lines[start : start + BATCH] for start in range(0, len(lines), BATCH)]
    vectors = np.concatenate(list(pool.map(lambda each, texts: each.run.remote(texts), batches)))
    np.save(options.output, vectors.astype(np.float32))
    print(f"embedded {len(lines)} lines on {options.workers} workers")


if __name__ == "__main__":
    main()
