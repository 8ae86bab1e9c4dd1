// Running a batch of commands. Recording them costs more than most kernels take, and calls of
// equal sizes make equal batches, so the command buffers of the latest batches are kept.
#include "Vulkan.h"

#include <stdlib.h>
#include <string.h>

/// Waking from a driver's wait takes tens of microseconds, which matters to so short a batch.
static const int64_t spinNanoseconds = 5000000;

static size_t sizeOf(uint32_t ranges) {
  return sizeof(RxCommand) + ranges * sizeof(VkDescriptorBufferInfo);
}

RxCommand *rx_batch_append(RxBatch *batch, uint32_t ranges) {
  size_t size = batch->size + sizeOf(ranges);
  if (size > batch->capacity) {
    char *bytes = realloc(batch->bytes, 2 * size);
    if (!bytes)
      return NULL;
    batch->bytes = bytes;
    batch->capacity = 2 * size;
  }
  RxCommand *command = memset(batch->bytes + batch->size, 0, sizeOf(ranges));
  command->rangeCount = ranges;
  batch->size = size;
  batch->ranges += ranges;
  ++batch->commands;
  return command;
}

static void barrier(const RxVulkan *vk, VkCommandBuffer commands, bool toHost) {
  VkPipelineStageFlags stages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes,
                            toHost
                                ? VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT
                                : writes | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT};
  vk->CmdPipelineBarrier(commands, stages, toHost ? VK_PIPELINE_STAGE_HOST_BIT : stages, 0, 1,
                         &memory, 0, NULL, 0, NULL);
}

static VkResult recordDispatch(RxDevice *device, RxRecording *recording, const RxCommand *command) {
  const RxVulkan *vk = &device->vk;
  const RxCached *pipeline = command->pipeline;
  VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                      .descriptorPool = recording->descriptors,
                                      .descriptorSetCount = 1,
                                      .pSetLayouts = &pipeline->bindings};
  VkWriteDescriptorSet update = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                 .descriptorCount = command->rangeCount,
                                 .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                 .pBufferInfo = command->ranges};
  VkResult result = vk->AllocateDescriptorSets(device->handle, &info, &update.dstSet);
  if (result)
    return result;
  vk->UpdateDescriptorSets(device->handle, command->rangeCount ? 1 : 0, &update, 0, NULL);
  VkCommandBuffer commands = recording->commands;
  vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->pipeline);
  vk->CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1,
                            &update.dstSet, 0, NULL);
  vk->CmdPushConstants(commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       sizeof command->constants, &command->constants);
  // Every device allows 65,535 workgroups along each axis. The shader skips those in excess.
  uint32_t groups = command->constants.groups, rows = (groups + 65534) / 65535;
  vk->CmdDispatch(commands, (groups + rows - 1) / rows, rows, 1);
  return VK_SUCCESS;
}

static VkResult begin(RxDevice *device, RxRecording *recording) {
  const RxVulkan *vk = &device->vk;
  VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .queueFamilyIndex = device->adapter->queueFamily};
  VkResult result = recording->pool
                        ? vk->ResetCommandPool(device->handle, recording->pool, 0)
                        : vk->CreateCommandPool(device->handle, &pool, NULL, &recording->pool);
  VkCommandBufferAllocateInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandPool = recording->pool,
                                          .commandBufferCount = 1};
  if (!result && !recording->commands)
    result = vk->AllocateCommandBuffers(device->handle, &commands, &recording->commands);

  VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 2 * recording->batch.ranges + 1};
  VkDescriptorPoolCreateInfo sets = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                     .maxSets = RX_BATCH_COMMANDS,
                                     .poolSizeCount = 1,
                                     .pPoolSizes = &size};
  if (!result && recording->descriptorCount > recording->batch.ranges) {
    result = vk->ResetDescriptorPool(device->handle, recording->descriptors, 0);
  } else if (!result) {
    vk->DestroyDescriptorPool(device->handle, recording->descriptors, NULL);
    result = vk->CreateDescriptorPool(device->handle, &sets, NULL, &recording->descriptors);
    recording->descriptors = result ? NULL : recording->descriptors;
    recording->descriptorCount = result ? 0 : size.descriptorCount;
  }
  VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  return result ? result : vk->BeginCommandBuffer(recording->commands, &info);
}

