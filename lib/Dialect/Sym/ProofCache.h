// The verifier asks the prover the same questions after every pass, so a context keeps the answers.
#pragma once

#include "dialect/Sym/Sym.h"

#include <mutex>

namespace rx::sym {

class ProofCache : public DialectInterface::Base<ProofCache> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ProofCache)
  explicit ProofCache(Dialect *dialect) : Base(dialect) {}

  /// `question` must hold all that `search` depends on.
  bool answer(Attribute question, function_ref<bool()> search) {
    if (std::lock_guard lock(mutex); answers.contains(question))
      return answers.lookup(question);
    bool result = search();
    std::lock_guard lock(mutex);
    return answers[question] = result;
  }

private:
  std::mutex mutex;
  DenseMap<Attribute, bool> answers;
};

} // namespace rx::sym
