// Recording commands in batches, with a barrier only between those that conflict.
#include "Vulkan.h"

#include <stdlib.h>
#include <string.h>

static const VkPipelineStageFlags stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
static const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
static const VkAccessFlags reads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

static bool prepare(RxSession *session) {
  const RxVulkan *vk = &session->device->vk;
  VkDevice device = session->device->handle;
  VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .queueFamilyIndex = session->device->adapter->queueFamily};
  VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                               RX_BATCH_DISPATCHES * (RX_SHADER_BUFFERS + 1)};
  VkDescriptorPoolCreateInfo sets = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                     .maxSets = RX_BATCH_DISPATCHES,
                                     .poolSizeCount = 1,
                                     .pPoolSizes = &size};
  VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkResult result = vk->CreateCommandPool(device, &pool, NULL, &session->commandPool);
  VkCommandBufferAllocateInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandPool = session->commandPool,
                                          .commandBufferCount = 1};
  if (!result)
    result = vk->AllocateCommandBuffers(device, &commands, &session->commands);
  if (!result)
    result = vk->CreateDescriptorPool(device, &sets, NULL, &session->descriptors);
  if (!result)
    result = vk->CreateFence(device, &fence, NULL, &session->fence);
  if (!rx_device_check(session, result, "start a call") ||
      !(session->staging = rx_chunk_create(session, RX_STAGING_BYTES, true)) ||
      !(session->status = rx_chunk_create(session, sizeof(RxShaderStatus), true)))
    return false;
  memset(session->status->mapped, 0, sizeof(RxShaderStatus));
  session->statusBlock =
      (RxDeviceBlock){.buffer = session->status->buffer, .bytes = sizeof(RxShaderStatus)};
  return true;
}

