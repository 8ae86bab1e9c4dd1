#include "lib/Transforms/StageFusion.h"

#include "lib/Analysis/Stages.h"
#include "lib/Rewrite/CommonSubexpressions.h"
#include "lib/Rewrite/DeadCode.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace rx {
namespace {

using tir::BlockOp;
using tir::LoadOp;
using tir::StoreOp;

/// Inlining stops at this many ops in a stage, so that chains of reuse cannot grow exponentially.
constexpr size_t maxInlinedOps = 512;

SmallVector<LoadOp> loadsOf(Value buffer) {
  SmallVector<LoadOp> loads;
  for (Operation *user : buffer.getUsers())
    if (auto load = dyn_cast<LoadOp>(user))
      loads.push_back(load);
  return loads;
}

StoreOp storeOf(Value buffer) {
  for (Operation *user : buffer.getUsers())
    if (auto store = dyn_cast<StoreOp>(user))
      return store;
  return {};
}

BlockOp stageOf(Operation *op) {
  while (!isa<tir::PrimFuncOp>(op->getParentOp()))
    op = op->getParentOp();
  return cast<BlockOp>(op);
}

size_t countOps(Operation *root, function_ref<bool(Operation *)> counts) {
  size_t count = 0;
  root->walk([&](Operation *op) { count += counts(op); });
  return count;
}

/// Whether a load runs about once for each element that it reads: every loop around it moves it.
bool readsEachOnce(LoadOp load) {
  llvm::SetVector<Value> sources(load.getIndices().begin(), load.getIndices().end());
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    // Anything else, such as a division or a minimum, may map many iterations to one element.
    if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
      sources.insert(op->operand_begin(), op->operand_end());
  }
  size_t axes = 0;
  for (Operation *op = load->getParentOp(); !isa<tir::PrimFuncOp>(op); op = op->getParentOp()) {
    if (isa<scf::IfOp>(op))
      continue;
    if (!isa<BlockOp, tir::ReduceOp>(op))
      return false;
    for (Value axis : op->getRegion(0).getArguments().drop_back(op->getNumResults()))
      if (++axes > load.getIndices().size() || !sources.contains(axis))
        return false;
  }
  return true;
}

/// The axis along which a stage's first store is contiguous, if there is one.
BlockArgument storedAxis(BlockOp stage) {
  for (StoreOp store : stage.getOps<StoreOp>())
    for (Value index : llvm::reverse(store.getIndices()))
      if (auto axis = dyn_cast<BlockArgument>(index))
        return axis;
  return {};
}

class StageFuser {
public:
  explicit StageFuser(tir::PrimFuncOp kernel)
      : kernel(kernel), body(kernel.getBody().front()), rewriter(kernel.getContext()) {}

  void run() {
    rewriter.setInsertionPointToStart(&body);
    zero = rewriter.create<arith::ConstantIndexOp>(kernel.getLoc(), 0);
    // With all that is not a stage in front, a stage can move up to any other.
    for (BlockOp stage : stages()) {
      rewriter.moveOpBefore(stage, body.getTerminator());
      dropUnitAxes(stage);
    }
    while (inlineAny(/*alsoShared=*/false) || mergeAny() || inlineAny(/*alsoShared=*/true)) {
    }
    mergeCommonSubexpressions(kernel);
    eraseDeadOps(kernel);
  }

private:
  SmallVector<BlockOp> stages() { return llvm::to_vector(body.getOps<BlockOp>()); }

  void dropUnitAxes(BlockOp stage) {
    sym::Dims domain = stage.getDomain();
    for (size_t axis = domain.size(); axis-- > 0;) {
      if (!domain[axis].isConstant(1))
        continue;
      rewriter.replaceAllUsesWith(stage.getAxes()[axis], zero);
      stage.getBody()->eraseArgument(axis);
      domain.erase(domain.begin() + axis);
    }
    stage.setExtentsAttr(sym::toArrayAttr(stage.getContext(), domain));
  }

  /// Erases an intermediate buffer that nothing reads, and its stage if that stores nothing else.
  void eraseIfUnread(Value buffer) {
    if (!buffer.getDefiningOp() || !loadsOf(buffer).empty())
      return;
    StoreOp store = storeOf(buffer);
    BlockOp stage = stageOf(store);
    rewriter.eraseOp(store);
    rewriter.eraseOp(buffer.getDefiningOp());
    if (stage.getOps<StoreOp>().empty())
      rewriter.eraseOp(stage);
  }

