"""A model's executable: from the cache, or compiled and then kept there."""

import os
from dataclasses import replace

from ..errors import Error
from ..model_cache import cached_or_built
from ..runtime import Executable
from .mapped import releasing
from .sources import Source
from .weights import BLOCK_FORMATS


def _compile(source: Source, precision: str | None, threads: int | None) -> Executable:
    from .decoder import compile_decoder

    weights = source.weights()
    if precision is None:
        factors = (w for name, w in weights.items() if source.config.tied or "embed" not in name)
        has_blocks = any(stored.format in BLOCK_FORMATS for stored in factors)
        precision = "int8-activations" if has_blocks else "f32"
    return compile_decoder(source.config, weights, precision, threads)


def executable_for(source: Source, precision: str | None, threads: int | None) -> Executable:
    choices = [os.path.realpath(file.path) for file in source.files], precision
    # A set's order differs between processes.
    config = replace(source.config, biases=frozenset()), sorted(source.config.biases)
    versions = [file.stamp for file in source.files], config
    with releasing(source.files):
        executable, _, is_kept = cached_or_built(
            choices, versions, threads, lambda: (_compile(source, precision, threads), {})
        )
        if not is_kept and executable._instance:
            executable._instance.copy_weights()
    for file in (file for file in source.files if file.has_changed):
        raise Error(f"'{file.path}' changed while it was read")
    return executable
