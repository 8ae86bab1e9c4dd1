#include "lib/Pipelines/Clone.h"

#include "dialect/Relax/Relax.h"

namespace rx {
namespace {

/// By address: unlike the hash of a `Value`, that keeps neighbouring ops together in the table.
using Copies = DenseMap<void *, Value>;

/// One pass is enough, since in a Relax function every value is defined before its uses.
Operation *cloneInOrder(Operation *op, Copies &copies) {
  auto operands = llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
    return copies.lookup(operand.getAsOpaquePointer());
  });
  Operation *copy = Operation::create(op->getLoc(), op->getName(), op->getResultTypes(), operands,
                                      op->getRawDictionaryAttrs(), op->getPropertiesStorage(), {},
                                      op->getNumRegions());
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
    Block &block = to.emplaceBlock();
    for (BlockArgument argument : from.getArguments())
      copies[argument.getAsOpaquePointer()] =
          block.addArgument(argument.getType(), argument.getLoc());
    for (Operation &inner : from.front())
      block.push_back(cloneInOrder(&inner, copies));
  }
  for (auto [from, to] : llvm::zip(op->getResults(), copy->getResults()))
    copies[from.getAsOpaquePointer()] = to;
  return copy;
}

} // namespace

OwningOpRef<ModuleOp> cloneModule(ModuleOp module) {
  if (!llvm::all_of(module.getOps(), [](Operation &op) { return isa<FunctionOpInterface>(op); }))
    return module.clone();
  OwningOpRef<ModuleOp> copy = module.cloneWithoutRegions();
  Block &body = copy->getBodyRegion().emplaceBlock();
  for (Operation &op : module.getOps()) {
    Copies copies;
    body.push_back(isa<relax::FuncOp>(op) ? cloneInOrder(&op, copies) : op.clone());
  }
  return copy;
}

} // namespace rx
