#include "lib/Analysis/Constness.h"
#include "lib/Analysis/Contraction.h"
#include "lib/Analysis/Stages.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Rewrite/InlineCall.h"
#include "lib/Transforms/Passes.h"
#include "lib/Transforms/StageFusion.h"
#include "lib/Transforms/Unpacking.h"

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
  /// Why the last call joins no later group.
  const char *whyItEnds = nullptr;
};

struct Member {
  Group *group;
  StageKind kind;
  /// For a contraction, and for data movement that leads into one: the contraction's kind.
  std::optional<StageKind> feeds;
  /// Whether its operands were laid out for it, so that it takes in none of their producers.
  bool readsBlocks = false;
};

class Fuser {
public:
  explicit Fuser(ModuleOp module) : adder(module, symbols) {}

  void findUnpacking(FuncOp function, RewriterBase &rewriter) {
    unpacking.clear();
    findKeptCalls(function);
    function.walk([&](Block *block) {
      auto kind = [&](CallTIROp call) { return kindOf(call).value_or(StageKind::Reduction); };
      auto isConstant = [&](CallTIROp call) { return constant.contains(call); };
      for (Operation *call : isolateUnpacking(*block, rewriter, adder, kind, isConstant))
        unpacking.insert(call);
    });
    if (!unpacking.empty())
      findKeptCalls(function);
  }

  void findGroups(Block &block) {
    groups.clear();
    members.clear();
    for (Operation &op : llvm::reverse(block))
      if (auto call = dyn_cast<CallTIROp>(op))
        assign(call);
  }

  LogicalResult fuseGroupEndingIn(CallTIROp call, PatternRewriter &rewriter) {
    auto member = members.find(call);
    if (member == members.end())
      return rewriter.notifyMatchFailure(call,
                                         "the kernel is not made of stages, or a size is unknown");
    Group &group = *member->second.group;
    if (call != group.calls.front())
      return rewriter.notifyMatchFailure(call, "it is fused with the last call of its group");
    return replaceByOneCall(group, rewriter);
  }

  void findKeptCalls(FuncOp function) {
    Constness constness(function, symbols);
    constant.clear();
    function.walk([&](CallTIROp call) {
      if (constness.isKept(call))
        constant.insert(call);
    });
  }

