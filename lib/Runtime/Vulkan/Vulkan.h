// The Vulkan part of the runtime. Functions that return a bool have reported why if it is false.
#pragma once

#include "../Runtime.h"
#include "Loader.h"

enum {
  RX_BATCH_COMMANDS = 512,
  RX_STAGING_BYTES = 16 << 20,
  RX_BUCKETS = 1024,
  RX_RECORDINGS = 16
};

/// The part of a chunk that holds one array, or is free.
typedef struct RxDeviceBlock {
  /// Its neighbours in the chunk.
  struct RxDeviceBlock *previous, *next;
  VkBuffer buffer;
  uint64_t offset, bytes, capacity;
  /// The latest stretches between barriers in which it was read and written.
  uint64_t readIn, writtenIn;
  bool isFree, isConstant;
} RxDeviceBlock;

/// One allocation of device memory, under one buffer.
typedef struct RxChunk {
  struct RxChunk *next;
  VkBuffer buffer;
  VkDeviceMemory memory;
  void *mapped;
  uint64_t size;
  RxDeviceBlock *blocks;
} RxChunk;

/// All zeros is an empty arena.
typedef struct RxDeviceArena {
  RxChunk *chunks;
  uint64_t heldBytes, liveBytes, peakBytes;
} RxDeviceArena;

/// The pipeline of a shader or the device's copy of a constant, by the address of the original.
typedef struct RxCached {
  struct RxCached *next;
  const void *key;
  uint64_t bytes;
  RxDeviceBlock *block;
  VkDescriptorSetLayout bindings;
  VkPipelineLayout layout;
  VkPipeline pipeline;
} RxCached;

typedef struct RxVulkanCounts {
  int64_t dispatches, barriers, submissions, uploads, uploadedBytes, downloads, downloadedBytes,
      weightBytes;
} RxVulkanCounts;

typedef struct RxSession RxSession;

/// An array that stays on the device between calls. It goes by the address of its host's side.
typedef struct RxKept {
  struct RxKept *next;
  RxValue bytes;
  int64_t size;
  RxDeviceBlock *block;
  bool onHost, onDevice;
  /// It was a result, so the host's side is the runtime's memory.
  bool ownsBytes;
  /// Its elements were only on a device that was lost.
  bool isLost;
  /// The call that has it, and what stands for it there: null if that call has made it.
  RxSession *user;
  RxObject *object;
} RxKept;

/// Kept for the object that owns the storage. Without one, the elements are on the host alone.
typedef struct RxMirror {
  RxResidence residence;
  struct RxMirror *next, **link;
  RxObject *owner;
  RxDeviceBlock *block;
  RxKept *kept;
  /// If neither holds, nothing has written the array yet.
  bool onHost, onDevice;
  bool startsZeroed, isConstant;
} RxMirror;

static inline RxObject *ownerOf(RxObject *array) { return array->base ? array->base : array; }

static inline uint64_t bytesOf(const RxObject *array) {
  return (uint64_t)rx_array_bytes(array->value.dtype, array->value.rank, array->value.dims);
}

typedef struct RxDevice {
  RxVulkan vk;
  const RxVulkanAdapter *adapter;
  int index, process;
  /// Null while it is closed.
  VkDevice handle;
  VkQueue queue;
  atomic_bool isLost;
  /// Counts the chunks that have been freed, whose handles a driver may give out again.
  _Atomic uint64_t epoch;
  /// Guards the queue and all that follows. It is recursive.
  pthread_mutex_t lock;
  RxDeviceArena constants, residents;
  RxCached *cache[RX_BUCKETS];
  RxKept *kept;
  RxSession *idleSessions;
  int busySessions;
} RxDevice;

typedef enum { RX_DISPATCH, RX_COPY, RX_FILL } RxCommandKind;

/// It has no padding, so that commands compare as bytes.
typedef struct RxCommand {
  uint16_t kind, needsBarrier;
  uint32_t rangeCount;
  const RxCached *pipeline;
  struct {
    uint32_t dispatch, groups;
    int64_t arguments[RX_SHADER_ARGUMENTS];
  } constants;
  /// A shader's bindings, or the target and then any source.
  VkDescriptorBufferInfo ranges[];
} RxCommand;

/// Commands, one after the other.
typedef struct RxBatch {
  char *bytes;
  size_t size, capacity;
  uint32_t commands, ranges;
} RxBatch;

/// A batch in a command buffer, which is submitted again whenever the same batch comes up.
typedef struct RxRecording {
  RxBatch batch;
  VkCommandPool pool;
  VkCommandBuffer commands;
  VkDescriptorPool descriptors;
  uint32_t descriptorCount;
  uint64_t epoch, lastUse;
  bool isTimed;
} RxRecording;

/// One call's use of the device: its memory, and the batch of commands that it is collecting.
struct RxSession {
  RxSession *next;
  RxDevice *device;
  RxContext *context;
  VkFence fence;
  VkQueryPool timestamps;
  RxChunk *staging, *status;
  uint64_t stagedBytes;
  RxDeviceBlock statusBlock;
  RxDeviceArena arena;
  struct RxMirror *mirrors;
  /// Counts barriers.
  uint64_t stretch;
  RxBatch batch;
  /// For each command of the batch that is a dispatch.
  const RxShader *shaders[RX_BATCH_COMMANDS];
  RxRecording recordings[RX_RECORDINGS];
  uint64_t submissions;
  RxVulkanCounts counts;
};

// For generated code. An array may have its current elements on the host, the device or both.

