// The device of an instance, and its pipelines.
#include "Vulkan.h"

#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

/// Gives back all that the driver holds. Kept arrays go on with what the host has of them.
static void disconnect(RxDevice *device) {
  const RxVulkan *vk = &device->vk;
  for (RxSession *session; (session = device->idleSessions);) {
    device->idleSessions = session->next;
    rx_session_destroy(session);
  }
  for (int bucket = 0; bucket < RX_BUCKETS; ++bucket) {
    for (RxCached *entry; (entry = device->cache[bucket]); free(entry)) {
      device->cache[bucket] = entry->next;
      vk->DestroyPipeline(device->handle, entry->pipeline, NULL);
      vk->DestroyPipelineLayout(device->handle, entry->layout, NULL);
      vk->DestroyDescriptorSetLayout(device->handle, entry->bindings, NULL);
    }
  }
  rx_kept_lose(device);
  rx_arena_destroy(device, &device->constants);
  rx_arena_destroy(device, &device->residents);
  if (device->handle)
    vk->DestroyDevice(device->handle, NULL);
  rx_vulkan_unload(&device->vk);
  device->vk = (RxVulkan){0};
  device->handle = NULL;
  device->isLost = false;
}

static void destroyDevice(void *opaque) {
  RxDevice *device = opaque;
  // After `fork` the driver's threads are gone, and it could wait for them forever.
  if (device->process != getpid())
    return;
  disconnect(device);
  while (device->kept)
    rx_kept_drop(device, &device->kept);
  free(device);
}

void rx_vulkan_require(RxContext *context, const RxShader *needs) {
  context->call->instance->shaderNeeds = needs;
}

/// Device 0 stands for the first that can run all the model's shaders.
static const RxVulkanAdapter *choose(const RxDevice *device, const RxShader *needs) {
  char why[RX_VULKAN_REASON_BYTES];
  for (uint32_t index = 0; !device->index && needs && index < device->vk.count; ++index)
    if (rx_adapter_runs(&device->vk.adapters[index], needs, why))
      return &device->vk.adapters[index];
  return &device->vk.adapters[device->index];
}

bool rx_device_ready(RxContext *context, RxDevice *device) {
  int index = device->index;
  if (device->isLost && device->busySessions) {
    rx_report(context, "vulkan:%d was lost, and is opened again once its calls have ended", index);
    return false;
  }
  if (device->isLost)
    disconnect(device);
  if (device->handle)
    return true;
  const char *problem = rx_vulkan_load(&device->vk);
  VkResult result;
  if (problem) {
    rx_report(context, "cannot use vulkan:%d: %s", index, problem);
  } else if ((uint32_t)index >= device->vk.count) {
    rx_report(context, "there is no device vulkan:%d; this machine has %u", index,
              device->vk.count);
  } else if ((device->adapter = choose(device, context->call->instance->shaderNeeds))->lacks) {
    rx_report(context, "cannot use vulkan:%d: it lacks %s", index, device->adapter->lacks);
  } else if ((result = rx_adapter_open(&device->vk, device->adapter, &device->handle))) {
    device->handle = NULL;
    rx_report(context, "cannot open vulkan:%d: VkResult %d", index, result);
  } else {
    device->vk.GetDeviceQueue(device->handle, device->adapter->queueFamily, 0, &device->queue);
    return true;
  }
  disconnect(device);
  return false;
}

RxDevice *rx_device_of(RxContext *context, int64_t index) {
  RxInstance *instance = context->call->instance;
  pthread_mutex_lock(&opening);
  RxDevice *device = instance->device;
  if (!device && (device = instance->device = calloc(1, sizeof(RxDevice)))) {
    device->index = (int)index;
    device->process = getpid();
    device->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    instance->closeDevice = destroyDevice;
  }
  pthread_mutex_unlock(&opening);
  if (device && device->process == getpid())
    return device;
  rx_report(context, "%s",
            device ? "a model that has used Vulkan cannot run after fork" : "out of memory");
  return NULL;
}

bool rx_device_check(RxSession *session, VkResult result, const char *action) {
  int index = session->device->index;
  if (result == VK_ERROR_DEVICE_LOST)
    session->device->isLost = true;
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY)
    rx_report(session->context, "vulkan:%d cannot %s: there is not enough memory", index, action);
  else if (result == VK_ERROR_DEVICE_LOST)
    rx_report(session->context, "vulkan:%d cannot %s: the device was lost", index, action);
  else if (result)
    rx_report(session->context, "vulkan:%d cannot %s: VkResult %d", index, action, result);
  return !result;
}

RxCached *rx_device_cached(RxSession *session, const void *key, uint64_t bytes) {
  RxCached **bucket = &session->device->cache[(uintptr_t)key / 64 % (RX_BUCKETS - 3)];
  for (RxCached *entry = *bucket; entry; entry = entry->next)
    if (entry->key == key && entry->bytes == bytes)
      return entry;
  RxCached *entry = malloc(sizeof(RxCached));
  if (!entry) {
    rx_report(session->context, "out of memory");
    return NULL;
  }
  *entry = (RxCached){.next = *bucket, .key = key, .bytes = bytes};
  return *bucket = entry;
}

static VkResult createPipeline(RxDevice *device, const RxShader *shader, RxCached *entry) {
  const RxVulkan *vk = &device->vk;
  VkDescriptorSetLayoutBinding bindings[RX_SHADER_BUFFERS + 1];
  uint32_t count = shader->buffers + !!shader->assertions;
  for (uint32_t index = 0; index < count; ++index)
    bindings[index] = (VkDescriptorSetLayoutBinding){index, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
  VkDescriptorSetLayoutCreateInfo set = {.sType =
                                             VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                         .bindingCount = count,
                                         .pBindings = bindings};
  VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 8 + 8 * RX_SHADER_ARGUMENTS};
  VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .setLayoutCount = 1,
                                       .pSetLayouts = &entry->bindings,
                                       .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &range};
  VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = shader->codeBytes,
                                   .pCode = (const uint32_t *)(shader + 1)};
  VkShaderModule module;
  VkResult result;
  if ((!entry->bindings &&
       (result = vk->CreateDescriptorSetLayout(device->handle, &set, NULL, &entry->bindings))) ||
      (!entry->layout &&
       (result = vk->CreatePipelineLayout(device->handle, &layout, NULL, &entry->layout))) ||
      (result = vk->CreateShaderModule(device->handle, &code, NULL, &module)))
    return result;
  bool usesSubgroups = shader->features & (RX_VULKAN_SUBGROUPS | RX_VULKAN_MATRICES);
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .flags =
                    usesSubgroups ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = "main"},
      .layout = entry->layout};
  result = vk->CreateComputePipelines(device->handle, NULL, 1, &info, NULL, &entry->pipeline);
  vk->DestroyShaderModule(device->handle, module, NULL);
  return result;
}

const RxCached *rx_device_pipeline(RxSession *session, const RxShader *shader) {
  RxDevice *device = session->device;
  char why[RX_VULKAN_REASON_BYTES];
  if (!rx_adapter_runs(device->adapter, shader, why)) {
    rx_report(session->context, "vulkan:%d %s", device->index, why);
    return NULL;
  }
  pthread_mutex_lock(&device->lock);
  RxCached *entry = rx_device_cached(session, shader, 0);
  if (entry && !entry->pipeline &&
      !rx_device_check(session, createPipeline(device, shader, entry), "compile a shader"))
    entry = NULL;
  pthread_mutex_unlock(&device->lock);
  return entry;
}
