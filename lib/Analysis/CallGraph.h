#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// Which Relax functions call which.
class RelaxCallGraph {
public:
  explicit RelaxCallGraph(ModuleOp module);

  /// Callees before their callers, but for recursion. The order in the module plays no part.
  ArrayRef<relax::FuncOp> calleesFirst() const { return order; }
  bool isRecursive(relax::FuncOp function) const { return cycles.contains(function); }
  /// Whether each can reach the other by calls.
  bool inOneCycle(relax::FuncOp a, relax::FuncOp b) const {
    return isRecursive(a) && cycles.lookup(a) == cycles.lookup(b);
  }
  ArrayRef<relax::CallOp> callsOf(relax::FuncOp callee) { return calls[callee]; }
  /// Whether a closure stands for it, so that not all its callers are known.
  bool escapes(relax::FuncOp function) const { return escaping.contains(function); }
  /// Whether it may be called with anything: it is public, or escapes.
  bool isEntry(relax::FuncOp function) const { return !function.isPrivate() || escapes(function); }

private:
  SmallVector<relax::FuncOp> order;
  /// The first function of the cycle that a recursive function is in.
  DenseMap<Operation *, Operation *> cycles;
  DenseMap<Operation *, SmallVector<relax::CallOp>> calls;
  DenseSet<Operation *> escaping;
};

} // namespace rx
