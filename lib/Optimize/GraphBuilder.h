// Making Relax ops whose types are derived from their operands.
#pragma once

#include "dialect/Relax/Operators.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace rx {

/// Inserts before an op, with that op's origin. The caller knows that what it asks for is valid.
class GraphBuilder : public ImplicitLocOpBuilder {
public:
  /// With a `path`, the new ops are noted as taking it.
  GraphBuilder(OpBuilder &rewriter, Operation *op, SymbolTableCollection &symbols,
               StringRef path = "");

  Value derived(StringRef name, ValueRange operands, ArrayRef<NamedAttribute> attributes = {});
  template <typename Op>
  Value apply(ValueRange operands) {
    return derived(Op::getOperationName(), operands);
  }
  Value convert(Value tensor, Type dtype);
  /// A tensor of rank 0.
  Value scalar(TypedAttr value);
  /// Permutations that follow each other become one, or none.
  Value permute(Value tensor, ArrayRef<int64_t> axes);
  /// Swaps the last two axes.
  Value transpose(Value tensor);
  Value reshape(Value tensor, ArrayRef<sym::Expr> shape);
  sym::Expr size(int64_t value) { return sym::Expr::constant(getContext(), value); }

private:
  SymbolTableCollection &symbols;
};

inline Type dtypeOf(Value tensor) { return relax::tensorType(tensor).getElementType(); }
inline int64_t rankOf(Value tensor) { return relax::tensorType(tensor).getRank(); }

/// Whether all its operands and results have ranks and sizes.
bool hasKnownShapes(Operation *op);
/// Whether a `matmul` or a `conv` has known shapes, and `float32` factors and sums.
bool isFloat32Product(Operation *op);

/// Whether `permute` swaps the last two axes of a tensor whose shape is known.
bool isTransposition(relax::PermuteDimsOp permute);

/// `matmul(a, b)` as `matmul(b', a')'`, or with a vector `b` as `matmul(b, a')`. If there is an
/// `instead`, it is given the new `matmul`, and builds what takes its place.
Value turnAround(GraphBuilder &builder, relax::MatmulOp product,
                 function_ref<Value(relax::MatmulOp)> instead = nullptr);

} // namespace rx
