// A caching allocator for one thread of one call.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RX_SIZE_CLASSES = 192, RX_ALIGNMENT = 64 };

typedef struct RxBlock RxBlock;

/// All zeros is an empty heap.
typedef struct RxHeap {
  RxBlock *blocks;
  RxBlock *unused[RX_SIZE_CLASSES];
  int64_t liveBlocks;
  /// Counts calls, to tell the blocks that the current one has used.
  uint64_t generation;
  size_t heldBytes, touchedBytes;
  /// For finding stray accesses: each allocation ends at a guard page, and none is reused.
  bool isGuarded;
} RxHeap;

/// Null if there is no memory. The block that was freed last, and so is warmest, is reused first.
void *rx_heap_allocate(RxHeap *heap, size_t bytes);
void rx_heap_free(RxHeap *heap, void *memory);
/// Gives up a block, and returns the address that `free` takes.
void *rx_heap_detach(RxHeap *heap, void *memory);
/// Ends a call: reclaims what a failure left behind, and drops blocks that are no longer in demand.
void rx_heap_reset(RxHeap *heap);
void rx_heap_destroy(RxHeap *heap);
