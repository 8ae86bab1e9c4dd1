#include "lib/Analysis/StructuralEqual.h"
#include "lib/Transforms/Passes.h"

#include <unordered_map>

namespace rx {
#define GEN_PASS_DEF_SHAREKERNELS
#include "lib/Transforms/Passes.h.inc"

namespace {

struct ShareKernels : impl::ShareKernelsBase<ShareKernels> {
  void runOnOperation() override {
    std::unordered_map<size_t, SmallVector<tir::PrimFuncOp, 1>> distinct;
    DenseMap<Attribute, Attribute> replacements;
    SmallVector<tir::PrimFuncOp> duplicates;
    for (auto kernel : getOperation().getOps<tir::PrimFuncOp>()) {
      if (kernel.isExternal())
        continue;
      auto &candidates = distinct[structuralHash(kernel)];
      auto *equal =
          llvm::find_if(candidates, [&](auto other) { return !findDifference(other, kernel); });
      if (equal == candidates.end()) {
        candidates.push_back(kernel);
      } else if (kernel.isPrivate()) {
        replacements[FlatSymbolRefAttr::get(kernel)] = FlatSymbolRefAttr::get(*equal);
        duplicates.push_back(kernel);
      }
    }
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](Operation *op) {
      for (NamedAttribute attribute : op->getAttrs())
        if (Attribute shared = replacements.lookup(attribute.getValue()))
          rewriter.modifyOpInPlace(op, [&] { op->setAttr(attribute.getName(), shared); });
    });
    for (tir::PrimFuncOp kernel : duplicates)
      rewriter.eraseOp(kernel);
  }
};

} // namespace
} // namespace rx
