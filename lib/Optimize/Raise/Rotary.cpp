// Rotary embedding, of the halves `a` and `b` of `x`, in its two usual spellings:
//
//   x * cos + concat(-b, a) * sin            concat(a * cos - b * sin, b * cos + a * sin)
#include "lib/Optimize/Raise/Raising.h"

namespace rx {
namespace {

using namespace relax;

/// The tensor of whose last axis `value` is the first or the second half, or null.
Value wholeOf(Value value, int64_t half) {
  auto slice = value.getDefiningOp<StridedSliceOp>();
  if (!slice || !hasKnownShapes(slice) || !rankOf(slice))
    return {};
  ArrayRef<sym::Expr> whole = dimsOf(slice.getX());
  SmallVector<StridedSliceOp::Range> ranges = slice.getRanges();
  StridedSliceOp::Range last = ranges.back();
  bool isHalf = llvm::all_of(ranges, [](auto range) { return range.stride == 1; }) &&
                dimsOf(slice).drop_back() == whole.drop_back() && last.length * 2 == whole.back() &&
                last.start == last.length * half;
  return isHalf ? slice.getX() : Value();
}

bool joinsTwoAlongLastAxis(ConcatOp concat) {
  return concat && hasKnownShapes(concat) && concat.getTensors().size() == 2 &&
         normalizeAxis(concat.getAxisAttr().getInt(), rankOf(concat)) == rankOf(concat) - 1;
}

/// Whether `table` has an entry for each element along the last axis of `x`.
bool spans(Value table, Value x) {
  return rankOf(table) && dimsOf(table).back() == dimsOf(x).back();
}

LogicalResult raiseRotary(GraphRewriter &graph, PatternRewriter &rewriter, Operation *root, Value x,
                          Value cos, Value sin) {
  if (!isa<FloatType>(dtypeOf(x)) || dimsOf(root->getResult(0)) != dimsOf(x))
    return rewriter.notifyMatchFailure(root, "it is not in floats, or the tables widen the input");
  GraphBuilder b(rewriter, root, graph.symbols);
  raise(b, rewriter, root, "relax.nn.rotary_embedding", {x, cos, sin}, {});
  return success();
}

struct RaiseRotatedSum : GraphPattern<AddOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(AddOp sum, PatternRewriter &rewriter) const override {
    Value x, cos, sin;
    auto isRotated = [&](Value rotated, Value table) {
      auto concat = rotated.getDefiningOp<ConcatOp>();
      auto negated = joinsTwoAlongLastAxis(concat)
                         ? concat.getTensors()[0].getDefiningOp<NegativeOp>()
                         : nullptr;
      x = negated ? wholeOf(negated.getX(), 1) : Value(), sin = table;
      return x && wholeOf(concat.getTensors()[1], 0) == x && spans(sin, x);
    };
    auto isStraight = [&](Value same, Value table) { return same == x && spans(cos = table, x); };
    if (!matchEitherOrder<AddOp>(sum, [&](Value straight, Value rotated) {
          return matchEitherOrder<MultiplyOp>(rotated, isRotated) &&
                 matchEitherOrder<MultiplyOp>(straight, isStraight);
        }))
      return rewriter.notifyMatchFailure(sum, "it does not add a tensor with its halves swapped");
    return raiseRotary(graph, rewriter, sum, x, cos, sin);
  }
};

struct RaiseRotatedHalves : GraphPattern<ConcatOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(ConcatOp concat, PatternRewriter &rewriter) const override {
    auto first = joinsTwoAlongLastAxis(concat) ? concat.getTensors()[0].getDefiningOp<SubtractOp>()
                                               : nullptr;
    Value x, cos, sin;
    // What is still null is found, and the rest must agree.
    auto isTerm = [&](Value term, int64_t half, Value &table) {
      return matchEitherOrder<MultiplyOp>(term, [&](Value part, Value factor) {
        Value whole = wholeOf(part, half);
        if (!whole || (x && whole != x) || (table && factor != table) || !spans(factor, part))
          return false;
        x = whole, table = factor;
        return true;
      });
    };
    if (!first || !isTerm(first.getLhs(), 0, cos) || !isTerm(first.getRhs(), 1, sin) ||
        !matchEitherOrder<AddOp>(concat.getTensors()[1], [&](Value a, Value b) {
          return isTerm(a, 1, cos) && isTerm(b, 0, sin);
        }))
      return rewriter.notifyMatchFailure(concat, "it does not join two rotated halves");
    return raiseRotary(graph, rewriter, concat, x, cos, sin);
  }
};

} // namespace

void populateRotaryRaising(RewritePatternSet &patterns, GraphRewriter &graph) {
  patterns.add<RaiseRotatedSum, RaiseRotatedHalves>(graph);
}

} // namespace rx
