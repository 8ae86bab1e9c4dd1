// Finding Vulkan, and what its devices can do. The loader is opened on first use.
#pragma once

#include "Shader.h"

#define VK_NO_PROTOTYPES
#include <stdbool.h>
#include <vulkan/vulkan_core.h>

// clang-format off
#define RX_VULKAN_FUNCTIONS(X) \
  X(DestroyInstance) X(EnumeratePhysicalDevices) X(GetPhysicalDeviceProperties) \
  X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) \
  X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceQueueFamilyProperties) X(CreateDevice) \
  X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit) X(CreateBuffer) X(DestroyBuffer) \
  X(GetBufferMemoryRequirements) X(AllocateMemory) X(FreeMemory) X(BindBufferMemory) X(MapMemory) \
  X(CreateShaderModule) X(DestroyShaderModule) X(CreateDescriptorSetLayout) \
  X(DestroyDescriptorSetLayout) X(CreatePipelineLayout) X(DestroyPipelineLayout) \
  X(CreateComputePipelines) X(DestroyPipeline) X(CreateDescriptorPool) X(DestroyDescriptorPool) \
  X(ResetDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets) X(CreateCommandPool) \
  X(DestroyCommandPool) X(ResetCommandPool) X(AllocateCommandBuffers) X(BeginCommandBuffer) \
  X(EndCommandBuffer) X(CreateFence) X(DestroyFence) X(ResetFences) X(WaitForFences) \
  X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants) X(CmdDispatch) \
  X(CmdPipelineBarrier) X(CmdCopyBuffer) X(CmdFillBuffer) X(GetFenceStatus) X(CreateQueryPool) \
  X(DestroyQueryPool) X(CmdResetQueryPool) X(CmdWriteTimestamp) X(GetQueryPoolResults) \
  X(EnumerateDeviceExtensionProperties)
// clang-format on

enum { RX_VULKAN_DEVICES = 16, RX_VULKAN_REASON_BYTES = 160 };

typedef struct RxVulkanAdapter {
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceMemoryProperties memory;
  char driver[VK_MAX_DRIVER_NAME_SIZE + VK_MAX_DRIVER_INFO_SIZE + 1];
  uint32_t queueFamily, timestampBits, features, subgroupSize;
  /// Zero if it has no matrices, or does not tell its number of cores.
  uint32_t matrixSide, cores;
  uint64_t mostAllocatedBytes;
  /// What keeps it from running any shader; null if nothing does.
  const char *lacks;
} RxVulkanAdapter;

typedef struct RxVulkan {
  VkInstance instance;
  PFN_vkGetInstanceProcAddr find;
#define RX_DECLARE(name) PFN_vk##name name;
  RX_VULKAN_FUNCTIONS(RX_DECLARE)
#undef RX_DECLARE
  uint32_t count;
  /// Discrete GPUs first, then others, then software, and last all that cannot be used.
  RxVulkanAdapter adapters[RX_VULKAN_DEVICES];
} RxVulkan;

/// Fills in a zeroed `vulkan`. Returns null, or why there is no Vulkan.
const char *rx_vulkan_load(RxVulkan *vulkan);
void rx_vulkan_unload(RxVulkan *vulkan);

// Adapter.c

void rx_adapter_describe(const RxVulkan *vulkan, RxVulkanAdapter *adapter);
/// Makes a logical device with all the adapter's features, and one queue.
VkResult rx_adapter_open(const RxVulkan *vulkan, const RxVulkanAdapter *adapter, VkDevice *device);
/// Whether it can run the shader. If not, `why` goes on from the device's name.
bool rx_adapter_runs(const RxVulkanAdapter *adapter, const RxShader *shader,
                     char why[RX_VULKAN_REASON_BYTES]);
