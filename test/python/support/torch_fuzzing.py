"""Compares `torch.compile` with eager mode on random programs of views, writes and graph breaks.

A program is Python source, which is printed with each fault. It is called several times, with other
sizes, offsets, overlaps and numbers. Its elements are small multiples of a power of two, so that a
branch goes the same way in both modes.
"""

import argparse
import collections
import contextlib
import itertools
import logging
import random
import sys
import warnings
from dataclasses import dataclass

import torch
from torch.nn import functional as F

import relax_mlir as rx

#: `a` and `b` are tensors, `d` and `e` axes of `a`, `i` a small number. `k` and `s` are arguments.
VIEWS = """
    {a}[1:] | {a}[:-1] | {a}[::2] | {a}[..., 1:3] | {a}[{i}] | {a}[..., -1] | {a}[None] | {a}[:0]
    {a}[k:] | {a}[:k] | {a}.transpose({d}, {e}) | {a}.movedim({d}, {e}) | {a}.view(-1) | {a}
    {a}.reshape(-1) | {a}.flatten({d}) | {a}.contiguous() | {a}.squeeze() | {a}.detach()
    {a}.unsqueeze({d}) | {a}.diagonal() | {a}.narrow({d}, 1, 2) | {a}.chunk(2, {d})[-1]
    {a}.split(2, {d})[0] | {a}.unbind({d})[1] | {a}.expand(2, *{a}.shape) | {a}.unfold({d}, 2, 2)
    {a}.view_as({b}) | {a}.float() | {a}.as_strided((2, 2), (2, 1))
"""
COMPUTATIONS = """
    {a} + {b} | {a} - {b} * 2 | {a} * s | {a} + k | {a} / s | -{a} | {a}.abs() | {a}.relu()
    {a}.clone() | {a}.double() | {a}.long() | {a}.sum({d}) | {a}.amax({d}, keepdim=True)
    {a}.cumsum({d}) | {a}.roll(k, {d}) | {a}.flip({d}) | {a}.sort({d})[0] | {a}.clamp(-s, 3)
    torch.where({a} > 0, {a}, {b}) | torch.cat([{a}, {b}], {d}) | torch.stack([{a}, {a}], {d})
    torch.zeros_like({a}) | torch.full_like({a}, k) | {a} + torch.tensor(2.0) | {a}.tril(k)
    {a}[..., :2] * torch.tensor([2, -1]) | torch.tensor([[1.0, 2], [3, 4]]) | {a}[[1, 0]]
    F.pad({a}, (1, 0)) | {a}.clamp(-2, 2).round() @ {a}.sign().mT | {a} + {a}.shape[{d}] // k
    {a}.repeat_interleave(2, {d}) | {a} + k % 3 | {a} * 1
"""
WRITES = """
    {a}.add_(1) | {a}.mul_(s) | {a}.sub_(k) | {a}.neg_() | {a}.zero_() | {a}.fill_({i})
    {a}.copy_({b}.clone()) | {a} += {b} * 2 | {a}[{i}] = 7 | {a}[..., 1:] = s | {a}[k] -= 1
    {a}[{a} > 1] = -1 | {a}[[0, 1]] = 5 | {a}.masked_fill_({a} < 0, 2) | {a}.clamp_(max=2)
    {a}.index_fill_({d}, torch.tensor([0]), 3) | torch.neg({a}.clone(), out={a}) | {a}.relu_()
"""
BREAKS = """
    torch._dynamo.graph_break() | if {a}.sum() > 0: {b}.add_(2) | k = k + int({a}.sum() > 0)
    if k > 0: {a}.neg_()
"""
#: Of a line of elements `m`, for a size `n` and an offset `o`.
INPUTS = """
    {m}[: 4 * n].view(n, 4) | {m}[o : o + 4 * n].view(n, 4) | {m}[o : o + 4 * n].view(4, n).T
    {m}[o : o + 8 * n].view(n, 8)[:, ::2] | {m}[o : o + 4] | {m}[2 * o : 2 * o + 8 : 2] | {m}[o]
    {m}[: 8 * n].view(n, 4, 2).permute(2, 0, 1) | {m}[o : o + 4].expand(n, 4)
    {m}[: 4 * n].view(n, 4).clone() | {m}[: 4 * n].view(4, n).T.clone()
    {m}[: 16 * n].view(2, n, 4, 2).permute(0, 3, 1, 2).clone()
"""


@dataclass(frozen=True)
class Setting:
    n: int
    o: int
    k: int
    s: float
    #: Whether `q` is the same line as `p`.
    is_shared: bool


def _pick(choose, table):
    return choose.choice([x.strip() for x in table.strip().replace("\n", "|").split("|")])


def _names():
    return {"torch": torch, "F": F, "__name__": __name__}


def _repeats_elements(x):
    return torch._debug_has_internal_overlap(x) == 1


def _reads_undefined(line, a):
    """PyTorch says nothing of what lies around a new tensor's elements."""
    return "as_strided" in line and (a.numel() < 4 or not a.is_contiguous())


