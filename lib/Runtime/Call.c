// Calls, and the pool of workspaces that lets them overlap. It takes no lock, so `fork` is safe.
#include "Runtime.h"

#include <stdlib.h>
#include <string.h>

static RxCall *acquireCall(RxInstance *instance) {
  for (int slot = 0; slot < RX_IDLE_CALLS; ++slot) {
    RxCall *call = atomic_exchange(&instance->idleCalls[slot], NULL);
    if (call)
      return call;
  }
  size_t bytes = sizeof(RxCall) + (size_t)instance->threads * sizeof(RxContext);
  RxCall *call = aligned_alloc(RX_ALIGNMENT, bytes);
  if (!call)
    return NULL;
  memset(call, 0, bytes);
  call->instance = instance;
  for (int64_t thread = 0; thread < instance->threads; ++thread) {
    call->contexts[thread].call = call;
    call->contexts[thread].heap.isGuarded = getenv("RELAX_GUARD_PAGES");
  }
  return call;
}

RxCall *rx_invoke(RxInstance *instance, RxFunction function, const RxValue *arguments,
                  RxKernelTime *profile) {
  RxCall *call = acquireCall(instance);
  if (!call)
    return NULL;
  rx_pool_check_fork(instance);
  call->result = NULL;
  call->deviceCopies = call->bufferCopies = call->deviceNanoseconds = 0;
  call->message[0] = 0;
  call->failed = false;
  call->profile = profile;
  if (profile)
    call->lastKernelDone = rx_nanoseconds();
  RxContext *context = &call->contexts[0];
  context->stackLimit = rx_stack_limit();
  RxObject *tuple = rx_stoppable_begin(call) ? rx_import(context, arguments, false) : NULL;
  if (tuple) {
    call->result = function(context, tuple->value.data);
    // The function has taken over the items.
    rx_heap_free(&context->heap, tuple);
  }
  rx_stoppable_end(call);
  return call;
}

void *rx_detach(RxCall *call, RxObject *array) {
  if (!rx_is_unique(array) || call->contexts[0].heap.isGuarded)
    return NULL;
  RxObject *owner = array->base ? array->base : array;
  owner->ownsData = false;
  return rx_heap_detach(&call->contexts[0].heap, owner->value.data);
}

void rx_finish(RxCall *call) {
  RxInstance *instance = call->instance;
  if (call->result)
    rx_release(&call->contexts[0], call->result);
  for (int64_t thread = 0; thread < instance->threads; ++thread)
    rx_heap_reset(&call->contexts[thread].heap);
  for (int slot = 0; slot < RX_IDLE_CALLS; ++slot) {
    RxCall *empty = NULL;
    if (atomic_compare_exchange_strong(&instance->idleCalls[slot], &empty, call))
      return;
  }
  rx_call_destroy(call);
}

void rx_call_destroy(RxCall *call) {
  for (int64_t thread = 0; thread < call->instance->threads; ++thread)
    rx_heap_destroy(&call->contexts[thread].heap);
  free(call);
}

RxObject *rx_call_host(RxContext *context, int64_t site, RxObject *arguments) {
  RxObject *result = NULL;
  context->call->instance->host(context, site, arguments, &result);
  if (!result)
    rx_report(context, "a registered function failed");
  rx_release(context, arguments);
  return result;
}

static bool isWellFormed(const RxValue *value, int depth) {
  if (!value || value->rank < 0 || value->dtype < 0 || value->dtype > RX_FLOAT64 || depth > 64)
    return false;
  switch (value->kind) {
  case RX_ARRAY:
    return value->rank <= RX_MAX_RANK && (value->dims || !value->rank) &&
           (value->data || !rx_array_bytes(value->dtype, value->rank, value->dims));
  case RX_SHAPE:
    return value->dims || !value->rank;
  case RX_SCALAR:
    return value->data;
  case RX_TUPLE:
    for (int64_t index = 0; index < value->rank; ++index)
      if (!value->data || !isWellFormed(((const RxValue **)value->data)[index], depth + 1))
        return false;
    return true;
  default:
    return false;
  }
}

RxObject *rx_adopt(RxContext *context, const RxValue *value) {
  if (isWellFormed(value, 0))
    return rx_import(context, value, true);
  rx_report(context, "a registered function returned a malformed value");
  return NULL;
}
