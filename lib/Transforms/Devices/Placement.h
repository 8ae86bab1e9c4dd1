#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// The device for an op that has these names (of its value, its node and its weight), or null.
using DeviceByName = function_ref<relax::VDeviceAttr(ArrayRef<StringAttr>)>;

/// Inserts the hints that make each named op, and each other user of a named weight, run on its
/// device. A value gets at most one hint for each device; a constant is duplicated instead.
void placeByName(ModuleOp module, DeviceByName deviceFor);

} // namespace rx
