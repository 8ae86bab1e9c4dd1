#include "lib/Analysis/Constants.h"
#include "lib/Analysis/Stages.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/KernelDraft.h"
#include "lib/Transforms/Passes.h"
#include "lib/Transforms/StageFusion.h"
#include "mlir/IR/IRMapping.h"

#include <deque>

namespace rx {
#define GEN_PASS_DEF_FUSEOPS
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

/// Bounds the size of a kernel, and so the time to fuse and to compile it.
constexpr size_t maxCallsInGroup = 48;

/// Calls whose results only the last of them lets out. They are listed last to first.
struct Group {
  SmallVector<CallTIROp> calls;
  int contractions = 0;
};

struct Member {
  Group *group;
  StageKind kind;
  /// For a contraction, and for data movement that leads into one: the contraction's kind.
  std::optional<StageKind> feeds;
};

class Fuser {
public:
  explicit Fuser(ModuleOp module) : adder(module, symbols), rewriter(module.getContext()) {}

  LogicalResult fuse(Block &block) {
    std::deque<Group> groups;
    members.clear();
    for (Operation &op : llvm::reverse(block))
      if (auto call = dyn_cast<CallTIROp>(op))
        assign(call, groups);
    for (Group &group : llvm::reverse(groups))
      if (failed(replaceByOneCall(group)))
        return failure();
    return success();
  }

  /// The kernels that calls were taken from.
  DenseSet<Operation *> absorbed;
  /// The calls that can run once, when the model is loaded.
  DenseSet<Operation *> constant;

private:
  tir::PrimFuncOp kernelOf(CallTIROp call) {
    return symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr());
  }

  std::optional<StageKind> kindOf(CallTIROp call) {
    auto [entry, isNew] = kinds.try_emplace(kernelOf(call));
    if (isNew)
      entry->second = classifyKernel(entry->first);
    sym::Requirements unused(call.getLoc());
    FailureOr<KernelCall> match = matchKernelCall(call, symbols, unused);
    // The fused kernel is written in the caller's symbols, so every size needs an expression.
    auto isExpressible = [](const KernelCall::Slot &slot) {
      Type given = slot.operand ? slot.operand.getType() : slot.parameter.type;
      return isFullyKnown(given) &&
             (isa<sym::DimType>(given) || !isa<sym::DimType>(slot.parameter.type));
    };
    if (failed(match) || !llvm::all_of(match->slots, isExpressible) || call.getNumResults() == 0 ||
        !llvm::all_of(call.getResultTypes(), isFullyKnown))
      return std::nullopt;
    return entry->second;
  }

  /// Whether the call is a reduction, or a few elementwise steps on the result of one.
  bool endsReduction(CallTIROp call, int steps = 3) {
    std::optional<StageKind> kind = kindOf(call);
    if (kind != StageKind::Elementwise || !steps)
      return kind == StageKind::Reduction;
    return llvm::any_of(call.getArgs(), [&](Value operand) {
      auto producer = operand.getDefiningOp<CallTIROp>();
      return producer && dimsOf(operand) == dimsOf(call.getResult(0)) &&
             endsReduction(producer, steps - 1);
    });
  }

  /// The group that holds every user of the call, if the call should join it.
  Group *groupToJoin(CallTIROp call, Member &member) {
    Group *group = nullptr;
    std::optional<StageKind> feeds;
    for (Operation *user : call->getUsers()) {
      auto found = members.find(user);
      if (found == members.end() || (group && found->second.group != group))
        return nullptr;
      group = found->second.group;
      if (found->second.feeds)
        feeds = std::min(feeds.value_or(StageKind::BatchedContraction), *found->second.feeds);
    }
    if (!group || group->calls.size() >= maxCallsInGroup)
      return nullptr;
    VDeviceAttr device = tensorType(call.getResult(0)).getDevice();
    if (device && device != tensorType(group->calls[0].getResult(0)).getDevice())
      return nullptr;

    // A contraction's constant factor is packed when the model is loaded, whatever moves it first.
    if (constant.contains(call) && !constant.contains(group->calls[0]) &&
        (feeds != StageKind::Contraction || member.kind != StageKind::Movement))
      return nullptr;

    if (feeds && member.kind == StageKind::Movement) {
      member.feeds = feeds;
      return group;
    }
    // Elementwise work before a contraction is better done by its own producer. A reduction before
    // a batched one, as in attention, can stay in the cache from one batch entry to the next.
    if (feeds)
      return feeds == StageKind::BatchedContraction && endsReduction(call) ? group : nullptr;
    int allowed = member.kind == StageKind::BatchedContraction ? 2 : 1;
    return member.kind < StageKind::Contraction || group->contractions < allowed ? group : nullptr;
  }

