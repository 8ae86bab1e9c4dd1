// What a `#tir.schedule` attribute holds: the choices that a policy made for one block or
// reduction.
#pragma once

#include "mlir/IR/Operation.h"

namespace rx::tir {

constexpr llvm::StringLiteral hintAttrName = "tir.schedule";
constexpr int64_t mostUnrolledCopies = 1024;

/// Zero means no.
struct Hint {
  /// How many leading axes the block shares with the block before it.
  int64_t merge = 0;
  /// The most rows that go through merged blocks, or through an online softmax, at a time.
  int64_t chunk = 0;
  /// The length of vectors along `axis`, which is 1 for the last axis, 2 for the one before it...
  int64_t lanes = 0, axis = 0;
  /// How many trailing axes become one, before vectorising.
  int64_t fuse = 0;
  /// How many points of the axis before the vectors' are computed together, by unroll-and-jam.
  int64_t jam = 0;
  /// The axis, counted like `axis`, along which gathered loads are read and then transposed.
  int64_t transpose = 0;
  /// One, to run the block's reduction outside its vector axis.
  int64_t interchange = 0;
  /// A contraction's register tile: so many rows of so many vectors. A reduction has only vectors.
  int64_t rows = 0, vectors = 0;
  /// One, to take the steps of a contraction of 16-bit factors in pairs.
  int64_t pairs = 0;
  /// How many steps of the block's reduction are staged in fast memory at a time.
  int64_t steps = 0;
  /// How many steps of the block's reduction make a part that is folded by itself, then merged.
  int64_t split = 0;
  /// Run on the thread pool, with enough tasks for so many threads.
  int64_t threads = 0;
  /// With `threads`: make up to so many tasks, however little work each gets.
  int64_t tasks = 0;
  /// On a GPU, the size of a workgroup.
  int64_t invocations = 0;
  /// Afterwards, unroll innermost loops of constant extent up to so many steps.
  int64_t unroll = 0;

  /// Also reads a dictionary, in which an entry that is not valid counts as zero.
  static Hint of(mlir::Operation *op);
  /// Does nothing if all entries are zero.
  void attachTo(mlir::Operation *op) const;
  /// Warns of each entry that `of` would drop.
  static void warnOfBadEntries(mlir::Operation *op);

  bool operator==(const Hint &other) const;
  friend llvm::hash_code hash_value(const Hint &hint);
};

} // namespace rx::tir
