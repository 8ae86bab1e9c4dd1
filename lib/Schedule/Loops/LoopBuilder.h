// Index arithmetic and loops, for the primitives that rewrite blocks.
#pragma once

#include "dialect/TIR/TIR.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/TypeUtilities.h"

namespace rx::schedule {

using Values = SmallVector<Value, 4>;

constexpr int64_t cacheLineBytes = 64;

/// The number of points in a box. An axis whose extent is negative has none.
sym::Expr volume(MLIRContext *context, ArrayRef<sym::Expr> extents);
bool isMultipleOf(sym::Expr extent, int64_t factor);
/// Gives a loop the attributes of the one that it replaces, but for those that the schedule used
/// up.
void inheritAttributes(Operation *successor, DictionaryAttr optional);

inline Values lookup(const IRMapping &mapping, ValueRange values) {
  return Values(
      llvm::map_range(values, [&](Value value) { return mapping.lookupOrDefault(value); }));
}

class LoopBuilder : public ImplicitLocOpBuilder {
public:
  /// Inserts before `op`.
  explicit LoopBuilder(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  sym::Expr expr(int64_t value) { return sym::Expr::constant(getContext(), value); }
  Value index(int64_t value) { return create<arith::ConstantIndexOp>(value); }
  Value index(sym::Expr value);
  Values indices(ArrayRef<sym::Expr> values) {
    return Values(llvm::map_range(values, [&](sym::Expr value) { return index(value); }));
  }
  Value add(Value a, Value b) { return createOrFold<arith::AddIOp>(a, b); }
  Value add(Value a, int64_t b) { return b ? add(a, index(b)) : a; }
  /// Of floats or of integers.
  Value addNumbers(Value a, Value b) {
    return isa<FloatType>(getElementTypeOrSelf(a)) ? create<arith::AddFOp>(a, b) : add(a, b);
  }
  Value sub(Value a, Value b) { return createOrFold<arith::SubIOp>(a, b); }
  Value mul(Value a, Value b) { return createOrFold<arith::MulIOp>(a, b); }
  Value mul(Value a, int64_t b) { return mul(a, index(b)); }
  Value min(Value a, Value b) { return createOrFold<arith::MinSIOp>(a, b); }
  Value max(Value a, Value b) { return createOrFold<arith::MaxSIOp>(a, b); }
  Value both(Value a, Value b) { return createOrFold<arith::AndIOp>(a, b); }
  Value select(Value condition, Value a, Value b) {
    return createOrFold<arith::SelectOp>(condition, a, b);
  }
  Value truth(bool value) { return create<arith::ConstantIntOp>(value, 1); }
  /// Of numbers that are not negative.
  Value div(Value a, Value b) { return createOrFold<arith::DivUIOp>(a, b); }
  Value ceilDiv(Value a, Value b) { return div(add(add(a, b), -1), b); }
  Value less(Value a, Value b) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, a, b);
  }
  /// The point that comes `flat`th in a box, in row-major order.
  Values unflatten(Value flat, ArrayRef<sym::Expr> extents);

  Value allocate(ArrayRef<sym::Expr> shape, Type element) {
    return create<tir::AllocOp>(tir::BufferType::get(shape, element));
  }
  /// How many elements of a buffer come before the one at `indices`.
  Value offsetOf(Value buffer, ValueRange indices);

  Value integer(Type type, int64_t value) {
    return create<arith::ConstantOp>(getIntegerAttr(type, value));
  }
  /// Between `index` and integers of any width, taken as signed.
  Value convertInteger(Value value, Type type);
  Value zero(Type type) { return create<arith::ConstantOp>(getZeroAttr(type)); }
  Value splat(Value scalar, int64_t lanes);
  Value integers(Type element, ArrayRef<int64_t> values);
  /// 0, `stride`, `2 * stride` and so on.
  Value ramp(Type element, int64_t lanes, int64_t stride);
  /// A mask of the first `count` lanes.
  Value firstLanes(Value count, int64_t lanes);
  Value loadVector(Value buffer, ValueRange indices, int64_t lanes, Value mask = {});
  /// A vector so many times over.
  Value repeat(Value vector, int64_t count);
  /// The lanes of two vectors in turn.
  Value interleave(Value first, Value second);
  /// Of a square of vectors, whose side is a power of two.
  Values transpose(Values rows);

  /// Clones all but the terminator, and returns what that yields.
  Values cloneBody(Block &body, IRMapping &mapping);

  Values fold(Value extent, ValueRange inits, function_ref<Values(Value, ValueRange)> body);
  void forEach(Value extent, function_ref<void(Value)> body);
  /// One `fold` inside the next.
  Values foldNest(ValueRange extents, ValueRange inits,
                  function_ref<Values(ValueRange, ValueRange)> body);
  /// `inheritAttributes` for the loops around the insertion point that lie in `outer`.
  void markLoopsWithin(Block *outer, DictionaryAttr optional);
  Values choose(Value condition, TypeRange types, function_ref<Values()> thenBody,
                function_ref<Values()> elseBody);
  void when(Value condition, function_ref<void()> thenBody,
            function_ref<void()> elseBody = nullptr);

  /// Gets the first lane's index, a mask that is null or has a lane on, and the carried values.
  using VectorBody = function_ref<Values(Value, Value, ValueRange)>;
  /// Covers `count` indices with whole vectors and then, if there may be a `tail`, a masked one.
  Values foldVectors(Value count, int64_t lanes, bool tail, ValueRange inits, VectorBody body);
  /// One masked vector for the indices from `done` up to `count`, if there are any.
  Values foldTail(Value done, Value count, int64_t lanes, ValueRange inits, VectorBody body);
};

} // namespace rx::schedule
