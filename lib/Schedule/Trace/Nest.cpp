#include "lib/Schedule/Trace/Nest.h"

#include "lib/Analysis/Slice.h"

namespace rx::schedule {

/// Starts the name of a loop's index, and no symbol of the user's.
constexpr char indexMark = '\1';

bool Node::contains(const Node *other) const {
  while (other && other != this)
    other = other->parent;
  return other;
}

SmallVector<Node *> Node::loopsAround(const Node *scope) const {
  SmallVector<Node *> loops;
  for (Node *loop = parent; loop && loop != scope && loop->isLoop(); loop = loop->parent)
    loops.insert(loops.begin(), loop);
  return loops;
}

SmallVector<Node *> Node::descendants() {
  SmallVector<Node *> found{this};
  for (Node *child : children)
    found.append(child->descendants());
  return found;
}

SmallVector<Node *> Node::stages() {
  SmallVector<Node *> found = descendants();
  llvm::erase_if(found, [](Node *node) { return !node->isStage(); });
  return found;
}

SmallVector<Operation *> Node::accesses(Value buffer) {
  SmallVector<Operation *> found;
  block.walk([&](Operation *op) {
    if (accessOf(op).first == buffer)
      found.push_back(op);
  });
  return found;
}

template <typename Effect>
static SetVector<Value> buffersWith(tir::BlockOp block) {
  SetVector<Value> buffers;
  block.walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (isa<tir::BufferType>(operand.getType()) && hasEffect<Effect>(op, operand))
        if (Value root = tir::rootBuffer(operand);
            !block->isAncestor(root.getParentBlock()->getParentOp()))
          buffers.insert(root);
  });
  return buffers;
}

SetVector<Value> Node::reads() { return buffersWith<MemoryEffects::Read>(block); }
SetVector<Value> Node::writes() { return buffersWith<MemoryEffects::Write>(block); }

bool Node::limitsReduction(Expr guard) const {
  return llvm::any_of(loopsAround(), [&](Node *loop) {
    return loop->reduces == this && sym::contains(guard, loop->index);
  });
}

std::string Nest::nameOf(Value buffer) {
  if (auto argument = dyn_cast<BlockArgument>(buffer))
    return tir::getParameters(*kernel)[argument.getArgNumber()].name.str();
  StringAttr name = relax::valueNameOf(buffer.getLoc());
  return name ? name.str() : "buffer";
}

Node *Nest::newLoop(Expr extent, Dependence dependence) {
  Node &loop = nodes.emplace_back();
  loop.index =
      Expr::symbol(StringAttr::get(kernel->getContext(), Twine(indexMark) + Twine(nodes.size())));
  loop.extent = extent;
  loop.dependence = dependence;
  return &loop;
}

Node *Nest::newStage(tir::BlockOp block, const Twine &name) {
  Node &stage = nodes.emplace_back();
  stage.block = block;
  stage.reduce = findOwnReduction(block);
  stage.name = name.str();
  return &stage;
}

Node *Nest::newTile(Node *loop, Node *stage) {
  Node &tile = nodes.emplace_back();
  tile.tileLoop = loop, tile.tileStage = stage;
  return tiles.emplace_back(&tile);
}

tir::BlockOp Nest::newBlock(ArrayRef<Expr> extents, Location location) {
  return OpBuilder(kernel->front().getTerminator()).create<tir::BlockOp>(location, extents);
}

Value Nest::newBuffer(ArrayRef<Expr> shape, Type element, const Twine &name, Location location) {
  auto builder = OpBuilder::atBlockBegin(&kernel->front());
  prologue.push_back(builder.create<tir::AllocOp>(
      NameLoc::get(builder.getStringAttr(name), location), tir::BufferType::get(shape, element)));
  return prologue.back()->getResult(0);
}

