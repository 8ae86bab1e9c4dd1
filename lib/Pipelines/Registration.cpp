#include "lib/Pipelines/Registration.h"

#include "dialect/Relax/Relax.h"
#include "mlir/Transforms/Passes.h"

#include <mutex>

namespace rx {

void registerDialects(DialectRegistry &registry) {
  registry.insert<sym::SymDialect, tir::TIRDialect, relax::RelaxDialect, arith::ArithDialect,
                  math::MathDialect, scf::SCFDialect>();
}

void registerPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerCanonicalizerPass();
    registerCSEPass();
    registerSymbolDCEPass();
  });
}

} // namespace rx
