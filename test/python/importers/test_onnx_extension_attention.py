"""ONNX Runtime's attention and rotary operators, against ONNX Runtime."""

import numpy as np
import pytest

import relax_mlir as rx
from building import normal
from onnx_nodes import assert_agree, compiled, model_of, node, paths_of


def arrays(**shapes):
    return {k: normal(*x, seed=i) for i, (k, x) in enumerate(shapes.items())}


def tables(pairs, rows=40):
    angles = normal(rows, pairs) * 3
    return {"cos": np.cos(angles), "sin": np.sin(angles)}


def masks(queries, keys):
    flat = np.int32(np.arange(keys) < [[keys], [2]])
    return {
        "ends": np.int32([keys, 2]),
        "spans": np.int32([keys, keys - 1, 0, 1]),
        "flat": flat,
        "full": np.int32(normal(2, queries, keys) > 0) | flat[:, None],
    }


def test_attention_with_its_projection():
    feed = arrays(x=[2, 3, 8], past=[2, 2, 2, 2, 4], bias=[1, 2, 3, 3]) | masks(3, 3)
    feed |= {"longer": masks(3, 5)["flat"], "q": np.uint8(abs(normal(2, 3, 8)) * 60)}
    weights = arrays(w=[8, 24], b=[24]) | {"codes": np.int8(normal(8, 24) * 15)}
    weights |= {"s": np.float32(0.02), "t": abs(normal(24)) / 30, "z": np.uint8(50)}
    options = [
        ("x w b", "a", {"scale": 0.25}),
        *((f"x w b {mask}", f"by {mask}".replace(" ", "-"), {}) for mask in masks(3, 3)),
        ("x w b ends _ bias", "c", {"mask_filter_value": -2.0}),
        ("x w b flat", "d", {"qkv_hidden_sizes": [6, 6, 12], "unidirectional": 1}),
        ("x w b longer past", "e present", {"unidirectional": 1}),
    ]
    nodes = [node("ms.Attention", *names, num_heads=2, **more) for *names, more in options]
    nodes += [
        node("ms.QAttention", "q codes b s t ends z", "f", num_heads=2),
        node("ms.QAttention", "q codes b s s _ z _ past", "g h", num_heads=2, unidirectional=1),
    ]
    inputs = feed | {"x": ("float32", ["n", "m", 8]), "ends": ("int32", ["count"])}
    assert_agree(model_of(nodes, inputs, weights), [feed], schedule=False)


def test_multi_head_attention():
    feed = arrays(q=[2, 3, 8], k=[2, 5, 8], v=[2, 5, 12], one=[2, 1, 8], bias=[2, 1, 3, 5])
    feed |= masks(3, 5) | {"cached": normal(2, 2, 2, 4, seed=8), "more": normal(2, 2, 2, 4, seed=9)}
    del feed["spans"]
    options = [
        ("q k v b", "a", {"scale": 0.25}),
        *((f"q k v _ {mask}", f"by-{mask}", {}) for mask in ("ends", "flat", "full")),
        ("q k v _ flat bias", "c", {"mask_filter_value": -2.0}),
        ("q k k _ _ bias", "d dk dv scores", {}),
        ("q cached more even", "e", {}),
        ("q q q even flat _ cached more", "f fk fv", {"unidirectional": 1}),
        ("q q q", "g", {"unidirectional": 1}),
        ("q k v", "h", {"unidirectional": 1}),
        ("one k v", "i", {"unidirectional": 1}),
    ]
    nodes = [node("ms.MultiHeadAttention", *names, num_heads=2, **more) for *names, more in options]
    assert_agree(
        model_of(nodes, feed, arrays(b=[28], even=[24]), floats=["scores"]), [feed], schedule=False
    )


def test_rotary_embedding():
    feed = arrays(x=[2, 3, 16], heads=[2, 2, 3, 16]) | {"start": np.int64([4])}
    feed |= {"at": np.int64([[0, 1, 2], [7, 3, 9]])}
    feed |= {"three": np.arange(18).reshape(3, 2, 3)}
    part, sections = {"rotary_embedding_dim": 8, "num_heads": 1}, {"mrope_section": [2, 1, 1]}
    nodes = [
        node("ms.RotaryEmbedding", "x at cos sin", "a"),
        node("ms.RotaryEmbedding", "x start cos sin", "b", interleaved=1, scale=2.0),
        node("ms.RotaryEmbedding", "x at cos sin", "c", **part),
        node("ms.RotaryEmbedding", "heads at cos sin", "d", interleaved=1, **part),
        node("ms.MRotaryEmbedding", "x three cos sin", "e", num_heads=2, **sections),
        node(
            "ms.MRotaryEmbedding",
            "heads three cos sin",
            "f",
            mrope_layout=1,
            scale=2.0,
            **sections,
            **part,
        ),
    ]
    assert_agree(model_of(nodes, feed, tables(4)), [feed], schedule=False)


