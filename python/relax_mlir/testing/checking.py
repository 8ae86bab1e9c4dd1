"""Holding a pass to the promises that every pass makes."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from _relax_mlir import native

from ..compiler import compile
from ..errors import Error
from ..ir.equality import assert_structural_equal, structural_hash
from ..ir.module import IRModule, as_module
from ..ir.view import operations, walk
from ..transform import run_pipeline
from .behaviour import Outcome, find_difference, observe, random_inputs
from .generation import random_module
from .generation.attributes import FUNCTIONS_AND_LOOPS
from .interpreter import NotInterpretableError, interpret

type PassLike = str | Callable[[IRModule], IRModule]
#: Calls a module whose signatures have changed: it gets a way to find functions, and the arguments.
type Caller = Callable[..., Any]

#: The sizes that symbols are tried with: ordinary ones, then the edges.
_SIZES = ((2, 3), (0, 1, 2))


class BrokenPromiseError(Error, AssertionError):
    """`module` is what the pass was given."""

    def __init__(self, message: str, module: IRModule) -> None:
        super().__init__(message)
        self.module = module


def as_callable(pass_: PassLike) -> Callable[[IRModule], IRModule]:
    if isinstance(pass_, str):
        return lambda mod: run_pipeline(mod, pass_, remarks=[])
    if not callable(pass_):
        raise Error(f"expected a pass or a pipeline, not {type(pass_).__name__}")
    return pass_


def _snapshot(mod: IRModule) -> tuple[object, ...]:
    return mod.text(locations=True), {name: w.digest for name, w in mod._contents.table.items()}


def _find_storage_fault(mod: IRModule) -> str | None:
    text = mod.text(locations=True)
    for form, stored in (("text", text), ("bytecode", mod.bytecode())):
        try:
            copy = IRModule.parse(stored, mod.params)
            assert_structural_equal(copy, mod)
        except Error as error:
            return f"its {form} does not round-trip: {error}"
        if copy.text(locations=True) != text or structural_hash(copy) != structural_hash(mod):
            return f"its {form} reads back with other names, locations or another hash"
    return None


def _is_unknown(key: str) -> bool:
    return "." in key and not key.startswith(("relax.", "tir.", "llvm.", "meta_schedule."))


def _unknown_attributes(mod: IRModule) -> dict[str, list[set[tuple[str, str]]]]:
    """Those of the module, its functions and their loops, by the place of each."""
    found = defaultdict[str, list[set[tuple[str, str]]]](list)
    own = native.decode(native.attributes(mod._module))
    found["the module"] = [{(key, repr(value)) for key, value in own.items() if _is_unknown(key)}]
    for function in () if mod._contents.is_lowered else operations(mod._contents):
        for op in walk([function]):
            if op.name in FUNCTIONS_AND_LOOPS:
                place = f"'{op.name}' in '{function.decoded['sym_name']}' at {op.origin}"
                found[place].append(
                    {
                        (key, value.text())
                        for key, value in op.attributes.items()
                        if _is_unknown(key)
                    }
                )
    return found


def _find_lost_attribute(before: IRModule, after: IRModule) -> str | None:
    kept = _unknown_attributes(after)
    for place, ops in _unknown_attributes(before).items():
        # With fewer ops from one place, it does not show which of them are gone.
        if len(kept[place]) >= len(ops) and (lost := set().union(*ops).difference(*kept[place])):
            return f"the attribute '{min(lost)[0]}' of {place}"
    return None


class Baseline:
    """A module with what its public functions do, to hold its descendants against."""

    def __init__(
        self,
        mod: IRModule,
        inputs: Sequence[Any] | None = None,
        function: str = "main",
        tolerance: float = 1e-4,
        interpreted: bool = True,
    ) -> None:
        self.mod, self._tolerance, self._interpreted = as_module(mod), tolerance, interpreted
        self.calls: list[tuple[str, Sequence[Any]]] = (
            [(mod[function].name, inputs)]
            if inputs is not None
            else [
                (name, random_inputs(callee, seed, sizes))
                for name, callee in mod.functions.items()
                if not callee.is_private and not callee.is_external
                for seed, sizes in enumerate(_SIZES)
            ]
        )
        self._expected = self._interpret(mod) or self._compile(mod, schedule=False)
        self._agreeing = set[str]()

    def _observe(self, find: Callable[[str], Any], caller: Caller | None) -> list[Outcome]:
        return [
            observe(functools.partial(caller, find) if caller else find(name), arguments)
            for name, arguments in self.calls
        ]

    def _interpret(self, mod: IRModule, caller: Caller | None = None) -> list[Outcome] | None:
        if not self._interpreted:
            return None
        outcomes = self._observe(
            lambda name: functools.partial(interpret, mod, function=name), caller
        )
        is_below_tir = any(isinstance(o.failure, NotInterpretableError) for o in outcomes)
        return None if is_below_tir else outcomes

    def _compile(
        self, mod: IRModule, schedule: bool, caller: Caller | None = None
    ) -> list[Outcome]:
        # The code that a pass leaves in the LLVM dialect is the caller's own.
        trusted = mod._contents.is_lowered and not self.mod._contents.unvouched
        executable = compile(mod, threads=2, schedule=schedule, allow_external_code=trusted)
        return self._observe(executable.__getitem__, caller)

    def _compare(self, how: str, outcomes: list[Outcome] | None) -> str | None:
        for (name, _), actual, expected in zip(
            self.calls, outcomes or (), self._expected, strict=False
        ):
            if difference := find_difference(actual, expected, self._tolerance):
                return f"when '{name}' is {how}, {difference}"
        return None

    def find_difference(
        self, mod: IRModule, schedule: bool = False, caller: Caller | None = None
    ) -> str | None:
        """How `mod` behaves otherwise, interpreted or compiled."""
        key = f"{schedule} {mod}"
        if key in self._agreeing:
            return None
        try:
            difference = self._compare(
                "interpreted", self._interpret(mod, caller)
            ) or self._compare("compiled", self._compile(mod, schedule, caller))
        except Error as error:
            return f"it no longer compiles: {error}"
        if not difference:
            self._agreeing.add(key)
        return difference

    def check(
        self, pass_: PassLike, mod: IRModule, caller: Caller | None = None, *, rounds: bool = False
    ) -> IRModule:
        """Runs a pass on the baseline's module or a descendant, and returns what it makes.

        Of a pass that `rounds`, the results are not compared.
        """
        result = check_repeatable(pass_, mod)
        if _snapshot(result) == _snapshot(mod):
            return result
        if fault := _find_storage_fault(result):
            raise _broken(pass_, f"makes a module that cannot be stored: {fault}", mod)
        if lost := _find_lost_attribute(mod, result):
            raise _broken(pass_, f"drops {lost}", mod)
        if not rounds and (difference := self.find_difference(result, caller=caller)):
            raise _broken(pass_, f"changes what the module does: {difference}", mod)
        return result


def _broken(pass_: PassLike, what: str, mod: IRModule) -> BrokenPromiseError:
    return BrokenPromiseError(f"the pass '{getattr(pass_, 'name', pass_)}' {what}", mod)


def check_repeatable(pass_: PassLike, mod: IRModule) -> IRModule:
    """What a pass makes, if that verifies, is the same each time, and leaves the input alone."""
    run, before = as_callable(pass_), _snapshot(mod)
    try:
        result = as_module(run(mod))
        native.verify(result._module)
    except Error as error:
        raise _broken(pass_, f"fails on a valid module: {error}", mod) from error
    if _snapshot(mod) != before:
        raise _broken(pass_, "changes its input", mod)
    if (after := _snapshot(result)) != before and _snapshot(run(mod)) != after:
        raise _broken(pass_, "gives another module the second time", mod)
    return result


def check_pass(
    pass_: PassLike,
    modules: IRModule | Iterable[IRModule] | None = None,
    *,
    inputs: Sequence[Any] | None = None,
    count: int = 50,
    seed: int = 0,
    tolerance: float = 1e-4,
) -> None:
    """Raises `BrokenPromiseError` unless a pass, or a textual pipeline, keeps every promise.

    It must accept each module, leave it unchanged, and give the same bytes each time. What it makes
    must verify, round-trip, keep unknown attributes, and give the same results and effects, both
    interpreted and compiled. Without `modules` it is tried on `count` random ones. `inputs` are
    the arguments of `main`; by default every public function is called on made-up ones.
    """
    if modules is not None:
        for mod in [modules] if isinstance(modules, IRModule) else modules:
            Baseline(mod, inputs, tolerance=tolerance).check(pass_, mod)
        return
    for number in range(seed, seed + count):
        mod = random_module(number)
        try:
            Baseline(mod, tolerance=tolerance).check(pass_, mod)
        except BrokenPromiseError as error:
            raise BrokenPromiseError(f"on random_module({number}), {error}", mod) from None
