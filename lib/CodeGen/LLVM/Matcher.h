// Matching run-time values against formal types: for parameters, `match_cast` and kernel calls.
#pragma once

#include "lib/CodeGen/LLVM/Emitter.h"

namespace rx::codegen {

/// The fields of a boxed value, an `RxValue`.
Value loadRank(Emitter &emitter, Value boxed);
Value loadDims(Emitter &emitter, Value boxed);
Value loadData(Emitter &emitter, Value boxed);
Value loadItem(Emitter &emitter, Value tuple, int64_t index);
/// A scalar of the Relax type `type`, as a kernel takes it.
Value loadScalar(Emitter &emitter, Value boxed, Type type);

class Matcher {
public:
  explicit Matcher(Emitter &emitter) : emitter(emitter) {}

  /// Says that a symbol of the formals is the emitter's own symbol of that name.
  void keep(sym::Expr symbol) { solution[symbol] = symbol; }
  /// Checks the kind, element type and rank at once, and returns the sizes. `actual` is what is
  /// known of the value's type, and is null if nothing is.
  sym::Dims addBoxed(Type formal, Type actual, Value boxed, const std::string &what);
  void addSizes(Type formal, ArrayRef<sym::Expr> actual, const std::string &what);
  /// Solves for the formals' symbols, and emits the checks that the prover cannot settle.
  void finish();
  Value valueOf(sym::Expr symbol) { return emitter.evaluate(solution.lookup(symbol)); }

private:
  struct Size {
    sym::Equation equation;
    std::string what;
  };
  sym::Message describeMismatch(const Size &size, sym::Expr expected);

  Emitter &emitter;
  sym::Substitution solution;
  SmallVector<Size> sizes;
};

/// An argument of a kernel, as the kernel takes it.
struct KernelArgument {
  Value value;
  /// Of an array, or a dimension's value.
  sym::Dims dims;
  /// The parameter or allocation that it is part of; null if it cannot be another argument's.
  Value root;
};

/// Finishes `matcher`, refuses a written buffer that overlaps another, and calls the kernel.
void emitKernelCall(Emitter &emitter, tir::PrimFuncOp kernel, Matcher &matcher,
                    ArrayRef<KernelArgument> arguments);
/// Fails unless `view`, which starts at `offset`, lies within its source.
void checkView(Emitter &emitter, tir::ViewOp view, Value offset);

} // namespace rx::codegen
