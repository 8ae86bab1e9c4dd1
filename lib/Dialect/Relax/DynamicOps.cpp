// Closures, and values whose kind shows only at run time.
#include "dialect/Relax/Relax.h"

namespace rx::relax {

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

static LogicalResult verifyHoldsNoBuffer(Operation *op, TypeRange types) {
  if (llvm::any_of(types, llvm::IsaPred<tir::BufferType>))
    return emitError(op->getLoc()) << op->getName().stripDialect()
                                   << ": closures and objects have nothing to do with buffers; "
                                   << "use to_tensor";
  return success();
}

LogicalResult ClosureOp::verify() {
  return failure(failed(verifyHoldsNoBuffer(*this, getOperandTypes())) ||
                 failed(verifyHoldsNoBuffer(*this, getType().getParameters())));
}

LogicalResult ClosureOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto error = [&] { return mlir::emitError(getLoc()) << "closure: '" << getCallee() << "' "; };
  auto callee = symbols.lookupNearestSymbolFrom<FuncOp>(*this, getCalleeAttr());
  if (!callee)
    return error() << "is not a Relax function of this module";
  size_t count = getType().getParameters().size() + getCaptures().size();
  if (callee.getNumArguments() != count)
    return error() << "has " << callee.getNumArguments()
                   << " parameters, but the closure accounts for " << count;
  if (callee.getImpure() && getType().getPure())
    return error() << "is impure, and the closure's type must say so";
  return verifyHoldsNoBuffer(*this, callee.getArgumentTypes());
}

LogicalResult InvokeOp::verify() {
  auto type = dyn_cast<FuncType>(getClosure().getType());
  if (type && type.getParameters().size() != getArgs().size())
    return mlir::emitError(getLoc()) << "invoke: the closure takes " << type.getParameters().size()
                                     << " arguments, but is given " << getArgs().size();
  if (type && getPure() && !type.getPure())
    return mlir::emitError(getLoc()) << "invoke: the closure is impure, so its call cannot be pure";
  return verifyHoldsNoBuffer(*this, getOperandTypes());
}

void InvokeOp::getEffects(Effects &effects) {
  if (getPure())
    return;
  effects.emplace_back(MemoryEffects::Read::get(), WorldResource::get());
  effects.emplace_back(MemoryEffects::Write::get(), WorldResource::get());
}

/// Whether one value may have both types. Sizes are left to run time.
static bool mayBeBoth(Type a, Type b) {
  if (isa<ObjectType>(a) || isa<ObjectType>(b) || join(a, b))
    return true;
  if (auto tuple = dyn_cast<TupleType>(a)) {
    auto other = dyn_cast<TupleType>(b);
    return other && std::equal(tuple.begin(), tuple.end(), other.begin(), other.end(), mayBeBoth);
  }
  if (isa<FuncType>(a) && isa<FuncType>(b))
    return cast<FuncType>(a).getParameters().size() == cast<FuncType>(b).getParameters().size();
  return (isa<AnyTensorType>(a) && isa<TensorType>(b)) ||
         (isa<TensorType>(a) && isa<AnyTensorType>(b));
}

LogicalResult DynamicCastOp::verify() {
  Type source = getSource().getType();
  if (failed(verifyHoldsNoBuffer(*this, {source, getType()})))
    return failure();
  if (!mayBeBoth(source, getType()))
    return mlir::emitError(getLoc())
           << "dynamic_cast: no value is both " << source << " and " << getType();
  return success();
}

static bool alwaysFits(Type source, Type target) {
  if (isa<ObjectType>(target) || (isa<FuncType>(source) && isa<FuncType>(target)))
    return true;
  if (isa<TupleType>(source) && isa<TupleType>(target))
    return llvm::all_of_zip(cast<TupleType>(source), cast<TupleType>(target), alwaysFits);
  if (auto tensor = dyn_cast<TensorType>(source); tensor && isa<AnyTensorType>(target))
    source = AnyTensorType::get(source.getContext(), tensor.hasRank(), tensor.getShape());
  return refines(source, target);
}

void DynamicCastOp::getEffects(Effects &effects) {
  if (!alwaysFits(getSource().getType(), getType()))
    effects.emplace_back(MemoryEffects::Write::get(), sym::StatusResource::get());
}

LogicalResult ItemOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  if (!x.hasRank() || x.getRank())
    return derivation.error() << "needs a tensor without axes, not " << x;
  return derivation.add(x.getElementType());
}

} // namespace rx::relax
