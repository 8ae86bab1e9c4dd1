// Uses a saved model roughly from many threads, for the sanitizers to watch. test_sanitizers.py
// makes the model: `main(x[n, 64], i[1])`, `huge(x[n, 0])`, `endless(k)` and `say(x[n, 64])`.
#include "relax_model.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 8, ROWS = 900, WIDTH = 64 };

static RxModel *model;
static int calls;
static float ones[ROWS * WIDTH];

static void require(int holds, const char *what) {
  if (!holds) {
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
  }
}

static void expectError(const char *name, const DLTensor *arguments, size_t count,
                        const char *text) {
  DLManagedTensorVersioned *results[2];
  size_t room = 2;
  RxError error;
  require(rx_model_call(model, name, arguments, count, results, &room, &error), text);
  require(strstr(error.message, text) && !room, error.message);
}

static void *work(void *argument) {
  unsigned seed = (unsigned)(uintptr_t)argument;
  for (int call = 0; call < calls; ++call) {
    int64_t shape[] = {1 + rand_r(&seed) % ROWS, WIDTH}, one = 1, row = shape[0] - 1;
    DLTensor arguments[] = {{ones, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0},
                            {&row, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, &one, NULL, 0}};
    DLManagedTensorVersioned *results[2];
    size_t count = 2;
    RxError error;
    require(!rx_model_call(model, "main", arguments, 2, results, &count, &error), error.message);
    // The softmax of equal numbers.
    for (size_t index = 0; index < count; ++index) {
      DLTensor y = results[index]->dl_tensor;
      require(y.shape[0] == (index ? 1 : shape[0]), "the number of rows");
      require(fabsf(((float *)y.data)[y.shape[0] * WIDTH - 1] - 1.0f / WIDTH) < 1e-6f, "a result");
      results[index]->deleter(results[index]);
    }
    if (call % 16)
      continue;
    row = shape[0];
    expectError("main", arguments, 2, "out of range");
    expectError("say", arguments, 1, "assertion failed: [[1 1 1");
    shape[1] = 0;
    expectError("main", arguments, 2, "must be 64");
    shape[0] = (int64_t)1 << 27;
    expectError("huge", arguments, 1, "not enough memory");
    shape[0] = (int64_t)1 << 40;
    expectError("huge", arguments, 1, "does not fit in 64 bits");
    shape[1] = INT64_MAX;
    expectError("huge", arguments, 1, "too large");
    arguments[1].ndim = 0;
    expectError("endless", &arguments[1], 1, "recursion is too deep");
  }
  return NULL;
}

int main(int argc, char **argv) {
  require(argc == 2, "usage: stress CALLS");
  calls = atoi(argv[1]);
  for (int index = 0; index < ROWS * WIDTH; ++index)
    ones[index] = 1;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 20);
  for (int pool = 1; pool <= 4; ++pool) {
    RxError error;
    require(!!(model = rx_model_open(RX_API_VERSION, pool, &error)), error.message);
    pthread_t threads[THREADS];
    for (uintptr_t index = 0; index < THREADS; ++index)
      require(!pthread_create(&threads[index], &small, work, (void *)index), "a thread");
    for (int index = 0; index < THREADS; ++index)
      pthread_join(threads[index], NULL);
    rx_model_close(model);
  }
  return puts("done") < 0;
}
