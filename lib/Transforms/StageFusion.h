#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

/// Merges and inlines the stages of a kernel (see Stages.h), so that intermediate values stay in
/// registers. Nothing expensive is ever computed twice.
///
///     t[i, j] = exp(x[i, j])                       s[i] = sum(exp(x[i, k]) for k)
///     s[i] = sum(t[i, k] for k)          ->        y[i] = log(s[i])      in one block,
///     y[i] = log(s[i])                                                   with no buffer t or s
void fuseStages(tir::PrimFuncOp kernel);

/// Computes inside each reduction all that it reads from elementwise stages, whatever that costs.
/// The factors of a contraction are then formulas of the kernel's parameters.
void inlineIntoReductions(tir::PrimFuncOp kernel);

} // namespace rx
