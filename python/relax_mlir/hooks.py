"""What the objects of `ir` offer their users, but higher layers implement. `wiring` sets them."""

from collections.abc import Callable, Sequence
from typing import Any

#: Of a module's contents, the name of one of its functions, and whether to show weights.
to_script: Callable[[Any, str | None, bool], str]
#: Of a script and a style.
show: Callable[[str, str | None], None]
to_html: Callable[[str], str]
#: A `relax.Var` of a name and struct info.
variable: Callable[[str, Any], Any]
#: A `relax.Call` of a `GlobalVar` and arguments.
call: Callable[[Any, Sequence[Any]], Any]
