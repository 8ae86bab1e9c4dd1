#include "dialect/Relax/Relax.h"

namespace rx::relax {

using sym::Expr;

static bool isItemType(Type type) {
  if (auto tuple = dyn_cast<TupleType>(type))
    return llvm::all_of(tuple, isItemType);
  if (auto dim = dyn_cast<sym::DimType>(type))
    return dim.getExpr().isKnown();
  return isa<TensorType, AnyTensorType, ShapeType, FuncType, ObjectType>(type) ||
         tir::isElementType(type);
}

bool isValueType(Type type) { return isa<tir::BufferType>(type) || isItemType(type); }

bool isFullyKnown(Type type) {
  if (auto tuple = dyn_cast<TupleType>(type))
    return llvm::all_of(tuple, isFullyKnown);
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  return !symbolic || (symbolic.hasRank() && sym::allKnown(symbolic.getDims()));
}

bool isCondition(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  if (!tensor)
    return type.isSignlessInteger(1);
  return tensor.getElementType().isInteger(1) && llvm::all_of(tensor.getShape(), [](Expr dim) {
           return dim.getConstant().value_or(1) == 1;
         });
}

/// Applies `combine` to the items of two tuples. Null if they do not pair up, or if it gives null.
static Type zipTuples(TupleType a, Type other, function_ref<Type(Type, Type)> combine) {
  auto b = dyn_cast<TupleType>(other);
  if (!b || a.size() != b.size())
    return {};
  SmallVector<Type> items;
  for (auto [x, y] : llvm::zip(a, b))
    if (!items.emplace_back(combine(x, y)))
      return {};
  return TupleType::get(a.getContext(), items);
}

static bool sameKind(Type a, Type b) {
  auto array = dyn_cast<sym::ArrayType>(a);
  return a.getTypeID() == b.getTypeID() && isa<sym::SymbolicType>(a) &&
         (!array || array.getDType() == cast<sym::ArrayType>(b).getDType());
}

bool refines(Type type, Type bound) {
  if (type == bound || (isa<sym::DimType>(type) && bound.isSignlessInteger(64)))
    return true;
  if (auto tuple = dyn_cast<TupleType>(type)) {
    auto bounds = dyn_cast<TupleType>(bound);
    return bounds && std::equal(tuple.begin(), tuple.end(), bounds.begin(), bounds.end(), refines);
  }
  if (!sameKind(type, bound))
    return false;
  auto precise = cast<sym::SymbolicType>(type), loose = cast<sym::SymbolicType>(bound);
  if (!precise.hasRank() || !loose.hasRank())
    return !loose.hasRank();
  ArrayRef<Expr> dims = precise.getDims(), limits = loose.getDims();
  return std::equal(
      dims.begin(), dims.end(), limits.begin(), limits.end(),
      [](Expr dim, Expr limit) { return !limit.isKnown() || provesEqual(dim, limit); });
}

Type join(Type a, Type b) {
  if (a == b)
    return a;
  if (auto tuple = dyn_cast<TupleType>(a))
    return zipTuples(tuple, b, join);
  Type i64 = IntegerType::get(a.getContext(), 64);
  if (refines(a, i64) && refines(b, i64))
    return refines(a, b) ? b : i64;
  if (!sameKind(a, b))
    return {};

  auto left = cast<sym::SymbolicType>(a), right = cast<sym::SymbolicType>(b);
  Type result;
  if (left.hasRank() && right.hasRank() && left.getDims().size() == right.getDims().size()) {
    sym::Dims dims;
    for (auto [x, y] : llvm::zip(left.getDims(), right.getDims()))
      dims.push_back(provesEqual(x, y) ? x : Expr::unknown(a.getContext()));
    result = left.withDims(dims);
  } else if (auto tensor = dyn_cast<TensorType>(a)) {
    result = TensorType::getUnranked(tensor.getElementType());
  } else if (isa<AnyTensorType>(a)) {
    result = AnyTensorType::get(a.getContext(), false, {});
  } else {
    result = ShapeType::get(a.getContext(), false, {});
  }
  auto array = dyn_cast<sym::ArrayType>(result);
  if (!array)
    return result;
  Attribute device = cast<sym::ArrayType>(a).getPlacement();
  return array.withPlacement(device == cast<sym::ArrayType>(b).getPlacement() ? device
                                                                              : Attribute());
}

Type eraseSymbols(Type type, const sym::SymbolSet &symbols) {
  if (auto tuple = dyn_cast<TupleType>(type))
    return zipTuples(tuple, tuple, [&](Type item, Type) { return eraseSymbols(item, symbols); });
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  if (!symbolic || !symbolic.hasRank())
    return type;
  Expr unknown = Expr::unknown(type.getContext());
  sym::Dims dims;
  for (Expr dim : symbolic.getDims())
    dims.push_back(
        replaceAtoms(dim, [&](Expr atom) { return symbols.contains(atom) ? unknown : Expr(); }));
  if (isa<sym::DimType>(type) && dims[0] == unknown)
    return IntegerType::get(type.getContext(), 64);
  return symbolic.withDims(dims);
}

Type withDevicesOf(Type type, Type source) {
  if (auto tuple = dyn_cast<TupleType>(type)) {
    Type placed = zipTuples(tuple, source, withDevicesOf);
    return placed ? placed : type;
  }
  auto array = dyn_cast<sym::ArrayType>(type), placed = dyn_cast<sym::ArrayType>(source);
  return array && placed && placed.getPlacement() ? array.withPlacement(placed.getPlacement())
                                                  : type;
}

FuncType functionTypeOf(FunctionOpInterface function) {
  MLIRContext *context = function.getContext();
  auto graph = dyn_cast<FuncOp>(*function);
  return FuncType::get(
      context, function.getArgumentTypes(), function->getAttrOfType<ArrayAttr>("access"),
      graph ? graph.getResultType() : TupleType::get(context), graph && !graph.getImpure());
}

} // namespace rx::relax
