"""Runs the dense layers of a small network as C code, and the rest as the compiler's own."""

import numpy as np

import relax_mlir as rx
from relax_mlir.relax.dpl import is_const, is_op, wildcard
from relax_mlir.relax.transform import (
    FuseOpsByPattern,
    FusionPattern,
    PatternCheckContext,
    RunCodegen,
    Subgraph,
)
from relax_mlir.script import ir as I
from relax_mlir.script import relax as R

rng = np.random.default_rng(0)
w1, b1, w2, b2 = (rng.standard_normal(shape, np.float32) for shape in ((8, 32), 32, (32, 4), 4))


@I.ir_module
class Network:
    @R.function
    def main(x: R.Tensor(("batch", 8), "float32")):
        with R.dataflow():
            hidden = R.nn.relu(x @ R.const(w1) + R.const(b1))
            scores = R.nn.softmax(hidden @ R.const(w2) + R.const(b2))
            R.output(scores)
        return scores


def dense_patterns() -> list[FusionPattern]:
    data, weight, bias = wildcard().has_dtype("float32"), is_const(), is_const()
    dense = is_op("relax.matmul")(data, weight) + bias

    def fits_the_c_code(context: PatternCheckContext) -> bool:
        x, w, b = (context.annotated_expr[key].struct_info for key in "xwb")
        return x.ndim == w.ndim == 2 and b.shape == w.shape[1:]

    parts = {"x": data, "w": weight, "b": bias}
    return [
        FusionPattern("c.dense_relu", is_op("relax.nn.relu")(dense), parts, fits_the_c_code),
        FusionPattern("c.dense", dense, parts, fits_the_c_code),
    ]


@rx.register_func("relax.ext.c")
def generate(subgraph: Subgraph) -> str:
    x, w, b = subgraph.operands
    infos = dict(zip(subgraph.kernel.param_names, subgraph.kernel.struct_info.params, strict=True))
    (rows, depth), (_, columns) = infos[x].shape, infos[w].shape
    result = "sum < 0 ? 0 : sum" if subgraph.composite == "c.dense_relu" else "sum"
    return f"""{subgraph.prototype} {{
  for (int64_t i = 0; i < {rows if isinstance(rows, int) else "size0"}; ++i)
    for (int64_t j = 0; j < {columns}; ++j) {{
      float sum = {b}[j];
      for (int64_t k = 0; k < {depth}; ++k)
        sum += {x}[i * {depth} + k] * {w}[k * {columns} + j];
      out0[i * {columns} + j] = {result};
    }}
  return 0;
}}
"""


mod = RunCodegen()(FuseOpsByPattern(dense_patterns(), annotate_codegen=True)(Network))
mod["main"].show()

batch = rng.standard_normal((5, 8), np.float32)
powers = np.exp((np.maximum(batch @ w1 + b1, 0) @ w2 + b2).astype("float64"))
np.testing.assert_allclose(rx.compile(mod)(batch), powers / powers.sum(1, keepdims=True), atol=1e-5)
print(f"{len(mod.external_code)} kernels ran as C, and the result agrees with NumPy's.")
