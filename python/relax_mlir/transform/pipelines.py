"""The registry of passes, and sequences of them."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator

from _relax_mlir import native

from ..errors import Error
from ..ir.arguments import as_instance, as_int, as_list, as_name, as_text
from ..ir.module import IRModule, as_module
from ..target import Target
from .context import PassContext, pass_key
from .passes import Pass, PassInfo

_python_passes: dict[str, Pass] = {}


@functools.cache
def _native_passes() -> dict[str, PassInfo]:
    return {entry[0]: PassInfo(*entry) for entry in native.registered_passes()}


def registered_passes() -> tuple[PassInfo, ...]:
    """Every pass and named pipeline that `run_pipeline` and `relax-opt` know."""
    return (
        *_native_passes().values(),
        *(p.info._replace(name=n) for n, p in _python_passes.items()),
    )


def register_pass(pass_: Pass, name: str | None = None, *, override: bool = False) -> Pass:
    """Lets a pipeline name a pass written in Python. `my_pass` is called `my-pass` there."""
    as_instance(pass_, Pass, "a pass")
    name = as_name(name or pass_.name.replace("_", "-"), "a pass's name")
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise Error(f"a pass's name holds letters, digits and dashes, unlike '{name}'")
    if name in _native_passes() or (name in _python_passes and not override):
        raise Error(f"a pass named '{name}' is already registered")
    _python_passes[name] = pass_
    return pass_


def _run_native(pipeline: str, mod: IRModule, remarks: list[str] | None) -> IRModule:
    if "-to-linalg" in pipeline:
        # It loads dialects, which changes a context, so it gets one that no other module shares.
        mod = IRModule.parse(as_module(mod).text(locations=True), mod.params)
    contents, reported = mod._contents, list[str]()
    result = native.run_pipeline(contents.module, pipeline, reported)
    if remarks is None:
        sys.stderr.writelines(remark + "\n" for remark in reported)
    else:
        remarks += reported
    return IRModule._of(contents.derive(result))


def _option_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(_option_text, value))
    text = str(value)
    if re.fullmatch(r"[\w.:=+\\-]+", text):
        return text
    if "'" in text and '"' in text:
        raise Error(f"a pass option cannot hold both kinds of quotes: {text}")
    return f"'{text}'" if '"' in text else f'"{text}"'


def _settings(options: dict[str, object]) -> str:
    return " ".join(
        f"{key.replace('_', '-')}={_option_text(value)}"
        for key, value in options.items()
        if value is not None
    )


def _elements(pipeline: str) -> Iterator[str]:
    """What the commas at the top of a pipeline separate."""
    pipeline = pipeline.strip()
    if pipeline.startswith("builtin.module(") and pipeline.endswith(")"):
        pipeline = pipeline.removeprefix("builtin.module(")[:-1]
    depth = start = 0
    for token in re.finditer(r"""'[^']*'|"[^"]*"|[{}(),]""", pipeline):
        depth += (token[0] in "{(") - (token[0] in "})")
        if token[0] == "," and not depth:
            yield pipeline[start : token.start()].strip()
            start = token.end()
    if rest := pipeline[start:].strip():
        yield rest


@functools.cache
def _takes_option(name: str, option: str) -> bool:
    try:
        native.expand_pipeline(native.Context(), f"{name}{{{option}=1}}")
    except Error:
        return False
    return True


def _with_context(element: str, context: PassContext) -> str:
    """Adds the options that the target and the config give, and the text does not."""
    name, _, written = element.partition("{")
    if name not in _native_passes():
        return element
    options: dict[str, object] = {}
    if target := Target.current():
        given = {"cpu": target.is_cpu and target.mcpu, "threads": target.num_cores}
        options = {key: v for key, v in given.items() if v and _takes_option(name, key)}
    options |= context._options_of(name)
    for key in re.findall(r"([\w-]+)=", written):
        options.pop(key, None)
        options.pop(key.replace("-", "_"), None)
    return f"{name}{{{_settings(options)} {written or '}'}" if options else element


