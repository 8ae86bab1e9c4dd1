// Collecting commands in batches, with a barrier only between those that conflict.
#include "Vulkan.h"

#include <stdlib.h>
#include <string.h>

static bool prepare(RxSession *session) {
  const RxVulkan *vk = &session->device->vk;
  VkDevice device = session->device->handle;
  VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkQueryPoolCreateInfo clock = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                 .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                 .queryCount = 2};
  VkResult result = vk->CreateFence(device, &fence, NULL, &session->fence);
  if (!result)
    result = vk->CreateQueryPool(device, &clock, NULL, &session->timestamps);
  if (!rx_device_check(session, result, "start a call") ||
      !(session->staging = rx_chunk_create_mapped(session, RX_STAGING_BYTES)) ||
      !(session->status = rx_chunk_create_mapped(session, sizeof(RxShaderStatus))))
    return false;
  memset(session->status->mapped, 0, sizeof(RxShaderStatus));
  session->statusBlock =
      (RxDeviceBlock){.buffer = session->status->buffer, .bytes = sizeof(RxShaderStatus)};
  // A block that was never used has stretch 0.
  session->stretch = 1;
  return true;
}

/// With the lock held.
static RxSession *takeSession(RxContext *context, RxDevice *device) {
  RxSession *session = device->idleSessions;
  if (session) {
    device->idleSessions = session->next;
  } else if (!(session = calloc(1, sizeof(RxSession)))) {
    rx_report(context, "out of memory");
    return NULL;
  }
  session->device = device;
  session->context = context;
  session->counts = (RxVulkanCounts){0};
  if (session->status || prepare(session))
    return session;
  rx_session_destroy(session);
  return NULL;
}

RxSession *rx_session_begin(RxContext *context, RxDevice *device) {
  pthread_mutex_lock(&device->lock);
  RxSession *session = rx_device_ready(context, device) ? takeSession(context, device) : NULL;
  device->busySessions += session != NULL;
  pthread_mutex_unlock(&device->lock);
  return session;
}

void rx_session_end(RxSession *session) {
  RxDevice *device = session->device;
  rx_arena_reset(device, &session->arena);
  pthread_mutex_lock(&device->lock);
  session->next = device->idleSessions;
  device->idleSessions = session;
  --device->busySessions;
  pthread_mutex_unlock(&device->lock);
}

void rx_session_destroy(RxSession *session) {
  RxDevice *device = session->device;
  for (int index = 0; index < RX_RECORDINGS; ++index)
    rx_recording_destroy(device, &session->recordings[index]);
  device->vk.DestroyQueryPool(device->handle, session->timestamps, NULL);
  device->vk.DestroyFence(device->handle, session->fence, NULL);
  rx_chunk_destroy(device, session->staging);
  rx_chunk_destroy(device, session->status);
  rx_arena_destroy(device, &session->arena);
  free(session->batch.bytes);
  free(session);
}

static void reportAssertion(RxSession *session, const RxShaderStatus *status) {
  const RxShader *shader = session->shaders[status->dispatch - 1];
  const char *message = (const char *)(shader + 1) + shader->codeBytes;
  for (uint32_t skipped = 0; skipped < status->assertion; ++skipped)
    for (int pieces = *message++ + 1; pieces; --pieces)
      message += strlen(message) + 1;
  // In the program's order, this came before any failure on the host.
  session->context->call->failed = false;
  rx_fail(session->context, message + 1, *message, status->values);
}

static bool flush(RxSession *session, bool isTimed) {
  uint32_t commands = session->batch.commands;
  if (!commands)
    return true;
  VkResult result = rx_batch_run(session, isTimed);
  session->stagedBytes = 0;
  ++session->stretch;
  ++session->counts.submissions;
  RxShaderStatus *status = session->status->mapped;
  if (!result && status->dispatch && status->dispatch <= commands) {
    reportAssertion(session, status);
    status->dispatch = 0;
    return false;
  }
  return rx_device_check(session, result, "run commands");
}

bool rx_session_flush(RxSession *session) { return flush(session, false); }

static bool makeRoom(RxSession *session) {
  return session->batch.commands < RX_BATCH_COMMANDS || rx_session_flush(session);
}

