#include "lib/Analysis/Stages.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Rewrite/InlineCall.h"
#include "lib/Rewrite/Notes.h"
#include "lib/Schedule/Quantize/BlockProduct.h"
#include "lib/Schedule/Quantize/Lookups.h"
#include "lib/Schedule/Quantize/Passes.h"
#include "lib/Schedule/Tiles/BlockContraction.h"
#include "lib/Target/Precision.h"
#include "lib/Transforms/StageFusion.h"
#include "mlir/IR/Dominance.h"

namespace rx::schedule {

#define GEN_PASS_DEF_QUANTIZEPRODUCTS
#include "lib/Schedule/Quantize/Passes.h.inc"

namespace {

using namespace relax;

/// The product onto a vocabulary gives a model's answer, and no later layer averages its errors.
constexpr int64_t fewestWords = 1 << 14;
constexpr unsigned vocabularyBits = 6;
constexpr double fewestTableElements = 1 << 21;

constexpr StringLiteral permissionAttrName = "user.int8_activations";
constexpr int mostStepsFromDecoding = 5;

struct Request {
  StringRef precision;
  /// The most that a code may have, or zero if weights are not to be rounded.
  unsigned bits;
  /// Whether only those weights count whose decoding allows it.
  bool needsPermission;
  Cpu cpu;
  bool isForGpu;
};

/// Missing unless the kernel has just one.
std::optional<Contraction> findContraction(tir::PrimFuncOp kernel) {
  SmallVector<Contraction, 1> all;
  for (tir::BlockOp block : kernel.getOps<tir::BlockOp>())
    if (std::optional<Contraction> found = Contraction::match(block))
      all.push_back(std::move(*found));
  return all.size() == 1 ? std::optional(all.front()) : std::nullopt;
}

class Quantizer {
public:
  Quantizer(FuncOp function, const Request &request, SymbolTableCollection &symbols,
            FunctionAdder &adder)
      : request(request), symbols(symbols), adder(adder), weights(function, symbols),
        tile(BlockContraction::chooseTile(request.cpu)) {}

  LogicalResult quantizeProduct(CallTIROp call, PatternRewriter &rewriter) {
    if (request.needsPermission && !hasPermission(call))
      return rewriter.notifyMatchFailure(call, "no weight of it allows rounding");
    tir::PrimFuncOp kernel = kernelOf(call);
    std::optional<Contraction> written =
        classifyKernel(kernel) ? findContraction(kernel) : std::nullopt;
    if (!written || !written->elementType().isF32() || isConstantCall(call))
      return rewriter.notifyMatchFailure(call, "it is no float32 product that each call computes");
    if (StringRef obstacle = findObstacle(call, *written); !obstacle.empty())
      return miss(rewriter, written->block, request.precision, obstacle);

    KernelDraft draft(originOf(call.getLoc()));
    inlineWithWeights(draft, call, *written);
    std::optional<Contraction> c = findContraction(draft.getKernel());
    if (StringRef obstacle = c ? orient(*c, draft) : "it has a single column"; !obstacle.empty())
      return miss(rewriter, written->block, request.precision, obstacle);

    Formula formula{draft, c->b.value, c->column, c->reduce.getAxes().front()};
    bool isVocabulary = formula.countColumns() >= fewestWords && !leadsToProduct(call);
    unsigned bits =
        isVocabulary && request.bits ? std::max(request.bits, vocabularyBits) : request.bits;
    std::optional<ScaledCode> stored = findScaledCode(formula);
    if (!stored && (!bits || decodesBits(c->b)))
      return miss(rewriter, written->block, request.precision,
                  "the weight is not made of integers with a scale for each 16 or more");

    auto lookups = findTiedLookups(call, *written, formula);
    // The packed matrix has to be there for all of them.
    Operation *first = call;
    for (auto [lookup, view] : lookups)
      if (dominance.properlyDominates(lookup, first) && isKnownAt(formula, lookup))
        first = lookup;
    rewriter.setInsertionPoint(first);
    CallSite site = siteOf(call, rewriter);
    BlockMatrix matrix = pack(formula, stored, bits, site);
    for (auto [lookup, view] : lookups)
      if (!replaced.contains(lookup) && dominance.dominates(first, lookup))
        replaceLookup(lookup, view, matrix, rewriter);

    // On the block, a note outlives fusion.
    noteTaken(c->block, request.precision);
    emitChecks(call, rewriter);
    multiplyInBlocks(*c, matrix, tile.pairs && matrix.parts.bits == 8, site);
    replace(call, site.call(draft, "matmul_blocks"), rewriter);
    return success();
  }

