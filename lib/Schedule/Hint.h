// The `tir.schedule` attribute: what `tir-choose-schedule` tells `tir-apply-schedule`.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx::schedule {

constexpr StringLiteral hintAttrName = "tir.schedule";
/// What a user's schedule leaves on loops, for any processor. The first two go on a `tir.block`,
/// and the second may give a tile's rows and vectors.
constexpr StringLiteral vectorizeAttrName = "tir.schedule.vectorize",
                        tensorizeAttrName = "tir.schedule.tensorize",
                        unrollAttrName = "tir.schedule.unroll";
/// On a kernel whose loops the user has chosen. Nothing fuses, packs or reorders it.
constexpr StringLiteral scheduledAttrName = "tir.is_scheduled";
constexpr int64_t mostUnrolledCopies = 1024;

inline bool isTile(DenseI64ArrayAttr sizes) {
  return sizes.size() == 2 && sizes[0] >= 1 && sizes[0] <= 16 && sizes[1] >= 1 && sizes[1] <= 8;
}

/// Zero means no.
struct Hint {
  /// How many leading axes the block shares with the block before it.
  int64_t merge = 0;
  /// On the first of merged blocks: the most rows of their next axis that go through them at a
  /// time.
  int64_t chunk = 0;
  /// The length of vectors along `axis`, which is 1 for the last axis, 2 for the one before it...
  int64_t lanes = 0, axis = 0;
  /// How many trailing axes become one, before vectorising.
  int64_t fuse = 0;
  /// How many points of the axis before the vectors' are computed together.
  int64_t jam = 0;
  /// The axis, counted like `axis`, along which gathered loads are read and then transposed.
  int64_t transpose = 0;
  /// One, to run the block's reduction outside its vector axis.
  int64_t interchange = 0;
  /// A contraction's register tile: so many rows of so many vectors. A reduction has only vectors.
  int64_t rows = 0, vectors = 0;
  /// One, to take the steps of a contraction of 16-bit factors in pairs.
  int64_t pairs = 0;
  /// Run on the thread pool, with enough tasks for so many threads.
  int64_t threads = 0;
  /// With `threads`: make up to so many tasks, however little work each gets.
  int64_t tasks = 0;
  /// Afterwards, unroll innermost loops of constant extent up to so many steps.
  int64_t unroll = 0;

  /// Entries that are missing or out of range read as zero.
  static Hint of(Operation *op);
  void attachTo(Operation *op) const;
};

} // namespace rx::schedule
