#include "lib/Rewrite/TypeRefiner.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_REFINETYPES
#include "lib/Transforms/Passes.h.inc"

namespace {

struct RefineTypes : impl::RefineTypesBase<RefineTypes> {
  void runOnOperation() override {
    if (failed(refineTypes(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace rx
