"""Folding constants, weights included."""

from _relax_mlir import native

from ..compiler import compile
from ..errors import Error
from ..ir.function import Function
from ..ir.module import IRModule
from ..ir.weights import Weight
from ..ir.writer import ModuleWriter
from ..transform import Pass, PassContext, run_pipeline


def FoldConstant() -> Pass:
    """Computes what depends on constants and weights alone, and stores the results instead.

    What `relax-fold-constant` leaves is compiled and run. An op that fails stays in the program.
    """
    return Pass("relax-fold-constant", _fold)


def _fold(mod: IRModule, remarks: list[str] | None) -> IRModule:
    # The caller's instruments see this as one pass. The target is this machine, which runs it.
    with PassContext():
        mod = run_pipeline(mod, "relax-fold-constant", remarks=remarks)
        outlined = IRModule._of(mod._contents.derive(native.outline_foldable(mod._module)))
        names = [name for name, f in outlined.functions.items() if isinstance(f, Function)]
        if not names:
            return mod
        executable = compile(outlined.without_attr("relax.external_code"), "cpu", schedule=False)

    writer, entries = ModuleWriter(mod._contents), list[object]()
    for name in names:
        try:
            weight = Weight.copy_of(executable[name]())
        except Error:
            entries.append(None)
            continue
        if weight.is_small:
            entries.append(weight.elements(writer.context))
        else:
            entries.append((writer.add_weight(weight, None), weight.digest))
    native.replace_foldable(writer.module, entries)
    return IRModule._of(writer.snapshot())
