// A matrix of scaled codes, stored as the tiles of a `BlockContraction` read it.
//
// The codes are cut into planes of 8, 4, 2 or 1 bits. A plane is `[n / columns, block, slot,
// 4 * (n % columns) + step]`, and each of its bytes holds that step of several rounds. The scale
// and the offset are computed from fields (see Decoding.h), each `[n / columns, k / period, n %
// columns]`.
#pragma once

#include "lib/Analysis/Decoding.h"
#include "lib/Schedule/Quantize/ScaledCode.h"

namespace rx::schedule {

class BlockMatrix {
public:
  /// Calls the kernels that pack it. With `isSigned`, the stored bytes are taken as signed.
  BlockMatrix(const Formula &formula, const ScaledCode &parts, int64_t columns, bool isSigned,
              const CallSite &site);

  int64_t countBlocks() const {
    return llvm::divideCeilSigned(formula.countSteps(), parts.blockSteps);
  }
  /// An `i32`, to which `parts.zero` applies.
  Value readCode(KernelWriter &writer, Value column, Value block, Value round, Value step) const;
  /// The scale, the offset or the unit.
  Value readSteady(KernelWriter &writer, Value value, Value column, Value block) const;
  Value readElement(KernelWriter &writer, Value column, Value step) const;

  const Formula &formula;
  ScaledCode parts;

private:
  struct Plane {
    /// Its bits are `width` of the code's, from `first` on.
    int64_t first, width;
    Value tensor;
  };
  struct StoredField {
    Field field;
    /// What an integer that is stored as a byte counts from, and whether that byte is signed.
    int64_t bias;
    bool isSigned;
    Value tensor;
  };

  void packField(const Field &field, const CallSite &site);
  void packPlane(int64_t first, int64_t width, const CallSite &site);
  IRMapping readFields(KernelWriter &writer, Value column, Value block) const;
  /// The panel of a column, and its place in that.
  std::pair<Value, Value> locate(KernelWriter &writer, Value column) const;
  Value columnAt(KernelWriter &writer, Value panel, Value within) const;

  int64_t columns, panels;
  bool isSigned;
  SmallVector<Plane> planes;
  SmallVector<StoredField> fields;
};

} // namespace rx::schedule