  void assign(CallTIROp call, std::deque<Group> &groups) {
    std::optional<StageKind> kind = kindOf(call);
    if (!kind)
      return;
    Member member{nullptr, *kind, std::nullopt};
    member.group = groupToJoin(call, member);
    if (!member.group)
      member.group = &groups.emplace_back();
    if (*kind >= StageKind::Contraction) {
      member.feeds = kind;
      ++member.group->contractions;
    }
    member.group->calls.push_back(call);
    members.insert({call, member});
  }

  /// Appends a copy of the callee's body to `draft`, with `buffers` for the group's own values.
  LogicalResult appendBody(KernelDraft &draft, CallTIROp op, bool isLast, IRMapping &buffers) {
    sym::Requirements unused(op.getLoc());
    FailureOr<KernelCall> call = matchKernelCall(op, symbols, unused);
    if (failed(call))
      return failure();
    OwningOpRef<tir::PrimFuncOp> copy = call->kernel.clone();
    sym::substitute(*copy, call->symbols);

    IRMapping mapping;
    for (auto [parameter, slot] : llvm::zip(copy->getArguments(), call->slots)) {
      if (slot.result >= 0) {
        Value result = op.getResult(slot.result);
        buffers.map(result, isLast ? draft.output(tensorType(result))
                                   : draft.create<tir::AllocOp>(
                                         cast<tir::BufferType>(parameter.getType())));
        mapping.map(parameter, buffers.lookup(result));
      } else if (auto dim = dyn_cast<sym::DimType>(slot.operand.getType())) {
        Value value = draft.create<tir::DimOp>(dim.getExpr());
        mapping.map(parameter, draft.create<arith::IndexCastOp>(draft.getI64Type(), value));
      } else if (!parameter.use_empty()) {
        Value inside = buffers.lookupOrNull(slot.operand);
        mapping.map(parameter, inside ? inside : draft.input(slot.operand));
      }
    }
    for (Operation &inner : copy->getBody().front().without_terminator())
      draft.clone(inner, mapping);
    return success();
  }

  std::string nameFor(const Group &group) {
    llvm::SetVector<StringRef> parts;
    for (CallTIROp call : llvm::reverse(group.calls)) {
      StringRef name = call.getCallee();
      name.consume_front("fused_");
      parts.insert(name.rtrim("0123456789").rtrim('_'));
    }
    return ("fused_" + llvm::join(parts, "_")).substr(0, 80);
  }

  LogicalResult replaceByOneCall(Group &group) {
    auto countStages = [](tir::PrimFuncOp kernel) {
      return llvm::range_size(kernel.getOps<tir::BlockOp>());
    };
    CallTIROp last = group.calls.front();
    size_t stagesOfLast = countStages(kernelOf(last));
    if (group.calls.size() == 1 && stagesOfLast <= 1)
      return success();

    KernelDraft draft(originOf(last.getLoc()));
    IRMapping buffers;
    for (CallTIROp call : llvm::reverse(group.calls))
      if (failed(appendBody(draft, call, call == last, buffers)))
        return failure();
    fuseStages(draft.getKernel());
    if (group.calls.size() == 1 && countStages(draft.getKernel()) == stagesOfLast)
      return success();

    for (CallTIROp call : group.calls) {
      FailureOr<Derivation> derivation = derive(call, symbols);
      if (failed(derivation))
        return failure();
      rewriter.setInsertionPoint(call);
      derivation->emitChecks(rewriter);
      absorbed.insert(kernelOf(call));
    }
    rewriter.setInsertionPoint(last);
    rewriter.replaceOp(last, draft.finish(rewriter, last.getLoc(), adder, nameFor(group)));
    // A new call may be given the address of one that is gone.
    for (CallTIROp call : group.calls)
      constant.erase(call);
    for (CallTIROp call : llvm::drop_begin(group.calls))
      rewriter.eraseOp(call);
    return success();
  }

  SymbolTableCollection symbols;
  FunctionAdder adder;
  IRRewriter rewriter;
  DenseMap<tir::PrimFuncOp, std::optional<StageKind>> kinds;
  DenseMap<Operation *, Member> members;
};

struct FuseOps : impl::FuseOpsBase<FuseOps> {
  void runOnOperation() override {
    Fuser fuser(getOperation());
    for (FuncOp function : llvm::to_vector(getOperation().getOps<FuncOp>())) {
      fuser.constant = findConstantOps(function, isWorthKeeping);
      if (function.walk([&](Block *block) { return WalkResult(fuser.fuse(*block)); })
              .wasInterrupted())
        return signalPassFailure();
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
    eraseUnreachableFunctions(getOperation(),
                              [&](Operation *op) { return fuser.absorbed.contains(op); });
  }
};

} // namespace
} // namespace rx
