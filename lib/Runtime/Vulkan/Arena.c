// Device memory. Drivers allow few allocations, so arrays are cut from large ones.
#include "Vulkan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const uint64_t chunkBytes = 32 << 20;
/// The most that a device may ask for as `minStorageBufferOffsetAlignment`.
static const uint64_t alignment = 256;

/// Four sizes to each doubling.
static uint64_t capacityOf(int sizeClass) {
  return sizeClass < 4 ? alignment * (uint64_t)(sizeClass + 1)
                       : alignment * (uint64_t)(5 + sizeClass % 4) << (sizeClass / 4 - 1);
}

static VkResult allocate(RxDevice *device, RxChunk *chunk, VkMemoryPropertyFlags wanted) {
  VkMemoryRequirements needs;
  device->vk.GetBufferMemoryRequirements(device->handle, chunk->buffer, &needs);
  const VkPhysicalDeviceMemoryProperties *memory = &device->adapter->memory;
  for (uint32_t index = 0; index < memory->memoryTypeCount; ++index) {
    VkMemoryType type = memory->memoryTypes[index];
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size, index};
    if (needs.memoryTypeBits >> index & 1 && (type.propertyFlags & wanted) == wanted &&
        needs.size <= memory->memoryHeaps[type.heapIndex].size &&
        !device->vk.AllocateMemory(device->handle, &info, NULL, &chunk->memory))
      return VK_SUCCESS;
  }
  chunk->memory = NULL;
  return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static VkResult fillChunk(RxDevice *device, RxChunk *chunk, bool mapped) {
  VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                             .size = chunk->size,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkResult result = device->vk.CreateBuffer(device->handle, &info, NULL, &chunk->buffer);
  if (result) {
    chunk->buffer = NULL;
    return result;
  }
  VkMemoryPropertyFlags visible =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  result = allocate(device, chunk,
                    mapped ? visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                           : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  if (result && mapped)
    result = allocate(device, chunk, visible);
  if (!result)
    result = device->vk.BindBufferMemory(device->handle, chunk->buffer, chunk->memory, 0);
  if (!result && mapped)
    result =
        device->vk.MapMemory(device->handle, chunk->memory, 0, VK_WHOLE_SIZE, 0, &chunk->mapped);
  return result;
}

RxChunk *rx_chunk_create(RxSession *session, uint64_t size, bool mapped) {
  RxChunk *chunk = calloc(1, sizeof(RxChunk));
  if (chunk)
    chunk->size = size;
  VkResult result = chunk ? fillChunk(session->device, chunk, mapped) : VK_ERROR_OUT_OF_HOST_MEMORY;
  if (rx_device_check(session, result, "allocate an array"))
    return chunk;
  rx_chunk_destroy(session->device, chunk);
  return NULL;
}

void rx_chunk_destroy(RxDevice *device, RxChunk *chunk) {
  if (!chunk)
    return;
  device->vk.DestroyBuffer(device->handle, chunk->buffer, NULL);
  device->vk.FreeMemory(device->handle, chunk->memory, NULL);
  free(chunk);
}

static RxDeviceBlock *cut(RxSession *session, RxDeviceArena *arena, int sizeClass) {
  uint64_t capacity = capacityOf(sizeClass);
  RxChunk *chunk = arena->chunks;
  while (chunk && chunk->size - chunk->used < capacity)
    chunk = chunk->next;
  if (!chunk) {
    if (!(chunk = rx_chunk_create(session, capacity > chunkBytes ? capacity : chunkBytes, false)))
      return NULL;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->heldBytes += chunk->size;
  }
  RxDeviceBlock *block = malloc(sizeof(RxDeviceBlock));
  if (!block) {
    rx_report(session->context, "out of memory");
    return NULL;
  }
  *block = (RxDeviceBlock){.nextOfArena = arena->blocks,
                           .buffer = chunk->buffer,
                           .offset = chunk->used,
                           .sizeClass = sizeClass};
  chunk->used += capacity;
  return arena->blocks = block;
}

RxDeviceBlock *rx_arena_allocate(RxSession *session, RxDeviceArena *arena, uint64_t bytes) {
  // A binding is never empty, and filling takes whole words.
  bytes = bytes ? (bytes + 3) & ~(uint64_t)3 : 4;
  uint32_t most = session->device->adapter->properties.limits.maxStorageBufferRange;
  if (bytes > most) {
    rx_report(session->context,
              "vulkan:%d cannot hold an array of %" PRIu64
              " bytes: its maxStorageBufferRange is %u",
              session->device->index, bytes, most);
    return NULL;
  }
  int sizeClass = 0;
  while (capacityOf(sizeClass) < bytes)
    ++sizeClass;
  RxDeviceBlock *block = arena->unused[sizeClass];
  if (block)
    arena->unused[sizeClass] = block->nextUnused;
  else if (!(block = cut(session, arena, sizeClass)))
    return NULL;
  block->bytes = bytes;
  if ((arena->liveBytes += capacityOf(sizeClass)) > arena->peakBytes)
    arena->peakBytes = arena->liveBytes;
  return block;
}

static void markUnused(RxDeviceArena *arena, RxDeviceBlock *block) {
  block->nextUnused = arena->unused[block->sizeClass];
  arena->unused[block->sizeClass] = block;
}

void rx_arena_free(RxDeviceArena *arena, RxDeviceBlock *block) {
  arena->liveBytes -= capacityOf(block->sizeClass);
  markUnused(arena, block);
}

void rx_arena_reset(RxDevice *device, RxDeviceArena *arena) {
  if (arena->heldBytes > 4 * arena->peakBytes + 2 * chunkBytes)
    rx_arena_destroy(device, arena);
  memset((void *)arena->unused, 0, sizeof arena->unused);
  for (RxDeviceBlock *block = arena->blocks; block; block = block->nextOfArena)
    markUnused(arena, block);
  arena->liveBytes = arena->peakBytes = 0;
}

void rx_arena_destroy(RxDevice *device, RxDeviceArena *arena) {
  for (RxDeviceBlock *block; (block = arena->blocks); free(block))
    arena->blocks = block->nextOfArena;
  for (RxChunk *chunk; (chunk = arena->chunks); rx_chunk_destroy(device, chunk))
    arena->chunks = chunk->next;
  *arena = (RxDeviceArena){0};
}
