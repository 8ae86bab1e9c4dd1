#include "dialect/Relax/Relax.h"

namespace rx::relax {

Derivation::Derivation(Operation *op, SymbolTableCollection &symbols)
    : Requirements(op->getLoc()), op(op), symbols(symbols) {}

InFlightDiagnostic Derivation::error() {
  return emitError(op->getLoc()) << op->getName().stripDialect() << ": ";
}

LogicalResult Derivation::expect(sym::Expr lhs, sym::Relation relation, sym::Expr rhs,
                                 Describe describe, Value culprit) {
  return require(
      lhs, relation, rhs,
      [&](sym::Message &message) { describe(message << op->getName().stripDialect() << ": "); },
      [&](InFlightDiagnostic &error) {
        if (!culprit)
          return;
        bool isBinary = op->getNumOperands() == 2 && isa<TensorType>(op->getOperand(1).getType());
        StringRef side = !isBinary ? "" : culprit == op->getOperand(1) ? "right " : "left ";
        error.attachNote(culprit.getLoc()) << "the " << side << "operand is defined here";
      });
}

LogicalResult Derivation::addTensor(std::optional<ArrayRef<sym::Expr>> dims, Type elementType) {
  // Operands that disagree leave the result unplaced; device inference reports the conflict.
  llvm::SmallSetVector<Attribute, 2> devices;
  for (Type type : op->getOperandTypes())
    if (auto array = dyn_cast<sym::ArrayType>(type); array && array.getPlacement())
      devices.insert(array.getPlacement());
  auto device = devices.size() == 1 ? dyn_cast<VDeviceAttr>(devices[0]) : VDeviceAttr();
  return add(dims ? TensorType::get(*dims, elementType, device)
                  : TensorType::getUnranked(elementType, device));
}

LogicalResult Derivation::add(Type type) {
  types.push_back(type);
  auto emit = [&] { return error(); };
  if (auto array = dyn_cast<sym::ArrayType>(type))
    return tir::verifyArrayType(emit, array.getDims(), array.getDType());
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  return symbolic ? sym::verifyDims(emit, symbolic.getDims()) : success();
}

FailureOr<Derivation> derive(Operation *op, SymbolTableCollection &symbols) {
  Derivation derivation(op, symbols);
  if (failed(cast<DerivesTypes>(op).deriveTypes(derivation)))
    return failure();
  for (auto [derived, written] : llvm::zip(derivation.types, op->getResultTypes()))
    derived = withDevicesOf(derived, written);
  return derivation;
}

LogicalResult verifyDerivedTypes(Operation *op, SymbolTableCollection &symbols) {
  Derivation derivation(op, symbols);
  if (failed(cast<DerivesTypes>(op).deriveTypes(derivation)))
    return failure();
  if (derivation.types.size() != op->getNumResults())
    return derivation.error() << "gives " << derivation.types.size() << " results, not "
                              << op->getNumResults();
  for (auto [derived, written] : llvm::zip(derivation.types, op->getResultTypes()))
    if (!refines(derived, written))
      return derivation.error() << "the result is " << derived << ", not " << written;
  return success();
}

LogicalResult verifyDerivedTypes(Operation *op) {
  // A call is verified with the symbol table at hand.
  if (isa<SymbolUserOpInterface>(op))
    return success();
  SymbolTableCollection symbols;
  return verifyDerivedTypes(op, symbols);
}

FailureOr<Operation *> createDerived(OpBuilder &builder, OperationState &state,
                                     SymbolTableCollection &symbols) {
  if (state.types.empty() && state.name.hasTrait<OpTrait::OneResult>())
    state.addTypes(builder.getNoneType());
  Operation *draft = builder.create(state);
  FailureOr<Derivation> derivation = succeeded(cast<DerivesTypes>(draft).verifyOperandKinds())
                                         ? derive(draft, symbols)
                                         : FailureOr<Derivation>();
  if (failed(derivation)) {
    draft->erase();
    return failure();
  }
  if (derivation->types.size() == draft->getNumResults()) {
    for (auto [result, type] : llvm::zip(draft->getResults(), derivation->types))
      result.setType(type);
    return draft;
  }
  state.types.assign(derivation->types.begin(), derivation->types.end());
  for (auto [region, drafted] : llvm::zip(state.regions, draft->getRegions()))
    region->takeBody(drafted);
  draft->erase();
  return builder.create(state);
}

} // namespace rx::relax
