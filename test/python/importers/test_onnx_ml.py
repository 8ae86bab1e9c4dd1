"""The operators of `ai.onnx.ml`, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx.numpy_helper import from_array

import relax_mlir as rx
from building import normal
from onnx_peer import check, peer
from relax_mlir.frontend.onnx import from_onnx

#: Thresholds and features come from these, so that they are often equal.
EDGES = [-np.inf, -1.5, -0.0, 0.0, 1e-45, 0.1, 2.0, np.inf]
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]


def ml(op_type, outputs="y", inputs="x", **attributes):
    plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
    return make_node(op_type, inputs.split(), outputs.split(), domain="ai.onnx.ml", **plain)


def model_of(nodes, x, opset=3, **weights):
    """Every result is an output, and the first axis is dynamic."""
    element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = onnx.helper.make_graph(
        nodes,
        "g",
        [onnx.helper.make_tensor_value_info("x", element, ["n", *x.shape[1:]])],
        [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output],
        [from_array(np.asarray(array), name) for name, array in weights.items()],
    )
    opsets = [onnx.helper.make_opsetid(*pair) for pair in (("", 18), ("ai.onnx.ml", opset))]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)


def check_nodes(nodes, x, opset=3, tolerance=1e-5, **weights):
    return check(model_of(nodes, x, opset, **weights), (x,), (x[:1],), tolerance=tolerance)


def edgy(rng, rows, dtype="float32"):
    return rng.choice([*EDGES, np.nan, -np.nan, 0.5, -7], (rows, 4)).astype(dtype)


def listed_trees(rng, stem, trees, depth, targets, weights=None):
    """Random trees, whose leaves have a weight for each of `targets(tree)`."""
    nodes, leaves = [], []

    def grow(tree, left):
        nodes.append(row := [tree, len(nodes), "LEAF", 0, 0.0, 0, 0, 0])
        if left and rng.random() < (0.6 if depth > 6 and left < depth - 2 else 0.9):
            row[2:6] = (
                f"BRANCH_{rng.choice(MODES)}",
                rng.integers(4),
                rng.choice(EDGES),
                rng.integers(2),
            )
            row[6:] = grow(tree, left - 1), grow(tree, left - 1)
        else:
            leaves.extend([tree, row[1], k, (weights or rng.normal)()] for k in targets(tree))
        return row[1]

    for tree in range(trees):
        grow(tree, depth)
    fields = (
        "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    )
    names = [f"nodes_{field}" for field in fields.split()]
    names += [f"{stem}_{field}" for field in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]
    return dict(zip(names, map(np.array, columns), strict=True))


@pytest.mark.parametrize(("dtype", "trees", "depth"), [("float32", 19, 14), ("float64", 3, 4)])
def test_tree_regressors(dtype, trees, depth):
    rng = np.random.default_rng(0)
    nodes = [
        ml(
            "TreeEnsembleRegressor",
            how,
            n_targets=3,
            aggregate_function=how,
            base_values=normal(3),
            **listed_trees(rng, "target", trees, depth, lambda tree: [tree % 2, tree % 2 + 1]),
        )
        for how in (["SUM", "MAX"] if dtype == "float32" else ["AVERAGE", "MIN"])
    ]
    check_nodes(nodes, edgy(rng, 700, dtype))


def test_tree_classifiers():
    rng = np.random.default_rng(1)
    cases = [
        # A forest of several classes and of two, and then boosting.
        ({"classlabels_strings": ["b", "é", "a"]}, lambda _: range(3), rng.random),
        ({"classlabels_int64s": [7, 3]}, lambda _: [0], lambda: rng.random() / 3),
        (
            {
                "classlabels_int64s": [4, 5, 6],
                "post_transform": "SOFTMAX",
                "base_values": normal(3),
            },
            lambda k: [k],
            None,
        ),
        (
            {
                "classlabels_strings": ["no", "yes"],
                "post_transform": "LOGISTIC",
                "base_values": [0.3],
            },
            lambda _: [0],
            None,
        ),
        ({"classlabels_int64s": [0, 1]}, lambda _: [0], None),
    ]
    nodes = [
        ml(
            "TreeEnsembleClassifier",
            f"label{k} p{k}",
            **options,
            **listed_trees(rng, "class", 3, 3, *leaves),
        )
        for k, (options, *leaves) in enumerate(cases)
    ]
    nodes.append(ml("ZipMap", "named", "p0", classlabels_strings=["a", "b", "c"]))
    nodes.append(ml("ZipMap", "numbered", "p1", classlabels_int64s=[3, 7]))
    x = edgy(rng, 50)
    session, theirs = check_nodes(nodes, x), peer(model_of(nodes, x))
    assert session.get_outputs() == [(v.name, v.type, v.shape) for v in theirs.get_outputs()]
    with pytest.raises(rx.Error, match="'label0' holds strings, which only InferenceSession gives"):
        from_onnx(model_of(nodes[:1], x))


def indexed_trees(**changes):
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, 2],
        "nodes_modes": from_array(np.uint8([6, 0, 6])),
        "nodes_featureids": [0, 1, 2],
        "nodes_splits": from_array(np.float64([0, 0.1, 0])),
        "nodes_missing_value_tracks_true": [1, 1, 0],
        "membership_values": from_array(np.float64([2, 1, -7, np.nan, 0, np.nan])),
        "nodes_truenodeids": [1, 0, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [2, 1, 4],
        "nodes_falseleafs": [1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 0],
        "leaf_weights": from_array(np.float64([1, 20, 300, 4000, 50000])),
    }
    return ml("TreeEnsemble", **attributes | changes)


def test_trees_of_opset_5():
    check_nodes([indexed_trees()], edgy(np.random.default_rng(2), 200, "float64"), opset=5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 3]}, "a tree has a cycle"),
        ({"nodes_truenodeids": [1, 9, 3]}, "there is no leaf 9"),
        ({"leaf_targetids": [0, 1, 2, 1, 0]}, "there is no target 2"),
        ({"nodes_featureids": [0, 4, 2]}, "the trees need 5 features"),
        ({"nodes_featureids": [0, 1]}, "nodes_featureids needs 3 values, not 2"),
    ],
)
def test_bad_trees(changes, message):
    with pytest.raises(rx.Error, match=message):
        from_onnx(model_of([indexed_trees(**changes)], np.zeros((1, 4)), opset=5))


def test_linear_models():
    nodes = [ml("LinearRegressor", targets=2, coefficients=normal(8), intercepts=normal(2))]
    for name in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"):
        weights = {
            "coefficients": normal(12) / 20,
            "intercepts": [0.4, 0.5, 0.6],
            "post_transform": name,
        }
        nodes.append(
            ml("LinearClassifier", f"l{name} s{name}", classlabels_ints=[5, 1, 3], **weights)
        )
    two = {"coefficients": normal(4), "intercepts": [0.1], "classlabels_strings": ["no", "yes"]}
    nodes.append(ml("LinearClassifier", "label scores", **two))
    check_nodes(nodes, normal(9, 4), tolerance=1e-4)


def test_support_vector_machines():
    vectors = {"support_vectors": normal(24), "kernel_params": [0.3, 0.5, 2.0]}
    nodes = [
        ml(
            "SVMRegressor",
            kernel,
            kernel_type=kernel,
            n_supports=6,
            coefficients=normal(6),
            rho=[0.2],
            **vectors,
        )
        for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")
    ]
    nodes.append(
        ml(
            "SVMRegressor",
            "inlier",
            one_class=1,
            coefficients=normal(4),
            rho=[0.2],
            kernel_params=[0.0] * 3,
        )
    )
    for counts, pairs in (([2, 4], 1), ([1, 3, 2], 3)):
        shared = vectors | {
            "kernel_type": "RBF",
            "vectors_per_class": counts,
            "coefficients": normal(6 * (len(counts) - 1)),
            "rho": normal(pairs) / 9,
            "classlabels_ints": list(range(5, 5 + len(counts))),
        }
        nodes.append(ml("SVMClassifier", f"l{pairs} s{pairs}", **shared))
        nodes.append(
            ml(
                "SVMClassifier",
                f"m{pairs} p{pairs}",
                prob_a=normal(pairs) - 2,
                prob_b=normal(pairs),
                **shared,
            )
        )
    check_nodes(nodes, normal(20, 4), tolerance=1e-4)


def test_preprocessing():
    x = np.float32([[1, np.nan, -3], [0, 0, 0], [np.nan, 2, 7], [-1, -2, -4]])
    nodes = [
        ml("Imputer", "full", imputed_value_floats=[5.0, 6.0, 7.0], replaced_value_float=np.nan),
        ml("Imputer", "no_zeros", imputed_value_floats=[9.0]),
        ml("Scaler", "scaled", "full", offset=normal(3), scale=[2.0, 3.0, 4.0]),
        ml("Binarizer", "bits", "full", threshold=1.0),
        *(ml("Normalizer", norm, "full", norm=norm) for norm in ("MAX", "L1", "L2")),
        ml("ArrayFeatureExtractor", "picked", "x columns"),
        ml("FeatureVectorizer", "joined", "full picked", inputdimensions=[2, 4]),
        ml("OneHotEncoder", "hot", "full", cats_int64s=[7, 0, -2]),
        ml(
            "LabelEncoder",
            "coded",
            keys_floats=[7.0, np.nan, 0.0, -3.0, 1.0],
            values_int64s=[1, 2, 3, 4, 5],
        ),
    ]
    check_nodes(nodes, x, opset=4, columns=[2, 0])


def test_categories_that_are_strings():
    x = np.array([["red", "é"], ["new", "new"], ["blue", "other"]], object)
    nodes = [
        ml("ArrayFeatureExtractor", "first", "x zero"),
        ml("OneHotEncoder", "hot", "first", cats_strings=["blue", "red"]),
        ml(
            "LabelEncoder",
            "coded",
            keys_strings=["é", "red"],
            values_int64s=[1, 0],
            default_int64=2,
        ),
        ml(
            "CategoryMapper",
            "named",
            "coded",
            cats_int64s=[0, 1],
            cats_strings=["x", "red"],
            default_string="?",
        ),
        make_node("Gather", ["names", "coded"], ["gathered"]),
    ]
    check_nodes(nodes, x, zero=[0], names=np.array(["a", "b", "c"], object))
    with pytest.raises(rx.Error, match="Cast: strings are not supported"):
        check_nodes([make_node("Cast", ["x"], ["y"], to=1)], x)
