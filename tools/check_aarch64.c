// Calls a model's one function on the weights and arguments in standard input, and writes the
// elements of its results.
#include "Runtime.h"

#include <stdio.h>
#include <stdlib.h>

RxObject *rx_initialize(RxContext *context, RxObject **arguments);
RxObject *rx_entry_0(RxContext *context, RxObject **arguments);

static void *readBytes(int64_t bytes) {
  void *memory = malloc((size_t)bytes + 1);
  if (!memory || fread(memory, 1, (size_t)bytes, stdin) != (size_t)bytes)
    exit(2);
  return memory;
}

static RxValue *readArray(void) {
  int64_t *header = readBytes(16), *dims = readBytes(8 * header[1]);
  RxValue *array = malloc(sizeof(RxValue));
  *array = (RxValue){RX_ARRAY, (int32_t)header[0], header[1], dims,
                     readBytes(rx_array_bytes(header[0], header[1], dims))};
  return array;
}

static const RxValue *invoke(RxInstance *instance, RxFunction function, RxValue arguments) {
  RxCall *call = rx_invoke(instance, function, &arguments, NULL);
  if (call && call->result)
    return &call->result->value;
  fprintf(stderr, "%s\n", call ? call->message : "out of memory");
  exit(1);
}

int main(void) {
  int64_t *counts = readBytes(24);
  void *weights[counts[1] + 1], *inputs[counts[2] + 1];
  for (int64_t index = 0; index < counts[1]; ++index)
    weights[index] = readArray()->data;
  for (int64_t index = 0; index < counts[2]; ++index)
    inputs[index] = readArray();
  RxInstance *instance = rx_create(2, weights, counts[0], NULL);
  invoke(instance, rx_initialize, (RxValue){.kind = RX_TUPLE});
  const RxValue *results =
      invoke(instance, rx_entry_0, (RxValue){RX_TUPLE, 0, counts[2], NULL, inputs});
  for (int64_t index = 0; index < results->rank; ++index) {
    const RxValue *array = ((RxValue **)results->data)[index];
    fwrite(array->data, 1, (size_t)rx_array_bytes(array->dtype, array->rank, array->dims), stdout);
  }
  return 0;
}
