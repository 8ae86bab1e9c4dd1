// Embeds one sentence with all-MiniLM-L6-v2, and prints the unit vector. Its arguments are the
// sentence's token ids. It needs the saved model and the C library, and nothing else:
//
//     relax compile model.onnx -o minilm.so
//     cc embed.c -I. -L. -l:minilm.so -Wl,-rpath,'$ORIGIN' -lm -o embed
//     ./embed 101 7592 2088 102
#include "relax_model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TOKENS = 512, WIDTH = 384 };

int main(int argc, char **argv) {
  int64_t shape[] = {1, argc - 1}, ids[MOST_TOKENS], mask[MOST_TOKENS], types[MOST_TOKENS] = {0};
  if (shape[1] < 1 || shape[1] > MOST_TOKENS) {
    fprintf(stderr, "usage: %s TOKEN_ID... (at most %d)\n", argv[0], MOST_TOKENS);
    return 2;
  }
  for (int token = 0; token < shape[1]; ++token) {
    ids[token] = strtoll(argv[token + 1], NULL, 10);
    mask[token] = 1;
  }
  DLTensor inputs[3];
  int64_t *elements[] = {ids, mask, types}, strides[] = {shape[1], 1};
  for (int index = 0; index < 3; ++index)
    inputs[index] = (DLTensor){elements[index], {kDLCPU, 0}, 2, {kDLInt, 64, 1}, shape, strides, 0};

  RxError error;
  DLManagedTensorVersioned *states;
  size_t count = 1;
  RxModel *model = rx_model_open(RX_API_VERSION, /*threads=*/0, &error);
  int failed = !model || rx_model_call(model, "main", inputs, 3, &states, &count, &error);
  rx_model_close(model);
  if (failed) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }

  const float *rows = states->dl_tensor.data;
  double sum[WIDTH] = {0}, squares = 0;
  for (int column = 0; column < WIDTH; ++column) {
    for (int token = 0; token < shape[1]; ++token)
      sum[column] += rows[token * WIDTH + column];
    squares += sum[column] * sum[column];
  }
  for (int column = 0; column < WIDTH; ++column)
    printf("%.9g\n", sum[column] / sqrt(squares));
  states->deleter(states);
  return 0;
}
