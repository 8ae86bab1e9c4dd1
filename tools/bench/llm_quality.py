"""How far quantised SmolLM2 is from PyTorch's in float32, on some of Python's reference manual."""

from pydoc_data.topics import topics

import llama_cpp
import llm_files
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from relax_mlir import llm

TEXT = " ".join(" ".join(topics[name] for name in ("objects", "execmodel", "types")).split())
LENGTH, RUNS = 512, 4
#: llama.cpp saves only these positions of a run, and nothing further below a position's peak.
SCORED, RANGE = slice(LENGTH // 2, -1), 16


def divergence(exact: torch.Tensor, logits: NDArray[np.float32]) -> float:
    """The mean over positions. Both engines' logits lose their tails alike, and so do PyTorch's."""
    p, q = (
        x.maximum(x.amax(-1, keepdim=True) - RANGE).log_softmax(-1)
        for x in (exact, torch.from_numpy(logits))
    )
    return float((p.exp() * (p - q)).sum(-1).mean())


def our_logits(model: llm.Model, runs: NDArray[np.int32]) -> NDArray[np.float32]:
    feed = model._engine._feed
    return np.concatenate(
        [feed([model.start()], [run], every_position=True)[SCORED] for run in runs]
    )


def our_bytes(model: llm.Model) -> int:
    packed = model._engine.executable._packed()
    return sum(x.nbytes for x in [*packed.weights.values(), *(x.data for x in packed.stored)])


def measure_quality() -> None:
    transformers.logging.disable_progress_bar()
    folder, files = llm_files.smol_folder(), llm_files.files_of("135M")
    theirs = {key: llama_cpp.log_probabilities(files[key], TEXT, LENGTH, RUNS) for key in files}
    runs = theirs["Q8_0"][0]
    original = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.inference_mode():
        exact = original(torch.tensor(runs).long()).logits[:, SCORED].flatten(0, 1)

    print(f"| 135M, {len(exact):,} positions | KL | llama.cpp | Ratio | Weights, MB | llama.cpp |")
    print("|---|---|---|---|---|---|")
    for label, source, precision, peer in [
        *((f"The {key} file", file, None, key) for key, file in files.items()),
        ('"int4", beside Q4_0', folder, "int4", "Q4_0"),
        ('"int8", beside Q8_0', folder, "int8", "Q8_0"),
    ]:
        model = llm.load(source, precision)
        own, other = divergence(exact, our_logits(model, runs)), divergence(exact, theirs[peer][1])
        sizes = f"{our_bytes(model) / 1e6:.1f} | {llm_files.weight_bytes(files[peer]) / 1e6:.1f}"
        print(f"| {label} | {own:.4g} | {other:.4g} | {own / other:.2f}x | {sizes} |", flush=True)
