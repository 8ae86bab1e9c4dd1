"""The `relax` command."""

import argparse
import json
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..errors import Error
from . import commands, language
from .output import write
from .progress import Progress

__all__ = ["main"]

_SOURCE = (
    "an .onnx model, a .pt2 program (loading one can run its code), an .mlir text, or a file that "
    "IRModule.save wrote"
)
_LANGUAGE_MODEL = "a .gguf file, a folder of safetensors, or a hub's OWNER/NAME[/FILE.gguf]"
_EXAMPLES = {
    "compile": ["model.onnx -o model.so", "model.pt2 -o model.so --target 'cpu -mcpu=x86-64-v3'"],
    "run": ["model.so x.npy -o y.npy", "model.onnx input_ids=ids.npy others.npz --json"],
    "bench": ["model.so --size sequence_length=128 --threads 1", "model.gguf --depth 2048"],
    "tune": ["model.onnx -o model.so --size batch=8", "model.onnx x.npy --database tuning.json"],
    "chat": ["HuggingFaceTB/SmolLM2-135M-Instruct", "model.gguf 'Why is the sky blue?' --seed 1"],
    "show": ["model.onnx --pipeline relax-legalize,relax-fuse", "model.so"],
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"relax: error: {message}; see '{self.prog} --help'\n")


def _examples(commands: Sequence[str], count: int) -> str:
    lines = (f"  relax {name} {line}" for name in commands for line in _EXAMPLES[name][:count])
    return "examples:\n" + "\n".join(lines)


def _add_language_flags(chat: argparse.ArgumentParser, bench: argparse.ArgumentParser) -> None:
    group = bench.add_argument_group("language models")
    for flag, meaning in {
        "prompt": "the tokens of the prompt",
        "tokens": "the tokens to generate",
        "depth": "the tokens that come before both",
        "sequences": "how many advance together",
    }.items():
        text = f"{meaning} (default: {language.BENCH_FLAGS[flag]})"
        group.add_argument(f"--{flag}", type=int, metavar="N", help=text)

    chat.add_argument(
        "message", nargs="?", help="answer this and stop (default: each line of standard input)"
    )
    add = chat.add_argument_group("answers").add_argument
    add("--system", metavar="TEXT", help="the system message")
    add("--max-tokens", type=int, metavar="N", help="of one answer (default: no limit)")
    add("--temperature", type=float, default=0.7, help="0 takes the likeliest token (default: 0.7)")
    add("--top-k", type=int, default=40, help="0 keeps every token (default: 40)")
    add("--top-p", type=float, default=0.95, help="1 keeps every token (default: 0.95)")
    add("--seed", type=int, help="makes the answers repeatable")
    add("--stop", action="append", metavar="TEXT", help="ends an answer; may be repeated")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "relax",
        description="Compiles and runs tensor programs.",
        epilog=_examples([*_EXAMPLES], 1),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"relax-mlir {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: commands.Command, name: str, model: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(
            name,
            help=command.__doc__,
            description=command.__doc__,
            epilog=_examples([name], 2),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        subparser.set_defaults(command=command, parser=subparser)
        subparser.add_argument("model", help=model)
        if command is not language.chat:
            subparser.add_argument(
                "--params", metavar="MODEL", help="the model that has the weights of an .mlir text"
            )
        output = subparser.add_argument_group("messages").add_argument
        output("--json", action="store_true", help="print the result, or the error, as JSON")
        output("-q", "--quiet", action="store_true", help="show no progress on standard error")
        output("--traceback", action="store_true", help="show where an error was raised")
        return subparser

    compile_ = add(commands.compile_model, "compile", _SOURCE)
    compile_.add_argument("-o", "--output", required=True, help="the file to write, as model.so")
    compile_.add_argument(
        "--explain",
        action="store_true",
        help="print the path that each kernel took, and why it missed a faster one",
    )

    run = add(commands.run, "run", f"a compiled .so, or {_SOURCE}")
    bench = add(commands.bench, "bench", f"a compiled .so; {_SOURCE}; or {_LANGUAGE_MODEL}")
    chat = add(language.chat, "chat", _LANGUAGE_MODEL)
    tune = add(commands.tune, "tune", _SOURCE)
    for subparser in (run, bench, tune):
        subparser.add_argument(
            "inputs",
            nargs="*",
            default=[],
            metavar="INPUT",
            help="FILE.npy goes by position; NAME=FILE.npy and the arrays of FILE.npz by name",
        )
        subparser.add_argument("--function", help="the function to call (default: main)")
    for subparser in (compile_, run, bench, tune):
        subparser.add_argument(
            "--allow-external-code",
            action="store_true",
            help="link the native code that the model carries: only if you trust its source",
        )
    for subparser in (compile_, run, bench, tune, chat):
        subparser.add_argument(
            "--target", help="'cpu' (the default: this one), 'cpu -mcpu=x86-64-v3' or 'vulkan'"
        )
        subparser.add_argument("--threads", type=int, help="default: every usable core")
        subparser.add_argument(
            "--precision",
            choices=("f32", "bf16", "int8", "int4", "int8-weights", "int8-activations"),
            help="of the matrices that the model multiplies by (default: as they are stored)",
        )
    run.add_argument("-o", "--output", help="write the results to an .npy or .npz file")
    for subparser in (bench, tune):
        subparser.add_argument(
            "--size",
            action="append",
            default=[],
            metavar="SYMBOL=N",
            help="a size for made-up inputs, if none are given (default: 1)",
        )
    tune.add_argument("-o", "--output", help="a .so to compile to, or a file for the tuned module")
    tune.add_argument("--seconds", type=float, default=60, help="to search for (default: 60)")
    tune.add_argument("--database", metavar="FILE", help="where winners are kept, and found again")
    bench.add_argument(
        "--repeat", type=int, help="timed calls (default: 50, or 3 runs of a language model)"
    )
    _add_language_flags(chat, bench)

    show = add(commands.show, "show", f"a compiled .so, or {_SOURCE}")
    show.add_argument("--pipeline", help="passes to run first, such as relax-legalize,relax-fuse")
    show.add_argument("--locations", action="store_true", help="say where each op came from")
    return parser


def _describe(error: Exception) -> str:
    """In one line."""
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    text = ""
    for line in filter(None, map(str.strip, str(error).splitlines())):
        text += (" " if text.endswith(":") else "; " if text else "") + line
    if isinstance(error, Error | OSError):
        return text
    return f"unexpected {type(error).__name__}: {text} (--traceback shows where)"


def main(arguments: Sequence[str] | None = None) -> int:
    options, rest = _parser().parse_known_args(arguments)
    # argparse takes a list of positionals only if no option comes before it.
    if getattr(options, "message", "") is None and rest and not rest[0].startswith("-"):
        options.message = rest.pop(0)
    if rest and (not hasattr(options, "inputs") or any(item.startswith("-") for item in rest)):
        options.parser.error(f"unrecognized arguments: {' '.join(rest)}")
    getattr(options, "inputs", []).extend(rest)
    progress = Progress(options.quiet)
    try:
        report = options.command(options, progress)
        if options.json:
            write(json.dumps({**report.facts(), "seconds": progress.seconds}) + "\n")
        else:
            write(report.text)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if options.traceback:
            traceback.print_exc()
        message = _describe(error)
        print(message if "error: " in message else f"relax: error: {message}", file=sys.stderr)
        if options.json:
            print(json.dumps({"error": message}))
        return 1
    return 0
