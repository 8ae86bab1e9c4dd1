#include "lib/Transforms/Passes.h"
#include "lib/Transforms/TypeRefiner.h"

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
