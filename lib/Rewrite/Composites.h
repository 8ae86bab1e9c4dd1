// Making composites, and taking them apart.
#pragma once

#include "dialect/Relax/Composites.h"

namespace rx {

/// Moves the ops from `begin` to the end of `block` into a new composite that yields `results`.
/// Checks of sizes stay in front of it. Gives null, and changes nothing, if those ops compute no
/// result, have effects or control flow, or bind a symbol that the type of a result names.
relax::CompositeOp wrapInComposite(Block &block, Block::iterator begin, Location location,
                                   StringRef name, ValueRange args, DictionaryAttr options,
                                   ValueRange results);

/// Replaces by its body each composite under `root` for which `applies` holds, innermost first.
void decompose(RewriterBase &rewriter, Operation *root,
               function_ref<bool(relax::CompositeOp)> applies);

/// Dissolves the composites that hold `op`, because it is about to change.
void dissolveAround(RewriterBase &rewriter, Operation *op);

/// Dissolves the composites that hide `value` from `user`.
void expose(RewriterBase &rewriter, Value value, Operation *user);

/// Equal for composites with the same name, options and body, whatever their operands are.
llvm::hash_code hashComposite(relax::CompositeOp composite);

/// A composite's name stands for its body. So after an edit that may know nothing of that, this
/// dissolves each composite that has the name of one in `original`, but is like none there.
void dissolveEditedComposites(ModuleOp edited, ModuleOp original);

} // namespace rx
