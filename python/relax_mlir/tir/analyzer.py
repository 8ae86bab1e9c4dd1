"""Reasoning about sizes."""

from ..ir import sizes
from ..ir.origin import located_error
from ..ir.prim_expr import COMPARISONS, PrimExpr, Size


class Analyzer:
    """The compiler's canonical form and prover. It is sound and incomplete."""

    def simplify(self, expr: Size) -> Size:
        """The canonical form: an int if it is constant."""
        return sizes.simplify(expr)

    canonical_simplify = simplify

    def decide(self, condition: PrimExpr | bool) -> bool | None:
        """Whether a comparison of sizes always holds, never holds, or (None) may do either."""
        if isinstance(condition, bool):
            return condition
        if not isinstance(condition, PrimExpr) or condition.op not in COMPARISONS:
            raise located_error(f"expected a comparison of sizes, not '{condition}'")
        lhs, rhs = condition.operands
        if condition.op in ("lt", "ge"):
            lhs, rhs = rhs, lhs
        truth = sizes.decide(lhs, rhs, at_most=condition.op not in ("eq", "ne"))
        return truth if truth is None or condition.op in ("eq", "le", "ge") else not truth

    def can_prove(self, condition: PrimExpr | bool) -> bool:
        return self.decide(condition) is True

    def can_prove_equal(self, lhs: Size, rhs: Size) -> bool:
        return sizes.decide(lhs, rhs) is True
