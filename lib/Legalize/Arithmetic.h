#pragma once

#include "dialect/TIR/TIR.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace rx {

/// Scalar operations on one element type, which says whether integers are signed, or on `index`.
/// Relax's operators, TE and script all take their meanings from here.
class Arithmetic {
public:
  /// Types narrower than `f32` are computed in `f32`: convert with `from` and `to`.
  Arithmetic(ImplicitLocOpBuilder &builder, Type elementType);

  /// For a sum of products that becomes a `resultType`: the wider of the two types.
  static Arithmetic forProducts(ImplicitLocOpBuilder &builder, Type factorType, Type resultType);

  /// The operation of this name, which is that of Relax's operator where there is one. The operands
  /// must be of a type that it suits. Null if there is none that takes so many.
  Value compute(StringRef operation, ValueRange operands);
  /// The same, from and to values of `elementType` itself, however narrow.
  static Value computeIn(ImplicitLocOpBuilder &builder, Type elementType, StringRef operation,
                         ValueRange operands);

  Value from(Value value, Type sourceType) { return convert(value, sourceType, type); }
  Value to(Value value, Type targetType) { return convert(value, type, targetType); }
  Value convert(Value value, Type sourceType, Type targetType);

  Value constant(double number);
  /// The least or the greatest value, infinite for floats.
  Value limit(bool greatest);

  Value add(Value a, Value b) { return apply<arith::AddFOp, arith::AddIOp>(a, b); }
  Value subtract(Value a, Value b) { return apply<arith::SubFOp, arith::SubIOp>(a, b); }
  Value multiply(Value a, Value b) { return apply<arith::MulFOp, arith::MulIOp>(a, b); }
  Value divide(Value a, Value b) {
    return apply<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, b);
  }
  Value maximum(Value a, Value b) {
    return apply<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(a, b);
  }
  Value minimum(Value a, Value b) {
    return apply<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(a, b);
  }
  Value less(Value a, Value b, bool orEqual = false);
  Value equal(Value a, Value b);
  Value notEqual(Value a, Value b);
  Value select(Value condition, Value a, Value b) {
    return builder.create<arith::SelectOp>(condition, a, b);
  }

  template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
  Value apply(Value a, Value b) {
    if (isFloat())
      return builder.create<FloatOp>(a, b);
    if (isSigned())
      return builder.create<SignedOp>(a, b);
    return builder.create<UnsignedOp>(a, b);
  }

  bool isFloat() const { return isa<FloatType>(type); }
  bool isSigned() const { return isSigned(type); }

  ImplicitLocOpBuilder &builder;
  const Type type;

private:
  Arithmetic(Type exactType, ImplicitLocOpBuilder &builder) : builder(builder), type(exactType) {}

  static bool isSigned(Type type) { return type.isSignlessIntOrIndex() && !type.isInteger(1); }
};

} // namespace rx
