// Purity, judged from the effect interface alone.
#include "dialect/Relax/Relax.h"

namespace rx::relax {

using Effect = MemoryEffects::EffectInstance;

/// The first op in or under `root` that has an effect other than failing, for which `counts` holds.
static Operation *findEffect(Operation *root, function_ref<bool(const Effect &)> counts) {
  Operation *found = nullptr;
  root->walk([&](MemoryEffectOpInterface op) {
    SmallVector<Effect, 4> effects;
    op.getEffects(effects);
    if (llvm::none_of(effects, [&](const Effect &effect) {
          return !isa<sym::StatusResource>(effect.getResource()) && counts(effect);
        }))
      return WalkResult::advance();
    found = op;
    return WalkResult::interrupt();
  });
  return found;
}

static void suggestValueCall(InFlightDiagnostic &error, Operation *op) {
  if (auto call = dyn_cast<tir::CallOp>(op))
    error.attachNote() << "use call_tir, or call_tir_inplace, to call '" << call.getCallee()
                       << "' as a pure function of tensors";
}

static std::string describeEffect(Operation *op) {
  if (auto call = dyn_cast<tir::CallOp>(op))
    return ("a direct call of the kernel '" + call.getCallee() + "'").str();
  if (auto call = dyn_cast<CallOp>(op))
    return ("a call of '" + call.getCallee() + "'").str();
  return ("'" + op->getName().stripDialect() + "'").str();
}

Operation *findVisibleEffect(FuncOp function) {
  return findEffect(function, [](const Effect &effect) {
    if (!effect.getValue())
      return true;
    return isa<MemoryEffects::Write>(effect.getEffect()) &&
           isa<BlockArgument>(tir::rootBuffer(effect.getValue()));
  });
}

bool isValueOnly(Operation *op) {
  return !findEffect(op, [](const Effect &) { return true; });
}

LogicalResult verifyEffects(FuncOp function) {
  Operation *visible = function.getImpure() ? nullptr : findVisibleEffect(function);
  if (visible) {
    InFlightDiagnostic error = emitError(visible->getLoc())
                               << describeEffect(visible) << " is impure, but '"
                               << function.getName() << "' is declared pure";
    suggestValueCall(error, visible);
    return error;
  }
  for (auto [argument, parameter] :
       llvm::zip(function.getArguments(), tir::getParameters(function))) {
    if (!isa<tir::BufferType>(parameter.type) || parameter.access != tir::Access::Read)
      continue;
    Operation *write = findEffect(function, [root = argument](const Effect &effect) {
      return isa<MemoryEffects::Write>(effect.getEffect()) && effect.getValue() &&
             tir::rootBuffer(effect.getValue()) == root;
    });
    if (write)
      return emitError(write->getLoc())
             << tir::describeParameter(function, parameter) << " is 'read', but "
             << describeEffect(write) << " writes it";
  }
  return success();
}

/// Checks that `body` has no effects and no control flow. `place` is what a message calls it.
static LogicalResult verifyValuesOnly(Region &body, StringRef place) {
  for (Operation &op : body.front()) {
    if (isa<CompositeOp>(op))
      continue;
    if (op.getNumRegions() > 0)
      return emitError(op.getLoc()) << describeEffect(&op) << " cannot be in " << place;
    if (isValueOnly(&op) && !isa<tir::CallOp>(op))
      continue;
    InFlightDiagnostic error = emitError(op.getLoc())
                               << describeEffect(&op) << " is impure, so it cannot be in " << place;
    suggestValueCall(error, &op);
    return error;
  }
  return success();
}

LogicalResult DataflowOp::verifyRegions() {
  return verifyValuesOnly(getBody(), "a dataflow region");
}

LogicalResult CompositeOp::verifyRegions() { return verifyValuesOnly(getBody(), "a composite"); }

} // namespace rx::relax
