// The primitives of a user's schedule. One that refuses may leave its nest half changed.
#pragma once

#include "lib/Schedule/Trace/Nest.h"

namespace rx::schedule {

using Nodes = SmallVector<Node *>;

/// One use of a primitive, whose operands are of the kinds that it asks for.
struct Step {
  Nest &nest;
  StringRef primitive;
  Nodes operands;
  DictionaryAttr attributes;
  Location location;
  /// Gets the position of the block or buffer that the step finds by name.
  std::optional<int64_t> &position;
  /// Holds the other kernels that the attributes name.
  ModuleOp module = nullptr;

  InFlightDiagnostic refuse() const { return emitError(location) << primitive << ": "; }
  /// Text does not keep the names of blocks and allocations, so a trace holds their positions too.
  std::optional<size_t> recordedPosition(size_t count) const;
  /// The buffer that the attribute `buffer` names or counts, among those of the first operand.
  FailureOr<Value> buffer(const SetVector<Value> &candidates, StringRef verb) const;
  /// Refuses if a stage uses the buffer through a view, a call or a vector.
  LogicalResult requirePlainAccesses(Node *stage, Value buffer) const;
  /// Refuses if a copy made before the loops of the first operand would go stale.
  LogicalResult requireSettled(Value buffer) const;
  /// Refuses if a stage, in the nests from that of `first` to that of `last`, writes what `stage`
  /// reads. It leaves out `stage` itself and the stages in `known`.
  LogicalResult requireInputsUnchanged(Node *stage, Node *first, Node *last,
                                       ArrayRef<Node *> known = {}) const;
  /// Likewise if one reads or writes what `stage` writes, and comes before `last`.
  LogicalResult requireOutputsUntouched(Node *stage, Node *first, Node *last) const;
  /// The store by which a movable stage fills a buffer, each element once, and does nothing else.
  FailureOr<tir::StoreOp> fillingStore(Node *stage) const;
};

/// For each index of an access, the position of the block's axis that it is, or -1 for a zero on an
/// axis of size one. Missing unless each of those axes is used once and has the buffer's size. The
/// buffer's axes in `ignored` may be indexed in any way, and get -1 too.
std::optional<SmallVector<int>> axesIndexing(Operation *access, tir::BlockOp block,
                                             ArrayRef<size_t> ignored = {});

// LoopSteps.cpp
FailureOr<Nodes> split(const Step &step);
FailureOr<Nodes> fuse(const Step &step);
FailureOr<Nodes> reorder(const Step &step);
FailureOr<Nodes> parallel(const Step &step);
FailureOr<Nodes> bindLoop(const Step &step);
FailureOr<Nodes> vectorizeLoop(const Step &step);
FailureOr<Nodes> unrollLoop(const Step &step);
FailureOr<Nodes> tensorizeLoop(const Step &step);

// PlacementSteps.cpp
FailureOr<Nodes> computeAt(const Step &step);
FailureOr<Nodes> reverseComputeAt(const Step &step);
FailureOr<Nodes> computeInline(const Step &step);
FailureOr<Nodes> reverseComputeInline(const Step &step);

// CacheSteps.cpp
FailureOr<Nodes> cacheRead(const Step &step);
FailureOr<Nodes> cacheWrite(const Step &step);
FailureOr<Nodes> pack(const Step &step);

// LayoutSteps.cpp
FailureOr<Nodes> setScope(const Step &step);
FailureOr<Nodes> transformLayout(const Step &step);
FailureOr<Nodes> reindex(const Step &step);
FailureOr<Nodes> padEinsum(const Step &step);

// IntrinsicSteps.cpp
FailureOr<Nodes> blockize(const Step &step);
FailureOr<Nodes> callIntrinsic(const Step &step);

// ReductionSteps.cpp
FailureOr<Nodes> decomposeReduction(const Step &step);
FailureOr<Nodes> rfactor(const Step &step);

} // namespace rx::schedule
