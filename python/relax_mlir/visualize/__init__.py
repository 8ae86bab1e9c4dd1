"""Looking at modules: highlighted script, graphs, and what each pass changed."""

from .graph import to_dot
from .pass_diff import PassDiff
from .svg import to_svg

__all__ = ["PassDiff", "to_dot", "to_svg"]