def passes_of(pipeline: str, mod: IRModule) -> list[Pass]:
    """The passes that a pipeline would run on `mod`, with named pipelines spelt out."""
    passes, context = list[Pass](), PassContext.current()
    for element in _elements(pipeline):
        if element in _python_passes:
            passes.append(_python_passes[element])
            continue
        if not context._enables(element.partition("{")[0], 0):
            continue
        text = _with_context(element, context)
        info = _native_passes().get(element.partition("{")[0])
        is_single = info is not None and not info.is_pipeline
        for step in [text] if is_single else native.expand_pipeline(mod._contents.context, text):
            name = re.split(r"[{(]", step)[0]
            if not is_single and (options := _settings(context._options_of(name))):
                # Of two values for one option, the later counts.
                step = f"{name}{{{step[len(name) + 1 : -1]} {options}}}"
            passes.append(Pass(name, functools.partial(_run_native, step)))
    return passes


def _run_in_turn(passes: Iterable[Pass], mod: IRModule, remarks: list[str] | None) -> IRModule:
    context = PassContext.current()
    for step in passes:
        if context._enables(step.name, step.opt_level):
            for name in step.required:
                mod = _pass_named(name)(mod, remarks=remarks)
            mod = step(mod, remarks=remarks)
    return mod


def _pass_named(name: str) -> Pass:
    for info in registered_passes():
        if pass_key(info.name) == pass_key(name):
            return _python_passes.get(info.name) or native_pass(info.name)
    raise Error(f"there is no pass named '{name}'")


def run_pipeline(mod: IRModule, pipeline: str, *, remarks: list[str] | None = None) -> IRModule:
    """Runs passes such as "relax-legalize-ops,cse" on a clone, without holding the GIL.

    Remarks and warnings are appended to `remarks`, or else written to standard error.
    """
    mod, context = as_module(mod), PassContext.current()
    elements = list(_elements(as_text(pipeline, "a pipeline")))
    is_watched = context.instruments or context.disabled_pass or context.config
    if is_watched or not _python_passes.keys().isdisjoint(elements):
        return _run_in_turn(passes_of(pipeline, mod), mod, remarks)
    return _run_native(",".join(_with_context(text, context) for text in elements), mod, remarks)


def Sequential(
    passes: Iterable[Pass],
    opt_level: int = 0,
    name: str = "sequential",
    required: Iterable[str] | None = None,
) -> Pass:
    """One pass after another: those that the context enables."""
    steps = [as_instance(step, Pass, "a pass") for step in as_list(passes, "passes")]
    needs = tuple(as_list(required or (), "required"))
    run = functools.partial(_run_in_turn, steps)
    return Pass(name, run, as_int(opt_level, "opt_level"), needs, _is_pipeline=True)


def pass_text(name: str, options: dict[str, object]) -> str:
    settings = _settings(options)
    return f"{name}{{{settings}}}" if settings else name


def native_pass(name: str, /, **options: object) -> Pass:
    """A registered pass. Options that are None keep their defaults."""
    text = pass_text(name, options)
    if name in _native_passes() and _native_passes()[name].is_pipeline:
        return Pass(name, lambda mod, r: run_pipeline(mod, text, remarks=r), _is_pipeline=True)
    return Pass(
        name, lambda mod, r: _run_native(_with_context(text, PassContext.current()), mod, r)
    )


def pass_factories(prefix: str) -> dict[str, Callable[..., Pass]]:
    """`FooBar` for each registered `<prefix>-foo-bar`."""
    capitals = {"tir": "TIR", "vdevice": "VDevice", "llvm": "LLVM"}
    factories: dict[str, Callable[..., Pass]] = {}
    for info in _native_passes().values():
        first, *words = info.name.split("-")
        if first == prefix:
            factory = functools.partial(native_pass, info.name)
            factory.__doc__ = info.summary
            factories["".join(capitals.get(word, word.title()) for word in words)] = factory
    return factories


def pass_factory(prefix: str, name: str) -> Callable[..., Pass]:
    """The attribute `name` of `<prefix>.transform`."""
    factories = {} if name.startswith("_") else pass_factories(prefix)
    if name not in factories:
        raise AttributeError(f"module 'relax_mlir.{prefix}.transform' has no attribute {name!r}")
    return factories[name]
