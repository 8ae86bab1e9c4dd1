// A loaded library: its weights, and the values that it computes once.
#include "Runtime.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/// A mapping that is filled from its start. Packed weights lie in it in the order of their use and
/// on huge pages, so that prefetching runs on from one into the next.
struct RxArena {
  RxArena *previous;
  size_t size, used;
};

static const size_t arenaBytes = (size_t)64 << 20;
static const size_t hugePage = (size_t)2 << 20;

static void *allocateForever(RxInstance *instance, size_t bytes) {
  bytes = (bytes + RX_ALIGNMENT - 1) & ~(size_t)(RX_ALIGNMENT - 1);
  RxArena *arena = instance->arena;
  if (!arena || arena->size - arena->used < bytes) {
    size_t size = (bytes + arenaBytes) & ~(hugePage - 1);
    arena = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED)
      return NULL;
    // A small module stays on small pages.
    size_t small = hugePage / 8;
    madvise((char *)arena + small, size - small, MADV_HUGEPAGE);
    *arena = (RxArena){instance->arena, size, RX_ALIGNMENT};
    instance->arena = arena;
  }
  arena->used += bytes;
  return (char *)arena + arena->used - bytes;
}

/// `source` has its sizes, its items or its scalar. Elements and items are still to be set.
static RxObject *newForever(RxInstance *instance, const RxValue *value, const void *source) {
  size_t words = (size_t)(value->kind == RX_SCALAR ? 1 : value->rank) * sizeof(int64_t);
  RxObject *copy = allocateForever(instance, sizeof(RxObject) + words);
  if (!copy)
    return NULL;
  *copy = (RxObject){.value = {value->kind, value->dtype, value->rank, copy->words, copy->words},
                     .references = -1};
  if (words)
    memcpy(copy->words, source, words);
  return copy;
}

static RxObject *copyForever(RxInstance *instance, const RxObject *object) {
  const RxValue *value = &object->value;
  RxObject *copy = newForever(instance, value, object->words);
  if (!copy)
    return NULL;
  if (value->kind == RX_ARRAY) {
    size_t bytes = (size_t)rx_array_bytes(value->dtype, value->rank, value->dims);
    if (!(copy->value.data = allocateForever(instance, bytes)))
      return NULL;
    memcpy(copy->value.data, value->data, bytes);
  }
  if (value->kind == RX_TUPLE) {
    RxObject **items = copy->value.data;
    for (int64_t index = 0; index < value->rank; ++index)
      if (!(items[index] = copyForever(instance, items[index])))
        return NULL;
  }
  return copy;
}

RxObject *rx_loaded(RxContext *context, int64_t index, RxFunction function) {
  RxInstance *instance = context->call->instance;
  if (instance->loaded[index])
    return instance->loaded[index];
  RxObject *result = function(context, NULL);
  if (!result)
    return NULL;
  if (!(instance->loaded[index] = copyForever(instance, result)))
    rx_report(context, "out of memory");
  rx_release(context, result);
  return instance->loaded[index];
}

bool rx_set_loaded(RxInstance *instance, int64_t index, const RxValue *array) {
  RxObject *object = instance->loaded[index] = newForever(instance, array, array->dims);
  if (object)
    object->value.data = array->data;
  return object;
}

const RxObject *rx_get_loaded(const RxInstance *instance, int64_t index) {
  return instance->loaded[index];
}

void *rx_weight_data(RxContext *context, int64_t index) {
  return context->call->instance->weights[index];
}

RxInstance *rx_create(int64_t threads, void *const *weights, int64_t loadedCount, RxHost host) {
  RxInstance *instance = calloc(1, sizeof(RxInstance) + (size_t)loadedCount * sizeof(RxObject *));
  if (!instance)
    return NULL;
  instance->threads = threads;
  instance->host = host;
  instance->weights = weights;
  instance->loaded = (RxObject **)(instance + 1);
  return instance;
}

void rx_destroy(RxInstance *instance) {
  rx_pool_destroy(instance);
  if (instance->device)
    instance->closeDevice(instance->device);
  for (int slot = 0; slot < RX_IDLE_CALLS; ++slot)
    if (instance->idleCalls[slot])
      rx_call_destroy(instance->idleCalls[slot]);
  for (RxArena *arena = instance->arena, *previous; arena; arena = previous) {
    previous = arena->previous;
    munmap(arena, arena->size);
  }
  free(instance);
}