  bool isWorthInlining(BlockOp producer, ArrayRef<LoadOp> loads, bool alsoShared) {
    StageKind kind = classifyStage(producer);
    auto any = [](Operation *) { return true; };
    if (kind > StageKind::Elementwise || llvm::any_of(loads, [&](LoadOp load) {
          return countOps(stageOf(load), any) + loads.size() * countOps(producer, any) >
                 maxInlinedOps;
        }))
      return false;
    // A window reads each element many times, so one copy in the window's own layout is cheaper.
    if (kind == StageKind::Movement)
      return llvm::count_if(loads, [&](LoadOp load) {
               return isa<scf::IfOp>(load->getParentOp()) && load->getParentOfType<tir::ReduceOp>();
             }) < 2;
    if (!llvm::all_of(loads, readsEachOnce))
      return false;
    // A contraction's factors stay plain loads, whatever its shape.
    if (llvm::any_of(loads, [](LoadOp load) {
          return load->getParentOfType<tir::ReduceOp>() &&
                 classifyStage(stageOf(load)) >= StageKind::Contraction;
        }))
      return false;
    if (loads.size() <= 1)
      return true;
    // One addition or multiplication costs less than the trip through memory.
    auto isCheap = llvm::IsaPred<arith::AddFOp, arith::SubFOp, arith::MulFOp>;
    auto isFree = llvm::IsaPred<BlockOp, LoadOp, StoreOp, tir::YieldOp, arith::ConstantOp>;
    return alsoShared && loads.size() == 2 && countOps(producer, isCheap) <= 1 &&
           countOps(producer, [&](Operation *op) { return !isCheap(op) && !isFree(op); }) == 0;
  }

  /// Computes one intermediate buffer's elements where they are read.
  bool inlineAny(bool alsoShared) {
    for (BlockOp producer : stages()) {
      auto stores = producer.getOps<StoreOp>();
      if (!llvm::hasSingleElement(stores))
        continue;
      StoreOp store = *stores.begin();
      Value buffer = store.getBuffer();
      SmallVector<LoadOp> loads = loadsOf(buffer);
      if (!buffer.getDefiningOp() ||
          (!loads.empty() && !isWorthInlining(producer, loads, alsoShared)))
        continue;
      for (LoadOp load : loads) {
        IRMapping mapping;
        for (auto [axis, index] : llvm::zip(store.getIndices(), load.getIndices()))
          if (isa<BlockArgument>(axis))
            mapping.map(axis, index);
        rewriter.setInsertionPoint(load);
        for (Operation &op : producer.getBody()->without_terminator())
          if (&op != store)
            rewriter.clone(op, mapping);
        rewriter.replaceOp(load, mapping.lookupOrDefault(store.getValue()));
      }
      eraseIfUnread(buffer);
      return true;
    }
    return false;
  }

  /// The producer's axis for each of the consumer's, if each point of the consumer reads just what
  /// one point of the producer stores.
  std::optional<SmallVector<Value>> pairAxes(BlockOp producer, BlockOp consumer,
                                             ArrayRef<LoadOp> loads) {
    sym::Dims ours = producer.getDomain(), theirs = consumer.getDomain();
    if (ours.size() != theirs.size())
      return std::nullopt;
    SmallVector<Value> paired(theirs.size());
    for (LoadOp load : loads) {
      for (auto [stored, loaded] :
           llvm::zip(storeOf(load.getBuffer()).getIndices(), load.getIndices())) {
        auto source = dyn_cast<BlockArgument>(stored), axis = dyn_cast<BlockArgument>(loaded);
        if (!source)
          continue;
        if (!axis || axis.getOwner() != consumer.getBody() ||
            theirs[axis.getArgNumber()] != ours[source.getArgNumber()])
          return std::nullopt;
        Value &partner = paired[axis.getArgNumber()];
        if (partner && partner != source)
          return std::nullopt;
        partner = source;
      }
    }
    bool oneToOne = llvm::all_of(producer.getAxes(),
                                 [&](Value axis) { return llvm::count(paired, axis) == 1; });
    return oneToOne ? std::optional(paired) : std::nullopt;
  }

  /// Appends one elementwise stage to the last of the stages that it reads from.
  bool mergeAny() {
    for (BlockOp consumer : stages()) {
      if (classifyStage(consumer) > StageKind::Elementwise)
        continue;
      BlockOp producer;
      SmallVector<LoadOp> loads;
      consumer.walk([&](LoadOp load) {
        StoreOp store = storeOf(load.getBuffer());
        if (store && (!producer || producer->isBeforeInBlock(stageOf(store)))) {
          producer = stageOf(store);
          loads.clear();
        }
        if (store && stageOf(store) == producer)
          loads.push_back(load);
      });
      std::optional<SmallVector<Value>> axes =
          producer ? pairAxes(producer, consumer, loads) : std::nullopt;
      if (!axes)
        continue;
      // Stored transposed, a product would have its rows for columns, and no weight to pack.
      if (BlockArgument column = storedAxis(consumer);
          column && classifyStage(producer) == StageKind::Contraction &&
          (*axes)[column.getArgNumber()] != storedAxis(producer))
        continue;

      llvm::SetVector<Value> forwarded;
      for (LoadOp load : loads) {
        forwarded.insert(load.getBuffer());
        rewriter.replaceOp(load, storeOf(load.getBuffer()).getValue());
      }
      rewriter.eraseOp(consumer.getBody()->getTerminator());
      rewriter.inlineBlockBefore(consumer.getBody(), producer.getBody()->getTerminator(), *axes);
      rewriter.eraseOp(consumer);
      for (Value buffer : forwarded)
        eraseIfUnread(buffer);
      return true;
    }
    return false;
  }

  tir::PrimFuncOp kernel;
  Block &body;
  IRRewriter rewriter;
  Value zero;
};

} // namespace

void fuseStages(tir::PrimFuncOp kernel) { StageFuser(kernel).run(); }

} // namespace rx
