// Calling a model on DLPack tensors.
#include "Model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/// By `RxDType`.
static const uint8_t typeCodes[] = {kDLBool,   kDLInt,   kDLInt,  kDLInt,  kDLInt,
                                    kDLUInt,   kDLUInt,  kDLUInt, kDLUInt, kDLFloat,
                                    kDLBfloat, kDLFloat, kDLFloat};

static DLDataType typeOf(int64_t dtype) {
  return (DLDataType){typeCodes[dtype], (uint8_t)(8 * rx_element_bytes(dtype)), 1};
}

static bool isDense(const DLTensor *tensor) {
  int64_t stride = 1;
  for (int32_t axis = tensor->ndim; tensor->strides && axis--; stride *= tensor->shape[axis])
    if (tensor->shape[axis] != 1 && tensor->strides[axis] != stride)
      return false;
  return true;
}

/// Null if compiled code can be given the tensor.
static const char *findFault(const DLTensor *tensor, const RxFormal *formal) {
  if (tensor->device.device_type != kDLCPU)
    return "it is not on the CPU";
  if (tensor->ndim < 0 || tensor->ndim > RX_MAX_RANK || (tensor->ndim && !tensor->shape))
    return "it has no shape, or more than 64 axes";
  if (formal->kind != RX_ARRAY && tensor->ndim != (formal->kind == RX_SHAPE))
    return formal->kind == RX_SHAPE ? "a shape must have rank 1" : "a scalar must have rank 0";
  int64_t bytes = rx_array_bytes(formal->dtype, tensor->ndim, tensor->shape);
  if (bytes <= 0)
    return bytes ? "a size is negative or too large" : NULL;
  if (!tensor->data)
    return "its data is null";
  if (((uintptr_t)tensor->data + tensor->byte_offset) % (uint64_t)rx_element_bytes(formal->dtype))
    return "its elements are not aligned";
  return isDense(tensor) ? NULL : "it is not dense and row-major";
}

typedef struct Reader {
  const RxModel *model;
  const DLTensor *tensor;
  /// Where the next value goes, and the next tuple's items.
  RxValue *value, **items;
  RxError *error;
} Reader;

static RxValue *readValue(Reader *reader, const RxFormal *formal) {
  RxValue *value = reader->value++;
  if (formal->kind == RX_TUPLE) {
    const RxFormal *formals = rx_at(reader->model, formal->items);
    RxValue **items = reader->items;
    reader->items += formal->items.count;
    *value = (RxValue){RX_TUPLE, 0, formal->items.count, NULL, items};
    for (int64_t index = 0; index < value->rank; ++index)
      if (!(items[index] = readValue(reader, &formals[index])))
        return NULL;
    return value;
  }

  const DLTensor *tensor = reader->tensor++;
  const char *what = rx_at(reader->model, formal->what);
  DLDataType given = tensor->dtype, wanted = typeOf(formal->dtype);
  if (given.code != wanted.code || given.bits != wanted.bits || given.lanes != wanted.lanes) {
    rx_refuse(reader->error, "%s: expected dtype %s, {%d, %d, 1}, got {%d, %d, %d}", what,
              rx_dtype_name(formal->dtype), wanted.code, wanted.bits, given.code, given.bits,
              given.lanes);
    return NULL;
  }
  const char *fault = findFault(tensor, formal);
  if (fault)
    return rx_refuse(reader->error, "%s: %s", what, fault), NULL;
  void *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
  *value = formal->kind == RX_SHAPE ? (RxValue){RX_SHAPE, RX_INT64, tensor->shape[0], data, NULL}
                                    : (RxValue){(int32_t)formal->kind, (int32_t)formal->dtype,
                                                tensor->ndim, tensor->shape, data};
  return value;
}

typedef struct Result {
  DLManagedTensorVersioned managed;
  /// The sizes, and then the strides.
  int64_t words[];
} Result;

static void deleteResult(DLManagedTensorVersioned *result) {
  free(result->manager_ctx);
  free(result);
}

