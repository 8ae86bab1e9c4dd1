// A Vulkan loader that makes the real one behave as GPUs do and lavapipe does not. A test sets the
// variables below through ctypes.
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

/// Divide by multiplying with a reciprocal.
int64_t divides_roughly;
/// If not zero, the bytes that may be allocated in all, and at once.
int64_t memory_bytes, largest_allocation;
/// The next submission loses the device.
int64_t loses_device;
/// List a discrete card first, which lacks 64-bit integers if this is 1, and 8-bit types if it
/// is 2.
int64_t poor_card;
/// What has happened.
int64_t allocated_bytes, recordings, opened_poor_card;

static void *loader;
static VkPhysicalDevice real;
static int lost;
static struct {
  VkDeviceMemory memory;
  int64_t bytes;
} allocations[1024];

#define REAL(name) ((PFN_vk##name)dlsym(loader, "vk" #name))
#define POOR ((VkPhysicalDevice)(void *)&poor_card)

static VkResult EnumeratePhysicalDevices(VkInstance own, uint32_t *count, VkPhysicalDevice *list) {
  *count = 1;
  REAL(EnumeratePhysicalDevices)(own, count, &real);
  list[0] = real, list[1] = POOR;
  *count += poor_card != 0;
  return VK_SUCCESS;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *out) {
  REAL(GetPhysicalDeviceProperties)(real, out);
  if (device == POOR) {
    out->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    strcpy(out->deviceName, "poor card");
  }
}

static void *findInChain(void *chain, VkStructureType type) {
  VkBaseOutStructure *each = chain;
  while (each->sType != type)
    each = each->pNext;
  return each;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                         VkPhysicalDeviceProperties2 *out) {
  REAL(GetPhysicalDeviceProperties2)(real, out);
  VkPhysicalDeviceVulkan11Properties *v11 =
      findInChain(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  if (largest_allocation)
    v11->maxMemoryAllocationSize = largest_allocation;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *out) {
  REAL(GetPhysicalDeviceFeatures2)(real, out);
  VkPhysicalDeviceVulkan12Features *v12 =
      findInChain(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  out->features.shaderInt64 &= device != POOR || poor_card != 1;
  v12->shaderInt8 &= device != POOR;
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device, void *out) {
  REAL(GetPhysicalDeviceMemoryProperties)(real, out);
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *n,
                                                   void *out) {
  REAL(GetPhysicalDeviceQueueFamilyProperties)(real, n, out);
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                   uint32_t *count, void *out) {
  return device == POOR ? (VkResult)(*count = 0)
                        : REAL(EnumerateDeviceExtensionProperties)(real, layer, count, out);
}

static VkResult CreateDevice(VkPhysicalDevice device, const void *info, const void *none,
                             VkDevice *out) {
  opened_poor_card = device == POOR;
  lost = 0;
  return REAL(CreateDevice)(real, info, none, out);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info, const void *none,
                               VkDeviceMemory *out) {
  int64_t bytes = (int64_t)info->allocationSize;
  if (largest_allocation && bytes > largest_allocation)
    abort();
  if (memory_bytes && allocated_bytes + bytes > memory_bytes)
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkResult result = REAL(AllocateMemory)(device, info, none, out);
  int slot = 0;
  while (allocations[slot].memory)
    ++slot;
  allocations[slot].memory = *out;
  allocated_bytes += allocations[slot].bytes = bytes;
  return result;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, const void *none) {
  for (int slot = 0; memory && slot < 1024; ++slot)
    if (allocations[slot].memory == memory)
      allocations[slot].memory = NULL, allocated_bytes -= allocations[slot].bytes;
  REAL(FreeMemory)(device, memory, none);
}

static VkResult BeginCommandBuffer(VkCommandBuffer commands, const void *info) {
  ++recordings;
  return REAL(BeginCommandBuffer)(commands, info);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const void *batches, VkFence fence) {
  if (loses_device)
    loses_device = 0, lost = 1;
  return lost ? VK_ERROR_DEVICE_LOST : REAL(QueueSubmit)(queue, count, batches, fence);
}

/// Rewrites each `x / y` of 32 bits as `x * (1 / y)`.
static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *given,
                                   const void *none, VkShaderModule *module) {
  enum { TYPE_FLOAT = 22, CONSTANT = 43, MULTIPLY = 133, DIVIDE = 136, HEADER = 5, BOUND = 3 };
  const uint32_t *in = given->pCode, *end = in + given->codeSize / 4;
  uint32_t *code = malloc(3 * given->codeSize), *out = code + HEADER, single = 0, one = 0;
  memcpy(code, in, 4 * HEADER);
  for (in += HEADER; in < end; in += *in >> 16) {
    uint32_t opcode = *in & 0xffff;
    if (divides_roughly && opcode == DIVIDE && in[1] == single) {
      uint32_t reciprocal = code[BOUND]++;
      uint32_t both[] = {5 << 16 | DIVIDE,   single, reciprocal, one,   in[4],
                         5 << 16 | MULTIPLY, single, in[2],      in[3], reciprocal};
      out = mempcpy(out, both, sizeof both);
      continue;
    }
    out = mempcpy(out, in, 4 * (*in >> 16));
    if (opcode == TYPE_FLOAT && in[2] == 32) {
      uint32_t constant[] = {4 << 16 | CONSTANT, single = in[1], one = code[BOUND]++, 0x3f800000};
      out = mempcpy(out, constant, sizeof constant);
    }
  }
  VkShaderModuleCreateInfo info = *given;
  info.pCode = code, info.codeSize = 4 * (out - code);
  VkResult result = REAL(CreateShaderModule)(device, &info, none, module);
  free(code);
  return result;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance own, const char *name) {
  loader = dlopen(REAL_LOADER, RTLD_NOW);
#define OWN(function)                                                                              \
  if (!strcmp(name, "vk" #function))                                                               \
    return (PFN_vkVoidFunction)function;
  // clang-format off
  OWN(EnumeratePhysicalDevices) OWN(GetPhysicalDeviceProperties)
  OWN(GetPhysicalDeviceProperties2) OWN(GetPhysicalDeviceFeatures2) OWN(CreateDevice)
  OWN(GetPhysicalDeviceMemoryProperties) OWN(GetPhysicalDeviceQueueFamilyProperties)
  OWN(EnumerateDeviceExtensionProperties) OWN(AllocateMemory) OWN(FreeMemory)
  OWN(BeginCommandBuffer) OWN(QueueSubmit) OWN(CreateShaderModule)
      // clang-format on
      return REAL(GetInstanceProcAddr)(own, name);
}
