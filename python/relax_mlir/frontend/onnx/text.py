"""Strings as categories: class labels, and the values that an encoder knows.

Compiled code sees each as an int64 code, so it can move and compare strings but not read them.
A session translates them at its inputs and outputs.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ...ir.origin import located_error

#: Operators whose results are strings if an input is.
_MOVING = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"),
    *("Concat", "Split", "Slice", "Gather", "GatherElements", "GatherND", "Compress", "Where"),
    "ArrayFeatureExtractor",
}
#: Operators that work on codes, and say themselves whether they give any.
_READING = {"Equal", "Shape", "Size", "OneHotEncoder", "LabelEncoder", "CategoryMapper"}


class Text:
    def __init__(self) -> None:
        #: The values that hold codes.
        self.names: set[str] = set()
        #: In the order of the codes.
        self.codes: dict[str, int] = {}

    def encode(self, strings: Iterable[bytes | str]) -> NDArray[Any]:
        words = (s.decode(errors="replace") if isinstance(s, bytes) else s for s in strings)
        return np.array([self.codes.setdefault(word, len(self.codes)) for word in words], np.int64)

    def read(self, tensor: onnx.TensorProto) -> NDArray[Any]:
        try:
            return self.encode(tensor.string_data).reshape(tuple(tensor.dims))
        except ValueError:
            raise located_error(f"the strings of '{tensor.name}' do not fit its shape") from None

    def follow(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """Notes which results are strings, and gives the node as it applies to codes."""
        if self.names.isdisjoint(node.input) or node.op_type in _READING:
            return node
        targets = [attribute.i for attribute in node.attribute if attribute.name == "to"]
        if node.op_type == "Cast" and targets == [onnx.TensorProto.STRING]:
            node = onnx.helper.make_node("Identity", node.input, node.output)
        if node.op_type not in _MOVING:
            raise located_error(f"{node.op_type}: strings are not supported")
        self.names.update(node.output)
        return node
