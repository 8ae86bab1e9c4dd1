"""Models compiled for AArch64, under qemu-user and llvm-mca: `make test-aarch64`."""

import re
import subprocess

import converted
import numpy as np
import onnxruntime
import pytest
from case import Case

import relax_mlir as rx
from building import assert_same, normal
from compiling import module_of
from emulation import CPUS, Emulated, target_for
from relax_mlir import relax, testing
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.relax import op

MINILM = converted.converted("MiniLM", converted.published_minilm, converted.saving(lambda m: m))
CASES = {case.name: case for case in converted.CASES} | {
    "MiniLM": Case("MiniLM", MINILM, lambda: [converted.tokens(2, 19)])
}


@pytest.mark.parametrize("seed", range(30))
def test_a_generated_program(seed, tmp_path):
    program, cpu = testing.random_program(seed), list(CPUS)[seed % len(CPUS)]
    inputs = program.random_inputs(seed)
    _, elements = Emulated(rx.compile(program.mod, target_for(cpu), 2), tmp_path)(cpu, *inputs)
    expected = np.concatenate([x.ravel() for x in testing.interpret(program.mod, *inputs)])
    assert_same(elements, expected, 1e-4)


@pytest.mark.parametrize(
    ("name", "cpus"),
    [
        ("MiniLM", ["cortex-a72", "neoverse-v1"]),
        ("ResNet-50, QDQ", ["neoverse-n1", "neoverse-v1"]),
        ("SmolLM2, GenAI int4, one more", ["neoverse-n1", "neoverse-v1"]),
    ],
)
def test_a_file_gives_onnx_runtimes_result(name, cpus, tmp_path):
    path, feed = CASES[name].make(), CASES[name].feeds()[-1]
    expected = onnxruntime.InferenceSession(path).run(None, feed)[0].ravel()
    exe = rx.compile(from_onnx(path), target_for(*cpus), 2)
    model = Emulated(exe, tmp_path)
    for cpu in cpus:
        level, elements = model(cpu, *(feed[each.name] for each in exe["main"].parameters))
        error = np.abs(elements[: expected.size] - expected).max() / np.abs(expected).max()
        print(f"{name} on {level}: an error of {error:.0e}")
        assert level == cpu and error <= CASES[name].tolerance


def innermost_loops(code, folder):
    """The instructions between each branch and its earlier target, where no other branch lies."""
    for image in code.object_files:
        (folder / "code.o").write_bytes(image)
        command = ["llvm-objdump", "-d", "--no-show-raw-insn", folder / "code.o"]
        body = {}
        for address, text in re.findall(
            r"^ +(\w+): +\t([^/\n]*)", subprocess.check_output(command, text=True), re.MULTILINE
        ):
            if not (branch := re.match(r"((?:b|b\.\w+|[ct]bn?z)\t.*?)0x(\w+)", text)):
                body[address] = text
                continue
            if branch[2] in body:
                yield [*list(body.values())[list(body).index(branch[2]) :], branch[1] + "."]
            body = {}


def cycles_of(instructions, cpu):
    command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=200"]
    report = subprocess.check_output(command, input="\n".join(instructions), text=True)
    return int(re.search(r"Total Cycles: +(\d+)", report)[1])


@pytest.mark.parametrize("cpu", ["neoverse-n1", "neoverse-v1", "neoverse-v2"])
@pytest.mark.parametrize(
    ("dtype", "mnemonic", "least"), [("float32", "fmla", 0.95), ("int8", "u?sdot", 0.7)]
)
def test_a_products_loop_is_near_the_peak(cpu, dtype, mnemonic, least, tmp_path):
    def product(_, x):
        weight = relax.const((normal(512, 512) * 30).astype(dtype))
        if dtype == "float32":
            return x @ weight
        return op.matmul(x.astype("int16"), weight.astype("int16"), "int32")

    def products_in(loop):
        return [each for each in loop if re.match(mnemonic, each)]

    code = rx.generate_code(module_of(product, dtype, x=["n", 512]), target_for(cpu), 1)
    loop = max(innermost_loops(code, tmp_path), key=lambda each: len(products_in(each)))
    share = cycles_of(products_in(loop), cpu) / cycles_of(loop, cpu)
    print(f"{dtype} on {cpu}: {share:.0%} of the peak")
    assert share > least
