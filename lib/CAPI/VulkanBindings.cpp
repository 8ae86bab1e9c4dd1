#include "lib/CAPI/VulkanBindings.h"

extern "C" {
#include "lib/Runtime/Vulkan/Loader.h"
}

namespace rx::python {

void bindVulkan(py::module_ &module) {
  module.def("vulkan_devices", [] {
    auto vulkan = std::make_unique<RxVulkan>();
    if (const char *problem = rx_vulkan_load(vulkan.get()))
      throw UserError(problem);
    py::list devices;
    for (const RxVulkanAdapter &adapter : ArrayRef(vulkan->adapters, vulkan->count)) {
      const VkPhysicalDeviceLimits &limits = adapter.properties.limits;
      py::dict named;
      named["maxStorageBufferRange"] = limits.maxStorageBufferRange;
      named["maxPerStageDescriptorStorageBuffers"] = limits.maxPerStageDescriptorStorageBuffers;
      named["maxComputeSharedMemorySize"] = limits.maxComputeSharedMemorySize;
      named["maxComputeWorkGroupInvocations"] = limits.maxComputeWorkGroupInvocations;
      named["maxMemoryAllocationSize"] = adapter.mostAllocatedBytes;
      named["subgroupSize"] = adapter.subgroupSize;
      named["cooperativeMatrixSize"] = adapter.matrixSide;
      named["computeUnits"] = adapter.cores;
      bool isSoftware = adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
      devices.append(py::make_tuple(toText(adapter.properties.deviceName), toText(adapter.driver),
                                    adapter.features, named, adapter.lacks ? adapter.lacks : "",
                                    isSoftware));
    }
    rx_vulkan_unload(vulkan.get());
    return devices;
  });
}

} // namespace rx::python
