#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_STRIPHINTS
#include "lib/Transforms/Passes.h.inc"

namespace {

bool isHint(StringRef name) {
  return name == relax::RelaxDialect::atLoadAttrName || name.starts_with("tir.schedule") ||
         name.starts_with("meta_schedule.") || name.starts_with("software_pipeline_") ||
         name.starts_with("pragma_");
}

struct StripHints : impl::StripHintsBase<StripHints> {
  void runOnOperation() override {
    getOperation()->walk([](Operation *op) {
      for (NamedAttribute attribute : op->getDiscardableAttrDictionary())
        if (isHint(attribute.getName()))
          op->removeAttr(attribute.getName());
    });
  }
};

} // namespace
} // namespace rx
