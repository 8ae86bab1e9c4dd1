// Reference-counted arrays, shapes, scalars and tuples.
#include "Runtime.h"

#include <string.h>

int64_t rx_element_bytes(int64_t dtype) {
  static const int8_t bytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return bytes[dtype];
}

int64_t rx_array_bytes(int64_t dtype, int64_t rank, const int64_t *dims) {
  // As in NumPy, the other sizes of an empty array must not overflow either.
  int64_t bytes = rx_element_bytes(dtype);
  bool empty = false;
  for (int64_t axis = 0; axis < rank; ++axis) {
    empty |= dims[axis] == 0;
    if (dims[axis] < 0 || (dims[axis] && __builtin_mul_overflow(bytes, dims[axis], &bytes)))
      return -1;
  }
  return empty ? 0 : bytes;
}

static int64_t bytesOf(const RxValue *array) {
  return rx_array_bytes(array->dtype, array->rank, array->dims);
}

static RxObject *newObject(RxContext *context, RxKind kind, int64_t dtype, int64_t count,
                           const void *words) {
  size_t bytes = (size_t)count * sizeof(int64_t);
  RxObject *object = rx_heap_allocate(&context->heap, sizeof(RxObject) + bytes);
  if (!object) {
    rx_report(context, "out of memory");
    return NULL;
  }
  *object = (RxObject){.value = {kind, (int32_t)dtype, count, object->words, object->words},
                       .references = 1};
  if (words)
    memcpy(object->words, words, bytes);
  return object;
}

RxObject *rx_retain(RxObject *object) {
  if (object->references > 0)
    ++object->references;
  return object;
}

void rx_release(RxContext *context, RxObject *object) {
  if (object->references < 0 || --object->references)
    return;
  if (object->value.kind == RX_TUPLE)
    for (int64_t index = 0; index < object->value.rank; ++index)
      rx_release(context, ((RxObject **)object->value.data)[index]);
  if (object->base)
    rx_release(context, object->base);
  if (object->residence)
    object->residence->release(context, object->residence);
  if (object->ownsData)
    rx_heap_free(&context->heap, object->value.data);
  rx_heap_free(&context->heap, object);
}

static __attribute__((noinline, cold)) void
reportAllocation(RxContext *context, int64_t rank, const int64_t *dims, const char *where) {
  const char *reason = "there is not enough memory";
  for (int64_t axis = 0; axis < rank; ++axis)
    if (dims[axis] < 0)
      reason = "a size is negative";
  char text[RX_MESSAGE_BYTES];
  rx_report(context, "%scannot allocate an array of shape %s: %s", where,
            rx_format_dims(text, rank, dims), reason);
}

void *rx_new_scratch(RxContext *context, int64_t dtype, int64_t rank, const int64_t *dims,
                     int64_t zeroed, const char *where) {
  int64_t bytes = rx_array_bytes(dtype, rank, dims);
  void *memory = bytes < 0 ? NULL : rx_heap_allocate(&context->heap, (size_t)bytes);
  if (!memory)
    reportAllocation(context, rank, dims, where);
  else if (zeroed)
    memset(memory, 0, (size_t)bytes);
  return memory;
}

void rx_free_scratch(RxContext *context, void *memory) { rx_heap_free(&context->heap, memory); }

RxObject *rx_borrow(RxContext *context, int64_t dtype, int64_t rank, const int64_t *dims,
                    void *data) {
  RxObject *array = newObject(context, RX_ARRAY, dtype, rank, dims);
  if (array)
    array->value.data = data;
  return array;
}

RxObject *rx_new_array(RxContext *context, int64_t dtype, int64_t rank, const int64_t *dims,
                       int64_t zeroed, const char *where) {
  void *data = rx_new_scratch(context, dtype, rank, dims, zeroed, where);
  RxObject *array = data ? rx_borrow(context, dtype, rank, dims, data) : NULL;
  if (array)
    array->ownsData = true;
  return array;
}

void rx_fill(RxObject *array, const void *element) {
  char *data = array->value.data;
  size_t total = (size_t)bytesOf(&array->value);
  size_t done = (size_t)rx_element_bytes(array->value.dtype);
  if (total)
    memcpy(data, element, done);
  for (; done < total; done *= 2)
    memcpy(data + done, data, done < total - done ? done : total - done);
}