/// Adds a command on all of each block. `written` has a bit for each.
static RxCommand *add(RxSession *session, RxCommandKind kind, RxDeviceBlock *const *blocks,
                      uint32_t count, uint64_t written) {
  if (!makeRoom(session))
    return NULL;
  RxCommand *command = rx_batch_append(&session->batch, count);
  if (!command) {
    rx_report(session->context, "out of memory");
    return NULL;
  }
  command->kind = kind;
  for (uint32_t index = 0; index < count; ++index) {
    const RxDeviceBlock *block = blocks[index];
    command->ranges[index] = (VkDescriptorBufferInfo){block->buffer, block->offset, block->bytes};
    command->needsBarrier |=
        !block->isConstant && (block->writtenIn == session->stretch ||
                               (written >> index & 1 && block->readIn == session->stretch));
  }
  session->stretch += command->needsBarrier;
  session->counts.barriers += command->needsBarrier;
  for (uint32_t index = 0; index < count; ++index)
    if (!blocks[index]->isConstant)
      *(written >> index & 1 ? &blocks[index]->writtenIn : &blocks[index]->readIn) =
          session->stretch;
  return command;
}

/// Copies as much of a block from `done` on as the staging buffer holds. Gives its place there.
static char *stage(RxSession *session, RxDeviceBlock *block, uint64_t done, uint64_t *bytes,
                   bool isUpload) {
  *bytes = *bytes < RX_STAGING_BYTES ? *bytes : RX_STAGING_BYTES;
  if (session->stagedBytes + *bytes > RX_STAGING_BYTES ? !rx_session_flush(session)
                                                       : !makeRoom(session))
    return NULL;
  RxDeviceBlock room = {.buffer = session->staging->buffer, .offset = session->stagedBytes};
  RxDeviceBlock *sides[] = {isUpload ? block : &room, isUpload ? &room : block};
  RxCommand *command = add(session, RX_COPY, sides, 2, 1);
  if (!command)
    return NULL;
  command->ranges[!isUpload].offset += done;
  command->ranges[0].range = *bytes;
  session->stagedBytes += (*bytes + RX_ALIGNMENT - 1) / RX_ALIGNMENT * RX_ALIGNMENT;
  return (char *)session->staging->mapped + room.offset;
}

bool rx_session_upload(RxSession *session, RxDeviceBlock *block, const void *data, uint64_t bytes) {
  for (uint64_t done = 0, part; (part = bytes - done); done += part) {
    char *staged = stage(session, block, done, &part, true);
    if (!staged)
      return false;
    memcpy(staged, (const char *)data + done, part);
  }
  return true;
}

bool rx_session_download(RxSession *session, RxDeviceBlock *block, void *data, uint64_t bytes) {
  for (uint64_t done = 0, part; (part = bytes - done); done += part) {
    const char *staged = stage(session, block, done, &part, false);
    if (!staged || !rx_session_flush(session))
      return false;
    memcpy((char *)data + done, staged, part);
  }
  return true;
}

bool rx_session_copy(RxSession *session, RxDeviceBlock *source, RxDeviceBlock *target) {
  return add(session, source ? RX_COPY : RX_FILL, (RxDeviceBlock *[]){target, source},
             source ? 2 : 1, 1);
}

int64_t rx_vulkan_dispatch(RxContext *context, const RxShader *shader, int64_t groups,
                           const int64_t *operands) {
  RxSession *session = context->call->session;
  if (groups <= 0 || context->isStopped)
    return context->isStopped;
  // A profile has each shader run alone, between two readings of the device's clock.
  bool isTimed = context->call->profile;
  const RxCached *pipeline = rx_device_pipeline(session, shader);
  if (!pipeline || (isTimed && !rx_session_flush(session)))
    return 1;
  RxDeviceBlock *blocks[RX_SHADER_BUFFERS];
  uint32_t count = shader->buffers;
  uint64_t written = shader->written;
  memcpy((void *)blocks, operands, count * sizeof(int64_t));
  if (shader->assertions) {
    written |= (uint64_t)1 << count;
    blocks[count++] = &session->statusBlock;
  }
  RxCommand *command = add(session, RX_DISPATCH, blocks, count, written);
  if (!command)
    return 1;
  command->pipeline = pipeline;
  command->constants.dispatch = session->batch.commands;
  command->constants.groups = (uint32_t)groups;
  memcpy(command->constants.arguments, operands + shader->buffers,
         shader->arguments * sizeof(int64_t));
  session->shaders[session->batch.commands - 1] = shader;
  ++session->counts.dispatches;
  return isTimed && !flush(session, true);
}
