"""From a module to an executable."""

import functools

from .codegen import generate_code
from .ir.module import IRModule
from .linker import link
from .runtime.executable import Executable
from .target import TargetLike
from .tracing import Tracer

__all__ = ["compile"]


def compile(
    mod: IRModule,
    target: TargetLike | None = None,
    threads: int | None = None,
    *,
    schedule: bool = True,
    checked: bool = True,
    precision: str = "f32",
    allow_external_code: bool = False,
) -> Executable:
    """Compiles every public function and kernel of `mod`, for all the sizes that they accept.

    `target` is "cpu" for this machine, which is the default outside `with Target(...)`, or for
    example "cpu -mcpu=x86-64-v3" or "vulkan". "-mcpu=A,B" makes code for each CPU, of which loading
    picks the best. `threads` defaults to the process's cores.

    Without `schedule` the code is plain loops, unfused, on one thread. With `checked`, every index
    that is not proved in range is tested at run time. `precision`, such as "bf16", "int8" or
    "int4", rounds the factors of a model's products, for speed. External code that came from a file
    or a text is linked only with `allow_external_code`.
    """
    code = generate_code(
        mod, target, threads, schedule=schedule, checked=checked, precision=precision
    )
    executable = link(code, allow_external_code=allow_external_code)
    again = functools.partial(
        compile,
        target=code.target,
        threads=code.threads,
        schedule=schedule,
        checked=checked,
        precision=precision,
        allow_external_code=allow_external_code,
    )
    executable._tracer = Tracer(mod, again)
    return executable
