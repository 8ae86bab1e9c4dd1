// Run-time checks and their messages.
#include "Runtime.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// Room for the largest frame of generated code and for what it calls, Python included.
static const uintptr_t stackReserve = 128 << 10;
/// Bounds recursion where the stack is unlimited.
static const uintptr_t largestStack = 256 << 20;

void rx_report(RxContext *context, const char *format, ...) {
  if (atomic_exchange(&context->call->failed, true))
    return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context->call->message, RX_MESSAGE_BYTES, format, arguments);
  va_end(arguments);
}

static __attribute__((format(printf, 2, 3))) void append(char *text, const char *format, ...) {
  size_t used = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + used, RX_MESSAGE_BYTES - used, format, arguments);
  va_end(arguments);
}

const char *rx_format_dims(char text[RX_MESSAGE_BYTES], int64_t rank, const int64_t *dims) {
  strcpy(text, "[");
  for (int64_t axis = 0; axis < rank; ++axis)
    append(text, "%s%" PRId64, axis ? ", " : "", dims[axis]);
  append(text, "]");
  return text;
}

const char *rx_dtype_name(int64_t dtype) {
  static const char *const names[] = {"bool",     "int8",    "int16",  "int32",  "int64",
                                      "uint8",    "uint16",  "uint32", "uint64", "float16",
                                      "bfloat16", "float32", "float64"};
  return names[dtype];
}

void rx_fail(RxContext *context, const char *pieces, int64_t count, const int64_t *values) {
  char text[RX_MESSAGE_BYTES] = "";
  for (int64_t index = 0; index < count; ++index, pieces += strlen(pieces) + 1)
    append(text, "%s%" PRId64, pieces, values[index]);
  rx_report(context, "%s%s", text, pieces);
}

static __attribute__((noinline, cold)) void reportMismatch(RxContext *context, const RxValue *value,
                                                           int64_t kind, int64_t dtype,
                                                           int64_t rank, const char *what) {
  static const char *const kinds[] = {"an array", "a shape", "a scalar", "a tuple"};
  char text[RX_MESSAGE_BYTES];
  if (value->kind != kind)
    rx_report(context, "%s: expected %s, got %s", what, kinds[kind], kinds[value->kind]);
  else if (value->dtype != dtype)
    rx_report(context, "%s: expected dtype %s, got %s", what, rx_dtype_name(dtype),
              rx_dtype_name(value->dtype));
  else if (kind == RX_ARRAY)
    rx_report(context, "%s: expected rank %" PRId64 ", got rank %" PRId64 " (shape %s)", what, rank,
              value->rank, rx_format_dims(text, value->rank, value->dims));
  else
    rx_report(context, "%s: expected %" PRId64 " items, got %" PRId64, what, rank, value->rank);
}

int64_t rx_expect(RxContext *context, const RxValue *value, int64_t kind, int64_t dtype,
                  int64_t rank, const char *what) {
  dtype = dtype < 0 ? value->dtype : dtype;
  if (value->kind == kind && value->dtype == dtype && (rank < 0 || value->rank == rank))
    return 0;
  reportMismatch(context, value, kind, dtype, rank, what);
  return 1;
}

int64_t rx_truth(RxContext *context, const RxValue *condition, const char *where) {
  // Each iteration of a graph's loop comes here, and each call of a function to `rx_check_stack`.
  if (context->isStopped)
    return -1;
  if (rx_array_bytes(RX_BOOL, condition->rank, condition->dims) == 1)
    return *(const char *)condition->data != 0;
  char text[RX_MESSAGE_BYTES];
  rx_report(context, "%sa condition must have one element, but has shape %s", where,
            rx_format_dims(text, condition->rank, condition->dims));
  return -1;
}

