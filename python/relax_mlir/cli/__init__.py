"""The `relax` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import Error
from . import commands

__all__ = ["main"]

_SOURCE = "an .onnx model, an .mlir text, or a file that IRModule.save wrote"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("relax", description="Compiles and runs tensor programs.")
    parser.add_argument("--version", action="version", version=f"relax-mlir {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: commands.Command, name: str, model: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        subparser.add_argument("model", help=model)
        subparser.add_argument(
            "--params", metavar="MODEL", help="the model that has the weights of an .mlir text"
        )
        return subparser

    compile_ = add(commands.compile_model, "compile", _SOURCE)
    compile_.add_argument("-o", "--output", required=True, help="the file to write, as model.so")
    compile_.add_argument("--target", default="cpu", help="for example 'cpu -mcpu=x86-64-v3'")

    run = add(commands.run, "run", f"a compiled .so, or {_SOURCE}")
    bench = add(commands.bench, "bench", f"a compiled .so, or {_SOURCE}")
    for subparser in (run, bench):
        subparser.add_argument(
            "inputs", nargs="*", metavar="INPUT", help="FILE.npy, NAME=FILE.npy or FILE.npz"
        )
        subparser.add_argument("--function", help="the function to call (default: main)")
    for subparser in (compile_, run, bench):
        subparser.add_argument("--threads", type=int, help="default: every usable core")
        subparser.add_argument(
            "--precision",
            choices=("f32", "bf16", "int8-weights"),
            default="f32",
            help="of the matrices that the model multiplies by (default: f32)",
        )
        subparser.add_argument(
            "--allow-external-code",
            action="store_true",
            help="link the native code that the model carries: only if you trust its source",
        )
    run.add_argument("-o", "--output", help="write the results to an .npy or .npz file")
    bench.add_argument(
        "--size",
        action="append",
        default=[],
        metavar="SYMBOL=N",
        help="a size for made-up inputs, if none are given (default: 1)",
    )
    bench.add_argument("--repeat", type=int, default=50, help="timed calls (default: 50)")

    show = add(commands.show, "show", _SOURCE)
    show.add_argument("--pipeline", help="passes to run first, such as relax-legalize,relax-fuse")
    show.add_argument("--locations", action="store_true", help="say where each op came from")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    # argparse takes a list of positionals only if no option comes before it.
    if rest and (not hasattr(options, "inputs") or any(item.startswith("-") for item in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    getattr(options, "inputs", []).extend(rest)
    try:
        options.command(options)
        sys.stdout.flush()
    except Error as error:
        print(error if "error: " in str(error) else f"relax: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0