RxSession *rx_session_begin(RxContext *context, RxDevice *device) {
  pthread_mutex_lock(&device->lock);
  RxSession *session = device->idleSessions;
  if (session)
    device->idleSessions = session->next;
  pthread_mutex_unlock(&device->lock);
  if (!session && !(session = calloc(1, sizeof(RxSession)))) {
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

void rx_session_end(RxSession *session) {
  RxDevice *device = session->device;
  rx_arena_reset(device, &session->arena);
  pthread_mutex_lock(&device->lock);
  session->next = device->idleSessions;
  device->idleSessions = session;
  pthread_mutex_unlock(&device->lock);
}

void rx_session_destroy(RxSession *session) {
  RxDevice *device = session->device;
  device->vk.DestroyCommandPool(device->handle, session->commandPool, NULL);
  device->vk.DestroyDescriptorPool(device->handle, session->descriptors, NULL);
  device->vk.DestroyFence(device->handle, session->fence, NULL);
  rx_chunk_destroy(device, session->staging);
  rx_chunk_destroy(device, session->status);
  rx_arena_destroy(device, &session->arena);
  free(session);
}

static void barrier(RxSession *session, VkPipelineStageFlags before, VkAccessFlags accesses) {
  VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes, accesses};
  session->device->vk.CmdPipelineBarrier(session->commands, stages, before, 0, 1, &memory, 0, NULL,
                                         0, NULL);
  ++session->stretch;
}

/// Readies the batch for a command on `blocks`, of which `written` has a bit for each.
static bool use(RxSession *session, RxDeviceBlock *const *blocks, uint32_t count,
                uint64_t written) {
  if (!session->isRecording) {
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    if (!rx_device_check(session, session->device->vk.BeginCommandBuffer(session->commands, &info),
                         "record commands"))
      return false;
    session->isRecording = true;
    barrier(session, stages, reads | writes);
  }
  for (uint32_t index = 0; index < count; ++index) {
    const RxDeviceBlock *block = blocks[index];
    if (!block->isConstant && (block->writtenIn == session->stretch ||
                               (written >> index & 1 && block->readIn == session->stretch))) {
      barrier(session, stages, reads | writes);
      ++session->counts.barriers;
    }
  }
  for (uint32_t index = 0; index < count; ++index)
    if (!blocks[index]->isConstant)
      *(written >> index & 1 ? &blocks[index]->writtenIn : &blocks[index]->readIn) =
          session->stretch;
  return true;
}

static void reportAssertion(RxSession *session, const RxShaderStatus *status) {
  const RxShader *shader = session->batch[status->dispatch - 1];
  const char *message = (const char *)(shader + 1) + shader->codeBytes;
  for (uint32_t skipped = 0; skipped < status->assertion; ++skipped)
    for (int pieces = *message++ + 1; pieces; --pieces)
      message += strlen(message) + 1;
  // In the program's order, this came before any failure on the host.
  session->context->call->failed = false;
  rx_fail(session->context, message + 1, *message, status->values);
}

bool rx_session_flush(RxSession *session) {
  if (!session->isRecording)
    return true;
  RxDevice *device = session->device;
  const RxVulkan *vk = &device->vk;
  barrier(session, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  VkResult result = vk->EndCommandBuffer(session->commands);
  if (!result) {
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &session->commands};
    pthread_mutex_lock(&device->lock);
    result = vk->QueueSubmit(device->queue, 1, &submit, session->fence);
    pthread_mutex_unlock(&device->lock);
  }
  if (!result)
    result = vk->WaitForFences(device->handle, 1, &session->fence, true, UINT64_MAX);
  vk->ResetFences(device->handle, 1, &session->fence);
  vk->ResetCommandPool(device->handle, session->commandPool, 0);
  vk->ResetDescriptorPool(device->handle, session->descriptors, 0);
  uint32_t dispatched = session->batchSize;
  session->isRecording = false;
  session->staging->used = session->batchSize = 0;
  ++session->counts.submissions;
  RxShaderStatus *status = session->status->mapped;
  if (status->dispatch && status->dispatch <= dispatched) {
    reportAssertion(session, status);
    status->dispatch = 0;
    return false;
  }
  return rx_device_check(session, result, "run commands");
}

/// Takes room in the staging buffer for as much of a transfer as fits.
static bool stage(RxSession *session, uint64_t bytes, VkBufferCopy *region, VkDeviceSize *offset) {
  region->size = bytes < RX_STAGING_BYTES ? bytes : RX_STAGING_BYTES;
  if (session->staging->used + region->size > RX_STAGING_BYTES && !rx_session_flush(session))
    return false;
  *offset = session->staging->used;
  session->staging->used += region->size;
  return true;
}

bool rx_session_upload(RxSession *session, RxDeviceBlock *block, const void *data, uint64_t bytes) {
  VkBufferCopy region;
  for (uint64_t done = 0; done < bytes; done += region.size) {
    if (!stage(session, bytes - done, &region, &region.srcOffset) || !use(session, &block, 1, 1))
      return false;
    memcpy((char *)session->staging->mapped + region.srcOffset, (const char *)data + done,
           region.size);
    region.dstOffset = block->offset + done;
    session->device->vk.CmdCopyBuffer(session->commands, session->staging->buffer, block->buffer, 1,
                                      &region);
  }
  return true;
}

bool rx_session_download(RxSession *session, RxDeviceBlock *block, void *data, uint64_t bytes) {
  VkBufferCopy region;
  for (uint64_t done = 0; done < bytes; done += region.size) {
    if (!stage(session, bytes - done, &region, &region.dstOffset) || !use(session, &block, 1, 0))
      return false;
    region.srcOffset = block->offset + done;
    session->device->vk.CmdCopyBuffer(session->commands, block->buffer, session->staging->buffer, 1,
                                      &region);
    if (!rx_session_flush(session))
      return false;
    memcpy((char *)data + done, (char *)session->staging->mapped + region.dstOffset, region.size);
  }
  return true;
}

bool rx_session_copy(RxSession *session, RxDeviceBlock *source, RxDeviceBlock *target) {
  const RxVulkan *vk = &session->device->vk;
  if (!use(session, (RxDeviceBlock *[]){target, source}, source ? 2 : 1, 1))
    return false;
  if (source)
    vk->CmdCopyBuffer(session->commands, source->buffer, target->buffer, 1,
                      &(VkBufferCopy){source->offset, target->offset, target->bytes});
  else
    vk->CmdFillBuffer(session->commands, target->buffer, target->offset, target->bytes, 0);
  return true;
}

int64_t rx_vulkan_dispatch(RxContext *context, const RxShader *shader, int64_t groups,
                           const int64_t *operands) {
  RxSession *session = context->call->session;
  const RxVulkan *vk = &session->device->vk;
  if (groups <= 0)
    return 0;
  const RxCached *pipeline = rx_device_pipeline(session, shader);
  if (!pipeline || (session->batchSize == RX_BATCH_DISPATCHES && !rx_session_flush(session)))
    return 1;
  RxDeviceBlock *blocks[RX_SHADER_BUFFERS];
  uint32_t count = shader->buffers;
  uint64_t written = shader->written;
  memcpy((void *)blocks, operands, count * sizeof(int64_t));
  if (shader->assertions) {
    written |= (uint64_t)1 << count;
    blocks[count++] = &session->statusBlock;
  }
  VkDescriptorSet set;
  VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                      .descriptorPool = session->descriptors,
                                      .descriptorSetCount = 1,
                                      .pSetLayouts = &pipeline->bindings};
  if (!use(session, blocks, count, written) ||
      !rx_device_check(session, vk->AllocateDescriptorSets(session->device->handle, &info, &set),
                       "bind arrays"))
    return 1;
  VkDescriptorBufferInfo ranges[RX_SHADER_BUFFERS];
  for (uint32_t index = 0; index < count; ++index)
    ranges[index] = (VkDescriptorBufferInfo){blocks[index]->buffer, blocks[index]->offset,
                                             blocks[index]->bytes};
  VkWriteDescriptorSet update = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                 .dstSet = set,
                                 .descriptorCount = count,
                                 .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                 .pBufferInfo = ranges};
  vk->UpdateDescriptorSets(session->device->handle, count ? 1 : 0, &update, 0, NULL);

  session->batch[session->batchSize++] = shader;
  struct {
    uint32_t dispatch, groups;
    int64_t arguments[RX_SHADER_ARGUMENTS];
  } constants = {session->batchSize, (uint32_t)groups, {0}};
  memcpy(constants.arguments, operands + shader->buffers, shader->arguments * sizeof(int64_t));
  vk->CmdBindPipeline(session->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->pipeline);
  vk->CmdBindDescriptorSets(session->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0,
                            1, &set, 0, NULL);
  vk->CmdPushConstants(session->commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       sizeof constants, &constants);
  // Every device allows 65,535 workgroups along each axis. The shader skips those in excess.
  int64_t rows = (groups + 65534) / 65535;
  vk->CmdDispatch(session->commands, (uint32_t)((groups + rows - 1) / rows), (uint32_t)rows, 1);
  ++session->counts.dispatches;
  // A profile is of the time that kernels take, not of the time to record them.
  return context->call->profile && !rx_session_flush(session);
}
