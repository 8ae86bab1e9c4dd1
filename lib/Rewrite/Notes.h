// What `explain` reports: the faster paths that an op took or missed.
//
// A note lives in the op's location. So it follows the op into its kernel and through fusion, and
// keeps no equal ops or kernels apart.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// On a kernel: what a search may vary in its schedule, as JSON.
constexpr StringLiteral tunableAttrName = "tir.schedule.tunable";

struct Note {
  /// Such as `winograd` or `register tiles`.
  StringAttr path;
  /// Null if the path was taken.
  StringAttr whyNot;

  bool operator==(const Note &other) const { return path == other.path && whyNot == other.whyNot; }
};

/// The location for ops that compute something by `path`.
Location taking(Location location, const Twine &path);

void noteTaken(Operation *op, const Twine &path);
/// Replaces an earlier note on the same path.
void noteMissed(Operation *op, const Twine &path, const Twine &why);

/// For a pattern that refuses an op which users might expect it to take: tells both them and the
/// driver why.
LogicalResult miss(RewriterBase &rewriter, Operation *op, const Twine &path, const Twine &why);

/// The notes on the ops and on all that they hold, each once. A path that one took is not missed.
SmallVector<Note> collectNotes(ArrayRef<Operation *> roots);

/// Warns that a precision was asked for in vain, with the reasons for which that path was missed,
/// or else the `fallback`.
void warnOfNoChange(ModuleOp module, StringRef precision, StringRef fallback);

} // namespace rx
