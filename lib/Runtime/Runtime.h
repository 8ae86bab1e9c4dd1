// The runtime of a compiled library: what its loader and its generated code call.
//
// Generated code passes only pointers and 64-bit integers. A function fails by recording a message
// in the call and returning null or a nonzero status. Nothing is released on the way out, because
// ending the call reclaims all its memory. `where` starts a message, and `what` names a value.
#pragma once

#include "Heap.h"
#include "relax_runtime.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#define RX_EXPORT __attribute__((visibility("default")))

enum { RX_MAX_RANK = 64, RX_IDLE_CALLS = 8, RX_MESSAGE_BYTES = 4096, RX_MOST_THREADS = 1024 };

typedef struct RxCall RxCall;
typedef struct RxInstance RxInstance;
typedef struct RxPool RxPool;
typedef struct RxArena RxArena;

struct RxContext;
/// The start of what a device keeps for an array's storage.
typedef struct RxResidence {
  void (*release)(struct RxContext *context, struct RxResidence *residence);
} RxResidence;

/// A value of a running program. Only the thread that made the call touches it.
typedef struct RxObject {
  RxValue value;
  /// Negative for an object that lives as long as the instance.
  int64_t references;
  /// The object that owns a view's elements.
  struct RxObject *base;
  RxResidence *residence;
  bool ownsData;
  /// The sizes, the items or the scalar.
  int64_t words[];
} RxObject;

/// One thread's part in a call.
typedef struct RxContext {
  _Alignas(RX_ALIGNMENT) RxCall *call;
  uintptr_t stackLimit;
  atomic_bool isStopped;
  RxHeap heap;
} RxContext;

/// A Relax function. It takes over one reference to each argument.
typedef RxObject *(*RxFunction)(RxContext *context, RxObject **arguments);
/// The iterations of a parallel loop from `begin` up to `end`.
typedef int64_t (*RxTask)(RxContext *context, void *closure, int64_t begin, int64_t end);
/// Runs the foreign call, print or assertion numbered `site` on a tuple of arguments. Sets `result`
/// to an object from `rx_adopt`, or leaves it null to fail.
typedef void (*RxHost)(RxContext *context, int64_t site, RxObject *arguments, RxObject **result);

/// What a profile holds for each call of a kernel in the program.
typedef struct RxKernelTime {
  int64_t runs, nanoseconds;
} RxKernelTime;

typedef enum { RX_NOT_STOPPED, RX_ASKED, RX_OUT_OF_TIME } RxStopReason;

/// The thread that waits for the end of a call's time.
typedef struct RxWatch {
  /// Zero if there is none.
  int64_t nanoseconds, deadline;
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t ended;
  bool hasEnded;
} RxWatch;

/// The workspace of one call. The loader reads the fields up to `message`.
struct RxCall {
  RxObject *result;
  int64_t deviceCopies, bufferCopies;
  char message[RX_MESSAGE_BYTES];
  atomic_bool failed;
  RxInstance *instance;
  RxKernelTime *profile;
  int64_t lastKernelDone;
  /// What a device has measured of the kernel that is running, if anything.
  int64_t deviceNanoseconds;
  struct RxSession *session;
  pthread_t caller;
  /// Its place among the instance's running calls.
  int slot;
  RxStopReason stopReason;
  RxWatch watch;
  /// One for each thread, the caller's first.
  RxContext contexts[];
};

struct RxInstance {
  int64_t threads;
  RxHost host;
  void *hostData;
  void *const *weights;
  /// The results of the functions that run at load time, and the memory that holds them.
  RxObject **loaded;
  RxArena *arena;
  RxPool *_Atomic pool;
  /// Null until a call needs Vulkan.
  void *device;
  void (*closeDevice)(void *device);
  const struct RxShader *shaderNeeds;
  RxCall *_Atomic idleCalls[RX_IDLE_CALLS];
  _Atomic int64_t limitNanoseconds;
  /// How many threads are going through `running`.
  atomic_int stoppers;
  RxCall *_Atomic running[RX_MOST_THREADS];
};

// For the loader.

/// `weights` must outlive the instance.
RX_EXPORT RxInstance *rx_create(int64_t threads, void *const *weights, int64_t loadedCount,
                                RxHost host);
RX_EXPORT void rx_destroy(RxInstance *instance);
/// Gives a load-time function its result, so that it never runs. The elements are borrowed.
RX_EXPORT bool rx_set_loaded(RxInstance *instance, int64_t index, const RxValue *array);
RX_EXPORT const RxObject *rx_get_loaded(const RxInstance *instance, int64_t index);
/// Calls a function on a tuple of borrowed arguments. Null if there is no memory for a workspace.
/// `profile` is null, or has an entry for each kernel call to add to.
RX_EXPORT RxCall *rx_invoke(RxInstance *instance, RxFunction function, const RxValue *arguments,
                            RxKernelTime *profile);
