"""Replacing the parts of a module, as quantisation does."""

from typing import Any

from .effects import Effect
from .module import Module, ModuleList
from .tensor import Parameter


class Mutator:
    """Override `visit_module` and its kin to return replacements, and call `visit(name, module)`.

    Modules are changed in place. Each part has its dotted name.
    """

    def visit_module(self, name: str, node: Module) -> Any:
        return self.visit(name, node)

    def visit_modulelist(self, name: str, node: ModuleList) -> Any:
        return self.visit(name, node)

    def visit_effect(self, name: str, node: Effect) -> Any:
        return node

    def visit_param(self, name: str, node: Parameter) -> Any:
        return node

    def _part(self, name: str, part: Any) -> Any:
        methods: dict[type, Any] = {
            ModuleList: self.visit_modulelist,
            Module: self.visit_module,
            Effect: self.visit_effect,
            Parameter: self.visit_param,
        }
        method = next((x for kind, x in methods.items() if isinstance(part, kind)), None)
        return part if method is None else method(name, part)

    def visit(self, name: str, node: Any) -> Any:
        """Visits what `node` holds, and returns `node`."""
        prefix = f"{name}." * bool(name)
        if isinstance(node, ModuleList):
            node[:] = [self._part(f"{prefix}{k}", part) for k, part in enumerate(node)]
        for key, part in list(vars(node).items()):
            setattr(node, key, self._part(prefix + key, part))
        return node
