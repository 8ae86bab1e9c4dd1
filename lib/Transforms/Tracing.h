#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// Prints each value that the module's functions compute, with `prefix` and its name as the
/// format. An unnamed value is called as in the text, `%3`; one outside `entry` has its function's
/// name and a slash in front.
void printEveryValue(ModuleOp module, StringRef entry, StringRef prefix);

} // namespace rx
