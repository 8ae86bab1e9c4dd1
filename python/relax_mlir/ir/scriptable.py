"""How modules and functions show themselves as Python."""

from .. import hooks
from .contents import Contents


class Scriptable:
    _contents: Contents

    def text(self, *, locations: bool = False) -> str:
        raise NotImplementedError

    def script(self, *, show_meta: bool = False, locations: bool = False) -> str:
        """As Python that parses back to an equal one. `show_meta` puts the weights' bytes in it.

        With `locations`, which only MLIR's syntax can hold, it is `text(locations=True)`.
        """
        if locations:
            return self.text(locations=True)
        return hooks.to_script(self._contents, getattr(self, "name", None), show_meta)

    def show(self, style: str | None = None, *, show_meta: bool = False) -> None:
        """Prints `script()`, in colour on a terminal or in a notebook."""
        hooks.show(self.script(show_meta=show_meta), style)

    def _repr_html_(self) -> str:
        return hooks.to_html(self.script())
