"""Users of ONNX Runtime switch by changing an import, or with one call."""

import os
import pickle
import queue
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import relax_mlir as rx
from building import assert_same, normal
from onnx_peer import assert_alike, check, parse, peer
from relax_mlir.frontend.onnx import (
    InferenceSession,
    graph,
    node,
    register_converter,
    replace_onnxruntime,
    runtime,
)

MODEL = parse(
    """(float[n, 2] x, double[?] y, float[m] w) => (float[n, 2] z, int64[1] size)
        <float[2] v = {0, 0}> {
        moved = Add(x, v)  z = Sub(moved, w)  size = Shape(y) }""",
    """ir_version: 8, opset_import: ["": 18], producer_name: "é", domain: "d", doc_string: "text",
    metadata_props: ["characters": "a b"]""",
    w=normal(2),
)
FEED = {"y": normal(5, dtype="float64"), "x": normal(3, 2)}
BYTES = MODEL.SerializeToString()


@pytest.fixture(scope="module")
def session():
    return InferenceSession(BYTES)


@pytest.fixture
def imports(monkeypatch):
    calls, original = [], graph.import_model
    monkeypatch.setattr(graph, "import_model", lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls


def described(session, method):
    return [(value.name, value.type, value.shape) for value in getattr(session, method)()]


def test_it_answers_as_onnx_runtime_does():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    keywords = {
        "providers": ["CPUExecutionProvider"],
        "provider_options": [{}],
        "enable_fallback": 0,
    }
    ours, theirs = (
        make(path_or_bytes=BYTES, sess_options=options, disabled_optimizers=["x"], **keywords)
        for make in (InferenceSession, onnxruntime.InferenceSession)
    )
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert getattr(ours, method)() == described(theirs, method)
    for method in ("get_providers", "get_provider_options", "end_profiling"):
        assert getattr(ours, method)() == getattr(theirs, method)()
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)
    for names in (None, [], ["size", "z"], ["z", "z"]):
        assert_alike(ours.run(names, FEED), theirs.run(names, FEED))
    others = {"x": [[1, 2], [3, 4]], "y": []}, FEED | {"w": normal(1)}, FEED | {"w": normal(2) * 3}
    for feed in (*others, FEED | {"x": onnxruntime.OrtValue.ortvalue_from_numpy(normal(1, 2))}):
        assert_alike(ours.run(None, feed), theirs.run(None, feed))


@pytest.mark.parametrize(
    "signature",
    [
        "(float[n, 2] x) => (float[?, ?] y)",
        "(float[n, 2] x) => (float[a, b] y)",
        "(float[n, 2] x) => (float[] y)",
        "(float[] x) => (float[] y)",
        "(float[?, -1, None] x) => (float[-1, ?, ?] y)",
    ],
)
def test_sizes_are_reported_as_onnx_runtime_reports_them(signature):
    model = parse(signature + "{ y = Relu(x) }")
    for method in ("get_inputs", "get_outputs"):
        assert described(InferenceSession(model), method) == described(peer(model), method)


def test_names_are_labels_and_cost_nothing_where_sizes_agree(imports):
    model = parse("""(float[b, n] x, float[b, n] y, float[b, n] z) => (float[b, n] all) {
        all = Concat<axis = 1>(x, y, z) }""")

    def calls(*widths):
        return [tuple(normal(2, n) for n in each) for each in widths]

    check(model, *calls((3, 3, 3), (1, 1, 1)))
    assert len(imports) == 1
    session = check(model, *calls((3, 0, 0), (2, 2, 2), (1, 4, 4), (1, 2, 3), (5, 5, 1)))
    assert len(imports) == 1 + 3
    shapes = [parameter.shape for parameter in session._variants.compiled[-1].function.parameters]
    assert len({rows for rows, _ in shapes}) == 1


def test_names_that_never_agree():
    graph = """(float[n] past, float[1] new, float[n] mask) => (float[n] y) <int64[1] axis = {0}> {
        all = Concat<axis = 0>(past, new)  shape = Shape(mask)  y = Reshape(all, shape) }"""
    check(parse(graph), (normal(3), normal(1), normal(4)))


