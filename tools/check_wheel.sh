#!/bin/sh
# Installs the wheels in dist/ in plain environments, and uses them there, in an empty folder and
# without the toolchain on any path.
#
#   --git      install the last commit by its git URL instead, which builds it
#   --minilm   also compile MiniLM, compare it with ONNX Runtime, and check types and the tags
#   --torch    also share a process with PyTorch, whose wheels are several GB
#
# PYTHON names the interpreter, by default the toolchain's, and RUNTIME_PYTHON that of the runtime.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
package=$(printf %s "$root"/dist/relax_mlir-*-cp312-*.whl) minilm= peers=
runtime=$(printf %s "$root"/dist/relax_mlir_runtime-*_x86_64.whl)
for option; do
  case $option in
  --git) package="git+$(python3 -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$root")" ;;
  --minilm) minilm=1 ;;
  --torch) minilm=1 peers=torch ;;
  *) sed -n '2,9s/^# \?//p' "$0" >&2 && exit 2 ;;
  esac
done
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-$("$root/tools/env" sh -c 'command -v python')}" -m venv environment
unset PYTHONPATH
export PATH="$scratch/environment/bin:$PATH" RELAX_CACHE_DIR= ORT_DISABLE_TELEMETRY=1
install() { pip install --quiet --disable-pip-version-check "$@"; }

install "$package" "$runtime"
cp "$root/examples/demo.py" "$root/tools/check_runtime.py" .
python demo.py > demo.log
tail -n 6 demo.log
relax --version
python -c 'import relax_mlir.llm.decoder, relax_mlir.llm.model'
echo 'module {}' | relax-opt --cse
python - <<'END'
import numpy as np, relax_mlir as rx
x, bb = rx.relax.Var("x", rx.relax.TensorStructInfo([3], "float32")), rx.relax.BlockBuilder()
with bb.function("main", [x]):
    bb.emit_func_output(x * x)
rx.compile(bb.get()).save("model.so")
np.savez("model.npz", x=np.float32([1, 2, 3]), expected=[1, 4, 9])
END

if [ -n "$minilm" ]; then
  install onnx onnxruntime mypy auditwheel $peers
  model=$(cd "$root/tools/bench" && ../env python -c 'import model; print(model.minilm_path())')
  cp "$root/tools/check_install.py" .
  python check_install.py "$model" onnxruntime $peers
  relax compile -q "$model" -o model.so
  python - "$model" <<'END'
import sys, numpy as np, onnxruntime
ids = np.arange(1000, 1016)[None]
inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
np.savez("model.npz", expected=onnxruntime.InferenceSession(sys.argv[1]).run(None, inputs)[0], **inputs)
END
  for wheel in "$root"/dist/*.whl; do
    tag=${wheel##*-}
    auditwheel show "$wheel" | tr '\n' ' ' | grep -o "platform tag: \"${tag%.whl}\""
  done
fi

"${RUNTIME_PYTHON:-python}" -m venv alone
alone/bin/pip install --quiet --disable-pip-version-check "$runtime"
alone/bin/python check_runtime.py "$root/test/python/stored" model.so
pip uninstall --quiet --yes relax-mlir-runtime
python -c 'import relax_mlir as rx; rx.compile, rx.load("model.so")'
