// The C API of a model that relax-mlir saved. Link the model's library, or load it with `dlopen`.
#ifndef RELAX_MODEL_H
#define RELAX_MODEL_H

#include <stddef.h>
#include <stdint.h>

#if !defined(DLPACK_MAJOR_VERSION) && defined(__has_include)
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

// What this API needs of DLPack 1. If you keep DLPack's header elsewhere, include it first.
#ifndef DLPACK_MAJOR_VERSION
typedef enum { kDLCPU = 1 } DLDeviceType;
typedef enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLBool = 6 } DLDataTypeCode;

typedef struct {
  DLDeviceType device_type;
  int32_t device_id;
} DLDevice;

typedef struct {
  uint8_t code, bits;
  uint16_t lanes;
} DLDataType;

typedef struct {
  void *data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} DLTensor;

typedef struct {
  uint32_t major, minor;
} DLPackVersion;

typedef struct DLManagedTensorVersioned {
  DLPackVersion version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor dl_tensor;
} DLManagedTensorVersioned;
#endif

#define RX_API_VERSION 1

typedef struct RxModel RxModel;

/// A function that fails writes its reason here, unless it was given null.
typedef struct RxError {
  char message[4096];
} RxError;

#pragma GCC visibility push(default)

/// Checks and maps the weights in the library's own file, and picks the code for this CPU. Pass
/// `RX_API_VERSION`, and the threads for one call, or 0 for one for each core. Null on failure.
RxModel *rx_model_open(int api_version, int threads, RxError *error);

/// No call may be running. Results stay valid. Null is ignored.
void rx_model_close(RxModel *model);

/// The `-mcpu` of the code that was picked.
const char *rx_model_cpu(const RxModel *model);

/// The functions with the names and types of their parameters, in JSON.
const char *rx_model_functions(const RxModel *model);

/// Calls a function, and returns zero on success. Threads may call one model at once.
///
/// Arguments are dense, row-major and on the CPU; null strides say so too. A scalar is a tensor of
/// rank 0, a shape is a vector of int64, and a tuple is its items in turn, in results as well.
/// `*result_count` is the room in `results` before the call, and the number of results after it.
/// Give each result to its `deleter`, while the library is still loaded.
int rx_model_call(RxModel *model, const char *function, const DLTensor *arguments,
                  size_t argument_count, DLManagedTensorVersioned **results, size_t *result_count,
                  RxError *error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
#endif
