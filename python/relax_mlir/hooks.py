"""What the objects of `ir` offer their users, but higher layers implement. `wiring` sets them."""

from collections.abc import Callable, Sequence
from typing import Any

#: Of a module's contents, the name of one of its functions, and whether to show weights.
to_script: Callable[[Any, str | None, bool], str]
#: Of a script and a style.
show: Callable[[str, str | None], None]
to_html: Callable[[str], str]
#: The parameters and the body of a function, as expressions; for a kernel, as statements.
view: Callable[[Any], tuple[Any, Any]]
#: A function or kernel, of its class and the arguments that a user gives to that.
build: Callable[..., Any]
#: A function after the pass of this name in `relax.transform`, which takes a dict.
bind: Callable[[Any, str, Any], Any]
#: A `relax.Call` of a `GlobalVar` and arguments.
call: Callable[[Any, Sequence[Any]], Any]
#: The function of `topi` that has a name.
topi: Callable[[str], Callable[..., Any]]
