"""`relax-opt`, with passes written in Python: `--load-passes=FILE.py --my-pass --cse INPUT`."""

import argparse
import runpy
import sys
from pathlib import Path

from .. import opt
from ..errors import Error
from ..ir.module import IRModule
from ..transform import Pass, register_pass, registered_passes, run_pipeline

_SEPARATOR = b"// -----"


def _load(path: str) -> None:
    """Registers each pass that the file holds in a variable, `my_pass` as `my-pass`."""
    variables = runpy.run_path(path)
    known = {info.name for info in registered_passes()}
    for name, value in variables.items():
        if isinstance(value, Pass) and name[0] != "_" and name.replace("_", "-") not in known:
            register_pass(value, name.replace("_", "-"))


def _pipeline_element(flag: str) -> str:
    name, _, options = flag.removeprefix("--").partition("=")
    return options if name == "pass-pipeline" else f"{name}{{{options}}}" if options else name


def _run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("relax-opt", description=__doc__, allow_abbrev=False)
    parser.add_argument("input", nargs="?", default="-")
    parser.add_argument("--load-passes", action="append", metavar="FILE.py")
    parser.add_argument("--split-input-file", action="store_true")
    parser.add_argument("--mlir-print-debuginfo", action="store_true")
    options, flags = parser.parse_known_args(arguments)
    for path in options.load_passes:
        _load(path)
    text = sys.stdin.buffer.read() if options.input == "-" else Path(options.input).read_bytes()
    lines_before = 0
    for index, part in enumerate(text.split(_SEPARATOR) if options.split_input_file else [text]):
        mod = IRModule.parse(b"\n" * lines_before + part, name=options.input)
        mod = run_pipeline(mod, ",".join(map(_pipeline_element, flags)))
        if index:
            print(_SEPARATOR.decode())
        print(mod.text(locations=options.mlir_print_debuginfo))
        lines_before += part.count(b"\n")


def main() -> int:
    if not any(argument.startswith("--load-passes") for argument in sys.argv):
        return opt.main()
    try:
        _run(sys.argv[1:])
    except (Error, OSError) as error:
        print(error if "error: " in str(error) else f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
