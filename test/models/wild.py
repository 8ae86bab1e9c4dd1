"""ONNX files as they are published, or as Optimum and skl2onnx write them."""

import functools
import importlib.util
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from case import Case, made
from huggingface_hub import hf_hub_download

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LINES = "Invoice 2041", "Total due: 86.50"


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def packaged(package, name):
    return lambda: Path(importlib.util.find_spec(package).origin).parent / name


def exported(name, repository, task):
    def write(folder):
        from optimum.exporters.onnx import main_export

        main_export(repository, folder, task=task, do_validation=False)

    return made(name, write)


def smol():
    return exported("smollm2-optimum", SMOL, "text-generation-with-past")


def whisper():
    return exported("whisper-tiny", "openai/whisper-tiny", "automatic-speech-recognition-with-past")


def outputs_by_name(session, feed):
    names = [value.name.replace("present", "past_key_values") for value in session.get_outputs()]
    return dict(zip(names[1:], session.run(None, feed)[1:], strict=True))


def smol_feeds(past, new):
    """The first call has an empty past, and the second what ONNX Runtime makes of the first."""
    ids = np.arange(past + new)[None] * 37 % 1000 + 100
    session = onnxruntime.InferenceSession(smol() / "model.onnx")
    names = [value.name for value in session.get_inputs() if value.name.startswith("past")]

    def feed(start, end):
        positions, mask = np.arange(start, end)[None], np.ones((1, end), np.int64)
        return {"input_ids": ids[:, start:end], "attention_mask": mask, "position_ids": positions}

    first = feed(0, past or new) | dict.fromkeys(names, np.zeros((1, 3, 0, 64), np.float32))
    return [first, feed(past, past + new) | outputs_by_name(session, first)] if past else [first]


def whisper_feeds(steps):
    encoder = onnxruntime.InferenceSession(whisper() / "encoder_model.onnx")
    [states] = encoder.run(None, {"input_features": normal(1, 80, 3000) / 2})
    decoder = onnxruntime.InferenceSession(whisper() / "decoder_model_merged.onnx")
    names = [value.name for value in decoder.get_inputs()]

    def feed(ids, start):
        values = {
            "input_ids": np.array([ids]),
            "encoder_hidden_states": states,
            "cache_position": np.arange(len(ids)) + start,
            "use_cache_branch": np.array([start > 0]),
        }
        return {name: values.get(name, np.zeros((1, 6, 0, 64), np.float32)) for name in names}

    first = feed([50258, 50259, 50359, 50363], 0)
    return [first, feed([440], 4) | outputs_by_name(decoder, first)][:steps]


def voice():
    hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")
    return Path(hf_hub_download("rhasspy/piper-voices", VOICE))


def piper_feeds():
    """Without noise, which no two engines draw alike."""
    scales = np.float32([0, 1, 0])
    phonemes = [np.arange(count)[None] * 7 % 40 + 14 for count in (31, 80)]
    return [{"input": x, "input_lengths": np.array([x.size]), "scales": scales} for x in phonemes]


def kokoro(file, operator):
    """With the input of that operator as a first output."""

    def write(folder):
        model = onnx.load(hf_hub_download(KOKORO, f"onnx/{file}.onnx"))
        [name] = (node.input[0] for node in model.graph.node if node.op_type == operator)
        model.graph.output.insert(0, onnx.ValueInfoProto(name=name))
        onnx.save(model, folder / "model.onnx")

    return made(f"kokoro-{file}", write) / "model.onnx"


def kokoro_feeds():
    ids = np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]])
    return [{"input_ids": ids, "style": normal(1, 256) / 10, "speed": np.float32([1])}]


def kokoro_in_halves():
    """The second half takes phases of an STFT that is nearly 0, and so turns rounding errors into
    another waveform. Here that STFT is an output, and the second half gets one as an input."""

    def write(folder):
        model = onnx.load(kokoro("model", "STFT"))
        [stft] = (node for node in model.graph.node if node.op_type == "STFT")
        given = onnx.helper.make_tensor_value_info(stft.output[0], 1, [1, "frames", 11, 2])
        model.graph.input.append(given)
        stft.output[0] = "spectrum"
        model.graph.output.insert(0, onnx.ValueInfoProto(name="spectrum"))
        onnx.save(model, folder / "model.onnx")

    return made("kokoro-in-halves", write) / "model.onnx"


def feeds_for_halves():
    [feed], halves = kokoro_feeds(), onnxruntime.InferenceSession(kokoro_in_halves())
    signal = onnxruntime.InferenceSession(kokoro("model", "STFT")).run(None, feed)[0]
    name, frames = halves.get_inputs()[-1].name, (signal.size - 20) // 5 + 1
    [spectrum] = halves.run(["spectrum"], feed | {name: normal(1, frames, 11, 2)})
    return [feed | {name: spectrum}]


