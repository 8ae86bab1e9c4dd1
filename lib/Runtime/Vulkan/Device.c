// The device of an instance, and its pipelines.
#include "Vulkan.h"

#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static void closeDevice(void *opaque) {
  RxDevice *device = opaque;
  const RxVulkan *vk = &device->vk;
  // After `fork` the driver's threads are gone, and it could wait for them forever.
  if (device->process != getpid())
    return;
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
  while (device->kept)
    rx_kept_drop(device, &device->kept);
  rx_arena_destroy(device, &device->constants);
  if (device->handle)
    vk->DestroyDevice(device->handle, NULL);
  rx_vulkan_unload(&device->vk);
  free(device);
}

static VkResult createDevice(RxDevice *device) {
  uint32_t features = device->adapter->features;
  bool bytes = features & RX_VULKAN_8_BIT, halves = features & RX_VULKAN_16_BIT;
  VkPhysicalDeviceVulkan12Features v12 = {.sType =
                                              VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                          .storageBuffer8BitAccess = bytes,
                                          .shaderInt8 = bytes};
  VkPhysicalDeviceVulkan11Features v11 = {.sType =
                                              VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                          .pNext = &v12,
                                          .storageBuffer16BitAccess = halves};
  // Dispatches that follow a failed assertion in its batch still run, on whatever it left.
  VkPhysicalDeviceFeatures core = {.robustBufferAccess = true,
                                   .shaderInt64 = true,
                                   .shaderInt16 = halves,
                                   .shaderFloat64 = (features & RX_VULKAN_FLOAT64) != 0};
  float priority = 1;
  VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = device->adapter->queueFamily,
                                   .queueCount = 1,
                                   .pQueuePriorities = &priority};
  VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             .pNext = &v11,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .pEnabledFeatures = &core};
  return device->vk.CreateDevice(device->adapter->handle, &info, NULL, &device->handle);
}

static RxDevice *openDevice(RxContext *context, int index) {
  RxDevice *device = calloc(1, sizeof(RxDevice));
  if (!device) {
    rx_report(context, "out of memory");
    return NULL;
  }
  device->index = index;
  device->process = getpid();
  device->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  const char *problem = rx_vulkan_load(&device->vk);
  VkResult result;
  if (problem) {
    rx_report(context, "cannot use vulkan:%d: %s", index, problem);
  } else if ((uint32_t)index >= device->vk.count) {
    rx_report(context, "there is no device vulkan:%d; this machine has %u", index,
              device->vk.count);
  } else if ((device->adapter = &device->vk.adapters[index])->lacks) {
    rx_report(context, "cannot use vulkan:%d: it lacks %s", index, device->adapter->lacks);
  } else if ((result = createDevice(device))) {
    device->handle = NULL;
    rx_report(context, "cannot open vulkan:%d: VkResult %d", index, result);
  } else {
    device->vk.GetDeviceQueue(device->handle, device->adapter->queueFamily, 0, &device->queue);
    return device;
  }
  closeDevice(device);
  return NULL;
}

RxDevice *rx_device_of(RxContext *context, int64_t index) {
  RxInstance *instance = context->call->instance;
  pthread_mutex_lock(&opening);
  if (!instance->device && (instance->device = openDevice(context, (int)index)))
    instance->closeDevice = closeDevice;
  RxDevice *device = instance->device;
  pthread_mutex_unlock(&opening);
  if (!device || device->process == getpid())
    return device;
  rx_report(context, "a model that has used Vulkan cannot run after fork");
  return NULL;
}

bool rx_device_check(RxSession *session, VkResult result, const char *action) {
  int index = session->device->index;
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

static const char *findLack(const RxVulkanAdapter *adapter, const RxShader *shader) {
  const VkPhysicalDeviceLimits *limits = &adapter->properties.limits;
  uint32_t missing = shader->features & ~adapter->features;
  if (missing)
    return missing & RX_VULKAN_FLOAT64  ? "float64"
           : missing & RX_VULKAN_16_BIT ? "16-bit types"
                                        : "8-bit types";
  return shader->buffers + !!shader->assertions > limits->maxPerStageDescriptorStorageBuffers
             ? "enough storage buffers"
             : NULL;
}

static bool isWithin(RxSession *session, const char *name, uint32_t limit, uint32_t needed) {
  if (needed > limit)
    rx_report(session->context, "vulkan:%d has a %s of %u, but a kernel's schedule needs %u",
              session->device->index, name, limit, needed);
  return needed <= limit;
}

static bool fitsWorkgroup(RxSession *session, const RxShader *shader) {
  const VkPhysicalDeviceLimits *limits = &session->device->adapter->properties.limits;
  return isWithin(session, "maxComputeSharedMemorySize", limits->maxComputeSharedMemorySize,
                  shader->sharedBytes) &&
         isWithin(session, "maxComputeWorkGroupInvocations", limits->maxComputeWorkGroupInvocations,
                  shader->invocations) &&
         isWithin(session, "maxComputeWorkGroupSize[0]", limits->maxComputeWorkGroupSize[0],
                  shader->invocations);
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
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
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
  const char *lack = findLack(device->adapter, shader);
  if (lack) {
    rx_report(session->context, "vulkan:%d lacks %s for this model; compile it on this machine",
              device->index, lack);
    return NULL;
  }
  if (!fitsWorkgroup(session, shader))
    return NULL;
  pthread_mutex_lock(&device->lock);
  RxCached *entry = rx_device_cached(session, shader, 0);
  if (entry && !entry->pipeline &&
      !rx_device_check(session, createPipeline(device, shader, entry), "compile a shader"))
    entry = NULL;
  pthread_mutex_unlock(&device->lock);
  return entry;
}
