// A location holds where an op came from and what its value is called:
//   origin        "model.py":14:9, or "node name" (a NameLoc with no child)
//   named value   "y"(origin)
// Names are not attributes because they must not keep equal ops apart.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx::relax {

/// Null if the value has no name.
StringAttr valueNameOf(Location location);
/// The location without the value's name.
Location originOf(Location location);
/// `model.py:14:9`, `node 'name'`, or nothing: the start of a run-time error message.
std::string describeOrigin(Location location);

} // namespace rx::relax