  /// The kernels that calls were taken from.
  DenseSet<Operation *> absorbed;
  /// The calls that can run earlier, as when the model is loaded.
  DenseSet<Operation *> constant;

private:
  tir::PrimFuncOp kernelOf(CallTIROp call) {
    return symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr());
  }

  std::optional<StageKind> kindOf(CallTIROp call) {
    auto [entry, isNew] = kinds.try_emplace(kernelOf(call));
    if (isNew)
      entry->second = classifyKernel(entry->first);
    return canInline(call, symbols) ? entry->second : std::nullopt;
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

  /// Puts the call in the group that holds all its users, or says why it should not be there.
  const char *joinUsers(CallTIROp call, Member &member) {
    Group *group = nullptr;
    std::optional<StageKind> feeds;
    for (Operation *user : call->getUsers()) {
      auto found = members.find(user);
      if (found == members.end())
        return "a user is no call that can be fused";
      if (group && found->second.group != group)
        return "its users are in several groups";
      if (found->second.readsBlocks)
        return "it lays out a factor for sums in blocks";
      group = found->second.group;
      if (found->second.feeds)
        feeds = std::min(feeds.value_or(StageKind::BatchedContraction), *found->second.feeds);
    }
    if (!group)
      return "it is unused";
    if (group->calls.size() >= maxCallsInGroup)
      return "the group of its users is full";
    VDeviceAttr device = tensorType(call.getResult(0)).getDevice();
    if (device && device != tensorType(group->calls[0].getResult(0)).getDevice())
      return "its users are on another device";

    if (unpacking.contains(call)) {
      member.feeds = feeds, member.group = group;
      return nullptr;
    }
    // A contraction's constant factor is packed when the model is loaded, whatever moves it first.
    if (constant.contains(call) && !constant.contains(group->calls[0]) &&
        (feeds != StageKind::Contraction || member.kind != StageKind::Movement))
      return "it can run once, at load";

    int allowed = member.kind == StageKind::BatchedContraction ? 2 : 1;
    if (feeds && member.kind == StageKind::Movement) {
      member.feeds = feeds;
    } else if (feeds) {
      // Elementwise work before a contraction is better done by its own producer. A reduction
      // before a batched one, as in attention, can stay in the cache from one batch entry to the
      // next.
      if (feeds != StageKind::BatchedContraction || !endsReduction(call))
        return "it computes a factor of a contraction";
    } else if (member.kind >= StageKind::Contraction && group->contractions >= allowed) {
      return "the group of its users has a contraction already";
    }
    member.group = group;
    return nullptr;
  }

  void assign(CallTIROp call) {
    std::optional<StageKind> kind = kindOf(call);
    if (!kind)
      return;
    Member member{nullptr, *kind, std::nullopt};
    if (const char *why = joinUsers(call, member)) {
      member.group = &groups.emplace_back();
      member.group->whyItEnds = why;
    }
    if (*kind >= StageKind::Contraction) {
      member.feeds = kind;
      member.readsBlocks = sumsInBlocks(kernelOf(call));
      ++member.group->contractions;
    }
    member.group->calls.push_back(call);
    members.insert({call, member});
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

  LogicalResult replaceByOneCall(Group &group, PatternRewriter &rewriter) {
    auto countStages = [](tir::PrimFuncOp kernel) {
      return llvm::range_size(kernel.getOps<tir::BlockOp>());
    };
    CallTIROp last = group.calls.front();
    size_t stagesOfLast = countStages(kernelOf(last));
    if (group.calls.size() == 1 && stagesOfLast <= 1)
      return rewriter.notifyMatchFailure(last, group.whyItEnds);

    KernelDraft draft(originOf(last.getLoc()));
    IRMapping buffers;
    SmallVector<Derivation, 0> derivations;
    for (CallTIROp call : llvm::reverse(group.calls)) {
      FailureOr<Derivation> derivation = derive(call, symbols);
      if (failed(derivation) || failed(inlineCall(draft, call, call == last, buffers, symbols)))
        return rewriter.notifyMatchFailure(call, "the arguments do not fit the kernel");
      derivations.push_back(std::move(*derivation));
    }
    fuseStages(draft.getKernel());
    if (group.calls.size() == 1 && countStages(draft.getKernel()) == stagesOfLast)
      return rewriter.notifyMatchFailure(last, group.whyItEnds);

    for (auto [call, derivation] : llvm::zip(llvm::reverse(group.calls), derivations)) {
      rewriter.setInsertionPoint(call);
      derivation.emitChecks(rewriter);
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
  std::deque<Group> groups;
  DenseMap<tir::PrimFuncOp, std::optional<StageKind>> kinds;
  DenseMap<Operation *, Member> members;
  DenseSet<Operation *> unpacking;
};

struct FuseGroup : OpRewritePattern<CallTIROp> {
  FuseGroup(MLIRContext *context, Fuser &fuser) : OpRewritePattern(context), fuser(fuser) {}

  LogicalResult matchAndRewrite(CallTIROp call, PatternRewriter &rewriter) const override {
    return fuser.fuseGroupEndingIn(call, rewriter);
  }

  Fuser &fuser;
};

struct FuseOps : impl::FuseOpsBase<FuseOps> {
  void runOnOperation() override {
    Fuser fuser(getOperation());
    auto rewriter = InOrderRewriter::with<FuseGroup>(&getContext(), fuser);
    for (FuncOp function : llvm::to_vector(getOperation().getOps<FuncOp>())) {
      fuser.findUnpacking(function, rewriter);
      function.walk([&](Block *block) {
        fuser.findGroups(*block);
        for (CallTIROp call : llvm::to_vector(block->getOps<CallTIROp>()))
          rewriter.rewrite(call);
      });
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
    eraseUnreachableFunctions(getOperation(),
                              [&](Operation *op) { return fuser.absorbed.contains(op); });
  }
};

} // namespace
} // namespace rx