static DLManagedTensorVersioned *newResult(RxCall *call, RxObject *object) {
  RxValue value = object->value;
  if (value.kind == RX_SHAPE)
    value = (RxValue){RX_SHAPE, RX_INT64, 1, &object->value.rank, (void *)value.dims};
  Result *result = malloc(sizeof(Result) + 2 * (size_t)value.rank * sizeof(int64_t));
  if (!result)
    return NULL;
  // Copying a small result costs less than allocating its memory again in the next call.
  size_t bytes = (size_t)rx_array_bytes(value.dtype, value.rank, value.dims);
  void *block = value.kind == RX_ARRAY && bytes >= 1 << 17 ? rx_detach(call, object) : NULL;
  void *data = block ? value.data : NULL;
  if (!block && bytes) {
    if (posix_memalign(&block, RX_ALIGNMENT, bytes))
      return free(result), NULL;
    data = memcpy(block, value.data, bytes);
  }
  int64_t *shape = result->words, *strides = shape + value.rank;
  for (int64_t axis = value.rank, stride = 1; axis--; stride *= shape[axis] ?: 1) {
    shape[axis] = value.dims[axis];
    strides[axis] = stride;
  }
  DLTensor tensor = {data, {kDLCPU, 0}, (int32_t)value.rank, typeOf(value.dtype), shape, strides,
                     0};
  result->managed = (DLManagedTensorVersioned){{1, 0}, block, deleteResult, 0, tensor};
  return &result->managed;
}

static size_t countResults(const RxObject *object) {
  size_t count = object->value.kind != RX_TUPLE;
  for (int64_t index = 0; object->value.kind == RX_TUPLE && index < object->value.rank; ++index)
    count += countResults(((RxObject **)object->value.data)[index]);
  return count;
}

static bool addResults(RxCall *call, RxObject *object, DLManagedTensorVersioned **results,
                       size_t *count) {
  if (object->value.kind != RX_TUPLE)
    return (results[*count] = newResult(call, object)) && ++*count;
  for (int64_t index = 0; index < object->value.rank; ++index)
    if (!addResults(call, ((RxObject **)object->value.data)[index], results, count))
      return false;
  return true;
}

static bool takeResults(RxCall *call, DLManagedTensorVersioned **results, size_t room,
                        size_t *count, RxError *error) {
  if (!call->result)
    return rx_refuse(error, "%s", call->message);
  if (countResults(call->result) > room)
    return rx_refuse(error, "there are %zu results, but room for %zu", countResults(call->result),
                     room);
  if (addResults(call, call->result, results, count))
    return true;
  while (*count)
    deleteResult(results[--*count]);
  return rx_refuse(error, "out of memory");
}

int rx_model_call(RxModel *model, const char *function, const DLTensor *arguments,
                  size_t argument_count, DLManagedTensorVersioned **results, size_t *result_count,
                  RxError *error) {
  size_t none = 0, *count = result_count ? result_count : &none, room = results ? *count : 0;
  *count = 0;
  if (!model || !function || (argument_count && !arguments))
    return !rx_refuse(error, "the model, the function's name or the arguments are null");
  const RxEntry *entries = rx_at(model, model->level->entries), *entry = entries;
  const RxEntry *end = entries + model->level->entries.count;
  while (entry < end && strcmp(rx_at(model, entry->name), function))
    ++entry;
  if (entry == end)
    return !rx_refuse(error, "there is no public function '%s'", function);
  if (argument_count != (size_t)entry->tensors)
    return !rx_refuse(error, "'%s' takes %" PRId64 " tensors, but was given %zu", function,
                      entry->tensors, argument_count);

  RxValue *values = malloc((size_t)entry->values * (sizeof(RxValue) + sizeof(RxValue *)));
  if (!values)
    return !rx_refuse(error, "out of memory");
  Reader reader = {model, arguments, values, (RxValue **)(values + entry->values), error};
  bool isDone = readValue(&reader, &entry->parameters);
  if (isDone) {
    RxCall *call = rx_invoke(model->instance, model->functions[entry - entries], values, NULL);
    isDone =
        call ? takeResults(call, results, room, count, error) : rx_refuse(error, "out of memory");
    if (call)
      rx_finish(call);
  }
  free(values);
  return !isDone;
}
