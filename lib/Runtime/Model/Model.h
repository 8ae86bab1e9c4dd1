// A saved model, as its own library reads it. python/relax_mlir/runtime/storage.py writes the file.
#pragma once

#include "../Runtime.h"
#include "../relax_model.h"

/// An offset in the file, and a number of records or bytes. Text is followed by a NUL.
typedef struct RxSpan {
  int64_t offset, count;
} RxSpan;

typedef struct RxFormal {
  int64_t kind, dtype;
  /// How messages name it, and the `RxFormal`s of a tuple.
  RxSpan what, items;
} RxFormal;

typedef struct RxEntry {
  RxSpan name, symbol;
  /// A tuple, which holds `tensors` tensors, and `values` values with itself.
  RxFormal parameters;
  int64_t tensors, values;
} RxEntry;

typedef struct RxSite {
  RxSpan kind, text, origin;
} RxSite;

/// The result of a load-time function.
typedef struct RxStored {
  int64_t dtype;
  RxSpan dims, data;
} RxStored;

/// The code for one CPU. `weights` are spans, and `stored` is empty or has `loadedCount` records.
typedef struct RxLevel {
  RxSpan cpu, features, initializer, description, entries, sites, weights, stored;
  int64_t loadedCount;
} RxLevel;

/// A pointer of this library, and the symbol of an external one that it is set to.
typedef struct RxBinding {
  RxSpan pointer, symbol;
} RxBinding;

typedef struct RxShared {
  RxSpan image, bindings;
} RxShared;

typedef struct RxFooter {
  /// For Python, which checks the code before it loads it.
  uint8_t libraryDigest[32];
  RxSpan library, metadata;
  RxSpan levels, shared;
  uint8_t identity[32];
  /// Of all that precedes it.
  uint64_t checksum[4];
  uint64_t version;
  char magic[8];
} RxFooter;

struct RxModel {
  const char *file;
  size_t fileBytes;
  const RxLevel *level;
  RxInstance *instance;
  void **weights;
  /// By `level->entries`.
  RxFunction *functions;
  /// The key of the next draw of random numbers.
  _Atomic uint64_t seed, draws;
};

static inline const void *rx_at(const RxModel *model, RxSpan span) {
  return model->file + span.offset;
}

/// Returns false, for the caller to pass on.
__attribute__((format(printf, 2, 3))) bool rx_refuse(RxError *error, const char *format, ...);

/// Sums the first `bytes` of a file, a multiple of four. False if they cannot be read.
RX_EXPORT bool rx_checksum(int file, int64_t bytes, uint64_t sums[4]);
/// Whether a file is whole and holds this library's weights. `name` is for messages.
RX_EXPORT bool rx_verify(int file, const char *name, RxError *error);
/// Whether this CPU can run code that uses `features`, LLVM's names with commas between them.
/// If not, the message lists those that it lacks.
RX_EXPORT bool rx_cpu_has(const char *features, RxError *lacking);
/// Whether the environment asks to do without it.
bool rx_is_hidden(const char *feature);

/// The `RxHost` of a model that has no Python: it prints, fails assertions and counts draws.
void rx_serve(RxContext *context, int64_t site, RxObject *arguments, RxObject **result);
