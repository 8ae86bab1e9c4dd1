"""Every op has a description and an example in TableGen, and the example is right.

An example is a module, or the body of a function. A comment `// %x = f32 [1, 2]` before the code
gives a parameter its value, and one after it says what comes out. Others are only verified.
"""

import json
import math
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import relax_mlir as rx
from relax_mlir import te, tir

ROOT = Path(__file__).resolve().parents[1]
SOURCES = [*ROOT.glob("dialect/*/Op*s.td"), *ROOT.glob("lib/**/TransformOps.td")]
VALUE = re.compile(r"^// %(\w+) = (\w+) (.*)$", re.MULTILINE)


def descriptions():
    found = {}
    for source in sorted(SOURCES):
        includes = ["-I", ROOT, "-I", Path(os.environ["RX_TOOLCHAIN"], "include")]
        dump = subprocess.check_output(["llvm-tblgen", "--dump-json", *includes, source])
        records = json.loads(dump)
        for op in map(records.get, records["!instanceof"]["Op"]):
            found[f"{records[op['opDialect']['def']]['name']}.{op['opName']}"] = op["description"]
    return found


DESCRIPTIONS = descriptions()


def arrays_in(text):
    """By name, each with its type."""
    found = {}
    for name, element, literal in VALUE.findall(text):
        kind, bits = re.fullmatch(r"(\D+)(\d+)", element).groups()
        dtype = "bool" if bits == "1" else {"f": "float", "i": "int", "ui": "uint"}[kind] + bits
        array = np.array(eval(literal, {"nan": math.nan, "inf": math.inf}), dtype)
        found[name] = array, f"!relax.tensor<{list(array.shape)}, {element}>"
    return found


def as_function(code, given, expected):
    aliases = re.findall(r"^!\w+ = .*\n", code, re.MULTILINE)
    body = "".join(line for line in code.splitlines(True) if line not in aliases)
    parameters = ", ".join(f"%{name}: {type_}" for name, (_, type_) in given.items())
    [(result, (_, type_))] = expected.items()
    return f"""{"".join(aliases)}
        relax.func @main({parameters}) -> {type_} {{
          {body}
          relax.return %{result} : {type_}
        }}"""


def check_program(code):
    start = re.search(r"^(?!//)", code, re.MULTILINE).start()
    given, expected = arrays_in(code[:start]), arrays_in(code[start:])
    if not expected:
        subprocess.run(["relax-opt"], input=code, text=True, check=True)
        return
    mod = rx.IRModule.parse(code if "func " in code else as_function(code, given, expected))
    arguments = {name: np.full_like(array, 77) for name, (array, _) in expected.items()}
    arguments |= {name: array for name, (array, _) in given.items()}
    result = rx.compile(mod, schedule=False)["main"](*map(arguments.get, mod["main"].param_names))
    for name, (array, _) in expected.items():
        got = arguments[name] if isinstance(mod["main"], tir.PrimFunc) else result
        # Examples have four digits.
        np.testing.assert_allclose(np.asarray(got), array, rtol=5e-4, strict=True)


def check_primitive(code, path):
    a, b = (te.placeholder((8, 8), name=name) for name in "AB")
    k = te.reduce_axis((0, 8), "k")
    c = te.compute((8, 8), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), "C")
    kernel = te.create_prim_func([a, b, te.compute((8, 8), lambda i, j: c[i, j] + 1, "D")])
    path.write_text(f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(
          %module: !transform.any_op {{transform.readonly}}) {{
        %C = transform.tir.get_block(%module) {{kernel = "main", name = "C"}}
        %D = transform.tir.get_block(%module) {{kernel = "main", name = "D"}}
        %i, %j, %k = transform.tir.get_loops(%C)
        {code}
        transform.yield
      }}
    }}""")
    mod = tir.transform.ReplayTrace(trace=str(path))(rx.IRModule({"main": kernel}))
    x, result = np.arange(64, dtype="float32").reshape(8, 8), np.zeros((8, 8), "float32")
    rx.compile(mod)(x, x.T.copy(), result)
    np.testing.assert_array_equal(result, x @ x.T + 1)


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_example(name, tmp_path):
    prose, _, rest = DESCRIPTIONS[name].partition("```mlir\n")
    code = re.sub(r"(?m)^ {4}" if rest.startswith(" ") else "^", "", rest.partition("```")[0])
    assert prose.strip() and re.search(rf"\b{re.escape(name)}\b", code), (
        "describe it, with an example"
    )
    if name.startswith("transform."):
        check_primitive(code, tmp_path / "trace.mlir")
    else:
        check_program(code)
