"""Random valid modules, which between them hold every op and feature."""

import random
from typing import TYPE_CHECKING, Any

from ... import relax
from ...ir.module import IRModule
from ...transform import PassContext, run_pipeline
from . import composites, control, kernels, layers, operators
from .attributes import with_attributes
from .draft import Draft, Tensor

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

__all__ = ["modules", "random_module"]

#: How far a module may already be lowered.
_STAGES = (
    "relax-legalize-ops",
    "relax-lower-call-tir",
    "relax-legalize",
    "relax-legalize,relax-fuse",
    "relax-legalize,relax-bufferize",
    "relax-legalize,relax-fuse,relax-pack-weights,relax-lift-to-load-time,relax-bufferize,"
    "relax-schedule{threads=2}",
)


def _write_main(d: Draft, steps: int) -> None:
    n, m = d.symbols(2)
    shape: list[Any] = [d.choose.choice([2, n, n]), d.choose.choice([4, 1, 5, m, 0])]
    shape = d.choose.choice([shape, shape, shape[1:], [2, *shape]])
    info = relax.TensorStructInfo(shape, "float32", vdevice="cpu:0" if d.chance(0.1) else None)
    params = [relax.Var(name, info) for name in ("x", d.fresh("y"))]
    d.tensors += [Tensor(param, True) for param in params]
    if d.chance(0.3):
        d.state = relax.Var("state", relax.BufferStructInfo(shape, "float32", access="inout"))
        params.append(d.state)
    with d.builder.function("main", params, pure=False if d.chance(0.1) else None):
        d.grow(steps)
        d.builder.emit_func_output([d.tensors[-1].var, d.pick().var, *d.extras[-2:]])


def _draw_module(choose: random.Random, steps: int) -> IRModule:
    values = [
        *operators.STEPS,
        *layers.STEPS,
        *composites.STEPS,
        *kernels.VALUE_STEPS,
        *control.VALUE_STEPS,
    ]
    d = Draft(choose, values, [*control.OTHER_STEPS, *kernels.OTHER_STEPS])
    _write_main(d, steps)
    mod = d.builder.get().with_external_code(*d.code)
    if d.chance(0.35):
        with PassContext():
            mod = run_pipeline(mod, choose.choice(_STAGES), remarks=[])
    return with_attributes(mod, choose) if d.chance(0.4) else mod


def random_module(seed: int, steps: int = 5) -> IRModule:
    """A module of up to so many steps, whose `main` runs on `random_inputs`.

    It may hold effects, control flow, recursion, buffers, kernels, external code, devices, hints
    and unknown attributes, and may be partly lowered.
    """
    return _draw_module(random.Random(seed), steps)


def modules(steps: int = 5) -> "SearchStrategy[IRModule]":
    """The same modules as a strategy for Hypothesis, which shrinks one that fails a test."""
    from hypothesis import strategies

    randoms = strategies.randoms(note_method_calls=False, use_true_random=False)
    return randoms.map(lambda choose: _draw_module(choose, steps))
