// What both emitters compute with. Lowered code has no `index` and no unsigned types, and holds a
// 16-bit float as its bits.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx::codegen {

Type lowerType(Type type);
/// How a lowered type is held in memory: a bool takes a byte.
Type storageType(Type lowered);
/// `element`, or a vector of it if `shaped` is one.
Type withElement(Type shaped, Type element);

enum class Division : uint8_t {
  Truncate,
  Floor,
  Ceil,
  Remainder,
  Unsigned,
  UnsignedCeil,
  UnsignedRemainder
};

} // namespace rx::codegen
