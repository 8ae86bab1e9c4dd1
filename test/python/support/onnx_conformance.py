"""ONNX's own node tests through `Backend`. As a script, it runs all and writes the docs' table."""

import collections
import functools
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_node_model_tests
from onnx.reference import ReferenceEvaluator

import relax_mlir as rx
from relax_mlir.frontend.onnx import Backend, supported_operators
from relax_mlir.frontend.onnx.narrow import NARROW_TYPES
from relax_mlir.ir.arguments import DTYPES

ELEMENT_TYPES = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in DTYPES}
ELEMENT_TYPES |= set(NARROW_TYPES)
#: Tests that expect NumPy's random numbers, and those of optimisers, optionals and image files.
LEFT_OUT = re.compile("bernoulli|training_dropout(?!_zero)|preview.training|optional|image_decoder")
#: These expect a rounding error of NumPy's FFT, 1.9e-7, where the exact result is 0.
EXPECT_ROUNDING_ERRORS = ("test_dft_inverse", "test_dft_inverse_opset19")

PAGE = """\
# ONNX operators

`make test-onnx` writes this page. It runs the node tests of onnx {version} through `Backend`: those
on tensors of the [supported dtypes](python.md#struct-info) and
[narrow types](onnx-extensions.md#narrow-types), but for those that expect NumPy's random numbers.

**{passed} of {total} pass ({share:.1%}).** {refused} are refused with an error, and
{differing} give another result. Of those, ONNX's reference evaluator fails {excused} too, and
{rounding} expect a rounding error of NumPy's FFT where the exact result is 0.

A test of an operator's expanded definition counts for that operator. One without tests is listed if
it is supported.

| Operator | Passed | Refused | Different |
|---|---|---|---|
"""


@functools.cache
def node_tests():
    def is_in_scope(test):
        graph = test.model.graph
        types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        words = [test.name, *(node.domain for node in graph.node)]
        return types <= ELEMENT_TYPES and not any(map(LEFT_OUT.search, words))

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        tests = load_node_model_tests()
    return {test.name: test for test in sorted(filter(is_in_scope, tests), key=lambda t: t.name)}


def operator_of(name):
    node = node_tests()[name.partition("_expanded")[0]].model.graph.node[-1]
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def _agrees(test, run):
    inputs, expected = (
        [
            onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
            for x in group
        ]
        for group in test.data_sets[0]
    )
    # As in ONNX's runner, bfloat16 may be off by two units in the last place.
    rtol = 2**-6 if any(x.dtype.name == "bfloat16" for x in expected) else test.rtol
    for result, wanted in zip(run(inputs), expected, strict=True):
        if (result.dtype, result.shape) != (wanted.dtype, wanted.shape):
            return False
        if wanted.dtype.kind in "biu":
            is_equal = np.array_equal(result, wanted)
        else:
            is_equal = np.allclose(
                result.astype(float), wanted.astype(float), rtol, test.atol, True
            )
        if not is_equal:
            return False
    return True


def outcome(name):
    """One of "passed", "refused", "excused" if the reference fails too, "rounding" and "wrong"."""
    test = node_tests()[name]
    try:
        if _agrees(test, lambda inputs: Backend.run_model(test.model, inputs)):
            return "passed"
    except rx.Error:
        return "refused"
    if name in EXPECT_ROUNDING_ERRORS:
        return "rounding"
    reference = ReferenceEvaluator(test.model)
    with np.errstate(all="ignore"):
        named = functools.partial(zip, reference.input_names, strict=True)
        return (
            "wrong" if _agrees(test, lambda xs: reference.run(None, dict(named(xs)))) else "excused"
        )


def main(page):
    rows = {operator: collections.Counter() for operator in supported_operators()}
    for name in node_tests():
        if (result := outcome(name)) != "passed":
            print(f"{name}: {result}", flush=True)
        rows.setdefault(operator_of(name), collections.Counter())[result] += 1
    totals = sum(rows.values(), collections.Counter())

    def differing(counts):
        return counts.total() - counts["passed"] - counts["refused"]

    share = totals["passed"] / totals.total()
    figures = {key: totals[key] for key in ("passed", "refused", "excused", "rounding")}
    text = PAGE.format(
        version=onnx.__version__,
        total=totals.total(),
        share=share,
        differing=differing(totals),
        **figures,
    )
    for operator, counts in sorted(rows.items(), key=lambda row: ("." in row[0], row[0])):
        cells = operator, counts["passed"], counts["refused"] or "", differing(counts) or ""
        text += f"| {' | '.join(map(str, cells))} |\n"
    page.write_text(text, encoding="utf-8")
    print(dict(totals))
    return int(share < 0.97 or totals["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