def test_ranks_that_only_a_call_tells():
    model = parse("(float[] x, float scale) => (float[] y) { y = Mul(x, scale) }")
    check(model, (normal(2, 3), np.float32(2)), (normal(4), normal(1)))
    with pytest.raises(rx.Error, match="my.Thing"):
        InferenceSession(parse("(float[] x) => (float[] y) { y = my.Thing(x) }"))


def test_options():
    sessions = []
    for package in (runtime, onnxruntime):
        options, value = package.SessionOptions(), package.OrtValue.ortvalue_from_numpy(normal(2))
        options.graph_optimization_level = package.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("n", 3)
        options.add_initializer("v", value)
        sessions.append((package.InferenceSession(BYTES, options), value))
    (ours, _), (theirs, _) = sessions
    assert ours.get_inputs() == described(theirs, "get_inputs")
    assert_alike(ours.run(None, FEED), theirs.run(None, FEED))
    for make in (runtime.SessionOptions, runtime.RunOptions):
        real = getattr(onnxruntime, make.__name__)()
        for name in (n for n in dir(real) if n[0] != "_" and not callable(getattr(real, n))):
            assert getattr(make(), name) == getattr(
                getattr(real, name), "value", getattr(real, name)
            )


def test_other_providers_give_way_to_the_cpu(session):
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not available"):
        session.set_providers([("CUDAExecutionProvider", {"device_id": 0})])
    assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(rx.Error, match="must be a list"):
        InferenceSession(BYTES, providers="CPUExecutionProvider")


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (["w"], FEED, "no output 'w'; it has z, size"),
        (None, {"x": FEED["x"]}, "missing 'y'"),
        (None, FEED | {"q": normal(1)}, "no input 'q'; it has x, y, w"),
        (None, FEED | {"y": normal(1)}, r"'y' must be tensor\(double\), not float32"),
        (None, FEED | {"x": normal(2)}, r"'x' must have the shape \['n', 2\], not \[2\]"),
        (None, FEED | {"x": normal(2, 3)}, "'x' must have the shape"),
        (None, FEED | {"x": [[1, 2], [3]]}, r"'x' is no tensor\(float\)"),
        (None, FEED | {"x": None}, "'x' must be an array, not NoneType"),
    ],
)
def test_misuse(session, names, feed, message):
    with pytest.raises(runtime.InvalidArgument, match=message):
        session.run(names, feed)


def test_io_binding(session):
    expected, x, z = (
        peer(MODEL).run(None, FEED),
        np.zeros((3, 2), "float32"),
        np.zeros((3, 2), "float32"),
    )
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("y", FEED["y"])
    binding.bind_output("size")
    binding.bind_output("z", "cpu", 0, onnx.TensorProto.FLOAT, z.shape, z.ctypes.data)
    x[:] = FEED["x"]
    session.run_with_iobinding(binding)
    assert_alike(binding.copy_outputs_to_cpu(), expected[::-1])
    assert_alike(z, expected[0])
    value = binding.get_outputs()[1]
    assert (value.data_ptr(), value.shape(), value.data_type()) == (
        z.ctypes.data,
        [3, 2],
        "tensor(float)",
    )

    binding.bind_ortvalue_output(
        "z", runtime.OrtValue.ortvalue_from_shape_and_type([6], np.float32)
    )
    with pytest.raises(
        rx.Error, match=r"'z' is float32\[3, 2\], but the memory for it is float32\[6\]"
    ):
        session.run_with_iobinding(binding)
    with pytest.raises(rx.Error, match="the only device is 'cpu'"):
        binding.bind_output("z", "cuda")


def test_other_ways_to_run(session):
    expected, answers = peer(MODEL).run(None, FEED), queue.Queue()
    values = {name: runtime.OrtValue.ortvalue_from_numpy(x) for name, x in FEED.items()}
    assert_alike([value.numpy() for value in session.run_with_ort_values(None, values)], expected)
    session.run_async(None, FEED, lambda *answer: answers.put(answer), "mine")
    results, *rest = answers.get()
    assert_alike(results, expected)
    assert rest == ["mine", ""]
    (options := runtime.RunOptions()).terminate = True
    with pytest.raises(rx.Error, match="terminate"):
        session.run(None, FEED, options)


