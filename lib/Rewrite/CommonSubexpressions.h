#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// Merges the equal ops of a function or kernel, following effects buffer by buffer.
void mergeCommonSubexpressions(Operation *function);

} // namespace rx
