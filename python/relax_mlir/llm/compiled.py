"""A model's executable: from the cache, or compiled and then kept there."""

import os
from dataclasses import replace

from ..errors import Error
from ..model_cache import cached_or_built
from ..runtime import Executable
from .mapped import releasing
from .sources import Source
from .weights import BLOCK_FORMATS


def _devices_of(target: str | None) -> object:
    """What code for a GPU depends on. For a CPU this is None, and imports no compiler."""
    if target is None:
        return None
    from ..hardware import devices
    from ..target import Target

    return None if Target(target).is_cpu else repr(devices())


def _compile(
    source: Source, precision: str | None, threads: int | None, target: str | None
) -> Executable:
    from .decoder import compile_decoder

    weights = source.weights()
    if precision is None and _devices_of(target) is not None:
        precision = "f32"
    if precision is None:
        factors = (w for name, w in weights.items() if source.config.tied or "embed" not in name)
        has_blocks = any(stored.format in BLOCK_FORMATS for stored in factors)
        precision = "int8-activations" if has_blocks else "f32"
    return compile_decoder(source.config, weights, precision, threads, target)


def executable_for(
    source: Source, precision: str | None, threads: int | None, target: str | None = None
) -> Executable:
    choices = [os.path.realpath(file.path) for file in source.files], precision, target
    # A set's order differs between processes.
    config = replace(source.config, biases=frozenset()), sorted(source.config.biases)
    versions = [file.stamp for file in source.files], config, _devices_of(target)
    with releasing(source.files):
        executable, _, is_kept = cached_or_built(
            choices, versions, threads, lambda: (_compile(source, precision, threads, target), {})
        )
        if not is_kept and executable._instance:
            executable._instance.copy_weights()
    for file in (file for file in source.files if file.has_changed):
        raise Error(f"'{file.path}' changed while it was read")
    return executable
