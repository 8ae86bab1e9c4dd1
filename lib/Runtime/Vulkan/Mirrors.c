// Where each array's elements are current. They move only when the other side needs them.
#include "Vulkan.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local RxVulkanCounts latestCounts;

void rx_vulkan_counts(RxVulkanCounts *counts) { *counts = latestCounts; }

static void releaseMirror(RxContext *context, RxResidence *residence) {
  RxMirror *mirror = (RxMirror *)residence;
  if (mirror->kept) {
    mirror->kept->onHost = mirror->onHost;
    mirror->kept->onDevice = mirror->onDevice;
  } else if (mirror->block) {
    rx_arena_free(&context->call->session->arena, mirror->block);
  }
  if ((*mirror->link = mirror->next))
    mirror->next->link = mirror->link;
  mirror->owner->residence = NULL;
  free(mirror);
}

RxMirror *rx_mirror_of(RxContext *context, RxObject *owner) {
  if (owner->residence)
    return (RxMirror *)owner->residence;
  RxSession *session = context->call->session;
  RxMirror *mirror = malloc(sizeof(RxMirror));
  if (!mirror) {
    rx_report(context, "out of memory");
    return NULL;
  }
  *mirror = (RxMirror){.residence = {releaseMirror},
                       .next = session->mirrors,
                       .link = &session->mirrors,
                       .owner = owner,
                       .onHost = true};
  if (mirror->next)
    mirror->next->link = &mirror->next;
  owner->residence = &mirror->residence;
  return session->mirrors = mirror;
}

RxObject *rx_vulkan_new_array(RxContext *context, int64_t dtype, int64_t rank, const int64_t *dims,
                              int64_t zeroed, const char *where) {
  // What is computed at load time needs no device.
  if (!context->call->session)
    return rx_new_array(context, dtype, rank, dims, zeroed, where);
  // The host's pages stay untouched, and so cost nothing, unless the elements come back.
  RxObject *array = rx_new_array(context, dtype, rank, dims, false, where);
  RxMirror *mirror = array ? rx_mirror_of(context, array) : NULL;
  if (!mirror)
    return NULL;
  mirror->onHost = false;
  mirror->startsZeroed = zeroed;
  return array;
}

int64_t rx_vulkan_constant(RxContext *context, RxObject *array) {
  if (!context->call->session)
    return 0;
  RxMirror *mirror = rx_mirror_of(context, array);
  if (mirror)
    mirror->isConstant = true;
  return !mirror;
}

static RxDeviceBlock *constantOnDevice(RxSession *session, const RxObject *owner) {
  RxDevice *device = session->device;
  uint64_t bytes = bytesOf(owner);
  pthread_mutex_lock(&device->lock);
  RxCached *entry = rx_device_cached(session, owner->value.data, bytes);
  if (entry && !entry->block) {
    RxDeviceBlock *block = rx_arena_allocate(session, &device->constants, bytes);
    // Other calls may use it as soon as the lock is free, so it must have arrived by then.
    if (block && rx_session_upload(session, block, owner->value.data, bytes) &&
        rx_session_flush(session)) {
      block->isConstant = true;
      entry->block = block;
      session->counts.weightBytes += (int64_t)bytes;
    } else if (block) {
      rx_arena_free(&device->constants, block);
    }
  }
  RxDeviceBlock *block = entry ? entry->block : NULL;
  pthread_mutex_unlock(&device->lock);
  return block;
}

RxDeviceBlock *rx_vulkan_on_device(RxContext *context, RxObject *array, int64_t written) {
  RxSession *session = context->call->session;
  RxObject *owner = ownerOf(array);
  if (owner->references < 0)
    return constantOnDevice(session, owner);
  RxMirror *mirror = rx_mirror_of(context, owner);
  if (!mirror)
    return NULL;
  if (mirror->isConstant)
    return constantOnDevice(session, owner);
  uint64_t bytes = bytesOf(owner);
  if (!mirror->block && !(mirror->block = rx_arena_allocate(session, &session->arena, bytes)))
    return NULL;
  if (!mirror->onDevice && mirror->onHost) {
    if (!rx_session_upload(session, mirror->block, owner->value.data, bytes))
      return NULL;
    ++session->counts.uploads;
    session->counts.uploadedBytes += (int64_t)bytes;
  } else if (!mirror->onDevice && mirror->startsZeroed &&
             !rx_session_copy(session, NULL, mirror->block)) {
    return NULL;
  }
  mirror->onDevice = true;
  mirror->onHost &= !written;
  return mirror->block;
}

