#include "Runtime.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Blocks are reused, so AddressSanitizer must be told which bytes are in use.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

/// Sits in the `RX_ALIGNMENT` bytes before the memory that it describes.
struct RxBlock {
  RxBlock *previous, *next, *nextUnused;
  size_t bytes;
  uint64_t generation;
  int sizeClass;
};

static const size_t largestBlock = (size_t)1 << 48;
/// From this size on, asking whether there is memory costs nothing beside filling it.
static const size_t largeBlock = (size_t)64 << 20;
static const size_t page = 4096, hugePage = (size_t)2 << 20;
/// What a heap may keep beyond twice the last call's needs.
static const size_t spareBytes = (size_t)32 << 20;

static RxBlock *blockOf(void *memory) { return (RxBlock *)((char *)memory - RX_ALIGNMENT); }

/// Rounds `bytes` up to one of four sizes in each doubling.
static int roundToClass(size_t *bytes) {
  size_t last = (*bytes < 128 ? 128 : *bytes) - 1;
  int shift = 61 - __builtin_clzl(last);
  size_t steps = last >> shift;
  *bytes = (steps + 1) << shift;
  return (shift - 4) * 4 + (int)(steps - 4);
}

static RxBlock *adoptBlock(RxHeap *heap, void *memory, size_t bytes, int sizeClass) {
  RxBlock *block = memory;
  *block = (RxBlock){.next = heap->blocks,
                     .bytes = bytes,
                     .generation = heap->generation - 1,
                     .sizeClass = sizeClass};
  if (heap->blocks)
    heap->blocks->previous = block;
  heap->blocks = block;
  heap->heldBytes += bytes;
  return block;
}

static size_t guardedSpan(size_t bytes) { return (bytes + RX_ALIGNMENT + page - 1) / page * page; }

/// A mapping of its own, whose memory ends at a page that may not be touched.
static void *allocateGuarded(RxHeap *heap, size_t bytes) {
  bytes = (bytes + 7) / 8 * 8;
  size_t span = guardedSpan(bytes);
  char *start = mmap(NULL, span + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    return NULL;
  mprotect(start + span, page, PROT_NONE);
  adoptBlock(heap, blockOf(start + span - bytes), bytes, 0);
  return start + span - bytes;
}

static RxBlock *newBlock(RxHeap *heap, size_t bytes, int sizeClass) {
  void *memory;
  if ((bytes >= largeBlock && !rx_has_memory(bytes)) ||
      posix_memalign(&memory, RX_ALIGNMENT, bytes + RX_ALIGNMENT))
    return NULL;
  if (bytes >= 2 * hugePage) {
    uintptr_t start = ((uintptr_t)memory + hugePage - 1) & ~(hugePage - 1);
    madvise((void *)start, ((uintptr_t)memory + bytes - start) & ~(hugePage - 1), MADV_HUGEPAGE);
  }
  return adoptBlock(heap, memory, bytes, sizeClass);
}

static void unlinkBlock(RxHeap *heap, RxBlock *block) {
  *(block->previous ? &block->previous->next : &heap->blocks) = block->next;
  if (block->next)
    block->next->previous = block->previous;
  heap->heldBytes -= block->bytes;
}

static void freeGuarded(RxHeap *heap, RxBlock *block) {
  unlinkBlock(heap, block);
  size_t span = guardedSpan(block->bytes);
  munmap((char *)block + RX_ALIGNMENT + block->bytes - span, span + page);
}

static void markUnused(RxHeap *heap, RxBlock *block) {
  ASAN_POISON_MEMORY_REGION((char *)block + RX_ALIGNMENT, block->bytes);
  block->nextUnused = heap->unused[block->sizeClass];
  heap->unused[block->sizeClass] = block;
}

static void dropUnused(RxHeap *heap) {
  for (int sizeClass = 0; sizeClass < RX_SIZE_CLASSES; ++sizeClass) {
    for (RxBlock *block; (block = heap->unused[sizeClass]); free(block)) {
      heap->unused[sizeClass] = block->nextUnused;
      unlinkBlock(heap, block);
    }
  }
}

void *rx_heap_allocate(RxHeap *heap, size_t bytes) {
  if (bytes > largestBlock)
    return NULL;
  if (heap->isGuarded)
    return allocateGuarded(heap, bytes);
  size_t asked = bytes;
  int sizeClass = roundToClass(&bytes);
  RxBlock *block = heap->unused[sizeClass];
  if (block) {
    heap->unused[sizeClass] = block->nextUnused;
  } else if (!(block = newBlock(heap, bytes, sizeClass))) {
    dropUnused(heap);
    if (!(block = newBlock(heap, bytes, sizeClass)))
      return NULL;
  }
  ASAN_POISON_MEMORY_REGION((char *)block + RX_ALIGNMENT, bytes);
  ASAN_UNPOISON_MEMORY_REGION((char *)block + RX_ALIGNMENT, asked);
  if (block->generation != heap->generation) {
    block->generation = heap->generation;
    heap->touchedBytes += bytes;
  }
  ++heap->liveBlocks;
  return (char *)block + RX_ALIGNMENT;
}

void rx_heap_free(RxHeap *heap, void *memory) {
  if (heap->isGuarded) {
    freeGuarded(heap, blockOf(memory));
    return;
  }
  markUnused(heap, blockOf(memory));
  --heap->liveBlocks;
}

void *rx_heap_detach(RxHeap *heap, void *memory) {
  RxBlock *block = blockOf(memory);
  unlinkBlock(heap, block);
  heap->touchedBytes -= block->bytes;
  --heap->liveBlocks;
  return block;
}

void rx_heap_reset(RxHeap *heap) {
  while (heap->isGuarded && heap->blocks)
    freeGuarded(heap, heap->blocks);
  int trim = heap->heldBytes > 2 * heap->touchedBytes + spareBytes;
  if (trim || heap->liveBlocks) {
    memset(heap->unused, 0, sizeof heap->unused);
    for (RxBlock *block = heap->blocks, *next; block; block = next) {
      next = block->next;
      if (trim && block->generation != heap->generation) {
        unlinkBlock(heap, block);
        free(block);
      } else {
        markUnused(heap, block);
      }
    }
  }
  heap->liveBlocks = 0;
  heap->touchedBytes = 0;
  ++heap->generation;
}

void rx_heap_destroy(RxHeap *heap) {
  for (RxBlock *block = heap->blocks, *next; block; block = next) {
    next = block->next;
    free(block);
  }
}