  LogicalResult quantizeTable(CallTIROp call, PatternRewriter &rewriter) {
    if (request.needsPermission)
      return rewriter.notifyMatchFailure(call, "tables are rounded only on request");
    for (Value table : findTables(call, symbols)) {
      Type element = tensorType(table).getElementType();
      if (!weights.isConstant(table) || !isa<FloatType>(element) || element.isF64() ||
          countElements(table.getType()) < fewestTableElements || !runsOnCpu(call) ||
          isConstantCall(call) || !llvm::all_of(dimsOf(table), isLarge))
        continue;
      KernelDraft draft(originOf(call.getLoc()));
      std::optional<Formula> formula = weights.describeTable(draft, table);
      std::optional<ScaledCode> stored = formula ? findScaledCode(*formula) : std::nullopt;
      if (!stored && (!formula || !request.bits || decodesBits(formula->sliceOf(formula->element))))
        continue;
      rewriter.setInsertionPoint(call);
      replaceLookup(call, {table, true},
                    pack(*formula, stored, request.bits, siteOf(call, rewriter)), rewriter);
      return success();
    }
    return rewriter.notifyMatchFailure(call, "it looks up no large table of floats");
  }

  /// They are erased at the end, so that what is known of the function stays true until then.
  SetVector<Operation *> replaced;

private:
  static bool isLarge(sym::Expr side) { return side.getConstant() >= fewestSideToNarrow; }

  tir::PrimFuncOp kernelOf(CallTIROp call) {
    return symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr());
  }

  bool isConstantCall(CallTIROp call) {
    return llvm::all_of(call.getArgs(), [&](Value operand) { return weights.isConstant(operand); });
  }

  bool hasPermission(Operation *op, int steps = mostStepsFromDecoding) {
    if (auto call = dyn_cast<CallTIROp>(op); call && kernelOf(call)->hasAttr(permissionAttrName))
      return true;
    return steps && llvm::any_of(op->getOperands(), [&](Value operand) {
             return operand.getDefiningOp() && weights.isConstant(operand) &&
                    hasPermission(operand.getDefiningOp(), steps - 1);
           });
  }

  static VDeviceAttr deviceOf(CallTIROp call) { return tensorType(call.getResult(0)).getDevice(); }

  bool runsOnCpu(CallTIROp call) const {
    VDeviceAttr device = deviceOf(call);
    return device ? device.getKind() == "cpu" || device.getKind() == "llvm" : !request.isForGpu;
  }

  CallSite siteOf(CallTIROp call, OpBuilder &builder) {
    return {builder, adder, originOf(call.getLoc()), deviceOf(call)};
  }

  StringRef findObstacle(CallTIROp call, const Contraction &c) {
    if (llvm::none_of(call.getArgs(), [&](Value operand) { return weights.isConstant(operand); }))
      return "neither factor is constant";
    if (!canInline(call, symbols))
      return "a size is not known";
    if (!runsOnCpu(call))
      return "only a CPU sums in blocks";
    if (c.isBatched())
      return "the weight is not one matrix with sides of at least 32";
    return onlyReadsUpTo(c.reduce) ? "" : "it checks an index before its sum is complete";
  }

  /// The call, with the steps that lead to its factors computed inside its reduction.
  void inlineWithWeights(KernelDraft &draft, CallTIROp call, const Contraction &c) {
    sym::Requirements unused(call.getLoc());
    KernelCall match = *matchKernelCall(call, symbols, unused);
    auto leadsToFactor = [&](Operation *user) {
      Operation *stage = c.block->getBlock()->findAncestorOpInBlock(*user);
      return c.reduce->isAncestor(user) || stage->isBeforeInBlock(c.block);
    };
    IRMapping buffers;
    for (auto [parameter, slot] : llvm::zip(match.kernel.getArguments(), match.slots))
      if (slot.operand && llvm::any_of(parameter.getUsers(), leadsToFactor))
        weights.inlineProducers(draft, slot.operand, buffers);
    (void)inlineCall(draft, call, /*outputs=*/true, buffers, symbols);
    inlineIntoReductions(draft.getKernel());
  }

