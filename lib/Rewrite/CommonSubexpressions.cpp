#include "lib/Rewrite/CommonSubexpressions.h"

#include "llvm/ADT/ScopedHashTable.h"

namespace rx {
namespace {

struct EquivalentOps : DenseMapInfo<Operation *> {
  static unsigned getHashValue(const Operation *op) {
    return OperationEquivalence::computeHash(
        const_cast<Operation *>(op), OperationEquivalence::directHashValue,
        OperationEquivalence::ignoreHashValue, OperationEquivalence::IgnoreLocations);
  }
  static bool isEqual(const Operation *a, const Operation *b) {
    auto isMarker = [](const Operation *op) {
      return op == getEmptyKey() || op == getTombstoneKey();
    };
    return a == b || (!isMarker(a) && !isMarker(b) &&
                      OperationEquivalence::isEquivalentTo(const_cast<Operation *>(a),
                                                           const_cast<Operation *>(b),
                                                           OperationEquivalence::IgnoreLocations));
  }
};

/// A written buffer overlaps no other, so two buffers alias only if they have one root.
class Merger {
public:
  explicit Merger(MLIRContext *context) : rewriter(context) {}

  void visitRegions(Operation *parent) {
    for (Region &region : parent->getRegions()) {
      for (Block &block : region) {
        Table::ScopeTy scope(seen);
        for (Operation &op : llvm::make_early_inc_range(block))
          if (!op.hasTrait<OpTrait::IsTerminator>())
            visit(&op);
      }
    }
  }

private:
  using Effect = MemoryEffects::EffectInstance;
  struct Seen {
    Operation *op;
    uint64_t time;
  };
  using Table = llvm::ScopedHashTable<Operation *, Seen, EquivalentOps>;

  void visit(Operation *op) {
    std::optional<SmallVector<Effect>> effects = getEffectsRecursively(op);
    // The writes of a loop come before its body too, through the previous iteration.
    noteWrites(effects);
    // A composite is merged whole, so that its body goes on using its own operands.
    if (op->getNumRegions() > 0 && !isa<relax::CompositeOp>(op))
      return visitRegions(op);
    if (!effects || !isRepeatable(*effects) || isa<tir::CallOp>(op))
      return;

    Seen earlier = seen.lookup(op);
    auto isUnchanged = [&](const Effect &effect) {
      return !isa<MemoryEffects::Read>(effect.getEffect()) ||
             earlier.time >
                 std::max(lastUnknownWrite, lastWrite.lookup(tir::rootBuffer(effect.getValue())));
    };
    if (earlier.op && llvm::all_of(*effects, isUnchanged))
      rewriter.replaceOp(op, earlier.op);
    else
      seen.insert(op, {op, ++clock});
  }

  /// Whether the op only reads buffers or fails, so that doing it again adds nothing.
  static bool isRepeatable(ArrayRef<Effect> effects) {
    return llvm::all_of(effects, [](const Effect &effect) {
      return isa<sym::StatusResource>(effect.getResource()) ||
             (isa<MemoryEffects::Read>(effect.getEffect()) && effect.getValue());
    });
  }

  void noteWrites(const std::optional<SmallVector<Effect>> &effects) {
    if (!effects) {
      lastUnknownWrite = ++clock;
      return;
    }
    for (const Effect &effect : *effects) {
      if (!isa<MemoryEffects::Write>(effect.getEffect()) ||
          isa<sym::StatusResource>(effect.getResource()))
        continue;
      Value buffer = effect.getValue();
      (buffer ? lastWrite[tir::rootBuffer(buffer)] : lastUnknownWrite) = ++clock;
    }
  }

  IRRewriter rewriter;
  Table seen;
  DenseMap<Value, uint64_t> lastWrite;
  uint64_t lastUnknownWrite = 0, clock = 0;
};

} // namespace

void mergeCommonSubexpressions(Operation *function) {
  Merger(function->getContext()).visitRegions(function);
}

} // namespace rx