static VkResult record(RxSession *session, RxRecording *recording) {
  RxDevice *device = session->device;
  const RxVulkan *vk = &device->vk;
  VkResult result = begin(device, recording);
  if (result)
    return result;
  VkCommandBuffer commands = recording->commands;
  barrier(vk, commands, false);
  if (recording->isTimed) {
    vk->CmdResetQueryPool(commands, session->timestamps, 0, 2);
    vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, session->timestamps, 0);
  }
  for (size_t at = 0; at < recording->batch.size && !result;) {
    const RxCommand *command = (const RxCommand *)(recording->batch.bytes + at);
    const VkDescriptorBufferInfo *target = command->ranges, *source = target + 1;
    at += sizeOf(command->rangeCount);
    if (command->needsBarrier)
      barrier(vk, commands, false);
    if (command->kind == RX_DISPATCH)
      result = recordDispatch(device, recording, command);
    else if (command->kind == RX_COPY)
      vk->CmdCopyBuffer(commands, source->buffer, target->buffer, 1,
                        &(VkBufferCopy){source->offset, target->offset, target->range});
    else
      vk->CmdFillBuffer(commands, target->buffer, target->offset, target->range, 0);
  }
  if (recording->isTimed)
    vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, session->timestamps, 1);
  barrier(vk, commands, true);
  return result ? result : vk->EndCommandBuffer(commands);
}

/// The recording of the session's batch, made in place of the one that was used longest ago.
static VkResult findRecording(RxSession *session, bool isTimed, RxRecording **found) {
  const RxBatch *batch = &session->batch;
  uint64_t epoch = session->device->epoch;
  RxRecording *oldest = session->recordings;
  for (RxRecording *each = oldest; each < session->recordings + RX_RECORDINGS; ++each) {
    if (each->epoch == epoch && each->isTimed == isTimed && each->batch.size == batch->size &&
        !memcmp(each->batch.bytes, batch->bytes, batch->size)) {
      *found = each;
      return VK_SUCCESS;
    }
    oldest = each->lastUse < oldest->lastUse ? each : oldest;
  }
  RxBatch spare = oldest->batch;
  oldest->batch = *batch;
  session->batch = spare;
  oldest->epoch = epoch;
  oldest->isTimed = isTimed;
  VkResult result = record(session, *found = oldest);
  if (result)
    oldest->batch.size = 0;
  return result;
}

static VkResult await(RxSession *session) {
  const RxDevice *device = session->device;
  // A software driver needs the core for itself.
  bool spins = device->adapter->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
  VkResult result = VK_NOT_READY;
  for (int64_t end = rx_nanoseconds() + spinNanoseconds;
       spins && result == VK_NOT_READY && rx_nanoseconds() < end;)
    result = device->vk.GetFenceStatus(device->handle, session->fence);
  if (result == VK_NOT_READY)
    result = device->vk.WaitForFences(device->handle, 1, &session->fence, true, UINT64_MAX);
  return result ? result : device->vk.ResetFences(device->handle, 1, &session->fence);
}

static VkResult readClock(RxSession *session) {
  const RxDevice *device = session->device;
  uint64_t ticks[2] = {0};
  VkResult result = device->vk.GetQueryPoolResults(
      device->handle, session->timestamps, 0, 2, sizeof ticks, ticks, sizeof *ticks,
      VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
  uint64_t passed = (ticks[1] - ticks[0]) & UINT64_MAX >> (64 - device->adapter->timestampBits);
  session->context->call->deviceNanoseconds +=
      (int64_t)((double)passed * device->adapter->properties.limits.timestampPeriod);
  return result;
}

VkResult rx_batch_run(RxSession *session, bool isTimed) {
  RxDevice *device = session->device;
  RxRecording *recording;
  isTimed &= device->adapter->timestampBits != 0;
  VkResult result = findRecording(session, isTimed, &recording);
  recording->lastUse = ++session->submissions;
  session->batch.size = session->batch.commands = session->batch.ranges = 0;
  if (!result) {
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &recording->commands};
    pthread_mutex_lock(&device->lock);
    result = device->vk.QueueSubmit(device->queue, 1, &submit, session->fence);
    pthread_mutex_unlock(&device->lock);
  }
  if (!result)
    result = await(session);
  return !result && isTimed ? readClock(session) : result;
}

void rx_recording_destroy(RxDevice *device, RxRecording *recording) {
  device->vk.DestroyCommandPool(device->handle, recording->pool, NULL);
  device->vk.DestroyDescriptorPool(device->handle, recording->descriptors, NULL);
  free(recording->batch.bytes);
}
