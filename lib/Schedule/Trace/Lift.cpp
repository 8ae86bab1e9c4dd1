// From a kernel's ops to its tree of loops and stages.
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Trace/Nest.h"

namespace rx::schedule {

/// Arithmetic that is computed again in each stage that uses it.
static bool isFree(Operation *op, const DenseSet<Operation *> &free) {
  return !op->getNumRegions() && isPure(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
    Operation *producer = operand.getDefiningOp();
    return !producer || producer->getBlock() != op->getBlock() || free.contains(producer);
  });
}

static bool isLoop(Operation *op) {
  auto loop = dyn_cast<tir::ForOp>(op);
  return isa<tir::BlockOp>(op) || (loop && loop.getInits().empty() &&
                                   tir::IndexAnalysis().toExpr(loop.getExtent()).isKnown());
}

/// The name of the block that an op's last store was written in, if that dissolved into loops.
static StringAttr blockNameIn(Operation *op) {
  StringAttr name;
  op->walk([&](tir::StoreOp store) {
    if (StringAttr own = relax::valueNameOf(store.getLoc()))
      name = own;
  });
  return name;
}

/// Whether `op` ends a named block, after which another starts.
static bool endsBlock(Operation *op) {
  StringAttr name = blockNameIn(op), next;
  while (name && !next && (op = op->getNextNode()))
    next = blockNameIn(op);
  return next != name;
}

/// Cuts a body into loops and runs of other ops; it is one run if a value crosses a cut.
static SmallVector<SmallVector<Operation *>> cut(Block &body,
                                                 SmallVectorImpl<Operation *> &prologue) {
  SmallVector<SmallVector<Operation *>> parts;
  SmallVector<Operation *> all, early;
  DenseSet<Operation *> free;
  DenseMap<Operation *, size_t> partOf;
  bool isTop = isa<tir::PrimFuncOp>(body.getParentOp());
  for (Operation &op : body.without_terminator()) {
    auto view = dyn_cast<tir::ViewOp>(op);
    if (isFree(&op, free)) {
      free.insert(&op);
      continue;
    }
    if (isTop && (isa<tir::AllocOp, sym::CheckOp>(op) ||
                  (view && !partOf.contains(view.getSource().getDefiningOp()) &&
                   (!view.getOffset() || free.contains(view.getOffset().getDefiningOp()))))) {
      early.push_back(&op);
      continue;
    }
    if (parts.empty() || isLoop(&op) || isLoop(parts.back().front()) ||
        endsBlock(parts.back().back()))
      parts.emplace_back();
    parts.back().push_back(&op);
    partOf[&op] = parts.size();
    all.push_back(&op);
  }
  prologue.append(early);
  bool crosses = llvm::any_of(all, [&](Operation *op) {
    return llvm::any_of(op->getUsers(), [&](Operation *user) {
      return partOf.lookup(body.findAncestorOpInBlock(*user)) != partOf.lookup(op);
    });
  });
  return crosses ? SmallVector<SmallVector<Operation *>>{all} : parts;
}

static NamedAttrList takeAnnotations(Operation *op) {
  NamedAttrList annotations;
  for (NamedAttribute named : op->getAttrDictionary())
    if (named.getName() != "extents" && named.getName() != "parallel")
      annotations.append(named.getName(), op->removeAttr(named.getName()));
  return annotations;
}

void Nest::lift(Block &body, Node *parent, const llvm::MapVector<Value, Expr> &outer) {
  for (ArrayRef<Operation *> part : cut(body, prologue)) {
    bool isWhole = part.size() == 1 && isLoop(part.front());
    if (auto op = dyn_cast<tir::ForOp>(part.front()); op && isWhole) {
      tir::IndexAnalysis analysis;
      sym::Substitution bound;
      for (auto [variable, index] : outer)
        bound[analysis.toExpr(variable)] = index;
      Node *loop = newLoop(sym::substitute(analysis.toExpr(op.getExtent()), bound),
                           isIndependent(op) ? Dependence::None : Dependence::Unknown);
      loop->annotations = takeAnnotations(op);
      if (loop->annotations.erase(unrollAttrName))
        loop->kind = LoopKind::Unrolled;
      if (op.getParallel())
        loop->kind = LoopKind::Parallel;
      insert(loop, parent, parent->children.size());
      llvm::MapVector<Value, Expr> inner = outer;
      inner[op.getIndex()] = loop->index;
      lift(*op.getBody(), loop, inner);
      continue;
    }

    auto block = isWhole ? cast<tir::BlockOp>(part.front()) : nullptr;
    if (!block) {
      block = OpBuilder(part.back())
                  .create<tir::BlockOp>(relax::originOf(part.back()->getLoc()), ArrayRef<Expr>());
      for (Operation *op : part)
        op->moveBefore(block.getBody()->getTerminator());
    }
    StringAttr name = relax::valueNameOf(block.getLoc());
    if (!name || (name == "block" && blockNameIn(block)))
      name = blockNameIn(block);
    Node *stage = newStage(block, name ? name.getValue() : "");
    if (SetVector<Value> written = stage->writes(); !name && !written.empty())
      stage->name = nameOf(written.front());
    stage->bindings = outer;
    stage->isPinned = !outer.empty();
    stage->annotations = takeAnnotations(block);
    insert(surround(stage), parent, parent->children.size());
    if (block.getAxes().size() == 1 && stage->annotations.erase(vectorizeAttrName))
      stage->loopsAround(parent).front()->kind = LoopKind::Vectorized;
  }
}

Nest::Nest(tir::PrimFuncOp original) : kernel(original.clone()), nodes(1) {
  lift(kernel->front(), root(), {});
}

} // namespace rx::schedule