/// Says what the model's shaders need together, before any of them runs.
void rx_vulkan_require(RxContext *context, const RxShader *needs);
/// Runs an entry point with the device at hand, and brings what it leaves back to the host.
RxObject *rx_vulkan_run(RxContext *context, int64_t device, RxFunction function,
                        RxObject **arguments, int64_t count);
/// Like `rx_new_array`, with elements that are nowhere yet.
RxObject *rx_vulkan_new_array(RxContext *context, int64_t dtype, int64_t rank, const int64_t *dims,
                              int64_t zeroed, const char *where);
/// Says that an array's elements last, unchanged, as long as the instance.
int64_t rx_vulkan_constant(RxContext *context, RxObject *array);
RxDeviceBlock *rx_vulkan_on_device(RxContext *context, RxObject *array, int64_t written);
/// Takes a value of any kind.
int64_t rx_vulkan_on_host(RxContext *context, RxObject *value, int64_t written);
RxObject *rx_vulkan_transfer(RxContext *context, RxObject *array, int64_t toDevice);
RxObject *rx_vulkan_unshare(RxContext *context, RxObject *array);
/// Waits for the device, and fails if one of its assertions has.
int64_t rx_vulkan_wait(RxContext *context);
RxDeviceBlock *rx_vulkan_new_scratch(RxContext *context, int64_t dtype, int64_t rank,
                                     const int64_t *dims, int64_t zeroed, const char *where);
void rx_vulkan_free_scratch(RxContext *context, RxDeviceBlock *block);
/// `operands` holds the shader's blocks, and then its arguments.
int64_t rx_vulkan_dispatch(RxContext *context, const RxShader *shader, int64_t groups,
                           const int64_t *operands);

/// For the loader: the counts of this thread's latest call.
RX_EXPORT void rx_vulkan_counts(RxVulkanCounts *counts);
/// `RxFunction`s of a device's index and an array. After the first, calls leave the array on the
/// device. The second brings the host's side up to date.
RX_EXPORT RxObject *rx_vulkan_keep(RxContext *context, RxObject **arguments);
RX_EXPORT RxObject *rx_vulkan_fetch(RxContext *context, RxObject **arguments);
/// Frees the device's side of a kept array that no call has.
RX_EXPORT void rx_vulkan_forget(RxInstance *instance, const void *data);
/// Whether this thread's next call keeps the results that are on the device. Their kind is then
/// `RX_KEPT_ARRAY`.
RX_EXPORT void rx_vulkan_leave_results(int64_t wanted);
enum { RX_KEPT_ARRAY = 256 };

// Mirrors.c

RxMirror *rx_mirror_of(RxContext *context, RxObject *owner);

// Kept.c

/// Reads and clears what `rx_vulkan_leave_results` set.
bool rx_kept_take_request(void);
/// Gives each kept array in `value` the mirror that the last call left.
bool rx_kept_resume(RxSession *session, RxObject *value);
/// Trades a result for one whose arrays on the device are kept.
RxObject *rx_kept_leave(RxSession *session, RxObject *result);
/// Ends a call's use of its kept arrays, and if it failed, drops those that it made.
void rx_kept_suspend(RxSession *session, bool failed);
/// With the lock held, once the device's memory is gone.
void rx_kept_lose(RxDevice *device);
/// With the lock held.
void rx_kept_drop(RxDevice *device, RxKept **link);

// Device.c

RxDevice *rx_device_of(RxContext *context, int64_t index);
/// With the lock held. Opens the device, or opens it again if it was lost.
bool rx_device_ready(RxContext *context, RxDevice *device);
bool rx_device_check(RxSession *session, VkResult result, const char *action);
/// With the lock held. A new entry is all zeros but for its key.
RxCached *rx_device_cached(RxSession *session, const void *key, uint64_t bytes);
const RxCached *rx_device_pipeline(RxSession *session, const RxShader *shader);

// Arena.c

/// One that the host can read and write.
RxChunk *rx_chunk_create_mapped(RxSession *session, uint64_t size);
void rx_chunk_destroy(RxDevice *device, RxChunk *chunk);
RxDeviceBlock *rx_arena_allocate(RxSession *session, RxDeviceArena *arena, uint64_t bytes);
void rx_arena_free(RxDeviceArena *arena, RxDeviceBlock *block);
/// Ends a call: every block is free, and memory far beyond its needs goes back to the driver.
void rx_arena_reset(RxDevice *device, RxDeviceArena *arena);
void rx_arena_destroy(RxDevice *device, RxDeviceArena *arena);

// Batch.c

/// Room for a command at the end of the batch, all zeros. Null if there is no memory.
RxCommand *rx_batch_append(RxBatch *batch, uint32_t ranges);
/// Runs the session's batch, waits for it and empties it.
VkResult rx_batch_run(RxSession *session, bool isTimed);
void rx_recording_destroy(RxDevice *device, RxRecording *recording);

// Session.c

RxSession *rx_session_begin(RxContext *context, RxDevice *device);
void rx_session_end(RxSession *session);
void rx_session_destroy(RxSession *session);
bool rx_session_flush(RxSession *session);
bool rx_session_upload(RxSession *session, RxDeviceBlock *block, const void *data, uint64_t bytes);
bool rx_session_download(RxSession *session, RxDeviceBlock *block, void *data, uint64_t bytes);
/// A null `source` gives zeros.
bool rx_session_copy(RxSession *session, RxDeviceBlock *source, RxDeviceBlock *target);