Node *Nest::surround(Node *stage, const Region *region) {
  SmallVector<Node *> chain;
  for (auto [position, axis, size] :
       llvm::enumerate(stage->block.getAxes(), stage->block.getDomain())) {
    Range range = region ? (*region)[position] : Range{constant(0), size};
    chain.push_back(newLoop(range.extent, Dependence::None));
    Expr binding = stage->bindings[axis] = range.start + chain.back()->index;
    if (region)
      stage->guards.append({binding, size - 1 - binding});
  }
  if (stage->reduce) {
    for (auto [axis, size] : llvm::zip(stage->reduce.getAxes(), stage->reduce.getDomain())) {
      chain.push_back(newLoop(size, Dependence::Reduction));
      chain.back()->reduces = stage;
      stage->bindings[axis] = chain.back()->index;
    }
  }
  stage->untouchedLoops = chain;
  chain.push_back(stage);
  for (auto [outer, inner] : llvm::zip(chain, llvm::drop_begin(chain)))
    insert(inner, outer, 0);
  return chain.front();
}

void Nest::arrange(Node *stage, bool asWritten) {
  ArrayRef<Node *> loops = stage->untouchedLoops;
  auto order = dyn_cast_or_null<StringAttr>(stage->annotations.get(orderAttrName));
  size_t axes = llvm::count_if(loops, [](Node *loop) { return !loop->reduces; });
  if (!order || loops.empty() || order.size() != loops.size() ||
      order.getValue().count('S') != axes)
    return;
  SmallVector<Node *> chain(loops);
  if (asWritten) {
    size_t nextAxis = 0, nextReduction = axes;
    for (auto [loop, kind] : llvm::zip(chain, order.getValue()))
      loop = loops[kind == 'S' ? nextAxis++ : nextReduction++];
  }
  Node *outermost = stage->loopsAround().end()[-static_cast<ptrdiff_t>(loops.size())];
  Node *parent = outermost->parent;
  parent->children[outermost->position()] = chain.front();
  chain.front()->parent = parent;
  chain.push_back(stage);
  for (auto [outer, inner] : llvm::zip(chain, llvm::drop_begin(chain)))
    outer->children = {inner}, inner->parent = outer;
}

void Nest::insert(Node *node, Node *parent, size_t position) {
  node->parent = parent;
  parent->children.insert(parent->children.begin() + position, node);
}

void Nest::detach(Node *stage) {
  for (Node *node = stage; node->parent && node->children.empty();) {
    Node *parent = std::exchange(node->parent, nullptr);
    llvm::erase(parent->children, node);
    node->isErased = node != stage;
    node = parent;
  }
  stage->untouchedLoops.clear();
  stage->bindings.clear();
  stage->guards.clear();
}

SmallVector<Node *> Nest::readersOf(Value buffer) {
  SmallVector<Node *> found = root()->stages();
  llvm::erase_if(found, [&](Node *stage) { return !stage->reads().contains(buffer); });
  return found;
}

SmallVector<Node *> Nest::writersOf(Value buffer) {
  SmallVector<Node *> found = root()->stages();
  llvm::erase_if(found, [&](Node *stage) { return !stage->writes().contains(buffer); });
  return found;
}

static bool isScalarAccess(Operation *op) {
  return accessOf(op).first && llvm::none_of(op->getOperandTypes(), llvm::IsaPred<VectorType>) &&
         llvm::none_of(op->getResultTypes(), llvm::IsaPred<VectorType>);
}

bool Nest::isIntermediate(Value buffer) {
  return buffer.getDefiningOp<tir::AllocOp>() && llvm::all_of(buffer.getUsers(), isScalarAccess);
}

sym::Dims Nest::indicesOf(Node *stage, Operation *access) {
  tir::IndexAnalysis analysis;
  sym::Substitution bound;
  for (const tir::LoopAxis &axis : analysis.axesAround(access))
    bound[axis.index] = Expr::unknown(kernel->getContext());
  for (auto [variable, binding] : stage->bindings)
    bound[analysis.toExpr(variable)] = binding;
  sym::Dims indices = analysis.toExprs(accessOf(access).second);
  for (Expr &index : indices)
    index = sym::substitute(index, bound);
  return indices;
}

