#include "lib/Transforms/StageFusion.h"

#include "lib/Analysis/Contraction.h"
#include "lib/Analysis/Decoding.h"
#include "lib/Analysis/Stages.h"
#include "lib/Rewrite/CommonSubexpressions.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace rx {
namespace {

using tir::BlockOp;
using tir::LoadOp;
using tir::StoreOp;

/// Inlining stops at this many ops in a stage, so that chains of reuse cannot grow exponentially.
constexpr size_t maxInlinedOps = 512;
constexpr int64_t fewestToTranspose = 16, manyColumns = 64;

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

struct DropUnitAxes : OpRewritePattern<BlockOp> {
  DropUnitAxes(MLIRContext *context, Value zero) : OpRewritePattern(context), zero(zero) {}

  LogicalResult matchAndRewrite(BlockOp stage, PatternRewriter &rewriter) const override {
    sym::Dims domain = stage.getDomain();
    if (llvm::none_of(domain, [](sym::Expr extent) { return extent.isConstant(1); }))
      return rewriter.notifyMatchFailure(stage, "no axis has one point");
    rewriter.modifyOpInPlace(stage, [&] {
      for (size_t axis = domain.size(); axis-- > 0;) {
        if (!domain[axis].isConstant(1))
          continue;
        rewriter.replaceAllUsesWith(stage.getAxes()[axis], zero);
        stage.getBody()->eraseArgument(axis);
        domain.erase(domain.begin() + axis);
      }
      stage.setExtentsAttr(sym::toArrayAttr(stage.getContext(), domain));
    });
    return success();
  }

  Value zero;
};

/// Erases an intermediate buffer that nothing reads, and its stage if that stores nothing else.
void eraseIfUnread(RewriterBase &rewriter, Value buffer) {
  if (!buffer.getDefiningOp() || !loadsOf(buffer).empty())
    return;
  StoreOp store = storeOf(buffer);
  BlockOp stage = stageOf(store);
  rewriter.eraseOp(store);
  rewriter.eraseOp(buffer.getDefiningOp());
  if (stage.getOps<StoreOp>().empty())
    rewriter.eraseOp(stage);
}

/// Whether a stage fills its buffer from integers that are packed several to a byte.
bool isUnpacking(BlockOp stage) {
  SetVector<Value> sources;
  stage.walk([&](LoadOp load) { sources.insert(load.getBuffer()); });
  auto stores = stage.getOps<StoreOp>();
  return llvm::hasSingleElement(stores) && classifyStage(stage) <= StageKind::Elementwise &&
         unpacks(ValueRange(sources.getArrayRef()).getTypes(),
                 (*stores.begin()).getBuffer().getType());
}

/// Whether a stage's neighbouring results come from far apart, and are many enough to be worth
/// transposing in registers.
bool transposes(BlockOp stage) {
  BlockArgument axis = storedAxis(stage);
  auto loads = stage.getOps<LoadOp>();
  if (!axis || loads.empty() || extentOf(axis).getConstant().value_or(0) < fewestToTranspose)
    return false;
  ValueRange indices = (*loads.begin()).getIndices();
  return llvm::is_contained(indices, axis) && !LaneAnalysis(axis, 4).isContiguous(*loads.begin());
}

/// Whether a load is of the factor that a contraction reads in place, again for each few columns.
bool isReadForManyColumns(LoadOp load) {
  std::optional<Contraction> c = Contraction::match(stageOf(load));
  return c && c->column && llvm::is_contained(c->a.ops, load) && !load.getIndices().empty() &&
         load.getIndices().back() == c->reduce.getAxes().back() &&
         extentOf(c->column).getConstant().value_or(0) >= manyColumns;
}

/// Which stages are inlined: those that cost nothing more, also cheap ones with two readers, or all
/// that only reductions read.
enum class InlinedStages : uint8_t { Free, Cheap, IntoReductions };

/// Null if the stage is worth computing at each of these loads.
const char *whyNotInline(BlockOp producer, ArrayRef<LoadOp> loads, InlinedStages which) {
  StageKind kind = classifyStage(producer);
  if (kind > StageKind::Elementwise)
    return "the stage reduces";
  auto any = [](Operation *) { return true; };
  if (llvm::any_of(loads, [&](LoadOp load) {
        return countOps(stageOf(load), any) + loads.size() * countOps(producer, any) >
               maxInlinedOps;
      }))
    return "a reader would grow too large";
  auto isInReduction = [](LoadOp load) { return bool(load->getParentOfType<tir::ReduceOp>()); };
  if (which == InlinedStages::IntoReductions)
    return llvm::all_of(loads, isInReduction) ? nullptr : "it is read outside a reduction";
  // Packed weights are decoded where they are used, and so are their scales.
  if (isUnpacking(producer) ||
      llvm::all_of(loads, [](LoadOp load) { return isUnpacking(stageOf(load)); }))
    return nullptr;
  // A window reads each element many times, so one copy in the window's own layout is cheaper.
  if (kind == StageKind::Movement) {
    auto isInWindow = [&](LoadOp load) {
      return isa<scf::IfOp>(load->getParentOp()) && isInReduction(load);
    };
    if (transposes(producer) && llvm::any_of(loads, [](LoadOp load) {
          return isa<scf::IfOp>(load->getParentOp()) || isReadForManyColumns(load);
        }))
      return "a pad would gather its elements, or a product would read them across many times";
    return llvm::count_if(loads, isInWindow) < 2 ? nullptr : "windows read each element many times";
  }
  if (!llvm::all_of(loads, readsEachOnce))
    return "an element would be computed many times";
  if (llvm::any_of(loads, [&](LoadOp load) {
        return isInReduction(load) && classifyStage(stageOf(load)) >= StageKind::Contraction;
      }))
    return "the factors of a contraction stay plain loads";
  // One addition or multiplication costs less than the trip through memory.
  auto isCheap = llvm::IsaPred<arith::AddFOp, arith::SubFOp, arith::MulFOp>;
  auto isFree = llvm::IsaPred<BlockOp, LoadOp, StoreOp, tir::YieldOp, arith::ConstantOp>;
  if (loads.size() <= 1 ||
      (which == InlinedStages::Cheap && loads.size() == 2 && countOps(producer, isCheap) <= 1 &&
       countOps(producer, [&](Operation *op) { return !isCheap(op) && !isFree(op); }) == 0))
    return nullptr;
  return "several readers would each compute it";
}

/// Computes the elements of an intermediate buffer where they are read.
struct InlineStage : OpRewritePattern<BlockOp> {
  InlineStage(MLIRContext *context, InlinedStages which)
      : OpRewritePattern(context), which(which) {}

