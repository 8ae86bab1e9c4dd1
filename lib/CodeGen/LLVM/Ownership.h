// When each reference to a boxed value is given up.
#pragma once

#include "lib/CodeGen/LLVM/Emitter.h"
#include "llvm/ADT/MapVector.h"

namespace rx::codegen {

/// The boxed values that one block of a Relax function holds a reference to. Each is released after
/// its last use, unless that use takes the reference over; this is what lets storage be stolen.
class Ownership {
public:
  /// `inherited` are values of an enclosing block whose references pass to this one.
  Ownership(Emitter &emitter, IRMapping &boxes, Block &block, ArrayRef<Value> inherited);

  /// Starts the next op of the block.
  void enter(Operation *op) { current = op; }
  /// Releases what the current op was the last to use, or made for no one.
  void leave();

  /// A reference that the caller now owns, to an operand of the current op.
  Value take(Value value);
  Values take(ValueRange values);
  /// Hands over every value that is not used after the current op, to be inherited by its regions.
  SmallVector<Value> takeDying();

private:
  struct Lifetime {
    /// Null if it is never used.
    Operation *lastUser = nullptr;
    /// How often that op uses it, in its regions too.
    unsigned usesLeft = 0;
    bool held = true;
  };
  void track(Value value);
  void release(Value value);

  Emitter &emitter;
  IRMapping &boxes;
  Block &block;
  Operation *current = nullptr;
  DenseMap<Value, Lifetime> lifetimes;
  DenseMap<Operation *, SmallVector<Value>> endingAt;
};

} // namespace rx::codegen