  /// Makes `b` the weight, on whichever side that stands, or says why there is no such matrix.
  StringRef orient(Contraction &c, KernelDraft &draft) {
    auto sliceOf = [&](const Slice &factor) { return Slice::of(factor.value, draft.getKernel()); };
    if (!weights.readsOnlyWeights(draft, sliceOf(c.b)))
      std::swap(c.a, c.b);
    if (!weights.readsOnlyWeights(draft, sliceOf(c.b)))
      return "neither factor is constant";
    c.rowAxes.clear();
    for (BlockArgument axis : c.block.getAxes()) {
      if (c.b.dependsOn(axis))
        c.column = axis;
      else
        c.rowAxes.push_back(axis);
    }
    dropUnitSteps(c.reduce);
    if (c.reduce.getAxes().size() != 1)
      return "it sums over a window";
    if (c.rowAxes.size() + 1 != c.block.getAxes().size() || c.a.dependsOn(c.column) ||
        !isLarge(extentOf(c.column)) || !isLarge(c.reduce.getDomain().front()))
      return "the weight is not one matrix with sides of at least 32";
    if (llvm::any_of(sliceOf(c.a).ops, llvm::IsaPred<tir::AllocOp>))
      return "its other factor is a reduction in the same kernel";
    return "";
  }

  /// Those of a pointwise convolution.
  static void dropUnitSteps(tir::ReduceOp reduce) {
    sym::Dims domain = reduce.getDomain();
    for (size_t axis = domain.size(); axis-- > 0 && domain.size() > 1;) {
      if (!domain[axis].isConstant(1))
        continue;
      reduce.getAxes()[axis].replaceAllUsesWith(LoopBuilder(reduce).index(0));
      reduce.getBody()->eraseArgument(axis);
      domain.erase(domain.begin() + axis);
    }
    reduce.setExtentsAttr(sym::toArrayAttr(reduce.getContext(), domain));
  }

  bool leadsToProduct(CallTIROp call) {
    SetVector<Operation *> reached(call->user_begin(), call->user_end());
    for (size_t next = 0; next < reached.size(); ++next) {
      if (auto later = dyn_cast<CallTIROp>(reached[next]);
          later && findContraction(kernelOf(later)))
        return true;
      reached.insert(reached[next]->user_begin(), reached[next]->user_end());
    }
    return false;
  }

  SmallVector<std::pair<CallTIROp, MatrixView>>
  findTiedLookups(CallTIROp call, const Contraction &c, const Formula &formula) {
    SmallVector<std::pair<CallTIROp, MatrixView>> lookups;
    for (const Slice *factor : {&c.a, &c.b}) {
      for (MatrixView view : findCopiedTensors(call, *factor, c.reduce.getAxes().back(), symbols)) {
        ArrayRef<sym::Expr> shape = dimsOf(view.tensor);
        if (!weights.isConstant(view.tensor) ||
            !shape[!view.hasColumnsFirst].isConstant(formula.countColumns()) ||
            !shape[view.hasColumnsFirst].isConstant(formula.countSteps()))
          continue;
        for (CallTIROp lookup : findLookups(view.tensor, call, symbols))
          lookups.emplace_back(lookup, view);
      }
    }
    return lookups;
  }

  bool isKnownAt(const Formula &formula, Operation *place) {
    return llvm::all_of(formula.sliceOf(formula.element).inputs, [&](Value input) {
      Value weight = formula.draft.operandOf(input);
      return !weight || dominance.properlyDominates(weight, place);
    });
  }

