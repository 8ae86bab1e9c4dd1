"""Libraries that run on ONNX Runtime give the same results on our session, with no change to them.

Each runs in a process of its own: `python clients.py NAME ENGINE FILE` pickles its results.
"""

import gc
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from case import MADE, made

SENTENCES = [
    "A cat sits on the mat.",
    "Café crème",
    "The compiler makes code for every shape. " * 9,
]


def minilm():
    from huggingface_hub import hf_hub_download

    def write(folder):
        names = "config", "tokenizer", "tokenizer_config", "special_tokens_map"
        for name in ("onnx/model.onnx", *(f"{name}.json" for name in names)):
            source = hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
            shutil.copyfile(source, folder / name.removeprefix("onnx/"))

    return made("minilm", write)


def fastembed():
    from fastembed import TextEmbedding

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = TextEmbedding(name, str(MADE), specific_model_path=str(minilm()), local_files_only=True)
    return model, list(model.embed(SENTENCES, batch_size=2))


def sentence_transformers():
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(minilm()), backend="onnx", local_files_only=True)
    return model, [model.encode(SENTENCES, batch_size=2)]


def optimum_generate():
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer
    from wild import smol

    tokenizer = AutoTokenizer.from_pretrained(smol(), padding_side="left")
    prompts = tokenizer(["The capital of France is", "Once"], return_tensors="pt", padding=True)
    model, results = ORTModelForCausalLM.from_pretrained(smol()), []
    for model.use_io_binding in (False, True):
        results.append(model.generate(**prompts, max_new_tokens=16, do_sample=False).numpy())
    return model, results


def optimum_whisper():
    import torch
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from wild import normal, whisper

    model = ORTModelForSpeechSeq2Seq.from_pretrained(whisper(), use_merged=True)
    features = torch.from_numpy(normal(1, 80, 3000) / 2)
    return model, [model.generate(features, min_new_tokens=8, max_new_tokens=8).numpy()]


def piper():
    from piper import PiperVoice, SynthesisConfig
    from wild import voice

    speaker, text = PiperVoice.load(voice()), "Hello there. This voice was compiled!"
    chunks = speaker.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    # With its usual noise, the speech is about as long, and neither silent nor clipped.
    noisy = np.concatenate([chunk.audio_float_array for chunk in speaker.synthesize(text)])
    results = [chunk.audio_float_array for chunk in chunks]
    assert 0.75 < noisy.size / sum(map(np.size, results)) < 1.33 and 0.05 < noisy.std() < 0.5
    return speaker, results


def rapidocr():
    from rapidocr import RapidOCR
    from wild import LINES, page

    result = (engine := RapidOCR())(page(640, 240))
    assert result.txts == LINES
    return engine, [result.boxes, np.array(result.scores)]


CLIENTS = {
    client.__name__: client
    for client in (
        fastembed,
        sentence_transformers,
        optimum_generate,
        optimum_whisper,
        piper,
        rapidocr,
    )
}


def results_of(name, engine, folder):
    subprocess.run([sys.executable, __file__, name, engine, folder / engine], check=True)
    return pickle.loads((folder / engine).read_bytes())


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_gives_its_usual_results(name, tmp_path, monkeypatch):
    monkeypatch.setenv("RELAX_CACHE_DIR", str(tmp_path / "cache"))
    expected = results_of(name, "theirs", tmp_path)
    for engine in ("ours", "ours-alone"):
        for result, wanted in zip(results_of(name, engine, tmp_path), expected, strict=True):
            np.testing.assert_allclose(
                result, wanted, 0, 1e-3 if name == "piper" else 1e-4, strict=True
            )
    shutil.rmtree(tmp_path / "cache")


def main(name, engine, destination):
    from relax_mlir.frontend.onnx import InferenceSession, replace_onnxruntime

    if engine == "ours-alone":
        sys.modules["onnxruntime"] = None
    if engine != "theirs":
        replace_onnxruntime()
    _owner, results = CLIENTS[name]()
    assert any(type(each) is InferenceSession for each in gc.get_objects()) == (engine != "theirs")
    with open(destination, "wb") as file:
        pickle.dump(results, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
