"""A container's quota of processor time. lib/Runtime/Machine.c reads the same, for C programs."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _mounts(root: Path, controller: str) -> Iterator[tuple[str, str]]:
    """Each part of a hierarchy that is mounted, and where. That of version 2 has no controller."""
    # The usual place serves where the table of mounts is hidden.
    yield "/", f"/sys/fs/cgroup/{controller}"
    for line in _text(root / "proc/self/mountinfo").split("\n"):
        place, _, system = line.partition(" - cgroup " if controller else " - cgroup2 ")
        if system and (not controller or controller in system.split(" ")[-1].split(",")):
            top, point = place.split(" ")[3:5]
            yield _unescaped(top), _unescaped(point)


def _folders(root: Path) -> Iterator[Path]:
    """Those of the groups that hold this process, at any height."""
    groups = _text(root / "proc/self/cgroup") or "0::/\n1:cpu:/"
    for controllers, path in re.findall(r"^\d+:([^:\n]*):(/.*)$", groups, re.MULTILINE):
        if controllers and "cpu" not in controllers.split(","):
            continue
        for top, point in _mounts(root, "cpu" if controllers else ""):
            if (group := PurePosixPath(path)).is_relative_to(top):
                inside = group.relative_to(top)
                yield from (root / point.lstrip("/") / each for each in (inside, *inside.parents))


def allowed_cores(root: Path = Path("/")) -> int | None:
    """The least quota, rounded up to whole cores. `root` goes before every path."""
    quotas = []
    for folder in set(_folders(root)):
        numbers = _text(folder / "cpu.max") or " ".join(
            _text(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")
        )
        with contextlib.suppress(ValueError):
            quota, period = map(int, numbers.split())
            if quota > 0 and period > 0:
                quotas.append(-(-quota // period))
    return min(quotas, default=None)
