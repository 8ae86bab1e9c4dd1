#include "Loader.h"

#include <dlfcn.h>
#include <stdlib.h>

static int rankOf(const RxVulkanAdapter *adapter) {
  if (adapter->lacks)
    return 3;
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
  vk->find = find;
#define RX_FIND(name) vk->name = (PFN_vk##name)find(vk->instance, "vk" #name);
  RX_VULKAN_FUNCTIONS(RX_FIND)
#undef RX_FIND
  VkPhysicalDevice handles[RX_VULKAN_DEVICES];
  vk->count = RX_VULKAN_DEVICES;
  if (vk->EnumeratePhysicalDevices(vk->instance, &vk->count, handles) < 0)
    vk->count = 0;
  for (uint32_t index = 0; index < vk->count; ++index) {
    RxVulkanAdapter adapter = {.handle = handles[index]};
    rx_adapter_describe(vk, &adapter);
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
