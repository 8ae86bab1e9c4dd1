"""Where the time of a call goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple


class KernelTime(NamedTuple):
    """One call of a kernel in the program, which a loop may run many times."""

    kernel: str
    #: `model.py:14:9`, `node 'name'`, or nothing.
    origin: str
    #: The shapes of its buffers, as the program has them.
    shapes: str
    runs: int
    seconds: float


@dataclass(frozen=True)
class Profile:
    """The kernels that ran, in the program's order. Printing it sums them by kernel."""

    kernels: tuple[KernelTime, ...]

    @property
    def seconds(self) -> float:
        return sum(entry.seconds for entry in self.kernels)

    def __iter__(self) -> Iterator[KernelTime]:
        return iter(self.kernels)

    def by_kernel(self) -> list[KernelTime]:
        """The slowest first, each with the origin and shapes of its first call."""
        sums: dict[str, KernelTime] = {}
        for entry in self.kernels:
            total = sums.get(entry.kernel, entry._replace(runs=0, seconds=0.0))
            sums[entry.kernel] = total._replace(
                runs=total.runs + entry.runs, seconds=total.seconds + entry.seconds
            )
        return sorted(sums.values(), key=lambda entry: -entry.seconds)

    def __str__(self) -> str:
        total = self.seconds
        lines = [
            f"{seconds * 1e3:9.3f} {seconds / (total or 1):6.1%} {runs:5}  {kernel} {shapes}"
            for kernel, _, shapes, runs, seconds in self.by_kernel()
        ]
        return "\n".join(["       ms  share  runs  kernel", *lines, f"{total * 1e3:9.3f} in all"])
