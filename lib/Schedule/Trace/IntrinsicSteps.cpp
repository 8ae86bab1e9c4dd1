// Replacing a tile of loops by a call of the user's own kernel.
//
// The tile must compute what a second kernel, the description, does: the same ops in the same
// loops, at indices that differ by what those loops leave alone. That difference says which part of
// which buffer each parameter stands for. The call gets a dense copy of each such part.
#include "lib/Analysis/LaneAnalysis.h"
#include "lib/Schedule/Trace/Steps.h"

namespace rx::schedule {
namespace {

/// What a parameter of the description stands for. It may lack leading axes.
struct Part {
  Value buffer;
  sym::Dims starts;
};

class TileMatcher {
public:
  TileMatcher(Nest &nest, Node *stage, Nest &described)
      : nest(nest), stage(stage), described(described) {}

  /// Gives what differs, or nothing.
  StringRef match(ArrayRef<Node *> loops) {
    Nodes stages = described.root()->stages();
    if (stages.size() != 1 || !described.prologue.empty())
      return "the description must be one block";
    model = stages.front();
    described.arrange(model, /*asWritten=*/true);
    Nodes wanted = model->loopsAround();
    if (wanted.size() != loops.size())
      return "the number of loops";
    for (auto [ours, theirs] : llvm::zip(loops, wanted)) {
      if (ours->extent != theirs->extent || !ours->extent.getConstant() ||
          !ours->reduces != !theirs->reduces || ours->kind != LoopKind::Plain)
        return "the extent or the kind of a loop";
      renamed[theirs->index] = ours->index;
    }
    auto stores = [](Node *node) {
      SmallVector<Operation *> found;
      node->block.walk([&](Operation *op) {
        if (!op->getNumResults() && !op->hasTrait<OpTrait::IsTerminator>() && op != node->block)
          found.push_back(op);
      });
      return found;
    };
    SmallVector<Operation *> ours = stores(stage), theirs = stores(model);
    auto isAlike = [&](Operation *a, Operation *b) {
      return isa<tir::StoreOp>(a) && isa<tir::StoreOp>(b) && sameAccess(a, b) &&
             same(a->getOperand(0), b->getOperand(0));
    };
    if (ours.size() != 1 || !llvm::all_of_zip(ours, theirs, isAlike))
      return stage->reduce ? "what is computed; a sum may need decompose_reduction first"
                           : "what is computed";
    return llvm::all_of(described.kernel->getArguments(),
                        [&](Value x) { return parts.contains(x); })
               ? ""
               : "the description has a parameter that it does not index";
  }

  DenseMap<Value, Part> parts;

private:
  bool sameAccess(Operation *ours, Operation *theirs) {
    Value parameter = accessOf(theirs).first;
    Part part{accessOf(ours).first, nest.indicesOf(stage, ours)};
    sym::Dims inner = described.indicesOf(model, theirs);
    auto elementOf = [](Value buffer) {
      return cast<tir::BufferType>(buffer.getType()).getElementType();
    };
    if (inner.size() > part.starts.size() || elementOf(parameter) != elementOf(part.buffer) ||
        part.buffer.getDefiningOp<tir::ViewOp>())
      return false;
    ArrayRef<Expr> shape = cast<tir::BufferType>(parameter.getType()).getShape();
    for (auto [start, index, size] :
         llvm::zip(MutableArrayRef(part.starts).take_back(inner.size()), inner, shape)) {
      // All of the parameter is copied, so all of it must be used.
      if (tir::extremeValue(index, axesOf(model->loopsAround()), true) + 1 != size ||
          !tir::extremeValue(index, axesOf(model->loopsAround()), false).isConstant(0))
        return false;
      start = start - sym::substitute(index, renamed);
    }
    for (Expr start : part.starts)
      if (!start.isKnown() ||
          llvm::any_of(renamed, [&](auto &loop) { return sym::contains(start, loop.second); }))
        return false;
    const Part &first = parts.try_emplace(parameter, part).first->second;
    return first.buffer == part.buffer && first.starts == part.starts;
  }

  bool same(Value ours, Value theirs) {
    Operation *a = ours.getDefiningOp(), *b = theirs.getDefiningOp();
    if (!a || !b)
      return stage->reduce && model->reduce && ours == stage->reduce.getCarried().front() &&
             theirs == model->reduce.getCarried().front();
    if (a->getName() != b->getName() || ours.getType() != theirs.getType() ||
        a->getNumResults() != 1 || b->getNumResults() != 1)
      return false;
    if (!compared.insert({a, b}).second)
      return true;
    if (isa<tir::LoadOp>(a))
      return sameAccess(a, b);
    auto next = [](Operation *reduce) { return reduce->getRegion(0).front().back().getOperand(0); };
    bool isReduction = a == stage->reduce && b == model->reduce;
    return (isReduction
                ? same(next(a), next(b))
                : !a->getNumRegions() && a->getAttrDictionary() == b->getAttrDictionary()) &&
           llvm::all_of_zip(a->getOperands(), b->getOperands(),
                            [&](Value x, Value y) { return same(x, y); });
  }

