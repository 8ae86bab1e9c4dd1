#include "lib/Rewrite/Composites.h"

#include "lib/Analysis/StructuralEqual.h"
#include "lib/Rewrite/InOrderRewriter.h"

#include <unordered_set>

namespace rx {

using namespace relax;

CompositeOp wrapInComposite(Block &block, Block::iterator begin, Location location, StringRef name,
                            ValueRange args, DictionaryAttr options, ValueRange results) {
  SmallVector<Operation *> parts(llvm::make_pointer_range(llvm::make_range(begin, block.end())));
  sym::SymbolSet bound;
  for (Operation *op : parts) {
    if (!isa<CompositeOp>(op) && (op->getNumRegions() || !isValueOnly(op) || isa<tir::CallOp>(op)))
      return {};
    if (auto cast = dyn_cast<MatchCastOp>(op))
      bound.set_union(cast.getBoundSymbols());
  }
  auto namesBound = [&](auto subject) {
    sym::SymbolSet named;
    sym::collectSymbols(subject, named);
    return llvm::any_of(named, [&](sym::Expr symbol) { return bound.contains(symbol); });
  };
  auto isComputed = [&](Value value) { return llvm::is_contained(parts, value.getDefiningOp()); };
  if (namesBound(TypeRange(results.getTypes())) || llvm::none_of(results, isComputed) ||
      llvm::any_of(results.getTypes(), llvm::IsaPred<tir::BufferType>))
    return {};

  auto builder = OpBuilder::atBlockEnd(&block);
  auto composite =
      builder.create<CompositeOp>(location, results.getTypes(), name, args, options, ValueRange());
  Block *body = builder.createBlock(&composite.getBody());
  for (Operation *op : parts)
    if (!isa<sym::CheckOp>(op) || namesBound(op))
      op->moveBefore(body, body->end());
  builder.create<YieldOp>(location, results);
  return composite;
}

void decompose(RewriterBase &rewriter, Operation *root, function_ref<bool(CompositeOp)> applies) {
  root->walk([&](CompositeOp composite) {
    if (applies(composite))
      dissolve(rewriter, composite);
  });
}

void dissolveAround(RewriterBase &rewriter, Operation *op) {
  OpBuilder::InsertionGuard guard(rewriter);
  while (auto composite = dyn_cast<CompositeOp>(op->getParentOp()))
    dissolve(rewriter, composite);
}

void expose(RewriterBase &rewriter, Value value, Operation *user) {
  while (auto composite = dyn_cast<CompositeOp>(value.getParentBlock()->getParentOp())) {
    if (composite->isProperAncestor(user))
      return;
    dissolve(rewriter, composite);
  }
}

llvm::hash_code hashComposite(CompositeOp composite) {
  // Values count by the order in which they appear. Any that is merely captured has the number 0.
  DenseMap<Value, size_t> numbers;
  llvm::hash_code hash(0);
  auto define = [&](ValueRange values) {
    for (Value value : values) {
      size_t number = numbers.try_emplace(value, numbers.size() + 1).first->second;
      hash = llvm::hash_combine(hash, number, value.getType());
    }
  };
  define(composite.getArgs());
  composite->walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, op->getName());
    for (NamedAttribute attribute : op->getAttrs())
      if (attribute.getName() != composite.getOperandSegmentSizesAttrName())
        hash = llvm::hash_combine(hash, attribute);
    for (Value operand : ownOperands(op))
      hash = llvm::hash_combine(hash, numbers.lookup(operand));
    if (op != composite)
      define(op->getResults());
  });
  return hash;
}

void dissolveEditedComposites(ModuleOp edited, ModuleOp original) {
  DenseSet<StringAttr> names;
  std::unordered_set<size_t> hashes;
  original.walk([&](CompositeOp composite) {
    names.insert(composite.getNameAttr());
    hashes.insert(hashComposite(composite));
  });
  IRRewriter rewriter(edited.getContext());
  for (auto function : edited.getOps<FuncOp>()) {
    bool changed = false;
    decompose(rewriter, function, [&](CompositeOp composite) {
      bool isEdited =
          names.contains(composite.getNameAttr()) && !hashes.count(hashComposite(composite));
      changed |= isEdited;
      return isEdited;
    });
    if (changed)
      attachSymbolOperands(function);
  }
}

} // namespace rx