Region Nest::regionOf(Value buffer, ArrayRef<Node *> stages, Node *scope, bool ofAllThreads) {
  Region region;
  for (auto [axis, size] : llvm::enumerate(cast<tir::BufferType>(buffer.getType()).getShape())) {
    Expr low, high;
    for (Node *stage : stages) {
      SmallVector<Node *> loops = stage->loopsAround();
      llvm::erase_if(loops, [&](Node *loop) {
        return loop->contains(scope) && !(ofAllThreads && bindsThreads(loop->binding()));
      });
      SmallVector<tir::LoopAxis> inner = axesOf(loops);
      for (Operation *access : stage->accesses(buffer)) {
        Expr index = indicesOf(stage, access)[axis];
        Expr least = tir::extremeValue(index, inner, false);
        Expr greatest = tir::extremeValue(index, inner, true);
        // Written over the difference, in which the outer loops cancel.
        low = low ? low + sym::min(least - low, 0) : least;
        high = high ? high + sym::max(greatest - high, 0) : greatest;
      }
    }
    Expr extent = high - low + 1;
    bool isUseful = extent.isKnown() && !namesLoop(extent) &&
                    (namesLoop(low) || !sym::provesAtMost(size, extent));
    region.push_back(isUseful ? Range{low, sym::max(extent, 0)} : Range{constant(0), size});
  }
  return region;
}

SmallVector<tir::LoopAxis> axesOf(ArrayRef<Node *> loops) {
  return llvm::map_to_vector(
      loops, [](Node *loop) { return tir::LoopAxis{nullptr, loop->index, loop->extent}; });
}

bool namesLoop(Expr expr) {
  sym::SymbolSet symbols;
  sym::collectSymbols(expr, symbols);
  return llvm::any_of(symbols,
                      [](Expr symbol) { return symbol.getName().getValue().front() == indexMark; });
}

bool isShared(Value buffer) {
  return buffer.getDefiningOp() && buffer.getDefiningOp()->hasAttr(sharedAttrName);
}

Value materialize(LoopBuilder &b, Expr expr, const DenseMap<Expr, Value> &indices) {
  if (!namesLoop(expr))
    return b.index(expr);
  if (expr.isSymbol())
    return indices.at(expr);
  auto valueOf = [&](Expr part) { return materialize(b, part, indices); };
  ArrayRef<Expr> parts = expr.getOperands();
  if (expr.getKind() == sym::ExprKind::Sum) {
    // What no loop changes is one size, and comes last.
    Expr fixed = b.expr(expr.getValue());
    Value sum;
    sym::Dims subtracted;
    for (Expr term : parts) {
      if (!namesLoop(term))
        fixed = fixed + term;
      else if (term.getKind() == sym::ExprKind::Product && term.getValue() < 0)
        subtracted.push_back(-term);
      else
        sum = sum ? b.add(sum, valueOf(term)) : valueOf(term);
    }
    sum = sum ? b.add(sum, b.index(fixed)) : b.index(fixed);
    for (Expr term : subtracted)
      sum = b.sub(sum, valueOf(term));
    return sum;
  }
  Value result = valueOf(parts.front());
  for (Expr part : parts.drop_front()) {
    Value next = valueOf(part);
    if (expr.getKind() == sym::ExprKind::Product)
      result = b.mul(result, next);
    else if (expr.getKind() == sym::ExprKind::FloorDiv)
      result = b.create<arith::FloorDivSIOp>(result, next);
    else if (expr.getKind() == sym::ExprKind::Min)
      result = b.min(result, next);
    else
      result = b.create<arith::MaxSIOp>(result, next);
  }
  return expr.getKind() == sym::ExprKind::Product ? b.mul(result, expr.getValue()) : result;
}

tir::ReduceOp findOwnReduction(tir::BlockOp block) {
  auto reductions = block.getOps<tir::ReduceOp>();
  if (!llvm::hasSingleElement(reductions))
    return nullptr;
  tir::ReduceOp reduce = *reductions.begin();
  bool isPlain = !reduce.getAxes().empty() &&
                 llvm::all_of(reduce.getResultTypes(), tir::isElementType) &&
                 (!reduce->getPrevNode() || onlyReadsUpTo(reduce->getPrevNode()));
  return isPlain ? reduce : nullptr;
}

} // namespace rx::schedule