  Nest &nest;
  Node *stage;
  Nest &described;
  Node *model = nullptr;
  /// From the description's loops to the tile's.
  sym::Substitution renamed;
  DenseSet<std::pair<Operation *, Operation *>> compared;
};

/// Whether the stage only adds to what it stores, so that its reduction may be cut anywhere.
bool updatesInPlace(Node *stage) {
  auto start = stage->reduce.getInits().front().getDefiningOp<tir::LoadOp>();
  Value result = stage->reduce.getResult(0);
  return start && result.hasOneUse() && accessOf(*result.user_begin()).first == start.getBuffer();
}

} // namespace

FailureOr<Nodes> blockize(const Step &step) {
  Node *loop = step.operands.front();
  if (loop->stages().size() != 1)
    return step.refuse() << "the loop must hold exactly one block";
  return Nodes{step.nest.newTile(loop, loop->stages().front())};
}

FailureOr<Nodes> callIntrinsic(const Step &step) {
  Nest &nest = step.nest;
  auto kernelNamed = [&](StringRef key) {
    auto name = step.attributes.getAs<StringAttr>(key);
    return name ? ModuleOp(step.module).lookupSymbol<tir::PrimFuncOp>(name) : nullptr;
  };
  tir::PrimFuncOp description = kernelNamed("description"), callee = kernelNamed("implementation");
  if (!description || !callee || description.isExternal() ||
      description.getFunctionType() != callee.getFunctionType())
    return step.refuse() << "an intrinsic is two kernels of the module, with the same parameters";
  Node *loop = step.operands.front();
  if (!loop->isLoop() || loop->stages().size() != 1)
    return step.refuse() << "it needs a loop around one block";
  Node *stage = loop->stages().front();
  sym::Prover prover;
  for (Node *around : stage->loopsAround())
    prover.assumeIndex(around->index, around->extent);
  if (!llvm::all_of(stage->guards, [&](Expr guard) { return prover.provesNonNegative(guard); }))
    return step.refuse() << "every tile must be whole; see pad_einsum";
  Nest described(description);
  TileMatcher matcher(nest, stage, described);
  StringRef difference = matcher.match(stage->loopsAround(loop->parent));
  bool isCut =
      llvm::any_of(loop->loopsAround(), [&](Node *around) { return around->reduces == stage; });
  if (difference.empty() && isCut && !updatesInPlace(stage))
    difference = "the description starts a sum, of which the loop has only a part";
  if (!difference.empty())
    return step.refuse() << "the loop is not as the intrinsic describes: " << difference;

  // The new stage has an axis for each loop around it, and runs at one point of them.
  Nodes outer = loop->loopsAround();
  tir::BlockOp block =
      nest.newBlock(sym::Dims(outer.size(), nest.constant(1)), stage->block.getLoc());
  DenseMap<Expr, Value> indices;
  llvm::MapVector<Value, Expr> bindings;
  for (auto [around, axis] : llvm::zip(outer, block.getAxes())) {
    indices[around->index] = axis, bindings[axis] = around->index;
    if (around->reduces == stage)
      around->reduces = nullptr, around->dependence = Dependence::Unknown;
  }
  LoopBuilder b(block.getBody()->getTerminator());
  auto copy = [&](Value dense, const Part &part, bool isBack) {
    auto box = b.create<tir::BlockOp>(cast<tir::BufferType>(dense.getType()).getShape());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(box.getBody());
    Values point(
        llvm::map_range(part.starts, [&](Expr start) { return materialize(b, start, indices); }));
    for (auto [index, axis] :
         llvm::zip(MutableArrayRef(point).take_back(box.getAxes().size()), box.getAxes()))
      index = b.add(index, axis);
    if (isBack)
      b.create<tir::StoreOp>(b.create<tir::LoadOp>(dense, box.getAxes()), part.buffer, point);
    else
      b.create<tir::StoreOp>(b.create<tir::LoadOp>(part.buffer, point), dense, box.getAxes());
  };
  Values arguments;
  SmallVector<tir::Parameter> parameters = tir::getParameters(description);
  for (auto [parameter, value] : llvm::zip(parameters, described.kernel->getArguments())) {
    arguments.push_back(b.create<tir::AllocOp>(cast<tir::BufferType>(parameter.type),
                                               parameter.access == tir::Access::Out));
    if (parameter.access != tir::Access::Out)
      copy(arguments.back(), matcher.parts[value], /*isBack=*/false);
  }
  b.create<tir::CallOp>(callee.getName(), arguments, callee.getAccess());
  for (auto [parameter, value, dense] :
       llvm::zip(parameters, described.kernel->getArguments(), arguments))
    if (parameter.access != tir::Access::Read)
      copy(dense, matcher.parts[value], /*isBack=*/true);

  Node *parent = loop->parent;
  parent->children[loop->position()] = stage;
  for (Node *inner : stage->loopsAround(parent))
    inner->isErased = true;
  stage->parent = parent;
  stage->block = block, stage->reduce = nullptr, stage->isPinned = true;
  stage->bindings = bindings, stage->guards.clear(), stage->untouchedLoops.clear();
  for (Node *tile : nest.tiles)
    if (tile->tileStage == stage)
      tile->tileLoop = stage;
  return Nodes();
}

} // namespace rx::schedule