  LogicalResult matchAndRewrite(BlockOp producer, PatternRewriter &rewriter) const override {
    auto stores = producer.getOps<StoreOp>();
    if (!llvm::hasSingleElement(stores))
      return rewriter.notifyMatchFailure(producer, "the stage fills several buffers");
    StoreOp store = *stores.begin();
    Value buffer = store.getBuffer();
    if (!buffer.getDefiningOp())
      return rewriter.notifyMatchFailure(producer, "the stage fills a result");
    SmallVector<LoadOp> loads = loadsOf(buffer);
    if (const char *why = loads.empty() ? nullptr : whyNotInline(producer, loads, which))
      return rewriter.notifyMatchFailure(producer, why);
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
    eraseIfUnread(rewriter, buffer);
    return success();
  }

  InlinedStages which;
};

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
  bool oneToOne =
      llvm::all_of(producer.getAxes(), [&](Value axis) { return llvm::count(paired, axis) == 1; });
  return oneToOne ? std::optional(paired) : std::nullopt;
}

/// Appends an elementwise stage to the last of the stages that it reads from.
struct MergeIntoProducer : OpRewritePattern<BlockOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(BlockOp consumer, PatternRewriter &rewriter) const override {
    if (classifyStage(consumer) > StageKind::Elementwise)
      return rewriter.notifyMatchFailure(consumer, "the stage reduces");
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
    if (!producer)
      return rewriter.notifyMatchFailure(consumer, "the stage reads from no other");
    std::optional<SmallVector<Value>> axes = pairAxes(producer, consumer, loads);
    if (!axes)
      return rewriter.notifyMatchFailure(consumer, "it does not read its producer point for point");
    // Stored transposed, a product would have its rows for columns, and no weight to pack.
    // One in groups has no columns until those are split.
    std::optional<Contraction> product = Contraction::match(producer);
    bool multiplies = product && (!product->isBatched() || !product->column);
    if (BlockArgument column = storedAxis(consumer);
        column && multiplies && (*axes)[column.getArgNumber()] != storedAxis(producer))
      return rewriter.notifyMatchFailure(consumer,
                                         "it would transpose the result of a contraction");

    llvm::SetVector<Value> forwarded;
    for (LoadOp load : loads) {
      forwarded.insert(load.getBuffer());
      rewriter.replaceOp(load, storeOf(load.getBuffer()).getValue());
    }
    rewriter.eraseOp(consumer.getBody()->getTerminator());
    rewriter.inlineBlockBefore(consumer.getBody(), producer.getBody()->getTerminator(), *axes);
    rewriter.eraseOp(consumer);
    for (Value buffer : forwarded)
      eraseIfUnread(rewriter, buffer);
    return success();
  }
};

/// With all that is not a stage in front, a stage can move up to any other.
void normalize(tir::PrimFuncOp kernel) {
  Block &body = kernel.getBody().front();
  Value zero = OpBuilder::atBlockBegin(&body).create<arith::ConstantIndexOp>(kernel.getLoc(), 0);
  auto rewriter = InOrderRewriter::with<DropUnitAxes>(kernel.getContext(), zero);
  for (BlockOp stage : llvm::to_vector(body.getOps<BlockOp>())) {
    rewriter.moveOpBefore(stage, body.getTerminator());
    rewriter.rewrite(stage);
  }
}

bool takesAny(InOrderRewriter &rewriter, tir::PrimFuncOp kernel) {
  return llvm::any_of(llvm::to_vector(kernel.getOps<BlockOp>()),
                      [&](BlockOp stage) { return rewriter.rewrite(stage); });
}

} // namespace

void fuseStages(tir::PrimFuncOp kernel) {
  MLIRContext *context = kernel.getContext();
  auto inliner = InOrderRewriter::with<InlineStage>(context, InlinedStages::Free);
  auto merger = InOrderRewriter::with<MergeIntoProducer>(context);
  auto repeater = InOrderRewriter::with<InlineStage>(context, InlinedStages::Cheap);
  normalize(kernel);
  while (takesAny(inliner, kernel) || takesAny(merger, kernel) || takesAny(repeater, kernel)) {
  }
  mergeCommonSubexpressions(kernel);
  eraseDeadOps(kernel);
}

void inlineIntoReductions(tir::PrimFuncOp kernel) {
  auto inliner =
      InOrderRewriter::with<InlineStage>(kernel.getContext(), InlinedStages::IntoReductions);
  normalize(kernel);
  while (takesAny(inliner, kernel)) {
  }
  mergeCommonSubexpressions(kernel);
  eraseDeadOps(kernel);
}

} // namespace rx
