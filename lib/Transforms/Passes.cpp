#include "lib/Transforms/Passes.h"

namespace rx {
namespace {
#define GEN_PASS_REGISTRATION
#include "lib/Transforms/Passes.h.inc"
} // namespace

void registerGraphPasses() { registerGeneratedPasses(); }

} // namespace rx