int64_t rx_vulkan_on_host(RxContext *context, RxObject *value, int64_t written) {
  if (value->value.kind == RX_TUPLE)
    for (int64_t index = 0; index < value->value.rank; ++index)
      if (rx_vulkan_on_host(context, ((RxObject **)value->value.data)[index], written))
        return 1;
  RxObject *owner = ownerOf(value);
  RxMirror *mirror = (RxMirror *)owner->residence;
  if (!mirror)
    return 0;
  RxSession *session = context->call->session;
  uint64_t bytes = bytesOf(owner);
  if (!mirror->onHost && mirror->onDevice) {
    if (!rx_session_download(session, mirror->block, owner->value.data, bytes))
      return 1;
    ++session->counts.downloads;
    session->counts.downloadedBytes += (int64_t)bytes;
  } else if (!mirror->onHost && mirror->startsZeroed) {
    memset(owner->value.data, 0, bytes);
  }
  mirror->onHost = true;
  mirror->onDevice &= !written;
  return 0;
}

RxObject *rx_vulkan_transfer(RxContext *context, RxObject *array, int64_t toDevice) {
  ++context->call->deviceCopies;
  // Tensors are values, so one object can stand for the copies on both sides.
  bool moved = toDevice ? rx_vulkan_on_device(context, array, false) != NULL
                        : !rx_vulkan_on_host(context, array, false);
  return moved ? rx_retain(array) : NULL;
}

RxObject *rx_vulkan_unshare(RxContext *context, RxObject *array) {
  if (rx_is_unique(array))
    return array;
  RxMirror *mirror = (RxMirror *)ownerOf(array)->residence;
  if (!mirror || !mirror->onDevice)
    return rx_vulkan_on_host(context, array, false) ? NULL : rx_unshare(context, array);
  ++context->call->bufferCopies;
  const RxValue *value = &array->value;
  RxObject *copy = rx_vulkan_new_array(context, value->dtype, value->rank, value->dims, false, "");
  RxDeviceBlock *block = copy ? rx_vulkan_on_device(context, copy, true) : NULL;
  if (!block || !rx_session_copy(context->call->session, mirror->block, block))
    return NULL;
  rx_release(context, array);
  return copy;
}

int64_t rx_vulkan_wait(RxContext *context) {
  return context->call->session && !rx_session_flush(context->call->session);
}

RxDeviceBlock *rx_vulkan_new_scratch(RxContext *context, int64_t dtype, int64_t rank,
                                     const int64_t *dims, int64_t zeroed, const char *where) {
  RxSession *session = context->call->session;
  int64_t bytes = rx_array_bytes(dtype, rank, dims);
  if (bytes < 0) {
    char text[RX_MESSAGE_BYTES];
    rx_report(context, "%scannot allocate an array of shape %s", where,
              rx_format_dims(text, rank, dims));
    return NULL;
  }
  RxDeviceBlock *block = rx_arena_allocate(session, &session->arena, (uint64_t)bytes);
  return block && zeroed && !rx_session_copy(session, NULL, block) ? NULL : block;
}

void rx_vulkan_free_scratch(RxContext *context, RxDeviceBlock *block) {
  rx_arena_free(&context->call->session->arena, block);
}

RxObject *rx_vulkan_run(RxContext *context, int64_t index, RxFunction function,
                        RxObject **arguments, int64_t count) {
  bool leavesResults = rx_kept_take_request();
  RxDevice *device = rx_device_of(context, index);
  RxSession *session = context->call->session = device ? rx_session_begin(context, device) : NULL;
  if (!session)
    return NULL;
  bool failed = false;
  for (int64_t argument = 0; argument < count; ++argument)
    failed |= !rx_kept_resume(session, rx_retain(arguments[argument]));
  RxObject *result = failed ? NULL : function(context, arguments);
  if (result && leavesResults)
    result = rx_kept_leave(session, result);
  failed = !result || rx_vulkan_on_host(context, result, false);
  // What the function wrote to the caller's buffers comes back too, even if it then failed.
  for (int64_t argument = 0; argument < count; ++argument) {
    const RxMirror *mirror = (RxMirror *)arguments[argument]->residence;
    if (mirror && !mirror->kept)
      failed |= rx_vulkan_on_host(context, arguments[argument], false) != 0;
    rx_release(context, arguments[argument]);
  }
  failed |= !rx_session_flush(session);
  while (session->mirrors)
    releaseMirror(context, &session->mirrors->residence);
  rx_kept_suspend(session, failed);
  latestCounts = session->counts;
  rx_session_end(session);
  context->call->session = NULL;
  return failed ? NULL : result;
}
