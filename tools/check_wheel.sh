#!/bin/sh
# Installs the wheel in dist/ in a plain Python 3.12 environment, and runs the demo there, outside
# the checkout and without the toolchain on any path.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$root/tools/env" python -m venv environment
unset PYTHONPATH
environment/bin/pip install --quiet --disable-pip-version-check "$root"/dist/*.whl
cp "$root/examples/demo.py" .
environment/bin/python demo.py > demo.log
tail -n 6 demo.log
environment/bin/relax --version
echo 'module {}' | environment/bin/relax-opt --cse
