// Calls of Relax functions, of kernels and of registered functions.
#include "dialect/Relax/Relax.h"

#include "dialect/TIR/AccessAnalysis.h"

namespace rx::relax {

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

static void addWorldEffects(Effects &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), WorldResource::get());
  effects.emplace_back(MemoryEffects::Write::get(), WorldResource::get());
}

LogicalResult CallOp::verify() {
  if (getAccess().size() != getArgs().size())
    return emitOpError("needs one access mode for each argument");
  return success();
}

LogicalResult CallOp::deriveTypes(Derivation &derivation) {
  auto callee = derivation.symbols.lookupNearestSymbolFrom<FuncOp>(*this, getCalleeAttr());
  if (!callee)
    return derivation.error() << "'" << getCallee() << "' is not a Relax function of this module";
  FailureOr<sym::Substitution> symbols =
      tir::matchArguments(callee, getArgs().getTypes(), derivation);
  if (failed(symbols))
    return failure();
  for (auto [argument, parameter] : llvm::zip(getArgs(), tir::getParameters(callee)))
    if (isa<tir::BufferType>(parameter.type) && !isa<tir::BufferType>(argument.getType()))
      return derivation.error() << tir::describeParameter(callee, parameter)
                                << " needs a buffer, not a tensor; use to_buffer";
  return derivation.add(eraseSymbols(sym::substitute(callee.getResultType(), *symbols), {}));
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (failed(verifyDerivedTypes(*this, symbols)))
    return failure();
  auto callee = symbols.lookupNearestSymbolFrom<FuncOp>(*this, getCalleeAttr());
  if (callee.getImpure() != getImpure())
    return mlir::emitError(getLoc()) << "'" << getCallee() << "' is " << (getImpure() ? "" : "im")
                                     << "pure, and a call must say the same";
  return tir::verifyCallAccess(*this, getAccess(), callee);
}

void CallOp::getEffects(Effects &effects) {
  tir::getCallEffects(*this, getAccess(), effects);
  if (getImpure())
    addWorldEffects(effects);
}

/// Pairs each parameter with its operand and its result.
static LogicalResult assignSlots(Operation *op, KernelCall &call) {
  auto inplaceCall = dyn_cast<CallTIRInplaceOp>(op);
  ArrayRef<int64_t> inplace = inplaceCall ? inplaceCall.getInplace() : ArrayRef<int64_t>();
  ValueRange operands = inplaceCall ? inplaceCall.getArgs() : cast<CallTIROp>(op).getArgs();
  auto error = [&] { return emitError(op->getLoc()) << op->getName().stripDialect() << ": "; };

  size_t taken = 0, updated = 0;
  int results = 0;
  for (auto [index, parameter] : llvm::enumerate(tir::getParameters(call.kernel))) {
    bool written = parameter.access != tir::Access::Read;
    bool isUpdated = written && llvm::is_contained(inplace, static_cast<int64_t>(index));
    if (parameter.access == tir::Access::InOut && !isUpdated) {
      InFlightDiagnostic refusal = error()
                                   << tir::describeParameter(call.kernel, parameter)
                                   << " is 'inout'; pass it in place, with call_tir_inplace";
      Operation *write = nullptr;
      if (!call.kernel.isExternal())
        write = tir::analyzeBuffer(call.kernel.getArgument(index)).firstWrite;
      refusal.attachNote(write ? write->getLoc() : parameter.location)
          << (!write                     ? "declared here"
              : isa<tir::StoreOp>(write) ? "this store writes it"
                                         : "this call writes it");
      return refusal;
    }
    updated += isUpdated;
    Value operand;
    if ((!written || isUpdated) && taken++ < operands.size())
      operand = operands[taken - 1];
    if (operand && isa<tir::BufferType>(operand.getType()))
      return error() << tir::describeParameter(call.kernel, parameter)
                     << " is given a buffer; use to_tensor, or call the kernel directly";
    call.slots.push_back({parameter, operand, written ? results++ : -1});
  }
  if (updated != inplace.size())
    return error() << "the positions in place must be distinct parameters that '"
                   << call.kernel.getName() << "' writes";
  if (taken != operands.size()) {
    InFlightDiagnostic refusal = error() << "'" << call.kernel.getName() << "' takes " << taken
                                         << " operands, but is given " << operands.size();
    refusal.attachNote(call.kernel.getLoc()) << "declared here";
    return refusal;
  }
  return success();
}

