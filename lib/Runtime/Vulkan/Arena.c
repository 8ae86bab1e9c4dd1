// Device memory. Drivers allow few allocations, so arrays are cut from large ones.
#include "Vulkan.h"

#include <inttypes.h>
#include <stdlib.h>

static const uint64_t chunkBytes = 32 << 20;
/// The most that a device may ask for as `minStorageBufferOffsetAlignment`.
static const uint64_t alignment = 256;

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

static RxChunk *createChunk(RxDevice *device, uint64_t size, bool mapped, VkResult *result) {
  RxChunk *chunk = calloc(1, sizeof(RxChunk));
  *result = VK_ERROR_OUT_OF_HOST_MEMORY;
  if (chunk && (chunk->blocks = malloc(sizeof(RxDeviceBlock)))) {
    chunk->size = size;
    *result = fillChunk(device, chunk, mapped);
    *chunk->blocks = (RxDeviceBlock){.buffer = chunk->buffer, .capacity = size, .isFree = true};
  }
  if (!*result)
    return chunk;
  rx_chunk_destroy(device, chunk);
  return NULL;
}

RxChunk *rx_chunk_create_mapped(RxSession *session, uint64_t size) {
  VkResult result;
  RxChunk *chunk = createChunk(session->device, size, true, &result);
  rx_device_check(session, result, "start a call");
  return chunk;
}

void rx_chunk_destroy(RxDevice *device, RxChunk *chunk) {
  if (!chunk)
    return;
  ++device->epoch;
  device->vk.DestroyBuffer(device->handle, chunk->buffer, NULL);
  device->vk.FreeMemory(device->handle, chunk->memory, NULL);
  for (RxDeviceBlock *block; (block = chunk->blocks); free(block))
    chunk->blocks = block->next;
  free(chunk);
}

/// No command that is yet to run may use the arena's free blocks.
static void releaseEmptyChunks(RxDevice *device, RxDeviceArena *arena) {
  for (RxChunk **link = &arena->chunks, *chunk; (chunk = *link);) {
    if (chunk->blocks->isFree && !chunk->blocks->next) {
      *link = chunk->next;
      arena->heldBytes -= chunk->size;
      rx_chunk_destroy(device, chunk);
    } else {
      link = &chunk->next;
    }
  }
}

/// Gives the driver all the memory that only waits to be used again.
static bool releaseIdleMemory(RxSession *session) {
  RxDevice *device = session->device;
  if (!rx_session_flush(session))
    return false;
  releaseEmptyChunks(device, &session->arena);
  pthread_mutex_lock(&device->lock);
  releaseEmptyChunks(device, &device->residents);
  for (RxSession *idle = device->idleSessions; idle; idle = idle->next)
    releaseEmptyChunks(device, &idle->arena);
  pthread_mutex_unlock(&device->lock);
  return true;
}

static RxDeviceBlock *grow(RxSession *session, RxDeviceArena *arena, uint64_t capacity) {
  RxDevice *device = session->device;
  bool isSmall = capacity < chunkBytes && chunkBytes <= device->adapter->mostAllocatedBytes;
  VkResult result;
  RxChunk *chunk = createChunk(device, isSmall ? chunkBytes : capacity, false, &result);
  if (!chunk && !releaseIdleMemory(session))
    return NULL;
  if (!chunk && !(chunk = createChunk(device, capacity, false, &result))) {
    rx_device_check(session, result, "allocate an array");
    return NULL;
  }
  RxChunk **last = &arena->chunks;
  while (*last)
    last = &(*last)->next;
  *last = chunk;
  arena->heldBytes += chunk->size;
  return chunk->blocks;
}

/// The smallest, and the first of equals, so that equal calls put their arrays in equal places.
static RxDeviceBlock *findFree(const RxDeviceArena *arena, uint64_t capacity) {
  RxDeviceBlock *best = NULL;
  for (const RxChunk *chunk = arena->chunks; chunk; chunk = chunk->next)
    for (RxDeviceBlock *block = chunk->blocks; block; block = block->next)
      if (block->isFree && block->capacity >= capacity &&
          (!best || block->capacity < best->capacity))
        best = block;
  return best;
}

static bool isWithin(RxSession *session, uint64_t bytes, const char *name, uint64_t limit) {
  if (bytes > limit)
    rx_report(session->context,
              "vulkan:%d cannot hold an array of %" PRIu64 " bytes: its %s is %" PRIu64,
              session->device->index, bytes, name, limit);
  return bytes <= limit;
}

RxDeviceBlock *rx_arena_allocate(RxSession *session, RxDeviceArena *arena, uint64_t bytes) {
  // A binding is never empty, and filling takes whole words.
  bytes = bytes ? (bytes + 3) & ~(uint64_t)3 : 4;
  uint64_t capacity = (bytes + alignment - 1) / alignment * alignment;
  const RxVulkanAdapter *adapter = session->device->adapter;
  if (!isWithin(session, bytes, "maxStorageBufferRange",
                adapter->properties.limits.maxStorageBufferRange) ||
      !isWithin(session, capacity, "maxMemoryAllocationSize", adapter->mostAllocatedBytes))
    return NULL;
  RxDeviceBlock *block = findFree(arena, capacity);
  if (!block && !(block = grow(session, arena, capacity)))
    return NULL;
  RxDeviceBlock *rest = block->capacity > capacity ? malloc(sizeof(RxDeviceBlock)) : NULL;
  if (rest) {
    *rest = *block;
    rest->previous = block;
    rest->offset += capacity;
    rest->capacity -= capacity;
    if (rest->next)
      rest->next->previous = rest;
    block->next = rest;
    block->capacity = capacity;
  }
  block->bytes = bytes;
  block->isFree = false;
  if ((arena->liveBytes += block->capacity) > arena->peakBytes)
    arena->peakBytes = arena->liveBytes;
  return block;
}

static void absorbNext(RxDeviceBlock *block) {
  RxDeviceBlock *next = block->next;
  block->capacity += next->capacity;
  block->readIn = next->readIn > block->readIn ? next->readIn : block->readIn;
  block->writtenIn = next->writtenIn > block->writtenIn ? next->writtenIn : block->writtenIn;
  if ((block->next = next->next))
    block->next->previous = block;
  free(next);
}

void rx_arena_free(RxDeviceArena *arena, RxDeviceBlock *block) {
  arena->liveBytes -= block->capacity;
  block->isFree = true;
  if (block->next && block->next->isFree)
    absorbNext(block);
  if (block->previous && block->previous->isFree)
    absorbNext(block->previous);
}

void rx_arena_reset(RxDevice *device, RxDeviceArena *arena) {
  if (arena->heldBytes > 4 * arena->peakBytes + 2 * chunkBytes)
    rx_arena_destroy(device, arena);
  for (RxChunk *chunk = arena->chunks; chunk; chunk = chunk->next)
    for (chunk->blocks->isFree = true; chunk->blocks->next;)
      absorbNext(chunk->blocks);
  arena->liveBytes = arena->peakBytes = 0;
}

void rx_arena_destroy(RxDevice *device, RxDeviceArena *arena) {
  for (RxChunk *chunk; (chunk = arena->chunks); rx_chunk_destroy(device, chunk))
    arena->chunks = chunk->next;
  *arena = (RxDeviceArena){0};
}
