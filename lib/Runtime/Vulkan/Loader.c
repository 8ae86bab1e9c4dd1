#include "Loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void describe(const RxVulkan *vk, RxVulkanAdapter *adapter) {
  vk->GetPhysicalDeviceProperties(adapter->handle, &adapter->properties);
  vk->GetPhysicalDeviceMemoryProperties(adapter->handle, &adapter->memory);
  if (adapter->properties.apiVersion < VK_API_VERSION_1_2) {
    adapter->lacks = "Vulkan 1.2";
    return;
  }
  VkPhysicalDeviceVulkan12Properties properties12 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceProperties2 properties = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                            .pNext = &properties12};
  vk->GetPhysicalDeviceProperties2(adapter->handle, &properties);
  snprintf(adapter->driver, sizeof adapter->driver, "%s %s", properties12.driverName,
           properties12.driverInfo);

  VkPhysicalDeviceVulkan12Features v12 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features v11 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &v12};
  VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                   .pNext = &v11};
  vk->GetPhysicalDeviceFeatures2(adapter->handle, &all);
  if (v12.storageBuffer8BitAccess && v12.shaderInt8)
    adapter->features |= RX_VULKAN_8_BIT;
  if (v11.storageBuffer16BitAccess && all.features.shaderInt16)
    adapter->features |= RX_VULKAN_16_BIT;
  if (all.features.shaderFloat64 && properties12.shaderSignedZeroInfNanPreserveFloat64)
    adapter->features |= RX_VULKAN_FLOAT64;

  VkQueueFamilyProperties families[32];
  uint32_t count = 32;
  vk->GetPhysicalDeviceQueueFamilyProperties(adapter->handle, &count, families);
  while (adapter->queueFamily < count &&
         !(families[adapter->queueFamily].queueFlags & VK_QUEUE_COMPUTE_BIT))
    ++adapter->queueFamily;
  if (adapter->queueFamily == count)
    adapter->lacks = "a compute queue";
  else if (!all.features.shaderInt64)
    adapter->lacks = "64-bit integers";
  else if (!properties12.shaderSignedZeroInfNanPreserveFloat32)
    adapter->lacks = "infinities and NaNs in float32";
}

static int rankOf(const RxVulkanAdapter *adapter) {
  VkPhysicalDeviceType type = adapter->properties.deviceType;
  return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0
         : type == VK_PHYSICAL_DEVICE_TYPE_CPU        ? 2
                                                      : 1;
}

const char *rx_vulkan_load(RxVulkan *vk) {
  const char *path = getenv("RELAX_VULKAN_LOADER");
  // Never closed: drivers leave threads and exit handlers behind.
  void *loader = dlopen(path && *path ? path : "libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  PFN_vkGetInstanceProcAddr find =
      loader ? (PFN_vkGetInstanceProcAddr)dlsym(loader, "vkGetInstanceProcAddr") : NULL;
  if (!find)
    return "the Vulkan loader (libvulkan.so.1, or RELAX_VULKAN_LOADER) cannot be opened";
  VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .pEngineName = "relax-mlir",
                                   .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};
  if (((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&info, NULL, &vk->instance)) {
    vk->instance = NULL;
    return "no Vulkan driver is installed, or none could start";
  }
#define RX_FIND(name) vk->name = (PFN_vk##name)find(vk->instance, "vk" #name);
  RX_VULKAN_FUNCTIONS(RX_FIND)
#undef RX_FIND
  VkPhysicalDevice handles[RX_VULKAN_DEVICES];
  vk->count = RX_VULKAN_DEVICES;
  if (vk->EnumeratePhysicalDevices(vk->instance, &vk->count, handles) < 0)
    vk->count = 0;
  for (uint32_t index = 0; index < vk->count; ++index) {
    RxVulkanAdapter adapter = {.handle = handles[index]};
    describe(vk, &adapter);
    uint32_t place = index;
    for (; place && rankOf(&vk->adapters[place - 1]) > rankOf(&adapter); --place)
      vk->adapters[place] = vk->adapters[place - 1];
    vk->adapters[place] = adapter;
  }
  return NULL;
}

void rx_vulkan_unload(RxVulkan *vk) {
  if (vk->instance)
    vk->DestroyInstance(vk->instance, NULL);
}
