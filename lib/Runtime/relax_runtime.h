// Values as they cross the boundary of a compiled library: what a registered C function sees.
#pragma once

#include <stdint.h>

typedef enum RxKind { RX_ARRAY, RX_SHAPE, RX_SCALAR, RX_TUPLE } RxKind;

typedef enum RxDType {
  RX_BOOL,
  RX_INT8,
  RX_INT16,
  RX_INT32,
  RX_INT64,
  RX_UINT8,
  RX_UINT16,
  RX_UINT32,
  RX_UINT64,
  RX_FLOAT16,
  RX_BFLOAT16,
  RX_FLOAT32,
  RX_FLOAT64
} RxDType;

typedef struct RxValue {
  int32_t kind;
  /// Of an array or a scalar.
  int32_t dtype;
  /// The number of an array's axes, a shape's entries or a tuple's items.
  int64_t rank;
  /// An array's sizes or a shape's entries.
  const int64_t *dims;
  /// An array's elements in row-major order, a scalar's value, or a tuple's `RxValue *` items.
  void *data;
} RxValue;

/// Returns zero on success. `result` starts as the empty tuple; what the function points it at is
/// copied after it returns, and so must outlive the call.
typedef int (*RxPackedFunction)(const RxValue *const *arguments, int64_t count, RxValue *result);
