#include "lib/Transforms/Passes.h"
#include "lib/Transforms/TypeRefiner.h"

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
