"""Graphs as exporters really write them, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

import relax_mlir as rx
from building import assert_same, normal
from onnx_peer import check, parse
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.relax.analysis import count_ops


def squeezed(result, x, axis):
    """`x.squeeze(axis)`, as PyTorch exports it where it does not know the size."""
    return f"""{result}_axis = Constant<value = int64[1] {{{axis}}}>()
        {result}_one = Constant<value = int64[1] {{1}}>()
        {result}_shape = Shape({x})
        {result}_size = Gather({result}_shape, {result}_axis)
        {result}_is = Equal({result}_size, {result}_one)
        {result} = If({result}_is) <
            then_branch = a () => (float[] p) {{ p = Squeeze({x}, {result}_axis) }},
            else_branch = b () => (float[] q) {{ q = Identity({x}) }}>"""


@pytest.mark.parametrize("name", ["?", "None", "-1", "*", "unknown"])
def test_a_placeholder_names_nothing(name):
    model = parse("(float[a, a] x) => (float[?, ?] y) { y = Relu(x) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = name
    rows, columns = from_onnx(model)["main"].ret_struct_info.shape
    assert rows != columns


def test_names_as_labels():
    model = parse("(float[n] x, float[n] y) => (float[?] z) { z = Concat<axis = 0>(x, y) }")
    with pytest.raises(rx.Error, match="'y'"):
        rx.compile(from_onnx(model))(normal(2), normal(3))
    assert rx.compile(from_onnx(model, share_symbols=False))(normal(2), normal(3)).shape == (5,)


def test_nodes_in_any_order():
    model = parse("""(float[3] x, bool c) => (float[3] y) {
        y = If(c) <then_branch = a () => (float[3] p) { p = Exp(inner)  inner = Abs(late) },
                   else_branch = b () => (float[3] q) { q = Identity(later) }>
        late = Sin(later)  later = Neg(x) }""")
    exe = rx.compile(from_onnx(model))
    assert_same(exe(normal(3), np.array(True)), np.exp(abs(np.sin(normal(3)))))
    with pytest.raises(rx.Error, match="node '(one|two)'.*depends on its own result"):
        from_onnx(
            parse("(float x) => (float y) { y = Neg(a) [one] a = Add(x, b) [two] b = Neg(a) }")
        )


def test_initializers_as_old_files_have_them():
    graph = """(int64 n, bool c, float[2] x) => (float[2] y) {
        y = Loop(n, c, x) <body = b (int64 i, bool on, float[2] v, float[2] w)
                                    => (bool go, float[2] next) {
            go = Identity(on)  next = Mul(v, w) }> }"""
    model = parse(graph, 'ir_version: 3, opset_import: ["": 9]')
    model.graph.node[0].attribute[0].g.initializer.append(from_array(normal(2), "w"))
    check(model, (3, True, normal(2)))


def test_sparse_and_repeated_initializers():
    model = parse("(float[2, 3] x) => (float[2, 3] y) { y = Sum(x, flat, pairs, w) }", w=normal(3))
    model.graph.initializer.append(from_array(normal(3) + 1, "w"))
    for name, places in (("flat", [1, 5]), ("pairs", [[0, 2], [1, 0]])):
        parts = from_array(normal(2), name), from_array(np.array(places), f"{name}_places")
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 3]))
    check(model, (normal(2, 3),))
    model.graph.sparse_initializer[0].dims[0] = 1
    with pytest.raises(rx.Error, match="sparse tensor 'flat' is invalid"):
        from_onnx(model)


def test_an_operator_from_before_onnx_had_it():
    graph = "(float[2, 3] x) => (float[2, 3] y) { y = LayerNormalization(x, w) }"
    check(parse(graph, 'ir_version: 7, opset_import: ["": 12]', w=normal(3)), (normal(2, 3),))


def test_a_real_signal_without_its_last_axis():
    graph = "(float[2, n] x) => (float[] y) { y = STFT(x, hop, , size) }"
    check(parse(graph, hop=3, size=8), (normal(2, 16),))


def test_resizing_back_by_a_rounded_scale_keeps_the_size():
    graph = "(float[1, n] x) => (float[] y) { long = Resize(x, , up)  y = Resize(long, , down) }"
    model = parse(graph, up=np.float32([1, 300]), down=np.float32([1, 1 / 300]))
    info = from_onnx(model)["main"].struct_info
    assert info.ret.shape == info.params[0].shape
    check(model, (normal(1, 7),), (normal(1, 4099),))


def test_both_ranks_reach_the_output():
    graph = f"""(float[n, c, t] x) => (float[] y, int64[?] s) {{
        {squeezed("r", "x", 1)}  {squeezed("u", "r", 0)}
        y = Softmax<axis = 0>(u)  s = Shape(r) }}"""
    check(parse(graph), *[(normal(n, c, 3),) for n in (1, 2) for c in (1, 4)])


def test_branches_join_as_soon_as_the_ranks_agree():
    steps = (
        f"{squeezed(f'r{k}', f'x{k}', 0)}  s{k} = Sin(r{k})  x{k + 1} = Reshape(s{k}, shape)"
        for k in range(12)
    )
    model = parse(
        f"(float[n, 3] x0) => (float[n, 3] x12) {{ shape = Shape(x0) {' '.join(steps)} }}"
    )
    assert count_ops(from_onnx(model))["relax.sin"] <= 24
    check(model, (normal(1, 3),), (normal(2, 3),))


def test_a_branch_of_a_rank_that_cannot_work_fails_when_taken():
    graph = f"""(float[n, c, 3] x) => (float[n, 2] y) {{
        {squeezed("r", "x", 1)}  a = Relu(r)  b = Neg(a)  [dense] y = Gemm(b, w) }}"""
    model = parse(graph, w=normal(3, 2))
    assert "relax.if" not in count_ops(from_onnx(model))
    with pytest.raises(rx.Error, match="branch that is taken fails: node 'dense'.*two matrices"):
        check(model, (normal(2, 1, 3),)).run(None, {"x": normal(2, 2, 3)})


def test_a_rank_that_data_or_an_inner_graph_decides():
    graph = f"""(float[n, c] x, bool flat) => (float[] y) <int64[1] all = {{-1}}> {{
        r = If(flat) <then_branch = t () => (float[] f) {{ f = Reshape(x, all) }},
                      else_branch = e () => (float[] g) {{ {squeezed("g", "x", 1)} }}>
        y = LogSoftmax(r) }}"""
    check(parse(graph), *[(normal(2, c), flat) for c in (1, 3) for flat in (True, False)])


def test_squeeze_without_axes():
    model = parse("(float[n, 1, m] x) => (float[] y) { r = Squeeze(x)  y = Transpose(r) }")
    check(model, *[(normal(n, 1, m),) for n in (1, 2) for m in (0, 1, 3)])


def test_ranks_that_never_agree_take_bounded_time():
    inputs = ", ".join(f"float[n{k}] x{k}" for k in range(20))
    steps = " ".join(f"s{k} = Squeeze(x{k})  r{k} = Shape(s{k})" for k in range(20))
    ranks = ", ".join(f"r{k}" for k in range(20))
    mod = from_onnx(
        parse(f"({inputs}) => (int64[?] y) {{ {steps} y = Concat<axis = 0>({ranks}) }}")
    )
    assert count_ops(mod)["relax.if"] < 200


LOOP = """Loop(n, , {start}) <body = b (int64 i, bool c, seq(float[]) old)
    => (bool d, seq(float[]) new) {{ d = Identity(c)  {body} }}>"""


def test_a_sequence_of_unequal_items_grows_in_a_loop():
    body = (
        "end = Unsqueeze(i, zero)  part = Slice(x, zero, end, one)  new = SequenceInsert(old, part)"
    )
    graph = f"""(int64 n, float[m, 6, 2] x, int64 at)
        => (float[] y, int64 count, float[] item, seq(float[]) rest)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
        start = SequenceConstruct(x)
        grown = {LOOP.format(start="start", body=body)}
        more = SequenceInsert(grown, x, at)
        y = ConcatFromSequence<axis = 1>(more)  count = SequenceLength(more)
        item = SequenceAt(grown, at)  rest = SequenceErase(grown, at) }}"""
    calls = [(n, normal(3, 6, 2), at) for n, at in ((0, 0), (5, 3), (5, -2), (1, -1))]
    session = check(parse(graph), *calls)
    with pytest.raises(rx.Error, match="position is out of range"):
        session.run(None, {"n": 2, "x": normal(3, 6, 2), "at": 3})


def test_a_sequence_that_starts_empty_and_grows_in_a_branch():
    body = """row = Gather(x, i)  top = ReduceMax<keepdims = 0>(row)  keep = Greater(top, least)
        new = If(keep) <then_branch = t () => (seq(float[]) p) { p = SequenceInsert(old, row) },
                        else_branch = e () => (seq(float[]) q) { q = Identity(old) }>"""
    graph = f"""(int64 n, float[m, 3] x, float least) => (float[] y) {{
        none = SequenceEmpty()  rows = {LOOP.format(start="none", body=body)}
        y = ConcatFromSequence<axis = -1, new_axis = 1>(rows) }}"""
    session = check(parse(graph), (40, normal(40, 3), np.float32(0.5)))
    with pytest.raises(rx.Error, match="the sequence is empty"):
        session.run(None, {"n": 4, "x": normal(4, 3), "least": 100})


@pytest.mark.parametrize(
    ("split", "parts"),
    [("(x)", 0), ("(x, parts)", 2), ("(x, parts)", [3, 0, 2])],
)
def test_a_split_along_a_dynamic_axis(split, parts):
    declared = "int64[k]" if np.ndim(parts) else "int64"
    keep = "" if "parts" in split else ", keepdims = 0"
    graph = f"""(float[2, n, 3] x, {declared} parts) => (seq(float[]) all, float[] last)
        <int64 at = {{-1}}> {{
        all = SplitToSequence<axis = 1{keep}>{split}  last = SequenceAt(all, at) }}"""
    check(parse(graph), (normal(2, 5, 3), parts))


def test_a_loop_picks_from_a_list():
    graph = """(float[n] x, float[n] y) => (float[3, n] z, seq(float[n]) mapped)
        <int64 three = {3}> {
        list = SequenceConstruct(x, y, x)
        z = Loop(three, "") <body = b (int64 i, bool c) => (bool d, float[n] item) {
            d = Identity(c)  item = SequenceAt(list, i) }>
        mapped = SequenceMap(list, y) <body = m (float[n] a, float[n] k) => (float[n] r) {
            r = Sub(a, k) }> }"""
    check(parse(graph), (normal(4), normal(4) * 2))


@pytest.mark.parametrize("rows", [3, "n"])
def test_unbind(rows):
    graph = f"""(float[{rows}, 2] x) => (seq(float[]) rows) {{
        rows = SplitToSequence<keepdims = 0>(x, one) }}"""
    check(parse(graph, one=1), (normal(3, 2),))


def test_a_sum_that_starts_from_a_scalar():
    graph = """(int64 n, float[m, 2] x) => (float[] y) <float zero = {0}> {
        total = Loop(n, "", zero) <body = b (int64 i, bool c, float[] old)
            => (bool d, float[] new) { d = Identity(c)  row = Gather(x, i)  new = Add(old, row) }>
        y = Cos(total) }"""
    check(parse(graph), *[(n, normal(4, 2)) for n in (0, 1, 4)])


def test_a_loop_with_a_break_as_torchscript_writes_it():
    graph = """(int64 n, float[2] x) => (float[] y) <float most = {5}, bool yes = {1}> {
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[2] old) => (bool go, float[] new) {
            top = ReduceMax<keepdims = 0>(old)  go = Less(top, most)  stop = Not(go)
            next = If(go) <then_branch = t () => (float[] p) { p = Add(old, old) },
                           else_branch = e () => (float unset) { unset = Identity(most) }>
            new = If(stop) <then_branch = t () => (float[] q) { q = Identity(old) },
                            else_branch = e () => (float[] r) { r = Identity(next) }> }> }"""
    check(parse(graph), *[(n, np.float32([1, -1])) for n in (2, 9)])


def test_a_body_can_end_a_loop_that_was_given_no_condition():
    graph = """(int64 n) => (int64[?] y) <int64 two = {2}> {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool go, int64 item) {
            go = Less(i, two)  item = Identity(i) }> }"""
    check(parse(graph), (1,), (9,))
