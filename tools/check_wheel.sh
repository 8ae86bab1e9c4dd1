#!/bin/sh
# Installs the wheel in dist/ in a plain Python 3.12 environment, and uses it there, in an empty
# folder and without the toolchain on any path.
#
#   --git      install the last commit by its git URL instead, which builds it
#   --minilm   also compile MiniLM, compare it with ONNX Runtime, and check the type information
#   --torch    also share a process with PyTorch, whose wheels are several GB
#
# PYTHON names the interpreter. By default it is the toolchain's.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
package=$(printf %s "$root"/dist/*-py3-*.whl) minilm= peers=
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

install "$package"
cp "$root/examples/demo.py" .
python demo.py > demo.log
tail -n 6 demo.log
relax --version
python -c 'import relax_mlir.llm.decoder, relax_mlir.llm.model'
echo 'module {}' | relax-opt --cse
[ -n "$minilm" ] || exit 0

install onnx onnxruntime mypy $peers
model=$(cd "$root/tools/bench" && ../env python -c 'import model; print(model.minilm_path())')
cp "$root/tools/check_install.py" .
python check_install.py "$model" onnxruntime $peers
