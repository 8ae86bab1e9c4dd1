"""What a session knows of a model's interface. It is plain data, which the cache keeps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

type Shape = list[int | str | None]


class NodeArg(NamedTuple):
    name: str
    #: Such as "tensor(float)".
    type: str
    #: A number, a name or None for each axis.
    shape: Shape


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Port(NamedTuple):
    """An input or an output."""

    name: str
    type: str
    shape: Shape
    #: Of an input: NumPy's name for its elements, or "object" for strings.
    dtype: str = ""
    #: Of an input: `shape` without the names that mean nothing, or None if it has no rank.
    labels: Shape | None = None
    #: Of an output that ZipMap gives.
    keys: list[Any] | None = None

    def reported(self) -> NodeArg:
        return NodeArg(self.name, self.type, list(self.shape))


class Description(NamedTuple):
    inputs: list[Port]
    #: The inputs that have an initializer.
    overridable: list[Port]
    outputs: list[Port]
    metadata: dict[str, Any]
    #: The version of each file of external data, by its location.
    external: dict[str, list[int]]

    @staticmethod
    def from_json(fields: list[Any]) -> "Description":
        inputs, overridable, outputs = ([Port(*port) for port in ports] for ports in fields[:3])
        return Description(inputs, overridable, outputs, *fields[3:])
