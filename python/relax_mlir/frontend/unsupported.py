"""Telling a user at once of all the operators that a model cannot use."""

from collections.abc import Iterable

from ..errors import Error

_NODES_LISTED = 5


def refuse_operators(uses: Iterable[tuple[str, str]]) -> None:
    """`uses` has an operator's name and a node's, for each node that cannot be imported."""
    missing: dict[str, list[str]] = {}
    for operator, node in uses:
        missing.setdefault(operator, []).append(node)
    lines = []
    for operator, names in sorted(missing.items()):
        listed = ", ".join(f"'{name}'" for name in names[:_NODES_LISTED])
        more = f" and {len(names) - _NODES_LISTED} more" if len(names) > _NODES_LISTED else ""
        lines.append(f"\n  {operator}, in node{'s' * (len(names) > 1)} {listed}{more}")
    if lines:
        raise Error("the model uses unsupported operators:" + "".join(lines))
