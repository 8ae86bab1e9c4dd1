#include "lib/Rewrite/CommonSubexpressions.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_ELIMINATECOMMONSUBEXPR
#include "lib/Transforms/Passes.h.inc"

namespace {

struct EliminateCommonSubexpr : impl::EliminateCommonSubexprBase<EliminateCommonSubexpr> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      mergeCommonSubexpressions(function);
  }
};

} // namespace
} // namespace rx
