#pragma once

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"

namespace rx {

/// Finds a value that is used before its definition, and named again in another region. Such a text
/// is never valid, and MLIR 19's parser writes to freed memory if that region then fails to parse.
class EarlyUses {
public:
  /// Takes each token in turn. Gives the offending use, or nothing.
  llvm::StringRef step(llvm::StringRef previous, llvm::StringRef token, llvm::StringRef rest,
                       bool inParentheses);

private:
  struct Name {
    size_t region;
    /// Empty once it is defined.
    llvm::StringRef earlyUse;
  };
  struct Region {
    size_t id;
    llvm::SmallVector<llvm::StringRef> defined;
  };

  llvm::StringRef mention(llvm::StringRef name, bool defines);

  llvm::StringMap<Name> names;
  llvm::SmallVector<Region> open{{0, {}}};
  size_t regionCount = 1;
  /// Names with commas between them: results if `=` follows, and otherwise operands.
  llvm::SmallVector<llvm::StringRef> list;
  /// Parameters and loop indices, which belong to a region that opens later.
  llvm::SmallVector<llvm::StringRef> arguments;
  size_t argumentDepth = 0;
  /// How many parentheses are open in the arguments of a block.
  size_t headerDepth = 0;
};

} // namespace rx