/// Passes the memory of a result to the caller, who gives it to `free`. Null if it is shared.
RX_EXPORT void *rx_detach(RxCall *call, RxObject *array);
RX_EXPORT void rx_finish(RxCall *call);
/// Makes the running calls fail soon, or only this thread's. It is safe in a signal handler.
RX_EXPORT void rx_stop(RxInstance *instance, bool onlyOwn);
/// For the calls that start from now on. Zero lifts it.
RX_EXPORT void rx_limit_time(RxInstance *instance, double seconds);
/// A copy of a foreign value in the call's workspace.
RX_EXPORT RxObject *rx_adopt(RxContext *context, const RxValue *value);

// Values.

RxObject *rx_retain(RxObject *object);
void rx_release(RxContext *context, RxObject *object);
RxObject *rx_new_array(RxContext *context, int64_t dtype, int64_t rank, const int64_t *dims,
                       int64_t zeroed, const char *where);
/// An array over elements that outlive the call.
RxObject *rx_borrow(RxContext *context, int64_t dtype, int64_t rank, const int64_t *dims,
                    void *data);
void rx_fill(RxObject *array, const void *element);
RxObject *rx_new_shape(RxContext *context, int64_t rank, const int64_t *values);
RxObject *rx_new_scalar(RxContext *context, int64_t dtype, int64_t bits);
/// Takes over one reference to each item.
RxObject *rx_new_tuple(RxContext *context, int64_t count, RxObject *const *items);
RxObject *rx_view(RxContext *context, RxObject *source, int64_t offset, int64_t rank,
                  const int64_t *dims);
/// With `infer`, one size may be -1.
RxObject *rx_reshape(RxContext *context, RxObject *source, int64_t rank, const int64_t *dims,
                     int64_t infer, const char *where);
/// Trades a reference for an array that nothing else holds: the same one if possible.
RxObject *rx_unshare(RxContext *context, RxObject *array);
RxObject *rx_copy_to_device(RxContext *context, RxObject *array);
void *rx_weight_data(RxContext *context, int64_t index);
/// The result of `function`, which runs the first time only.
RxObject *rx_loaded(RxContext *context, int64_t index, RxFunction function);
RxObject *rx_call_host(RxContext *context, int64_t site, RxObject *arguments);

// Kernels.

void *rx_new_scratch(RxContext *context, int64_t dtype, int64_t rank, const int64_t *dims,
                     int64_t zeroed, const char *where);
void rx_free_scratch(RxContext *context, void *memory);
int64_t rx_parallel(RxContext *context, RxTask task, void *closure, int64_t count);
/// Gives the kernel call numbered `index` the time since the one before it.
void rx_kernel_done(RxContext *context, int64_t index);
int64_t rx_integer_power(int64_t base, int64_t exponent);

// Checks.

/// `pieces` holds `count + 1` strings in a row, which go around the values.
void rx_fail(RxContext *context, const char *pieces, int64_t count, const int64_t *values);
/// A negative `rank` accepts any.
int64_t rx_expect(RxContext *context, const RxValue *value, int64_t kind, int64_t dtype,
                  int64_t rank, const char *what);
/// 0 or 1, or -1 on failure.
int64_t rx_truth(RxContext *context, const RxValue *condition, const char *where);
/// Whether an array shares memory with any array in `other`.
int64_t rx_overlaps(const RxValue *array, const RxValue *other);
/// Fails if a written argument shares memory with another. For each, `names` has two strings: its
/// description if it is written, or else an empty one, and its name.
int64_t rx_check_overlaps(RxContext *context, const RxValue **arguments, int64_t count,
                          const char *names);
int64_t rx_check_stack(RxContext *context, const char *where);

// Within the runtime.

__attribute__((format(printf, 2, 3))) void rx_report(RxContext *context, const char *format, ...);
/// `[2, 3]`, in `text`.
const char *rx_format_dims(char text[RX_MESSAGE_BYTES], int64_t rank, const int64_t *dims);
const char *rx_dtype_name(int64_t dtype);
int64_t rx_element_bytes(int64_t dtype);
/// Negative if a size is, or on overflow.
int64_t rx_array_bytes(int64_t dtype, int64_t rank, const int64_t *dims);
/// An object for `value`, whose arrays are borrowed unless `copy` is set.
RxObject *rx_import(RxContext *context, const RxValue *value, bool copy);
int64_t rx_nanoseconds(void);
int64_t rx_cores(void);
/// Linux grants more memory than it has, and kills the process that then uses it.
RX_EXPORT bool rx_has_memory(size_t bytes);
bool rx_is_unique(const RxObject *array);
/// The address below which the calling thread has too little stack left.
uintptr_t rx_stack_limit(void);
/// Forgets a pool whose threads were left behind by `fork`.
void rx_pool_check_fork(RxInstance *instance);
void rx_pool_destroy(RxInstance *instance);
/// `rx_stop` and the time limit reach a call between these two.
bool rx_stoppable_begin(RxCall *call);
void rx_stoppable_end(RxCall *call);
void rx_call_destroy(RxCall *call);