def test_a_session_can_be_pickled_and_outlives_its_file(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(BYTES)
    first, second, feed = InferenceSession(path), InferenceSession(path), FEED | {"w": normal(1)}
    copied = pickle.loads(pickle.dumps(InferenceSession(path, onnxruntime.SessionOptions())))
    for each in (FEED, feed):
        assert_alike(copied.run(None, each), peer(MODEL).run(None, each))
    moved = path.rename(tmp_path / "moved")
    assert_alike(first.run(None, feed), peer(MODEL).run(None, feed))
    moved.write_bytes(b"")
    with pytest.raises(rx.Error, match="has changed since the session was made"):
        second.run(None, feed)


def test_the_cache_follows_all_that_a_model_depends_on(tmp_path, monkeypatch, imports):
    monkeypatch.setenv("RELAX_CACHE_DIR", str(tmp_path / "cache"))
    path, x = tmp_path / "é model.onnx", normal(2)
    model = parse("(float[2] x) => (float[2] y) { y = Add(x, w) }", w=np.float32([1, 2]))
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)

    def answer(expected, options=None):
        assert_same(InferenceSession(path, options).run(None, {"x": x})[0], np.float32(expected))
        return len(imports)

    assert answer(x + np.float32([1, 2])) == answer(x + np.float32([1, 2])) == 1
    before = (tmp_path / "data").stat()
    (tmp_path / "data").write_bytes(np.float32([5, 5]).tobytes())
    os.utime(tmp_path / "data", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert answer(x + 5) == answer(x + 5) == 2
    [entry] = (tmp_path / "cache" / "models").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert answer(x + 5) == answer(x + 5) == 3
    (options := runtime.SessionOptions()).intra_op_num_threads = 37
    assert answer(x + 5, options) == 4

    with monkeypatch.context() as patch:
        patch.setitem(node.CONVERTERS, "Add", None)
        patch.setitem(node._LOOPS, "Add", None)
        patch.setattr(node, "REGISTERED", set())
        for factor in (2.0, 3.0):
            register_converter("Add", override=True)(lambda n, factor=factor: n[0] * factor)
            answer(x * factor)
    assert answer(x + 5) == 6

    program = f"""import sys, numpy; from relax_mlir.frontend.onnx import InferenceSession
assert InferenceSession({str(path)!r}).run(None, {{"x": [1, 2]}})[0].tolist() == [6, 7]
assert not {{"onnx", "_relax_mlir.native"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_replacing_onnx_runtime(monkeypatch):
    library, real = type(sys)("library"), onnxruntime.InferenceSession
    monkeypatch.setitem(sys.modules, "library", library)
    exec("from onnxruntime import InferenceSession", vars(library))
    with replace_onnxruntime():
        assert onnxruntime.InferenceSession is library.InferenceSession is runtime.InferenceSession
        assert onnxruntime.get_available_providers() == ["CPUExecutionProvider"]
    assert onnxruntime.InferenceSession is library.InferenceSession is real
    assert InferenceSession is runtime.InferenceSession


def test_standing_in_for_an_onnx_runtime_that_is_not_installed():
    program = """import importlib.util, sys; sys.modules["onnxruntime"] = None
from relax_mlir.frontend.onnx import InferenceSession, replace_onnxruntime
replace_onnxruntime()
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
assert onnxruntime.InferenceSession is InferenceSession and importlib.util.find_spec("onnxruntime")
onnxruntime.set_default_logger_severity(3)"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("order", [1, -1])
def test_it_shares_a_process_with_its_peers(order):
    modules = ["onnxruntime", "relax_mlir.relax", "torch"][::order]
    subprocess.run([sys.executable, "-c", f"import {', '.join(modules)}"], check=True)
