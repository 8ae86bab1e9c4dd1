#include "lib/Pipelines/ChangeVerifier.h"

#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/Verifier.h"

namespace rx {
namespace {

/// Attributes and types are uniqued, so their addresses stand for them.
class Fingerprint {
public:
  void addHead(Operation *op) {
    add(op), add(op->getName().getAsOpaquePointer());
    add(op->getRawDictionaryAttrs().getAsOpaquePointer());
    words.push_back(op->hashProperties());
  }

  void addAll(Operation *op) {
    addHead(op), add(op->getBlock());
    for (Value operand : op->getOperands())
      add(operand.getAsOpaquePointer());
    for (Type type : op->getResultTypes())
      add(type.getAsOpaquePointer());
    for (Block *successor : op->getSuccessors())
      add(successor);
    for (Region &region : op->getRegions()) {
      add(&region);
      for (Block &block : region) {
        add(&block);
        for (BlockArgument argument : block.getArguments())
          add(argument.getAsOpaquePointer()), add(argument.getType().getAsOpaquePointer());
        for (Operation &inner : block)
          addAll(&inner);
      }
    }
  }

  llvm::hash_code take() {
    llvm::hash_code hash = llvm::hash_combine_range(words.begin(), words.end());
    words.clear();
    return hash;
  }

private:
  void add(const void *address) { words.push_back(reinterpret_cast<uintptr_t>(address)); }

  SmallVector<uintptr_t> words;
};

bool usesSymbols(Operation *root) {
  return root->walk([](SymbolUserOpInterface) { return WalkResult::interrupt(); }).wasInterrupted();
}

} // namespace

LogicalResult ChangeVerifier::verify(ModuleOp module) {
  Fingerprint heads, whole;
  heads.addHead(module);
  DenseMap<Operation *, llvm::hash_code> before;
  before.swap(contents);
  bool mayHaveNewUses = false;
  for (Operation &op : module.getOps()) {
    heads.addHead(&op), whole.addAll(&op);
    llvm::hash_code hash = contents[&op] = whole.take();
    if (auto found = before.find(&op); found != before.end() && found->second == hash)
      continue;
    if (failed(mlir::verify(&op)))
      return failure();
    mayHaveNewUses = mayHaveNewUses || usesSymbols(&op);
  }
  // Only the module's own verifier looks from one function to another.
  llvm::hash_code earlier = std::exchange(signatures, heads.take());
  return earlier == signatures && !mayHaveNewUses
             ? success()
             : mlir::verify(module, /*verifyRecursively=*/false);
}

} // namespace rx