FailureOr<KernelCall> matchKernelCall(Operation *op, SymbolTableCollection &symbols,
                                      sym::Requirements &requirements) {
  auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee");
  KernelCall call{symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(op, name), {}, {}};
  if (!call.kernel)
    return emitError(op->getLoc()) << "'" << name.getValue() << "' is not a kernel of this module";
  if (failed(assignSlots(op, call)))
    return failure();

  tir::TypeMatcher matcher(requirements);
  auto match = [&](const KernelCall::Slot &slot, Type type) {
    return matcher.add(slot.parameter.type, type,
                       tir::describeParameter(call.kernel, slot.parameter),
                       slot.parameter.location);
  };
  for (const KernelCall::Slot &slot : call.slots)
    if (slot.operand && failed(match(slot, slot.operand.getType())))
      return failure();

  auto findOpenSymbol = [&](const KernelCall::Slot &slot) {
    sym::SymbolSet named;
    sym::collectSymbols(slot.parameter.type, named);
    const sym::Substitution &solved = matcher.solve();
    named.remove_if([&](sym::Expr symbol) { return solved.contains(symbol); });
    return named.empty() ? sym::Expr() : named[0];
  };
  for (const KernelCall::Slot &slot : call.slots) {
    if (slot.operand || slot.result >= static_cast<int>(op->getNumResults()) ||
        !findOpenSymbol(slot))
      continue;
    // Only the sizes that are open are taken from the written type. The rest are derived.
    auto written = dyn_cast<TensorType>(op->getResult(slot.result).getType());
    auto formal = cast<tir::BufferType>(slot.parameter.type);
    if (!written || !written.hasRank())
      continue;
    sym::Dims open(formal.getShape());
    for (auto [dim, size] : llvm::zip(open, written.getShape())) {
      sym::SymbolSet named;
      sym::collectSymbols(dim, named);
      const sym::Substitution &solved = matcher.solve();
      if (!size.isKnown() || llvm::all_of(named, [&](sym::Expr s) { return solved.contains(s); }))
        dim = sym::Expr::unknown(op->getContext());
    }
    KernelCall::Slot openSlot = slot;
    openSlot.parameter.type = formal.withDims(open);
    if (failed(match(openSlot, written)))
      return failure();
  }
  for (const KernelCall::Slot &slot : call.slots)
    if (sym::Expr symbol = findOpenSymbol(slot))
      return emitError(op->getLoc())
             << "the operands do not determine " << toString(symbol) << " in "
             << tir::describeParameter(call.kernel, slot.parameter)
             << "; give the result's shape (out_sinfo)";
  if (failed(matcher.finish()))
    return failure();
  call.symbols = matcher.solve();
  return call;
}

static LogicalResult deriveKernelCall(Derivation &derivation) {
  FailureOr<KernelCall> call = matchKernelCall(derivation.op, derivation.symbols, derivation);
  if (failed(call))
    return failure();
  for (const KernelCall::Slot &slot : call->slots) {
    if (slot.result < 0)
      continue;
    auto type = cast<tir::BufferType>(sym::substitute(slot.parameter.type, call->symbols));
    for (auto [axis, size] : llvm::enumerate(type.getShape())) {
      auto describe = [&, axis = axis, size = size](sym::Message &message) {
        message << "axis " << Twine(axis) << " of "
                << tir::describeParameter(call->kernel, slot.parameter)
                << " would have the negative size " << size;
      };
      // An operand's size is known to be valid, however it is spelled.
      bool isGiven = llvm::any_of(derivation.op->getOperandTypes(), [size = size](Type operand) {
        auto tensor = dyn_cast<TensorType>(operand);
        return tensor && llvm::is_contained(tensor.getShape(), size);
      });
      if (!isGiven && failed(derivation.require(sym::Expr::constant(type.getContext(), 0),
                                                sym::Relation::AtMost, size, describe)))
        return failure();
    }
    if (failed(derivation.addTensor(type.getShape(), type.getElementType())))
      return failure();
  }
  return success();
}

LogicalResult CallTIROp::deriveTypes(Derivation &derivation) {
  return deriveKernelCall(derivation);
}

LogicalResult CallTIROp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyDerivedTypes(*this, symbols);
}

LogicalResult CallTIRInplaceOp::deriveTypes(Derivation &derivation) {
  return deriveKernelCall(derivation);
}

LogicalResult CallTIRInplaceOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyDerivedTypes(*this, symbols);
}

static LogicalResult verifyNoBuffers(Operation *op) {
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<tir::BufferType>))
    return emitError(op->getLoc())
           << op->getName().stripDialect() << ": cannot take a buffer here; use to_tensor";
  return success();
}

LogicalResult CallPackedOp::verify() { return getPure() ? verifyNoBuffers(*this) : success(); }

void CallPackedOp::getEffects(Effects &effects) {
  if (getPure())
    return;
  addWorldEffects(effects);
  SmallVector<tir::Access> modes(getArgs().size(), tir::Access::InOut);
  tir::getCallEffects(*this, tir::getAccessArray(getContext(), modes), effects);
}

LogicalResult CallDPSPackedOp::verify() {
  if (!llvm::all_of(getResultTypes(), isFullyKnown))
    return mlir::emitError(getLoc()) << "call_dps_packed: the shapes of the results must be known";
  return verifyNoBuffers(*this);
}

LogicalResult PrintOp::verify() { return verifyNoBuffers(*this); }

LogicalResult AssertOp::verify() {
  if (!isCondition(getCondition().getType()))
    return mlir::emitError(getLoc())
           << "assert_op: the condition must be one bool, not " << getCondition().getType();
  return verifyNoBuffers(*this);
}

} // namespace rx::relax
