// Shorthands for formulas on vectors of one type of floats.
#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {

class VectorArithmetic {
public:
  VectorArithmetic(LoopBuilder &builder, VectorType floats)
      : b(builder), floats(floats),
        integers(floats.clone(b.getIntegerType(floats.getElementTypeBitWidth()))) {}

protected:
  using Order = arith::CmpFPredicate;

  Value real(double value) {
    Attribute lane = b.getFloatAttr(floats.getElementType(), value);
    return b.create<arith::ConstantOp>(DenseElementsAttr::get(floats, lane));
  }
  Value integer(int64_t value) {
    Attribute lane = b.getIntegerAttr(integers.getElementType(), value);
    return b.create<arith::ConstantOp>(DenseElementsAttr::get(integers, lane));
  }
  Value bitsOf(Value x) { return b.create<arith::BitcastOp>(integers, x); }
  Value fromBits(Value bits) { return b.create<arith::BitcastOp>(floats, bits); }
  Value shiftLeft(Value bits, int64_t by) { return b.create<arith::ShLIOp>(bits, integer(by)); }
  Value shiftRight(Value bits, int64_t by) { return b.create<arith::ShRUIOp>(bits, integer(by)); }
  Value add(Value x, Value y) { return b.create<arith::AddFOp>(x, y); }
  Value sub(Value x, Value y) { return b.create<arith::SubFOp>(x, y); }
  Value mul(Value x, Value y) { return b.create<arith::MulFOp>(x, y); }
  Value div(Value x, Value y) { return b.create<arith::DivFOp>(x, y); }
  Value fma(Value x, Value y, Value z) { return b.create<vector::FMAOp>(x, y, z); }
  Value abs(Value x) { return b.create<math::AbsFOp>(x); }
  Value withSignOf(Value x, Value magnitude) { return b.create<math::CopySignOp>(magnitude, x); }
  Value select(Value condition, Value x, Value y) {
    return b.create<arith::SelectOp>(condition, x, y);
  }
  Value compare(Order order, Value x, Value y) { return b.create<arith::CmpFOp>(order, x, y); }
  Value compare(Order order, Value x, double y) { return compare(order, x, real(y)); }
  Value atMost(Value x, double high) { return b.create<arith::MinimumFOp>(x, real(high)); }
  Value atLeast(Value x, double low) { return b.create<arith::MaximumFOp>(x, real(low)); }
  Value clamp(Value x, double low, double high) { return atMost(atLeast(x, low), high); }

  /// The lowest degree comes first.
  Value polynomial(Value x, ArrayRef<double> coefficients) {
    Value result = real(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      result = fma(result, x, real(coefficient));
    return result;
  }
  /// The first `count` terms of a power series.
  Value series(Value x, int count, function_ref<double(int)> coefficient) {
    return polynomial(x, llvm::map_to_vector(llvm::seq(count), coefficient));
  }

  LoopBuilder &b;
  VectorType floats, integers;
};

} // namespace rx::schedule