int64_t rx_overlaps(const RxValue *array, const RxValue *other) {
  if (other->kind == RX_TUPLE)
    for (int64_t index = 0; index < other->rank; ++index)
      if (rx_overlaps(array, ((const RxValue **)other->data)[index]))
        return true;
  if (other->kind != RX_ARRAY)
    return false;
  uintptr_t a = (uintptr_t)array->data, b = (uintptr_t)other->data;
  uintptr_t aEnd = a + (uintptr_t)rx_array_bytes(array->dtype, array->rank, array->dims);
  uintptr_t bEnd = b + (uintptr_t)rx_array_bytes(other->dtype, other->rank, other->dims);
  return (a > b ? a : b) < (aEnd < bEnd ? aEnd : bEnd);
}

typedef struct Extent {
  uintptr_t start, end;
  const char *written, *name;
} Extent;

/// Of each array in `value` that has elements. Gives their number, and with no `extents` only that.
static size_t listExtents(const RxValue *value, const char *written, Extent *extents) {
  size_t count = 0;
  for (int64_t index = 0; value->kind == RX_TUPLE && index < value->rank; ++index)
    count += listExtents(((const RxValue **)value->data)[index], written,
                         extents ? extents + count : NULL);
  if (value->kind != RX_ARRAY)
    return count;
  uintptr_t start = (uintptr_t)value->data;
  uintptr_t end = start + (uintptr_t)rx_array_bytes(value->dtype, value->rank, value->dims);
  if (extents && start < end)
    *extents = (Extent){start, end, written, written + strlen(written) + 1};
  return start < end;
}

static int byStart(const void *a, const void *b) {
  const Extent *first = a, *second = b;
  if (first->start != second->start)
    return first->start < second->start ? -1 : 1;
  return first->name < second->name ? -1 : first->name > second->name;
}

int64_t rx_check_overlaps(RxContext *context, const RxValue **arguments, int64_t count,
                          const char *names) {
  size_t total = listExtents(&(RxValue){RX_TUPLE, 0, count, NULL, arguments}, "", NULL), listed = 0;
  Extent *extents = rx_heap_allocate(&context->heap, total * sizeof(Extent));
  if (!extents) {
    rx_report(context, "out of memory");
    return -1;
  }
  for (int64_t index = 0; index < count; ++index) {
    listed += listExtents(arguments[index], names, extents + listed);
    names += strlen(names) + 1;
    names += strlen(names) + 1;
  }
  qsort(extents, total, sizeof(Extent), byStart);
  // Until the first fault no written extent meets another, so the one that reaches farthest tells.
  const Extent *farthest = extents, *each = extents + 1;
  for (; each < extents + total; ++each) {
    if (each->start < farthest->end && (*each->written || *farthest->written))
      break;
    farthest = each->end > farthest->end ? each : farthest;
  }
  bool overlaps = each < extents + total;
  if (overlaps)
    rx_report(context, "%s is written, but overlaps parameter '%s'",
              (*farthest->written ? farthest : each)->written,
              (*farthest->written ? each : farthest)->name);
  rx_heap_free(&context->heap, extents);
  return overlaps ? -1 : 0;
}

uintptr_t rx_stack_limit(void) {
  // Asking is slow on the main thread.
  static _Thread_local uintptr_t limit;
  if (limit)
    return limit;
  uintptr_t here = (uintptr_t)__builtin_frame_address(0);
  void *lowest = (void *)(here - 2 * stackReserve);
  size_t size = 2 * stackReserve;
  pthread_attr_t attributes;
  if (!pthread_getattr_np(pthread_self(), &attributes)) {
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
  }
  limit = (uintptr_t)lowest + (size < 2 * stackReserve ? size / 2 : stackReserve);
  if (here > limit + largestStack)
    limit = here - largestStack;
  return limit;
}

int64_t rx_check_stack(RxContext *context, const char *where) {
  if ((uintptr_t)__builtin_frame_address(0) > context->stackLimit)
    return context->isStopped;
  rx_report(context, "%srecursion is too deep for the thread's stack", where);
  return 1;
}
