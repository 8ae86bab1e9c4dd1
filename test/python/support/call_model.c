// Calls a saved model's `main` once, on the tensors of standard input, and writes its results.
//
// A tensor is its DLPack type's code and bits, its rank and its sizes, all int64, and its elements.
#include "relax_model.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_TENSORS = 256 };

static size_t countBytes(const DLTensor *tensor) {
  size_t bytes = tensor->dtype.bits / 8;
  for (int axis = 0; axis < tensor->ndim; ++axis)
    bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

static void *readBytes(size_t count) {
  void *memory = malloc(count + 1);
  if (!memory || fread(memory, 1, count, stdin) != count)
    exit(2);
  return memory;
}

int main(void) {
  static DLTensor arguments[MOST_TENSORS];
  static DLManagedTensorVersioned *results[MOST_TENSORS];
  size_t count = 0, resultCount = MOST_TENSORS;
  for (int64_t header[3]; count < MOST_TENSORS && fread(header, sizeof header, 1, stdin); ++count) {
    DLTensor *tensor = &arguments[count];
    *tensor = (DLTensor){.device = {kDLCPU, 0},
                         .dtype = {(uint8_t)header[0], (uint8_t)header[1], 1},
                         .ndim = (int32_t)header[2],
                         .shape = readBytes((size_t)header[2] * sizeof(int64_t))};
    tensor->data = readBytes(countBytes(tensor));
  }

  RxError error;
  RxModel *model = rx_model_open(RX_API_VERSION, /*threads=*/2, &error);
  if (!model || rx_model_call(model, "main", arguments, count, results, &resultCount, &error))
    return fputs(error.message, stderr), 1;
  puts(rx_model_cpu(model));
  for (size_t index = 0; index < resultCount; ++index)
    fwrite(results[index]->dl_tensor.data, 1, countBytes(&results[index]->dl_tensor), stdout);
  rx_model_close(model);
  return 0;
}
