// The loops that stand for one call of the processor's unit for matrices.
//
//   scf.if %hasManyRows {
//     for i < rows, j < columns
//       sums[i, j] = for k < steps carry(%resumes ? sums[i, j] : 0) dot(a[i, k, :], b[k, j, :])
//   } else {
//     the same in vectors
//   } {tir.either_side}
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

/// On an `scf.if`: a promise that its second side may stand in for its first.
constexpr StringLiteral eitherSideAttrName = "tir.either_side";

struct MatrixProduct {
  /// Missing unless the branch has that promise, and just those loops on its first side.
  static std::optional<MatrixProduct> match(scf::IfOp branch);

  /// `[rows, steps, group]`, `[steps, columns, group]` and `[rows, columns]`.
  TypedValue<tir::BufferType> a, b, sums;
  /// The buffers may have more rows.
  Value rows, resumes;
  bool isLhsUnsigned, isRhsUnsigned;
};

} // namespace rx
