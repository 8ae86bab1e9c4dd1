"""Patterns over the bindings of a function, and rewriting what matches them."""

from .pattern import (
    DFPattern,
    has_dtype,
    has_struct_info,
    is_call_dps_packed,
    is_call_packed,
    is_call_tir,
    is_const,
    is_dfv,
    is_gv,
    is_op,
    is_shape,
    is_tuple,
    is_tuple_get_item,
    is_var,
    make_fused_bias_activation_pattern,
    wildcard,
)
from .rewrite import find_matches, rewrite_call

__all__ = [
    "DFPattern",
    "find_matches",
    "has_dtype",
    "has_struct_info",
    "is_call_dps_packed",
    "is_call_packed",
    "is_call_tir",
    "is_const",
    "is_dfv",
    "is_gv",
    "is_op",
    "is_shape",
    "is_tuple",
    "is_tuple_get_item",
    "is_var",
    "make_fused_bias_activation_pattern",
    "rewrite_call",
    "wildcard",
]
