"""The names of a function, and what becomes of those that a region assigns.

Python's names outlive a loop or a branch, and the IR's values do not: the region must hand them on.
One that does so needlessly can no longer be scheduled, so at first none does. A name that a region
has assigned is then lost, and reading it starts the function again, with that name handed on.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ...errors import Error
from ...ir.origin import Origin, current_origin, located_error

_MISSING = object()


class StartAgain(BaseException):
    """Not an `Exception`, so that the user's code lets it through."""


@dataclass
class Lessons:
    """What the earlier attempts at one function have found."""

    #: For a statement, the names that it hands on, each with a place where it assigns that.
    handed: dict[ast.stmt, dict[str, Origin]] = field(default_factory=dict)
    #: The dtype in which a loop, at one of its visits, carries a name.
    dtypes: dict[tuple[ast.stmt, int, str], str] = field(default_factory=dict)


@dataclass
class Scope:
    #: What the names that it binds meant before, and where it last bound them.
    hidden: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    #: The names that it read from outside.
    read: set[str] = field(default_factory=set)
    #: A loop's variables, which have no meaning after it.
    variables: set[str] = field(default_factory=set)
    #: A block's axes, which only hide other names of the same spelling.
    axes: set[str] = field(default_factory=set)
    #: Once it is closed: the names that it changed, with their last values.
    changed: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Region:
    """One visit of a statement that has a body."""

    node: ast.stmt
    visit: int
    #: As in "a parallel loop".
    kind: str
    handed: dict[str, Origin]
    can_hand_on: bool

    def refusal(self, name: str, origin: Origin, reason: str) -> Error:
        return located_error(
            f"'{name}' is assigned in {self.kind}, and read afterwards, but {reason}", origin
        )

    def demand(self, name: str, origin: Origin) -> NoReturn:
        if not self.can_hand_on or name in self.handed:
            raise self.refusal(name, origin, "that cannot hand on a value")
        self.handed[name] = origin
        raise StartAgain


@dataclass(frozen=True)
class _Lost:
    region: Region
    origin: Origin
    is_variable: bool


def _is_same(a: object, b: object) -> bool:
    return a is b or (
        type(a) is type(b) and isinstance(a, int | float | str) and repr(a) == repr(b)
    )


class Names(dict[str, Any]):
    """Python evaluates expressions in it. Only indexing counts as reading a name."""

    def __init__(self, given: Mapping[str, Any], caller: Names | None = None) -> None:
        super().__init__(given)
        self.scopes = [Scope()]
        #: Of a macro that sees the names around its call.
        self._caller = caller

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        if isinstance(value, _Lost):
            if value.is_variable:
                raise located_error(
                    f"'{name}' is the variable of a loop that has ended"
                    f"\n{value.origin}: note: this is that loop"
                )
            value.region.demand(name, value.origin)
        self._note_read(name)
        return value

    def _note_read(self, name: str) -> None:
        for scope in reversed(self.scopes):
            if name in scope.hidden:
                return
            scope.read.add(name)
        if self._caller is not None:
            self._caller._note_read(name)

    def bind(self, name: str, value: Any, origin: Origin | None = None) -> None:
        scope = self.scopes[-1]
        scope.hidden.setdefault(name, self.get(name, _MISSING))
        scope.origins[name] = origin or current_origin()
        self[name] = value

    @contextmanager
    def scope(self) -> Iterator[Scope]:
        """Afterwards the names are as before, until `lose` or `keep` says otherwise."""
        self.scopes.append(scope := Scope())
        yield scope
        self.scopes.pop()
        for name, before in scope.hidden.items():
            if name not in scope.axes and not _is_same(before, self.get(name)):
                scope.changed[name] = self.get(name)
            if before is _MISSING:
                del self[name]
            else:
                self[name] = before

    def keep(self, scope: Scope, name: str) -> None:
        self.bind(name, scope.changed[name], scope.origins[name])

    def lose(self, region: Region, *scopes: Scope) -> None:
        for scope in scopes:
            for name, value in scope.changed.items():
                lost = _Lost(region, scope.origins[name], name in scope.variables)
                is_final = isinstance(value, _Lost) and value.is_variable
                self.bind(name, value if is_final else lost, lost.origin)

    def handed_value(self, region: Region, name: str) -> Any:
        """What a name holds at the start or at the end of a region that hands it on."""
        if name not in self:
            raise region.refusal(name, region.handed[name], "it has no value before that")
        return self[name]


def is_lost(value: object) -> bool:
    return isinstance(value, _Lost)


def check_iterations(region: Region, body: Scope) -> None:
    """What a loop's body reads and then changes is read again by the next iteration."""
    for name in body.changed:
        if name in body.read and name not in region.handed:
            region.demand(name, body.origins[name])


class Regions:
    """Those of one attempt."""

    def __init__(self, lessons: Lessons) -> None:
        self._lessons, self._visits = lessons, Counter[ast.stmt]()

    def visit(self, node: ast.stmt, kind: str, *, can_hand_on: bool = True) -> Region:
        self._visits[node] += 1
        handed = self._lessons.handed.setdefault(node, {}) if can_hand_on else {}
        return Region(node, self._visits[node], kind, handed, can_hand_on)

    def dtype(self, region: Region, name: str) -> str | None:
        return self._lessons.dtypes.get((region.node, region.visit, name))

    def learn_dtype(self, region: Region, name: str, dtype: str) -> None:
        self._lessons.dtypes[region.node, region.visit, name] = dtype
