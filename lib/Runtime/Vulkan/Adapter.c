// What a physical device can do, and whether that is enough for a shader.
#include "Loader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// VK_KHR_cooperative_matrix is newer than the oldest headers that we build with.
static const char matrixExtension[] = "VK_KHR_cooperative_matrix";
enum { MATRIX_FEATURES = 1000506000, MATRIX_PROPERTIES = 1000506001 };
enum { COMPONENT_FLOAT16 = 0, COMPONENT_FLOAT32 = 1, SCOPE_SUBGROUP = 3 };
typedef struct {
  uint32_t sType;
  void *pNext;
  VkBool32 cooperativeMatrix, cooperativeMatrixRobustBufferAccess;
} MatrixFeatures;
typedef struct {
  uint32_t sType;
  void *pNext;
  uint32_t m, n, k, aType, bType, cType, resultType, saturates, scope;
} MatrixProperties;
typedef VkResult (*ListMatrices)(VkPhysicalDevice, uint32_t *, MatrixProperties *);

#define STRUCTURE(name) .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

static void append(void *chain, void *structure) {
  VkBaseOutStructure *last = chain;
  while (last->pNext)
    last = last->pNext;
  last->pNext = structure;
}

typedef struct {
  VkExtensionProperties *list;
  uint32_t count;
} Extensions;

static Extensions listExtensions(const RxVulkan *vk, VkPhysicalDevice handle) {
  Extensions all = {0};
  vk->EnumerateDeviceExtensionProperties(handle, NULL, &all.count, NULL);
  all.list = calloc(all.count + 1, sizeof *all.list);
  if (!all.list || vk->EnumerateDeviceExtensionProperties(handle, NULL, &all.count, all.list) < 0)
    all.count = 0;
  return all;
}

static bool has(Extensions all, const char *name) {
  for (uint32_t index = 0; index < all.count; ++index)
    if (!strcmp(all.list[index].extensionName, name))
      return true;
  return false;
}