  BlockMatrix pack(const Formula &formula, const std::optional<ScaledCode> &stored, unsigned bits,
                   const CallSite &site) {
    bool isSigned = findDotInstruction(request.cpu, Lane::S8, Lane::S8) ||
                    !(tile.pairs || request.cpu.hasByteProducts());
    bool keeps = stored && (!bits || stored->bits <= bits);
    return {formula, keeps ? *stored : roundToCodes(formula, bits, site), tile.columns(), isSigned,
            site};
  }

  void replaceLookup(CallTIROp lookup, MatrixView view, const BlockMatrix &matrix,
                     PatternRewriter &rewriter) {
    emitChecks(lookup, rewriter);
    auto read = [&](KernelWriter &b, Value column, Value step) {
      return matrix.readElement(b, column, step);
    };
    replace(lookup, lookUpPacked(lookup, view, read, siteOf(lookup, rewriter), symbols), rewriter);
  }

  /// Leaves the rewriter in front of the call.
  void emitChecks(CallTIROp call, PatternRewriter &rewriter) {
    rewriter.setInsertionPoint(call);
    derive(call, symbols)->emitChecks(rewriter);
  }

  void replace(CallTIROp call, CallTIROp successor, PatternRewriter &rewriter) {
    successor->setLoc(taking(call.getLoc(), request.precision));
    rewriter.replaceAllUsesWith(call.getResults(), successor.getResults());
    replaced.insert(call);
  }

  const Request &request;
  SymbolTableCollection &symbols;
  FunctionAdder &adder;
  WeightTracer weights;
  DominanceInfo dominance;
  Tile tile;
};

struct QuantizeCall : OpRewritePattern<CallTIROp> {
  using Method = LogicalResult (Quantizer::*)(CallTIROp, PatternRewriter &);
  QuantizeCall(MLIRContext *context, Quantizer &quantizer, Method method)
      : OpRewritePattern(context), quantizer(quantizer), method(method) {}

  LogicalResult matchAndRewrite(CallTIROp call, PatternRewriter &rewriter) const override {
    return (quantizer.*method)(call, rewriter);
  }

  Quantizer &quantizer;
  Method method;
};

struct QuantizeProducts : impl::QuantizeProductsBase<QuantizeProducts> {
  using Base::Base;

  void runOnOperation() override {
    bool needsPermission = precision == "f32";
    auto permits = [](tir::PrimFuncOp kernel) { return kernel->hasAttr(permissionAttrName); };
    if (needsPermission && llvm::none_of(getOperation().getOps<tir::PrimFuncOp>(), permits))
      return;
    Location unknown = UnknownLoc::get(&getContext());
    FailureOr<Cpu> processor = Cpu::lookup(cpu, unknown);
    if (failed(processor))
      return signalPassFailure();
    if (!needsPermission && !isInBlocks(precision)) {
      emitError(unknown) << "'" << precision
                         << "' is no precision of blocks; try int8, int4 or int8-activations";
      return signalPassFailure();
    }
    Request request{needsPermission ? StringRef("int8-activations") : precision.getValue(),
                    precision == "int8"   ? 8U
                    : precision == "int4" ? 4U
                                          : 0U,
                    needsPermission, *processor, gpu};
    SymbolTableCollection symbols;
    FunctionAdder adder(getOperation(), symbols);
    bool changed = false;
    for (FuncOp function : llvm::to_vector(getOperation().getOps<FuncOp>())) {
      Quantizer quantizer(function, request, symbols, adder);
      SmallVector<CallTIROp> calls;
      function.walk([&](CallTIROp call) { calls.push_back(call); });
      // Products first, since a table that one multiplies by is stored in that one's way.
      for (QuantizeCall::Method method : {&Quantizer::quantizeProduct, &Quantizer::quantizeTable}) {
        auto rewriter = InOrderRewriter::with<QuantizeCall>(&getContext(), quantizer, method);
        for (CallTIROp call : calls)
          if (call.getNumResults() && !quantizer.replaced.contains(call))
            rewriter.rewrite(call);
      }
      if (quantizer.replaced.empty())
        continue;
      changed = true;
      for (Operation *call : quantizer.replaced)
        call->erase();
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
    if (!changed && !needsPermission)
      warnOfNoChange(getOperation(), precision, "there is no float32 product");
  }
};

} // namespace
} // namespace rx::schedule
