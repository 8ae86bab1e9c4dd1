"""Device inference on random programs, against a search through all placements.

The search knows only the rules in docs/devices.md. It inlines private functions outright.
"""

import itertools
import random

import numpy as np
import pytest

import relax_mlir as rx
from building import count, tensor
from relax_mlir import IRModule, relax
from relax_mlir.relax import op, transform

DEVICES = [rx.VDevice("cpu"), rx.VDevice("cuda", 0), rx.VDevice("metal", 0)]


def random_function(rng, size, callees):
    """Parameter annotations, and statements that each make one value out of earlier ones."""
    annotations = [rng.choice([None] * 12 + [0, 1, 2]) for _ in range(2)]
    statements = []
    for known in range(2, 2 + size):
        kind = rng.choice(["add", "hint", "hint", "hint", "copy", "scale", "if", *callees * 2])
        statements.append((kind, rng.randrange(known), rng.randrange(known), rng.randrange(3)))
    return annotations, statements


def emit_function(bb, name, function, is_main):
    annotations, statements = function
    params = [
        tensor(f"p{i}", [2], vdevice=None if device is None else DEVICES[device])
        for i, device in enumerate(annotations)
    ]
    with bb.function(name, params, private=not is_main):
        values, two = list(params), bb.emit(relax.const(2.0))
        for kind, first, second, device in statements:
            a, b = values[first], values[second]
            expr = {
                "add": a + b,
                "scale": a * two,
                "hint": op.hint_on_device(a, DEVICES[device]),
                "copy": op.to_vdevice(a, DEVICES[device]),
                "if": relax.If(relax.const(True), a, b),
            }
            values.append(bb.emit(expr[kind] if kind in expr else relax.GlobalVar(kind)(a, b)))
        bb.emit_func_output(values if is_main else values[-1])


class Rules:
    """What the rules say of a program. A variable stands for each value with its own device."""

    def __init__(self, functions):
        self.functions, self.variables = functions, 2
        self.equal, self.fixed, self.wishes = [], [], []
        self.values = self.inline("main", [0, 1])

    def inline(self, name, arguments):
        annotations, statements = self.functions[name]
        values = list(arguments)
        self.fixed += [(v, d) for v, d in zip(values, annotations, strict=True) if d is not None]
        for kind, first, second, device in statements:
            a, b, result = values[first], values[second], values[first]
            if kind in ("hint", "copy"):
                result, self.variables = self.variables, self.variables + 1
                self.fixed.append((result, device))
                self.wishes += [(a, device)] * (kind == "hint")
            elif kind in ("add", "if"):
                self.equal.append((a, b))
            elif kind != "scale":
                result = self.inline(kind, [a, b])[-1]
            values.append(result)
        return values

    def search(self):
        """The device of each value of `main`, or None if no placement keeps the rules."""
        rows = np.array(list(itertools.product(range(3), repeat=self.variables)))
        for a, b in self.equal:
            rows = rows[rows[:, a] == rows[:, b]]
        for value, device in self.fixed:
            rows = rows[rows[:, value] == device]
        if not len(rows):
            return None
        for value, device in self.wishes:
            if (granted := rows[rows[:, value] == device]).size:
                rows = granted
        choices = [set(rows[:, value]) for value in self.values]
        return [DEVICES[min(choice)] if len(choice) == 1 else None for choice in choices]


@pytest.mark.parametrize("seed", range(4))
def test_inference_finds_the_placement_that_the_rules_prefer(seed):
    rng, conflicts, placed = random.Random(seed), 0, 0
    while placed < 60:
        functions = {
            "inner": random_function(rng, 1, []),
            "outer": random_function(rng, 2, ["inner"]),
            "main": random_function(rng, 5, ["inner", "outer"]),
        }
        rules = Rules(functions)
        if rules.variables > 8:
            continue
        bb = relax.BlockBuilder(vdevices=DEVICES)
        for name, function in functions.items():
            emit_function(bb, name, function, name == "main")
        # Unused functions could conflict by themselves; unused values stay, being returned.
        mod, expected = rx.run_pipeline(bb.get(), "symbol-dce"), rules.search()
        if expected is None:
            conflicts += 1
            with pytest.raises(rx.Error, match="device conflict"):
                transform.RealizeVDevice()(mod)
            continue
        placed += 1
        result = transform.RealizeVDevice()(mod)
        assert [field.vdevice for field in result["main"].struct_info.ret.fields] == expected, mod
        assert count(result, "relax.hint_on_device") == 0
        rx.assert_structural_equal(transform.RealizeVDevice()(result), result)

        header, *definitions = str(mod).removesuffix("\n").removesuffix("}").split("\n  relax.func")
        backwards = "\n  relax.func".join([header, *reversed(definitions)]) + "}"
        rx.assert_structural_equal(transform.RealizeVDevice()(IRModule.parse(backwards)), result)
    assert conflicts > 5
