// The C API of a model that relax-mlir saved. Link the model's library, or load it with `dlopen`.
#ifndef RELAX_MODEL_H
#define RELAX_MODEL_H

#include <stddef.h>
#include <stdint.h>

#if !defined(DLPACK_DLPACK_H_) && defined(__has_include)
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

// Without DLPack's own header, this stands in for that of 1.0, and including one later does
// nothing. To use a newer one that is kept elsewhere, include it first.
#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_
#define DLPACK_DLL
#ifdef __cplusplus
#define DLPACK_EXTERN_C extern "C"
#else
#define DLPACK_EXTERN_C
#endif

typedef enum {
  kDLCPU = 1,
  kDLCUDA,
  kDLCUDAHost,
  kDLOpenCL,
  kDLVulkan = 7,
  kDLMetal,
  kDLVPI,
  kDLROCM,
  kDLROCMHost,
  kDLExtDev,
  kDLCUDAManaged,
  kDLOneAPI,
  kDLWebGPU,
  kDLHexagon,
  kDLMAIA
} DLDeviceType;

typedef enum {
  kDLInt,
  kDLUInt,
  kDLFloat,
  kDLOpaqueHandle,
  kDLBfloat,
  kDLComplex,
  kDLBool
} DLDataTypeCode;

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

typedef struct DLManagedTensor {
  DLTensor dl_tensor;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensor *self);
} DLManagedTensor;
#elif !defined(DLPACK_MAJOR_VERSION) && DLPACK_VERSION < 80
#define kDLBool ((DLDataTypeCode)6)
#endif

// What DLPack added in 1.0.
#ifndef DLPACK_MAJOR_VERSION
#ifndef DLPACK_VERSION
#define DLPACK_MAJOR_VERSION 1
#define DLPACK_MINOR_VERSION 0
#endif
#define DLPACK_FLAG_BITMASK_READ_ONLY 1UL
#define DLPACK_FLAG_BITMASK_IS_COPIED 2UL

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
#elif !defined(__cplusplus) && DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION < 2
// These versions give C no name for it but its tag.
typedef struct DLManagedTensorVersioned DLManagedTensorVersioned;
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

/// Starts the model's random numbers anew from this seed. Until then the system chose one.
void rx_model_seed(RxModel *model, uint64_t seed);

/// Makes the calls that are running fail soon. Any thread may call it, and so may a signal handler.
void rx_model_stop(RxModel *model);

/// Makes each later call fail once it has run for so long. Zero lifts the limit.
void rx_model_limit_time(RxModel *model, double seconds);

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
                  size_t argument_count, struct DLManagedTensorVersioned **results,
                  size_t *result_count, RxError *error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
#endif
