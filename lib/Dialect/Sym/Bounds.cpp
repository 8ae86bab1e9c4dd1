// Interval arithmetic: the cheap first step of every comparison.
#include "lib/Dialect/Sym/Polynomial.h"

namespace rx::sym {
namespace {

using Wide = __int128;
/// Stands for infinity. The product of two finite bounds still fits `Wide`.
constexpr Wide unbounded = Wide(1) << 63;

struct Interval {
  Wide low, high;

  /// Rounds outwards whatever has grown too large to keep.
  static Interval of(Wide low, Wide high) {
    return {std::clamp(low, -unbounded, unbounded - 1), std::clamp(high, 1 - unbounded, unbounded)};
  }
};

Interval add(Interval a, Interval b) {
  return Interval::of(a.low == -unbounded || b.low == -unbounded ? -unbounded : a.low + b.low,
                      a.high == unbounded || b.high == unbounded ? unbounded : a.high + b.high);
}

Interval multiply(Interval a, Interval b) {
  auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return Interval::of(low, high);
}

Interval divide(Interval a, Interval b) {
  if (b.low < 0)
    return {-unbounded, unbounded};
  if (b.low == 0 || b.low != b.high)
    return {std::min<Wide>(a.low, 0), std::max<Wide>(a.high, 0)};
  auto floored = [&](Wide bound) {
    if (bound == unbounded || bound == -unbounded)
      return bound;
    return bound / b.low - (bound % b.low < 0);
  };
  return {floored(a.low), floored(a.high)};
}

/// Without `valueOf`, a symbol may be anything.
Interval boundsOf(Expr expr, function_ref<int64_t(Expr)> valueOf = nullptr) {
  auto fold = [&](Interval result, auto combine) {
    for (Expr operand : expr.getOperands())
      result = combine(result, boundsOf(operand, valueOf));
    return result;
  };
  Interval value = Interval::of(expr.getValue(), expr.getValue());
  switch (expr.getKind()) {
  case ExprKind::Constant:
    return value;
  case ExprKind::Symbol:
    return valueOf ? Interval::of(valueOf(expr), valueOf(expr)) : Interval{0, unbounded};
  case ExprKind::Sum:
    return fold(value, add);
  case ExprKind::Product:
    return fold(value, multiply);
  case ExprKind::FloorDiv:
    return divide(boundsOf(expr.getOperands()[0], valueOf),
                  boundsOf(expr.getOperands()[1], valueOf));
  case ExprKind::Min:
    return fold({unbounded, unbounded}, [](Interval a, Interval b) {
      return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
    });
  case ExprKind::Max:
    return fold({-unbounded, -unbounded}, [](Interval a, Interval b) {
      return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
    });
  case ExprKind::Broadcast:
    return fold({0, 0},
                [](Interval a, Interval b) { return Interval{0, std::max(a.high, b.high)}; });
  case ExprKind::Unknown:
  case ExprKind::Invalid:
    break;
  }
  return {-unbounded, unbounded};
}

} // namespace

bool isEvidentlyNonNegative(Expr expr) { return boundsOf(expr).low >= 0; }

std::optional<int64_t> evaluate(Expr expr, function_ref<int64_t(Expr)> valueOf) {
  Interval bounds = boundsOf(expr, valueOf);
  return bounds.low == bounds.high ? std::optional<int64_t>(bounds.low) : std::nullopt;
}

} // namespace rx::sym