RxObject *rx_new_shape(RxContext *context, int64_t rank, const int64_t *values) {
  return newObject(context, RX_SHAPE, RX_INT64, rank, values);
}

RxObject *rx_new_scalar(RxContext *context, int64_t dtype, int64_t bits) {
  RxObject *scalar = newObject(context, RX_SCALAR, dtype, 1, &bits);
  if (scalar)
    scalar->value.rank = 0;
  return scalar;
}

RxObject *rx_new_tuple(RxContext *context, int64_t count, RxObject *const *items) {
  return newObject(context, RX_TUPLE, 0, count, items);
}

RxObject *rx_view(RxContext *context, RxObject *source, int64_t offset, int64_t rank,
                  const int64_t *dims) {
  int64_t dtype = source->value.dtype;
  char *data = (char *)source->value.data + offset * rx_element_bytes(dtype);
  RxObject *view = rx_borrow(context, dtype, rank, dims, data);
  if (view)
    view->base = rx_retain(source->base ? source->base : source);
  return view;
}

RxObject *rx_reshape(RxContext *context, RxObject *source, int64_t rank, const int64_t *dims,
                     int64_t infer, const char *where) {
  const RxValue *from = &source->value;
  if (rank <= RX_MAX_RANK) {
    int64_t sizes[RX_MAX_RANK], open = -1;
    for (int64_t axis = 0; axis < rank; ++axis) {
      bool isOpen = infer && open < 0 && dims[axis] == -1;
      open = isOpen ? axis : open;
      sizes[axis] = isOpen ? 1 : dims[axis];
    }
    if (open >= 0) {
      int64_t rest = rx_array_bytes(from->dtype, rank, sizes);
      sizes[open] = rest > 0 ? bytesOf(from) / rest : -1;
    }
    if (rx_array_bytes(from->dtype, rank, sizes) == bytesOf(from))
      return rx_view(context, source, 0, rank, sizes);
  }
  char before[RX_MESSAGE_BYTES], after[RX_MESSAGE_BYTES];
  rx_report(context, "%sreshape: cannot reshape %s to %s", where,
            rx_format_dims(before, from->rank, from->dims), rx_format_dims(after, rank, dims));
  return NULL;
}

static RxObject *copyArray(RxContext *context, const RxValue *array) {
  RxObject *copy = rx_new_array(context, array->dtype, array->rank, array->dims, false, "");
  if (copy && bytesOf(array))
    memcpy(copy->value.data, array->data, (size_t)bytesOf(array));
  return copy;
}

bool rx_is_unique(const RxObject *array) {
  const RxObject *owner = array->base ? array->base : array;
  return array->references == 1 && owner->references == 1 && owner->ownsData;
}

RxObject *rx_unshare(RxContext *context, RxObject *array) {
  if (rx_is_unique(array))
    return array;
  ++context->call->bufferCopies;
  RxObject *copy = copyArray(context, &array->value);
  rx_release(context, array);
  return copy;
}

RxObject *rx_copy_to_device(RxContext *context, RxObject *array) {
  ++context->call->deviceCopies;
  return copyArray(context, &array->value);
}

RxObject *rx_import(RxContext *context, const RxValue *value, bool copy) {
  if (value->kind == RX_ARRAY)
    return copy ? copyArray(context, value)
                : rx_borrow(context, value->dtype, value->rank, value->dims, value->data);
  if (value->kind == RX_SHAPE)
    return rx_new_shape(context, value->rank, value->dims);
  if (value->kind == RX_SCALAR) {
    int64_t bits = 0;
    memcpy(&bits, value->data, (size_t)rx_element_bytes(value->dtype));
    return rx_new_scalar(context, value->dtype, bits);
  }
  RxObject *tuple = rx_new_tuple(context, value->rank, NULL);
  for (int64_t index = 0; tuple && index < value->rank; ++index) {
    RxObject *item = rx_import(context, ((const RxValue **)value->data)[index], copy);
    if (!item)
      return NULL;
    ((RxObject **)tuple->value.data)[index] = item;
  }
  return tuple;
}

int64_t rx_integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0)
    return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  uint64_t result = 1;
  for (uint64_t factor = (uint64_t)base; exponent; exponent >>= 1, factor *= factor)
    if (exponent & 1)
      result *= factor;
  return (int64_t)result;
}
