// Arrays that stay on the device between calls.
#include "Vulkan.h"

#include <stdlib.h>
#include <unistd.h>

static _Thread_local bool leavesResults;

void rx_vulkan_leave_results(int64_t wanted) { leavesResults = wanted; }

bool rx_kept_take_request(void) {
  bool wanted = leavesResults;
  leavesResults = false;
  return wanted;
}

/// With the lock held.
static RxKept *find(RxDevice *device, const RxValue *array) {
  RxKept *kept = device->kept;
  while (kept && !rx_overlaps(&kept->bytes, array))
    kept = kept->next;
  return kept;
}

/// With the lock held.
static RxKept *add(RxContext *context, RxDevice *device, void *data, uint64_t bytes) {
  RxKept *kept = data ? malloc(sizeof(RxKept)) : NULL;
  if (!kept) {
    rx_report(context, "out of memory");
    return NULL;
  }
  *kept = (RxKept){.next = device->kept,
                   .bytes = {RX_ARRAY, RX_UINT8, 1, &kept->size, data},
                   .size = (int64_t)bytes,
                   .onHost = true};
  return device->kept = kept;
}

void rx_kept_drop(RxDevice *device, RxKept **link) {
  RxKept *kept = *link;
  *link = kept->next;
  if (kept->block)
    rx_arena_free(&device->residents, kept->block);
  if (kept->ownsBytes)
    free(kept->bytes.data);
  free(kept);
}

void rx_kept_lose(RxDevice *device) {
  for (RxKept *kept = device->kept; kept; kept = kept->next) {
    kept->isLost = !kept->onHost;
    kept->onDevice = false;
    kept->block = NULL;
  }
}

/// Its earlier uses have ended, and were counted in the stretches of another call.
static RxDeviceBlock *forgettingUses(RxDeviceBlock *block) {
  if (block)
    block->readIn = block->writtenIn = 0;
  return block;
}

static bool resumeArray(RxSession *session, RxKept *kept, RxObject *array) {
  if ((kept->user && kept->user != session) || kept->bytes.data != array->value.data ||
      (uint64_t)kept->size != bytesOf(array)) {
    rx_report(session->context, "a resident array must be passed whole, and to one call at a time");
    return false;
  }
  if (kept->isLost) {
    rx_report(session->context, "an array's elements went with vulkan:%d when that was lost",
              session->device->index);
    return false;
  }
  if (kept->user) {
    array->base = rx_retain(kept->object);
    return true;
  }
  if (!kept->block)
    kept->block = rx_arena_allocate(session, &session->device->residents, bytesOf(array));
  RxMirror *mirror = kept->block ? rx_mirror_of(session->context, rx_retain(array)) : NULL;
  if (!mirror)
    return false;
  kept->user = session;
  kept->object = array;
  mirror->kept = kept;
  mirror->block = forgettingUses(kept->block);
  mirror->onHost = kept->onHost;
  mirror->onDevice = kept->onDevice;
  return true;
}

bool rx_kept_resume(RxSession *session, RxObject *value) {
  if (value->value.kind == RX_TUPLE)
    for (int64_t index = 0; index < value->value.rank; ++index)
      if (!rx_kept_resume(session, ((RxObject **)value->value.data)[index]))
        return false;
  if (value->value.kind != RX_ARRAY)
    return true;
  pthread_mutex_lock(&session->device->lock);
  RxKept *kept = find(session->device, &value->value);
  bool isResumed = !kept || resumeArray(session, kept, value);
  pthread_mutex_unlock(&session->device->lock);
  return isResumed;
}

/// A copy of a block, outside the call's arena.
static RxKept *keepCopy(RxSession *session, RxDeviceBlock *source, uint64_t bytes) {
  RxDevice *device = session->device;
  // These pages stay untouched unless the elements are fetched.
  void *data = aligned_alloc(RX_ALIGNMENT, (bytes / RX_ALIGNMENT + 1) * RX_ALIGNMENT);
  pthread_mutex_lock(&device->lock);
  RxKept *kept = add(session->context, device, data, bytes);
  if (kept) {
    kept->user = session;
    kept->onHost = false;
    kept->onDevice = kept->ownsBytes = true;
    kept->block = forgettingUses(rx_arena_allocate(session, &device->residents, bytes));
  } else {
    free(data);
  }
  pthread_mutex_unlock(&device->lock);
  return kept && kept->block && rx_session_copy(session, source, kept->block) ? kept : NULL;
}

RxObject *rx_kept_leave(RxSession *session, RxObject *result) {
  RxContext *context = session->context;
  const RxValue *value = &result->value;
  RxObject *left;
  if (value->kind == RX_TUPLE) {
    // A new tuple, since this one may have other holders.
    if (!(left = rx_new_tuple(context, value->rank, value->data)))
      return NULL;
    RxObject **items = left->value.data;
    for (int64_t index = 0; index < value->rank; ++index)
      if (!(items[index] = rx_kept_leave(session, rx_retain(items[index]))))
        return NULL;
  } else {
    const RxMirror *mirror = (RxMirror *)ownerOf(result)->residence;
    if (!mirror || !mirror->onDevice || !bytesOf(result) ||
        bytesOf(result) != bytesOf(mirror->owner))
      return result;
    const RxKept *kept = keepCopy(session, mirror->block, bytesOf(result));
    left =
        kept ? rx_borrow(context, value->dtype, value->rank, value->dims, kept->bytes.data) : NULL;
    if (!left)
      return NULL;
    left->value.kind = RX_KEPT_ARRAY;
  }
  rx_release(context, result);
  return left;
}

void rx_kept_suspend(RxSession *session, bool failed) {
  RxDevice *device = session->device;
  pthread_mutex_lock(&device->lock);
  for (RxKept **link = &device->kept, *kept; (kept = *link);) {
    if (kept->user == session && !kept->object && failed) {
      rx_kept_drop(device, link);
      continue;
    }
    if (kept->user == session)
      kept->user = NULL;
    link = &kept->next;
  }
  pthread_mutex_unlock(&device->lock);
}

RxObject *rx_vulkan_keep(RxContext *context, RxObject **arguments) {
  RxDevice *device = rx_device_of(context, arguments[0]->words[0]);
  if (!device)
    return NULL;
  const RxKept *kept = NULL;
  pthread_mutex_lock(&device->lock);
  if (find(device, &arguments[1]->value))
    rx_report(context, "the array is resident already");
  else
    kept = add(context, device, arguments[1]->value.data, bytesOf(arguments[1]));
  pthread_mutex_unlock(&device->lock);
  return kept ? rx_new_tuple(context, 0, NULL) : NULL;
}

static RxObject *bringToHost(RxContext *context, RxObject **arguments) {
  return rx_vulkan_on_host(context, arguments[0], false) ? NULL : rx_new_tuple(context, 0, NULL);
}

RxObject *rx_vulkan_fetch(RxContext *context, RxObject **arguments) {
  return rx_vulkan_run(context, arguments[0]->words[0], bringToHost, arguments + 1, 1);
}

void rx_vulkan_forget(RxInstance *instance, const void *data) {
  RxDevice *device = instance->device;
  if (!device || device->process != getpid())
    return;
  pthread_mutex_lock(&device->lock);
  RxKept **link = &device->kept;
  while (*link && (*link)->bytes.data != data)
    link = &(*link)->next;
  if (*link && !(*link)->user)
    rx_kept_drop(device, link);
  pthread_mutex_unlock(&device->lock);
}
