#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// The elements, in row-major order, of a small integer or bool tensor that is computed from shapes
/// and constants alone. Sizes are taken to fit any integer type of 32 bits or more.
std::optional<sym::Dims> knownElements(Value tensor);

} // namespace rx
