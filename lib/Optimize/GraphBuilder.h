// Making Relax ops whose types are derived from their operands.
#pragma once

#include "dialect/Relax/Operators.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace rx {

/// Inserts before an op, with that op's origin. The caller knows that what it asks for is valid.
class GraphBuilder : public ImplicitLocOpBuilder {
public:
  GraphBuilder(Operation *op, SymbolTableCollection &symbols)
      : ImplicitLocOpBuilder(relax::originOf(op->getLoc()), op), symbols(symbols) {}

  Value derived(StringRef name, ValueRange operands, ArrayRef<NamedAttribute> attributes = {});
  template <typename Op>
  Value apply(ValueRange operands) {
    return derived(Op::getOperationName(), operands);
  }
  Value convert(Value tensor, Type dtype);
  /// A tensor of rank 0.
  Value scalar(TypedAttr value);
  Value permute(Value tensor, ArrayRef<int64_t> axes);
  Value reshape(Value tensor, ArrayRef<sym::Expr> shape);
  sym::Expr size(int64_t value) { return sym::Expr::constant(getContext(), value); }

private:
  SymbolTableCollection &symbols;
};

/// Gives `result` the type, the location and the uses of the one result of `op`, and erases that.
void replaceResult(Operation *op, Value result);

/// Whether `op` is a `matmul` or a `conv` whose shapes are all known.
bool isKnownProduct(Operation *op);
/// Such a product with `float32` factors and sums.
bool isFloat32Product(Operation *op);

} // namespace rx