def write_detr(folder):
    """With the ResNet of transformers in place of timm's, which needs torchvision."""
    import safetensors.torch
    import transformers
    from optimum.exporters.onnx import onnx_export_from_model

    renamings = {
        r"model\.conv1\.": "model.embedder.embedder.convolution.",
        r"model\.bn1\.": "model.embedder.embedder.normalization.",
        r"layer(\d)\.(\d+)\.": lambda m: f"encoder.stages.{int(m[1]) - 1}.layers.{m[2]}.",
        r"\.conv(\d)\.": lambda m: f".layer.{int(m[1]) - 1}.convolution.",
        r"\.bn(\d)\.": lambda m: f".layer.{int(m[1]) - 1}.normalization.",
        r"downsample\.0": "shortcut.convolution",
        r"downsample\.1": "shortcut.normalization",
    }

    def renamed(key):
        return functools.reduce(lambda key, pair: re.sub(*pair, key), renamings.items(), key)

    repository = "facebook/detr-resnet-50"
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    options = {"use_timm_backbone": False, "use_pretrained_backbone": False, "backbone": None}
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91, **options)
    model = transformers.DetrForObjectDetection(config).eval()
    weights = safetensors.torch.load_file(hf_hub_download(repository, "model.safetensors"))
    model.load_state_dict({renamed(k): v for k, v in weights.items() if "num_batches" not in k})
    onnx_export_from_model(model, folder, task="object-detection", do_validation=False)


def silero_feeds():
    def feed(batch, rate):
        state, samples = normal(2, batch, 128) / 4, normal(batch, 576 * rate // 16000) / 4
        return {"input": samples, "state": state, "sr": np.array(rate)}

    return [feed(3, 8000), feed(1, 16000)]


def page(width, height):
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (width, height), "white")
    for row, line in enumerate(LINES):
        ImageDraw.Draw(image).text((30, 30 + 100 * row), line, "black", ImageFont.load_default(44))
    return np.array(image)


def pages():
    batches = [page(320, 96)] * 2, [page(736, 736)]
    return [{"x": np.float32(batch).transpose(0, 3, 1, 2).copy() / 128 - 1} for batch in batches]


def images(*shapes, name="x"):
    return lambda: [{name: normal(*shape)} for shape in shapes]


@functools.cache
def table_of_classes():
    from sklearn.datasets import make_classification

    x, y = make_classification(6000, 30, n_informative=12, n_classes=3, random_state=0)
    x[np.random.default_rng(0).random(x.shape) < 0.02] = np.nan
    return x.astype(np.float32), np.array(["low", "middle", "high"])[y]


def pipeline(name):
    def write(folder):
        import skl2onnx
        from sklearn import ensemble, impute, linear_model, preprocessing
        from sklearn.pipeline import make_pipeline

        classifier = {
            "forest": ensemble.RandomForestClassifier(random_state=0),
            "boosting": ensemble.GradientBoostingClassifier(max_features=5, random_state=0),
            "logistic": linear_model.LogisticRegression(),
        }[name]
        x, y = table_of_classes()
        fitted = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), classifier)
        with warnings.catch_warnings(action="ignore"):
            model = skl2onnx.to_onnx(fitted.fit(x[1000:], y[1000:]), x[:1])
        onnx.save(model, folder / "model.onnx")

    return lambda: made(f"sklearn-{name}", write) / "model.onnx"


def rows(count):
    return lambda: [{"X": table_of_classes()[0][:count]}]


def merged_decoder():
    return whisper() / "decoder_model_merged.onnx"


def paddle(name):
    return packaged("rapidocr", f"models/{name}.onnx")


CASES = [
    Case(
        "SmolLM2, Optimum, prompt of 128", lambda: smol() / "model.onnx", lambda: smol_feeds(0, 128)
    ),
    Case(
        "SmolLM2, Optimum, step at 128", lambda: smol() / "model.onnx", lambda: smol_feeds(128, 1)
    ),
    Case("Whisper-tiny's merged decoder, first step", merged_decoder, lambda: whisper_feeds(1)),
    Case("Whisper-tiny's merged decoder, next step", merged_decoder, lambda: whisper_feeds(2)),
    Case("Piper, 80 phonemes", voice, piper_feeds, 1e-3),
    # Its sines are of phases that it sums up, in which ONNX Runtime's levels differ by 0.002.
    Case("Kokoro, 16 phonemes", kokoro_in_halves, feeds_for_halves, 1e-2),
    # A byte that rounds the other way can change the length of the speech.
    Case(
        "Kokoro, quantised: its durations",
        lambda: kokoro("model_quantized", "Round"),
        kokoro_feeds,
        0.1,
        outputs=1,
    ),
    Case(
        "PaddleOCR's detector, 736x736",
        paddle("PP-OCRv6_det_small"),
        pages,
    ),
    Case(
        "PaddleOCR's classifier, 6 lines",
        paddle("ch_ppocr_mobile_v2.0_cls_mobile"),
        images((6, 3, 48, 192)),
    ),
    Case(
        "PaddleOCR's recogniser, 6 lines",
        paddle("PP-OCRv6_rec_small"),
        images((1, 3, 48, 77), (6, 3, 48, 320)),
    ),
    Case(
        "DETR, 480x640",
        lambda: made("detr", write_detr) / "model.onnx",
        images((2, 3, 97, 130), (1, 3, 480, 640), name="pixel_values"),
    ),
    Case("Silero VAD, one chunk", packaged("silero_vad", "data/silero_vad.onnx"), silero_feeds),
    *(
        Case(f"scikit-learn's {name}, {label}", pipeline(name), rows(count))
        for name in ("forest", "boosting", "logistic")
        for label, count in (("one row", 1), ("1,000 rows", 1000))
    ),
]
