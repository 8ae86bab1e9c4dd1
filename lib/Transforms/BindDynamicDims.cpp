#include "lib/Rewrite/TypeRefiner.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_BINDDYNAMICDIMS
#include "lib/Transforms/Passes.h.inc"

namespace {

struct BindDynamicDims : impl::BindDynamicDimsBase<BindDynamicDims> {
  void runOnOperation() override {
    if (failed(refineTypes(getOperation(), {computesOnSizes})))
      signalPassFailure();
  }
};

} // namespace
} // namespace rx
