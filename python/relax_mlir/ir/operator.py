"""An operator's name, as a value."""

from dataclasses import dataclass

from .arguments import as_name


@dataclass(frozen=True)
class Op:
    """What a call's `op` is unless it calls a function. Names are TVM's: "relax.nn.relu"."""

    name: str

    @staticmethod
    def get(op_name: str) -> "Op":
        return Op(as_name(op_name, "an operator's name"))

    def same_as(self, other: object) -> bool:
        return self == other

    def __str__(self) -> str:
        return f"Op({self.name})"