CACHE = "float32", ["batch", 2, "past", 16]
#: The new tokens, the size of the cache, and each row's tokens in all.
STEPS = [
    (9, 0, [9, 9]),
    (5, 0, [5, 3]),
    (1, 6, [7, 4]),
    (3, 4, [7]),
    (1, 12, [8, 2]),
    (9, 20, [11]),
]


def grouped(inputs="q k v old_k old_v lengths total", steps=STEPS, pairs=8, **attributes):
    """The model, and the inputs of each step."""
    names, feeds = set(inputs.split()), []
    for new, past, totals in steps:
        rows, cache = (len(totals), new), (len(totals), 2, past, 16)
        feed = arrays(q=[*rows, 64], k=[*rows, 32], v=[*rows, 32], qkv=[*rows, 128])
        feed |= arrays(old_k=cache, old_v=cache, bias=[1, 4, new, max(totals)])
        feed |= {"lengths": np.int32(totals) - 1, "total": np.array(max(totals), "int32")}
        feed |= {"at": np.arange(len(totals) * new).reshape(rows) + 3}
        feeds.append({name: x for name, x in feed.items() if name in names})
    widths = {"q": 64, "k": 32, "v": 32, "qkv": 128}
    shapes = {name: ("float32", ["batch", "new", width]) for name, width in widths.items()}
    shapes |= {"old_k": CACHE, "old_v": CACHE, "bias": ("float32", [1, 4, "new", "all"])}
    shapes |= {"lengths": ("int32", ["batch"]), "total": ("int32", [])}
    shapes |= {"at": ("int64", ["batch", "new"])}
    nodes = [
        node("ms.GroupQueryAttention", inputs, "y a b", num_heads=4, kv_num_heads=2, **attributes)
    ]
    weights = tables(pairs) | {"sink": normal(4)}
    if "sliding_window_cache" in attributes:
        # Only the rows of a window are sure to be specified.
        nodes += [node("Slice", f"{x} from to axis", f"first-{x}") for x in "ab"]
        weights |= {"from": np.int64([0]), "to": np.int64([4]), "axis": np.int64([2])}
    return model_of(nodes, {name: shapes[name] for name in feeds[0]}, weights), feeds


WHOLE = [step for step in STEPS if min(step[2]) >= step[0]]
CACHED = "q k v old_k old_v lengths total"
GROUPED = {
    "packed": grouped("qkv _ _ old_k old_v lengths total cos sin", do_rotary=1, scale=0.1),
    "no past": grouped("q k v _ _ lengths total", STEPS[:2], softcap=1.5),
    "positions": grouped(f"{CACHED} cos sin at", STEPS[2:], do_rotary=1, rotary_interleaved=1),
    "bias": grouped(f"{CACHED} _ _ _ bias", softcap=2.0),
    "both ways": grouped(steps=WHOLE, causal=0),
    "smooth": grouped(smooth_softmax=1),
    "sinks": grouped(f"{CACHED} _ _ _ _ sink", WHOLE, local_window_size=3),
    "windowed cache": grouped(
        f"{CACHED} cos sin",
        [(4, 6, [4]), (9, 6, [9]), (1, 6, [7, 4]), (1, 4, [30, 17]), (8, 5, [21])],
        do_rotary=1,
        local_window_size=4,
        sliding_window_cache=1,
    ),
}


@pytest.mark.parametrize("name", GROUPED)
def test_grouped_attention(name):
    assert_agree(*GROUPED[name], schedule=False)


def test_grouped_attention_is_an_online_softmax():
    model, feeds = grouped(f"{CACHED} cos sin", WHOLE, do_rotary=1, local_window_size=4)
    assert "online softmax" in paths_of(assert_agree(model, feeds))


def test_lengths_that_the_cache_lacks_are_an_error():
    model, [feed] = grouped(steps=[(1, 3, [9])])
    with pytest.raises(rx.Error, match="seqlens_k reaches beyond the past"):
        compiled(model, schedule=False)(feed)
