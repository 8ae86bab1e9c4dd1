// A schedule in progress: the kernels that it has touched, and numbers for their loops and blocks.
#pragma once

#include "lib/Schedule/Trace/Nest.h"

#include <map>

namespace rx::schedule {

using Handles = SmallVector<int64_t>;

class Session {
public:
  /// A kernel is copied from `module` when it is first asked for.
  explicit Session(ModuleOp module) : module(module) {}

  /// After a failure, the session must not be used again.
  FailureOr<Handles> apply(StringRef primitive, ArrayRef<int64_t> operands,
                           DictionaryAttr attributes, Location location);
  /// Gives the kernels of `target` the loops that they have here.
  void writeTo(ModuleOp target);
  /// A loop's `extent` and `kind`, or a block's `name`; nothing if it is gone.
  DictionaryAttr describe(int64_t handle);

  /// Of the block or buffer that the latest primitive found by its name.
  std::optional<int64_t> position;

private:
  struct Kernel {
    explicit Kernel(tir::PrimFuncOp original) : nest(original) {}
    Nest nest;
    /// Null until a primitive changes the nest.
    OwningOpRef<tir::PrimFuncOp> emitted;
  };

  FailureOr<Kernel *> findKernel(StringAttr name, Location location);

  ModuleOp module;
  std::map<std::string, Kernel> kernels;
  std::vector<std::pair<Kernel *, Node *>> handles;
};

} // namespace rx::schedule