static uint32_t findMatrixSide(const RxVulkan *vk, VkPhysicalDevice handle) {
  ListMatrices list =
      (ListMatrices)vk->find(vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  MatrixProperties shapes[128];
  uint32_t count = 128, side = 0;
  for (uint32_t index = 0; index < count; ++index)
    shapes[index] = (MatrixProperties){.sType = MATRIX_PROPERTIES};
  if (!list || list(handle, &count, shapes) < 0)
    return 0;
  for (const MatrixProperties *each = shapes; each < shapes + count; ++each)
    if (each->m == each->n && each->n == each->k && (each->m == 16 || (each->m == 8 && !side)) &&
        each->aType == COMPONENT_FLOAT16 && each->bType == COMPONENT_FLOAT16 &&
        each->cType == COMPONENT_FLOAT32 && each->resultType == COMPONENT_FLOAT32 &&
        each->scope == SCOPE_SUBGROUP)
      side = each->m;
  return side;
}

static bool findQueue(const RxVulkan *vk, RxVulkanAdapter *adapter) {
  VkQueueFamilyProperties families[32];
  uint32_t count = 32;
  vk->GetPhysicalDeviceQueueFamilyProperties(adapter->handle, &count, families);
  for (; adapter->queueFamily < count; ++adapter->queueFamily) {
    adapter->timestampBits = families[adapter->queueFamily].timestampValidBits;
    if (families[adapter->queueFamily].queueFlags & VK_QUEUE_COMPUTE_BIT)
      return true;
  }
  return false;
}

void rx_adapter_describe(const RxVulkan *vk, RxVulkanAdapter *adapter) {
  vk->GetPhysicalDeviceProperties(adapter->handle, &adapter->properties);
  vk->GetPhysicalDeviceMemoryProperties(adapter->handle, &adapter->memory);
  if (adapter->properties.apiVersion < VK_API_VERSION_1_2) {
    adapter->lacks = "Vulkan 1.2";
    return;
  }
  VkPhysicalDeviceVulkan12Properties p12 = {STRUCTURE(VULKAN_1_2_PROPERTIES)};
  VkPhysicalDeviceVulkan11Properties p11 = {STRUCTURE(VULKAN_1_1_PROPERTIES), .pNext = &p12};
  VkPhysicalDeviceProperties2 properties = {STRUCTURE(PROPERTIES_2), .pNext = &p11};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
      STRUCTURE(SHADER_SM_BUILTINS_PROPERTIES_NV)};
  VkPhysicalDeviceShaderCoreProperties2AMD amd = {STRUCTURE(SHADER_CORE_PROPERTIES_2_AMD)};
  VkPhysicalDeviceVulkan12Features v12 = {STRUCTURE(VULKAN_1_2_FEATURES)};
  VkPhysicalDeviceVulkan11Features v11 = {STRUCTURE(VULKAN_1_1_FEATURES), .pNext = &v12};
  VkPhysicalDeviceFeatures2 all = {STRUCTURE(FEATURES_2), .pNext = &v11};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes = {STRUCTURE(SUBGROUP_SIZE_CONTROL_FEATURES)};
  MatrixFeatures matrices = {.sType = MATRIX_FEATURES};

  Extensions extensions = listExtensions(vk, adapter->handle);
  if (has(extensions, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
    append(&properties, &nvidia);
  if (has(extensions, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME))
    append(&properties, &amd);
  if (has(extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
    append(&all, &sizes);
  if (has(extensions, matrixExtension))
    append(&all, &matrices);
  free(extensions.list);
  vk->GetPhysicalDeviceProperties2(adapter->handle, &properties);
  vk->GetPhysicalDeviceFeatures2(adapter->handle, &all);

  snprintf(adapter->driver, sizeof adapter->driver, "%s %s", p12.driverName, p12.driverInfo);
  adapter->subgroupSize = p11.subgroupSize;
  adapter->mostAllocatedBytes = p11.maxMemoryAllocationSize;
  adapter->cores = nvidia.shaderSMCount + amd.activeComputeUnitCount;
  if (v12.storageBuffer8BitAccess && v12.shaderInt8)
    adapter->features |= RX_VULKAN_8_BIT;
  if (v11.storageBuffer16BitAccess && all.features.shaderInt16)
    adapter->features |= RX_VULKAN_16_BIT;
  if (all.features.shaderFloat64 && p12.shaderSignedZeroInfNanPreserveFloat64)
    adapter->features |= RX_VULKAN_FLOAT64;
  if (v12.shaderFloat16 && p12.shaderRoundingModeRTEFloat16 && p12.shaderDenormPreserveFloat16 &&
      p12.shaderSignedZeroInfNanPreserveFloat16)
    adapter->features |= RX_VULKAN_FLOAT16;
  if (sizes.computeFullSubgroups &&
      p11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT)
    adapter->features |= RX_VULKAN_SUBGROUPS;
  if (sizes.computeFullSubgroups && matrices.cooperativeMatrix && v12.vulkanMemoryModel &&
      v12.vulkanMemoryModelDeviceScope && v12.shaderFloat16 &&
      (adapter->matrixSide = findMatrixSide(vk, adapter->handle)))
    adapter->features |= RX_VULKAN_MATRICES;

  if (!findQueue(vk, adapter))
    adapter->lacks = "a compute queue";
  else if (!all.features.shaderInt64)
    adapter->lacks = "64-bit integers";
  else if (!p12.shaderSignedZeroInfNanPreserveFloat32)
    adapter->lacks = "infinities and NaNs in float32";
}

VkResult rx_adapter_open(const RxVulkan *vk, const RxVulkanAdapter *adapter, VkDevice *device) {
  uint32_t features = adapter->features;
  bool bytes = features & RX_VULKAN_8_BIT, halves = features & RX_VULKAN_16_BIT;
  bool hasMatrices = features & RX_VULKAN_MATRICES;
  VkPhysicalDeviceVulkan12Features v12 = {STRUCTURE(VULKAN_1_2_FEATURES),
                                          .storageBuffer8BitAccess = bytes,
                                          .shaderInt8 = bytes,
                                          .shaderFloat16 =
                                              hasMatrices || features & RX_VULKAN_FLOAT16,
                                          .vulkanMemoryModel = hasMatrices,
                                          .vulkanMemoryModelDeviceScope = hasMatrices};
  VkPhysicalDeviceVulkan11Features v11 = {STRUCTURE(VULKAN_1_1_FEATURES), .pNext = &v12,
                                          .storageBuffer16BitAccess = halves};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes = {STRUCTURE(SUBGROUP_SIZE_CONTROL_FEATURES),
                                                       .computeFullSubgroups = true};
  MatrixFeatures matrices = {.sType = MATRIX_FEATURES, .cooperativeMatrix = true};
  const char *extensions[] = {VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, matrixExtension};
  uint32_t extensionCount = hasMatrices ? 2 : (features & RX_VULKAN_SUBGROUPS) != 0;
  if (extensionCount)
    append(&v11, &sizes);
  if (hasMatrices)
    append(&v11, &matrices);
  // Dispatches that follow a failed assertion in its batch still run, on whatever it left.
  VkPhysicalDeviceFeatures core = {.robustBufferAccess = true,
                                   .shaderInt64 = true,
                                   .shaderInt16 = halves,
                                   .shaderFloat64 = (features & RX_VULKAN_FLOAT64) != 0};
  float priority = 1;
  VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = adapter->queueFamily,
                                   .queueCount = 1,
                                   .pQueuePriorities = &priority};
  VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             .pNext = &v11,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .enabledExtensionCount = extensionCount,
                             .ppEnabledExtensionNames = extensions,
                             .pEnabledFeatures = &core};
  return vk->CreateDevice(adapter->handle, &info, NULL, device);
}

static const char *findLack(const RxVulkanAdapter *adapter, const RxShader *shader) {
  static const char *const names[] = {"8-bit types", "16-bit types", "float64",
                                      "float16",     "subgroups",    "cooperative matrices"};
  uint32_t missing = shader->features & RX_VULKAN_FEATURES & ~adapter->features;
  if (adapter->lacks || missing)
    return adapter->lacks ? adapter->lacks : names[__builtin_ctz(missing)];
  if (shader->features & RX_VULKAN_MATRICES &&
      (shader->features & ~RX_VULKAN_FEATURES) !=
          rx_matrix_bits(adapter->matrixSide, adapter->subgroupSize))
    return "cooperative matrices and subgroups of the right size";
  if (shader->features & RX_VULKAN_SUBGROUPS && shader->invocations % adapter->subgroupSize)
    return "small enough subgroups";
  return shader->buffers + !!shader->assertions >
                 adapter->properties.limits.maxPerStageDescriptorStorageBuffers
             ? "enough storage buffers"
             : NULL;
}

static bool isWithin(char *why, const char *name, uint32_t limit, uint32_t needed) {
  if (needed > limit)
    snprintf(why, RX_VULKAN_REASON_BYTES, "has a %s of %u, but a kernel's schedule needs %u", name,
             limit, needed);
  return needed <= limit;
}

bool rx_adapter_runs(const RxVulkanAdapter *adapter, const RxShader *shader,
                     char why[RX_VULKAN_REASON_BYTES]) {
  const char *lack = findLack(adapter, shader);
  if (lack)
    snprintf(why, RX_VULKAN_REASON_BYTES, "lacks %s for this model; compile it for this device",
             lack);
  const VkPhysicalDeviceLimits *limits = &adapter->properties.limits;
  return !lack &&
         isWithin(why, "maxComputeSharedMemorySize", limits->maxComputeSharedMemorySize,
                  shader->sharedBytes) &&
         isWithin(why, "maxComputeWorkGroupInvocations", limits->maxComputeWorkGroupInvocations,
                  shader->invocations) &&
         isWithin(why, "maxComputeWorkGroupSize[0]", limits->maxComputeWorkGroupSize[0],
                  shader->invocations);
}