class Program:
    def __init__(self, seed):
        choose = random.Random(seed)
        self.seed, self.dynamic = seed, choose.choice([None, None, True, False])
        self.inputs = [_pick(choose, INPUTS).format(m=m) for m in "pqp"[: choose.randint(1, 3)]]
        self.settings = [self._setting(choose)]
        for _ in range(2):
            old, new = vars(self.settings[-1]), vars(self._setting(choose))
            self.settings.append(Setting(**{x: choose.choice([old, new])[x] for x in old}))
        self.lines, tensors = [], [f"x{k}" for k in range(len(self.inputs))]
        self.parameters, length = ", ".join([*tensors, "k", "s"]), choose.randint(3, 10)
        while len(self.lines) < length:
            self._extend(choose, tensors)
        self.results = [tensors[-1], *choose.choices(tensors, k=choose.randint(0, 3))]

    @staticmethod
    def _setting(choose):
        n, o, k = choose.randint(3, 5), choose.randint(0, 5), choose.choice([-2, -1, 1, 2])
        return Setting(n, o, k, choose.choice([0.5, 2.0, -2.0, 4.0]), choose.random() < 0.5)

    def arguments(self, setting):
        """The two lines of elements, and the arguments, most of which are views of those."""
        generator = torch.Generator().manual_seed(self.seed)
        p, q = (torch.randint(-4, 5, [96], generator=generator).float() for _ in range(2))
        names = {"p": p, "q": p if setting.is_shared else q, **vars(setting)}
        return [p, q], [*(eval(text, names) for text in self.inputs), setting.k, setting.s]

    def _state(self, setting):
        names = _names()
        names.update(zip(self.parameters.split(", "), self.arguments(setting)[1], strict=True))
        exec("\n".join(self.lines), names)
        return names

    def _extend(self, choose, tensors):
        """Adds a line, if eager mode defines its meaning in every call."""
        states = list(map(self._state, self.settings))
        [table] = choose.choices([VIEWS, COMPUTATIONS, WRITES, BREAKS], [4, 3, 3, 1])
        a, b = choose.choice([*tensors, *tensors[-2:]]), choose.choice(tensors)
        d, e = (choose.randrange(max(states[0][a].ndim, 1)) for _ in range(2))
        line = _pick(choose, table).format(a=a, b=b, d=d, e=e, i=choose.randint(0, 2))
        new = [f"t{len(self.lines)}"] if table in (VIEWS, COMPUTATIONS) else []
        line = " = ".join([*new, line])
        with contextlib.suppress(RuntimeError, IndexError, ValueError, ZeroDivisionError):
            for state in states:
                is_ambiguous = not new and any(_repeats_elements(state[x]) for x in (a, b))
                if is_ambiguous or _reads_undefined(line, state[a]):
                    return
                exec(line, state)
            self.lines.append(line)
            tensors += new

    @property
    def source(self):
        body = [*self.lines, f"return [{', '.join(self.results)}]"]
        return "\n    ".join([f"def program({self.parameters}):", *body])

    def function(self):
        exec(compile(self.source, f"<program {self.seed}>", "exec"), names := _names())
        return names["program"]

    def __str__(self):
        calls = [f"dynamic={self.dynamic}, inputs: {'; '.join(self.inputs)}", *self.settings]
        return "\n".join([self.source, *(f"# {call}" for call in calls)])


def _layout(x):
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]


def _compare(program, setting, compiled):
    """Values, strides, and then what a write to each result does to all the others."""
    sides = []
    for function in (compiled, program.function()):
        lines, arguments = program.arguments(setting)
        sides.append([*function(*arguments), *arguments[:-2], *lines])
    ours, theirs = sides
    torch.testing.assert_close(ours, theirs, rtol=1e-6, atol=0)
    for k, (x, y) in enumerate(zip(ours, theirs, strict=True)):
        assert not y.numel() or _layout(x) == _layout(y), f"{k}: {x.stride()}, not {y.stride()}"
        assert x.untyped_storage().resizable(), f"{k} cannot be resized"
    for k in range(len(program.results)):
        if not _repeats_elements(theirs[k]):
            for side in sides:
                side[k].add_(100)
            message = f"after a write to result {k}: {{}}".format
            torch.testing.assert_close(ours, theirs, rtol=1e-6, atol=0, msg=message)


def _fault(program, backend):
    torch.compiler.reset()
    compiled = torch.compile(program.function(), backend=backend, dynamic=program.dynamic)
    for setting in program.settings:
        try:
            _compare(program, setting, compiled)
        except Exception as error:
            return setting, getattr(error, "inner_exception", error)
    return None


def fuzz(seed):
    """A verdict, and what to print with it."""
    program = Program(seed)
    if (fault := _fault(program, "relax")) is None:
        return "right", ""
    # This back end runs Dynamo's graphs as they are.
    if _fault(program, "eager"):
        return "wrong in Dynamo", ""
    setting, error = fault
    if "an unfold that leaves elements out" in str(error):
        return "refused as documented", ""
    kinds = {rx.Error: "refused", AssertionError: "wrong"}
    verdict = next((name for kind, name in kinds.items() if isinstance(error, kind)), "failed")
    return verdict, f"{program}\nin {setting}:\n{type(error).__name__}: {str(error)[:600]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    options, totals = parser.parse_args(), collections.Counter()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for seed in itertools.islice(itertools.count(options.seed), options.programs):
        verdict, report = fuzz(seed)
        totals[verdict] += 1
        if report:
            print(f"program {seed}: {verdict}\n{report}\n", flush=True)
        if totals.total() % 50 == 0 or totals.total() == options.programs:
            print(", ".join(f"{count} {name}" for name, count in totals.items()), flush=True)
    return bool(totals.keys() - {"right", "wrong in Dynamo", "refused as documented"})


if __name__ == "__main__":
    sys.exit(main())
