"""What the importer makes of a model as a whole, and of bad ones."""

import contextlib

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.numpy_helper import from_array

import relax_mlir as rx
from building import assert_same, normal
from relax_mlir import relax, tir
from relax_mlir.frontend.onnx import Backend, from_onnx, register_converter
from relax_mlir.frontend.onnx.node import CONVERTERS
from relax_mlir.relax.analysis import count_ops


def parse(graph, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g {graph}')


def mlp():
    model = parse("""(float[batch, 8] "in/é") => (float[batch, 3] y) {
        [first] h = Gemm("in/é", w1, b1) [act] a = Relu(h) [second] y = MatMul(a, w2) }""")
    weights = {"w1": normal(8, 16), "b1": normal(16), "w2": normal(16, 3)}
    model.graph.initializer.extend(from_array(array, name) for name, array in weights.items())
    return model


def mlp_in_numpy(x):
    return np.maximum(x @ normal(8, 16) + normal(16), 0) @ normal(16, 3)


def test_names_weights_and_symbols():
    mod = from_onnx(mlp())
    assert sorted(mod.params) == ["b1", "w1", "w2"]
    info = mod["main"].struct_info
    assert info.ret.shape == [info.params[0].shape[0], 3]
    assert info.ret.shape[0].name == "batch"
    assert "%a = relax.relu" in str(mod)
    assert '"act"' in mod.text(locations=True)
    assert_same(rx.compile(mod)(**{"in/é": normal(5, 8)}), mlp_in_numpy(normal(5, 8)), 1e-4)


def test_shape_dict():
    rows = tir.Var("rows")
    for size, expected in ((7, 7), (rows, rows)):
        assert from_onnx(mlp(), {"in/é": [size, 8]})["main"].ret_struct_info.shape == [expected, 3]
    with pytest.raises(rx.Error, match="shape_dict names 'x'"):
        from_onnx(mlp(), {"x": [1, 8]})


def test_a_chain_that_computes_a_shape_becomes_symbolic():
    mod = from_onnx(
        parse("""(float[b, s, 6] x) => (float[?, ?] y)
            <int64 i = {1}, int64[1] z = {0}, int64[1] r = {-1}> {
            all = Shape(x) n = Gather(all, i) v = Unsqueeze(n, z) to = Concat<axis = 0>(r, v)
            y = Reshape(x, to) }""")
    )
    info = mod["main"].struct_info
    b, s, _ = info.params[0].shape
    assert info.ret.shape == [6 * b, s]
    assert not {"relax.take", "relax.concat", "relax.match_cast"} & set(count_ops(mod))


def test_a_computed_size_of_zero_is_not_taken_literally_by_reshape():
    model = parse("""(float[4] x, float[n] like) => (float[?, ?] y) <int64[1] r = {-1}> {
        n = Shape(like) to = Concat<axis = 0>(n, r) y = Reshape(x, to) }""")
    exe = rx.compile(from_onnx(model))
    assert exe(normal(4), normal(2)).shape == (2, 2)
    with pytest.raises(rx.Error, match="computed as 0"):
        exe(normal(4), normal(0))


@pytest.mark.parametrize("operator", ["Gather", "GatherElements"])
@pytest.mark.parametrize("index", [4, -5, 2**62])
def test_an_index_out_of_range_names_its_node(operator, index):
    model = parse(f"(float[4] x, int64[1] i) => (float[1] y) {{ [pick] y = {operator}(x, i) }}")
    with pytest.raises(rx.Error, match="node 'pick'"):
        rx.compile(from_onnx(model))(normal(4), np.array([index]))


def test_all_unsupported_operators_are_listed_at_once():
    model = parse("""(float[1] x, bool c) => (float[1] y) {
        [one] a = StringSplit(x) [two] b = StringSplit(a)
        [custom] d = my.Thing(b)
        y = If(c) <then_branch = t () => (float[1] p) { [inner] p = ImageDecoder(d) },
                   else_branch = e () => (float[1] q) { q = Neg(d) }> }""")
    with pytest.raises(rx.Error) as error:
        from_onnx(model)
    assert str(error.value).splitlines()[1:] == [
        "  ImageDecoder, in node 'inner'",
        "  StringSplit, in nodes 'one', 'two'",
        "  my.Thing, in node 'custom'",
    ]


@pytest.mark.parametrize(
    ("inputs", "node", "message"),
    [
        ("float[2,3] x", "y = MatMul(x, x)", "node 'n': error: matmul: inner dimensions differ"),
        ("float[2] x", "y = Add(x, z)", "node 'n'.*'z' is used before"),
        ("float[2] x", "y = Add(x)", "node 'n'.*Add: invalid in opset 18"),
        ("float[2] x", "y = Relu<slope = 1>(x)", "node 'n'.*slope"),
        ("float[2] x", "x = Relu(x)", "'x' is defined twice"),
        ("float[2] x", "y = Cast<to = 8>(x)", "node 'n'.*unsupported element type STRING"),
        ("float[2] x", "y = LayerNormalization<stash_type = 7>(x, x)", "stash_type=.int64. is not"),
        ("float[2] x, int64[n] a", "y = ReduceSum(x, a)", "number of axes is known only at run"),
        ("float[1,2,4] x, float[1,3,2] w", "y = Conv(x, w)", "2 channels, but the weight"),
        ("float[1,1,2] x", "y = MaxPool<kernel_shape = [3]>(x)", "window spans 3 elements"),
        ("float[1,1,2] x", "y = MaxPool<kernel_shape = [1], strides = [0]>(x)", "strides needs"),
        ("complex64[2] x", "y = Identity(x)", "'x' has the unsupported element type COMPLEX64"),
        ("float[] x", "y = Relu(x)", "'x' has no rank"),
        ("seq(float[2]) x", "y = Identity(x)", "'x' is not a tensor"),
    ],
)
def test_bad_graphs(inputs, node, message):
    with pytest.raises(rx.Error, match=message):
        from_onnx(parse(f"({inputs}) => (float[2] y) {{ [n] {node} }}"))


def test_bad_files(tmp_path):
    path, data = tmp_path / "é model.onnx", mlp().SerializeToString()
    with pytest.raises(rx.Error, match="é model.onnx': No such file"):
        from_onnx(path)
    for length in range(0, len(data), 7):
        path.write_bytes(data[:length])
        with pytest.raises(rx.Error, match="é model.onnx' is truncated"):
            from_onnx(path)
    with pytest.raises(rx.Error, match="opset 999"):
        from_onnx(parse("(float x) => (float y) { y = Neg(x) }", 999))
    model = mlp()
    model.graph.initializer[0].raw_data = b"1234"
    with pytest.raises(rx.Error, match="'w1' does not fit"):
        from_onnx(model)


def test_a_damaged_file_gives_a_module_or_an_error():
    data, random, imported = mlp().SerializeToString(), np.random.default_rng(0), 0
    for position in [*range(150), *range(len(data) - 100, len(data))]:
        with contextlib.suppress(rx.Error):
            from_onnx(data[:position] + random.bytes(1) + data[position + 1 :])
            imported += 1
    assert 0 < imported < 250


def test_external_data(tmp_path):
    path = tmp_path / "é dir" / "model.onnx"
    path.parent.mkdir()
    onnx.save(mlp(), path, save_as_external_data=True, location="weights", size_threshold=0)
    rx.assert_structural_equal(from_onnx(path), from_onnx(mlp()))
    with pytest.raises(rx.Error, match="pass the model's path"):
        from_onnx(onnx.load(path, load_external_data=False))
    for spoil in (lambda file: file.write_bytes(b"short"), lambda file: file.unlink()):
        spoil(path.parent / "weights")
        with pytest.raises(rx.Error, match="external data 'weights' of the tensor 'w1'"):
            from_onnx(path)


def test_external_data_stays_in_the_models_folder(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    onnx.save(mlp(), blobs / "1", save_as_external_data=True, location="weights", size_threshold=0)
    model = onnx.load(blobs / "1", load_external_data=False)
    # As in the cache of Hugging Face, where both files are links.
    (blobs / "weights").rename(blobs / "2")
    (snapshot / "model.onnx").symlink_to("../blobs/1")
    (snapshot / "weights").symlink_to("../blobs/2")
    rx.assert_structural_equal(from_onnx(snapshot / "model.onnx"), from_onnx(mlp()))

    for location in ("weights", "../blobs/2", str(blobs / "2")):
        model.graph.initializer[0].external_data[0].value = location
        (snapshot / "plain.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(rx.Error, match="'w1': it lies outside the model's folder"):
            from_onnx(snapshot / "plain.onnx")


def test_a_registered_converter():
    @register_converter("Scale", "test.registered")
    def scale(node):
        return relax.op.multiply(node[0], node.attribute("by", 1.0))

    graph = "(float[n] x) => (float[n] y) {{ y = test.registered.Scale<{}>(x) }}"
    assert_same(rx.compile(from_onnx(parse(graph.format("by = 2.0"))))(normal(3)), normal(3) * 2)
    with pytest.raises(rx.Error, match="the attribute 'other' is not supported"):
        from_onnx(parse(graph.format("other = 1")))
    with pytest.raises(rx.Error, match="Relu has a converter already"):
        register_converter("Relu")(scale)
    del CONVERTERS["test.registered.Scale"]


@pytest.mark.parametrize(
    ("node", "axes", "message"),
    [
        ("ReduceSum(x, a)", [0, 3], "index 3 is out of range"),
        ("Unsqueeze(x, a)", [0, -5], "an axis is given twice"),
        ("Squeeze(x, a)", [0, 1], "only an axis of size 1"),
        ("Slice(x, a, a, a, a)", [0, 1], "a stride must not be zero"),
    ],
)
def test_bad_axes_at_run_time(node, axes, message):
    model = parse(f"(float[1,2,3] x, int64[2] a) => (float[] y) {{ [n] y = {node} }}")
    with pytest.raises(rx.Error, match=f"node 'n'.*{message}"):
        rx.compile(from_onnx(model))(normal(1, 2, 3), np.array(axes))


def test_local_functions():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18, "my": 1]>
        g (float[n] x) => (float[n] y) { y = my.Twice(x) }
        <domain: "my", opset_import: ["": 18]> Twice (a) => (b) { b = Add(a, a) }""")
    assert_same(rx.compile(from_onnx(model))(normal(3)), normal(3) * 2)


def test_backend():
    x = normal(2, 8)
    assert_same(Backend.prepare(mlp()).run([x])["y"], mlp_in_numpy(x), 1e-4)
    assert_same(Backend.run_model(mlp(), {"in/é": x}), [mlp_in_numpy(x)], 1e-4)
    node = onnx.helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    assert_same(Backend.run_node(node, [x, np.array([1])]), [x.sum(1)])
    assert not Backend.supports_device("CUDA")


def test_placing_by_node_and_weight_names():
    mod, x = from_onnx(mlp()), normal(2, 8)
    for placement in ({"first": "cpu:0", "sec*": "cpu:1"}, {"w1": "cpu:0", "w2": "cpu:1"}):
        exe = rx.compile(rx.place(mod, placement))
        assert_same(exe(x), mlp_in_numpy(x), 1e-4)
        assert exe.last_call.device_copies == 1
    with pytest.raises(rx.Error, match="matches 'third', 'x\\*'"):
        rx.place(mod, {"first": "cpu", "third": "cpu", "x*": "cpu"})
