// From a product with a softmax, back to the product that made the scores:
//
//   softmax(masks(softcap(scales(query @ key')))) @ value
//
// Conversions between floats, and reshapes of the batch, may come between any two steps. Scales,
// permutations and repeats of heads are then peeled off the three operands.
#include "dialect/Sym/Prover.h"
#include "lib/Optimize/Raise/Masks.h"
#include "lib/Optimize/Raise/Raising.h"

namespace rx {
namespace {

using namespace relax;
using sym::Expr;

constexpr StringLiteral path = "attention";
constexpr double minusInfinity = -std::numeric_limits<double>::infinity();
/// Beside a score, one so low has no weight.
constexpr double negligibleScore = -1e30;

/// Whether `op` changes at most the batch axes of its operand, and none of its elements.
bool keepsMatrices(Operation *op) {
  if (!isa_and_nonnull<ReshapeOp, BroadcastToOp>(op) || !hasKnownShapes(op))
    return false;
  ArrayRef<Expr> from = dimsOf(op->getOperand(0)), to = dimsOf(op->getResult(0));
  return isa<BroadcastToOp>(op) ? from == to
                                : from.size() >= 2 && from.take_back(2) == to.take_back(2);
}

/// Unlike the builder's, this never reaches past `x`.
Value permuted(GraphBuilder &b, Value x, ArrayRef<int64_t> order) {
  return llvm::is_sorted(order) ? x
                                : b.derived(PermuteDimsOp::getOperationName(), x,
                                            b.getNamedAttr("axes", b.getDenseI64ArrayAttr(order)));
}

/// The query, the key or the value: `source`, reshaped if there is a `shape`, then permuted.
struct Operand {
  /// `factor` is an operand of a product, whose batch stands for `batch`.
  Operand(Value factor, ArrayRef<Expr> batch, bool isFlattened, bool isTransposed)
      : source(factor) {
    sym::Dims wanted(batch);
    llvm::append_range(wanted, dimsOf(factor).take_back(2));
    Operation *op = source.getDefiningOp();
    if (isFlattened && keepsMatrices(op) && dimsOf(op->getOperand(0)) == ArrayRef(wanted))
      source = op->getOperand(0);
    else if (isFlattened || dimsOf(factor).size() < wanted.size())
      shape = wanted;
    // Missing batch axes are broadcast.
    if (!isFlattened && shape) {
      shape->assign(wanted.size() - rankOf(factor), Expr::constant(factor.getContext(), 1));
      llvm::append_range(*shape, dimsOf(factor));
    }
    axes = llvm::to_vector<6>(llvm::seq<int64_t>(wanted.size()));
    if (isTransposed)
      std::swap(axes.back(), axes.end()[-2]);
  }

  /// Goes back through permutations, and through the scales and the repeat that may be absorbed.
  void peel(bool takesScale, bool takesRepeat) {
    while (!shape) {
      Operation *op = source.getDefiningOp();
      if (auto permute = dyn_cast_or_null<PermuteDimsOp>(op); permute && hasKnownShapes(op)) {
        SmallVector<int64_t> earlier = axesOf(permute);
        for (int64_t &axis : axes)
          axis = earlier[axis];
        source = permute.getX();
      } else if (keepsMatrices(op) && dimsOf(op->getOperand(0)) == dimsOf(source)) {
        source = op->getOperand(0);
      } else if (auto scaled = takesScale ? matchScaling(source) : std::nullopt) {
        source = scaled->first, scale *= scaled->second;
      } else if (!takesRepeat || repeats > 1 || axes.size() < 3 || !peelRepeat(axes.end()[-3])) {
        return;
      }
    }
  }

  Value build(GraphBuilder &b) const {
    Value shaped = shape ? b.reshape(source, *shape) : source;
    return permuted(b, shaped, axes);
  }

  /// The inverse of `build`.
  Value rebuildSource(GraphBuilder &b, Value operand) const {
    SmallVector<int64_t> inverse(axes.size());
    for (auto [position, axis] : llvm::enumerate(axes))
      inverse[axis] = static_cast<int64_t>(position);
    Value shaped = permuted(b, operand, inverse);
    return shape ? b.reshape(shaped, dimsOf(source)) : shaped;
  }

  Value source;
  std::optional<sym::Dims> shape;
  SmallVector<int64_t> axes;
  double scale = 1;
  int64_t repeats = 1;

private:
  /// `repeat`, or `[heads, 1]` broadcast to `[heads, group]` and flattened.
  bool peelRepeat(int64_t axis) {
    Value before;
    if (CompositeOp repeat = compositeNamed(source, "relax.repeat")) {
      before = repeat.getArgs()[0];
    } else if (auto flatten = source.getDefiningOp<ReshapeOp>()) {
      auto spread = flatten.getX().getDefiningOp<BroadcastToOp>();
      Operation *expand = spread ? spread.getX().getDefiningOp() : nullptr;
      if (!isa_and_nonnull<ReshapeOp, ExpandDimsOp>(expand) || !hasKnownShapes(expand) ||
          !hasKnownShapes(spread) || rankOf(spread) != rankOf(source) + 1)
        return false;
      before = expand->getOperand(0);
      auto withoutGroup = [&](Value x) {
        sym::Dims sizes(dimsOf(x));
        sizes.erase(sizes.begin() + axis + 1);
        return sizes;
      };
      if (rankOf(spread.getX()) != rankOf(spread) ||
          !dimsOf(spread.getX())[axis + 1].isConstant(1) ||
          withoutGroup(spread) != withoutGroup(spread.getX()) ||
          ArrayRef<Expr>(withoutGroup(spread)) != dimsOf(before))
        return false;
    }
    if (!before || rankOf(before) != rankOf(source))
      return false;
    sym::Dims repeated(dimsOf(before));
    int64_t heads = dimsOf(source)[axis].getConstant().value_or(0),
            shared = repeated[axis].getConstant().value_or(0);
    repeated[axis] = dimsOf(source)[axis];
    if (shared <= 0 || heads <= shared || heads % shared || ArrayRef(repeated) != dimsOf(source))
      return false;
    source = before, repeats = heads / shared;
    return true;
  }
};

/// Reads the steps between the two products, from the last.
class ScoreMatcher {
public:
  ScoreMatcher() { attention.zeroesEmptyRows = false; }

  /// Null if the first factor is no softmax.
  SoftmaxOp findSoftmax(MatmulOp root) {
    Value weights = skipViews(root.getLhs());
    // PyTorch's exporter zeroes an empty row like this.
    if (auto guard = weights.getDefiningOp<WhereOp>(); guard && knownNumber(guard.getLhs()) == 0) {
      auto test = guard.getCondition().getDefiningOp<IsNanOp>();
      if (test && test.getX() == guard.getRhs() && dimsOf(guard.getRhs()) == dimsOf(weights)) {
        steps.insert(test), steps.insert(guard);
        weights = skipViews(guard.getRhs());
        attention.zeroesEmptyRows = attention.zeroesNaNRows = true;
      }
    }
    auto softmax = weights.getDefiningOp<SoftmaxOp>();
    if (softmax)
      steps.insert(root), steps.insert(softmax);
    return softmax;
  }

  /// Null unless the scores come from a product.
  MatmulOp findProduct(SoftmaxOp softmax) {
    attention.scores = sym::Dims(dimsOf(softmax));
    Value scores = skipViews(softmax.getX());
    while (Value unmasked = dimsOf(scores) == dimsOf(softmax) ? takeMask(scores) : Value())
      steps.insert(scores.getDefiningOp()), scores = skipViews(unmasked);
    scores = takeScales(scores);
    if (auto cap = scores.getDefiningOp<TanhOp>(); cap && scale > 0) {
      steps.insert(cap);
      attention.softcap = std::exchange(scale, 1);
      scores = takeScales(skipViews(cap.getX()));
      scale *= *attention.softcap;
    }
    auto product = scores.getDefiningOp<MatmulOp>();
    if (product)
      steps.insert(product);
    return product;
  }

  /// Whether only `root` lets a result of these steps out.
  bool isClosed(Operation *root) const {
    return llvm::all_of(steps, [&](Operation *op) {
      return op == root ||
             llvm::all_of(op->getUsers(), [&](Operation *user) { return steps.contains(user); });
    });
  }

  Attention attention;
  double scale = 1;
  /// Whether the mask is true where a key is hidden.
  bool isMaskInverted = false;

private:
  Value skipViews(Value value) {
    for (Operation *op = nullptr; (op = value.getDefiningOp()); value = op->getOperand(0)) {
      bool converts = isa<AstypeOp>(op) && isa<FloatType>(dtypeOf(op->getOperand(0))) &&
                      isa<FloatType>(dtypeOf(value)) && hasKnownShapes(op);
      if (!converts && !keepsMatrices(op))
        break;
      steps.insert(op);
    }
    return value;
  }

  Value takeScales(Value scores) {
    while (std::optional<std::pair<Value, double>> scaled = matchScaling(scores)) {
      steps.insert(scores.getDefiningOp());
      scale *= scaled->second, scores = skipViews(scaled->first);
    }
    return scores;
  }

  /// Whether a few steps of the kinds above lead from a product to `value`.
  static bool comesFromProduct(Value value, int most = 8) {
    Operation *op = value.getDefiningOp();
    if (!op || isa<MatmulOp>(op) || !most)
      return isa_and_nonnull<MatmulOp>(op);
    return isa<AddOp, WhereOp, MultiplyOp, DivideOp, TanhOp, AstypeOp, ReshapeOp, BroadcastToOp>(
               op) &&
           llvm::any_of(op->getOperands(), [&](Value x) { return comesFromProduct(x, most - 1); });
  }

  /// The scores before the mask that `masked` applies, or null.
  Value takeMask(Value masked) {
    Value scores;
    auto isScores = [&](Value x) {
      return dimsOf(x) == dimsOf(masked) && comesFromProduct(scores = x);
    };
    if (matchEitherOrder<AddOp>(masked,
                                [&](Value x, Value bias) { return isScores(x) && add(bias); }))
      return scores;
    auto select = masked.getDefiningOp<WhereOp>();
    if (!select || !hasKnownShapes(select))
      return {};
    for (bool hidesIfTrue : {false, true}) {
      std::optional<double> fill = knownNumber(select->getOperand(hidesIfTrue ? 1 : 2));
      if (fill && isScores(select->getOperand(hidesIfTrue ? 2 : 1)))
        return replace(select.getCondition(), hidesIfTrue, *fill) ? scores : Value();
    }
    return {};
  }

  bool add(Value bias) {
    std::optional<Band> band = bandOf(bias);
    if (band && band->inside == 0 && takeBand(*band, band->outside))
      return true;
    if (attention.mask || hasFiniteBand)
      return false;
    attention.mask = bias;
    return true;
  }

  bool replace(Value condition, bool hidesIfTrue, double fill) {
    std::optional<Band> band = bandOf(condition);
    if (band && band->inside == !hidesIfTrue && band->outside == hidesIfTrue &&
        takeBand(*band, fill))
      return true;
    if (attention.mask || hasFiniteBand)
      return false;
    attention.mask = condition, attention.maskValue = fill, isMaskInverted = hidesIfTrue;
    return true;
  }

  std::optional<Band> bandOf(Value mask) {
    return attention.causalOffset
               ? std::nullopt
               : proveBand(mask, attention.scores.end()[-2], attention.scores.back());
  }

  /// A low score hides a key only while the query sees another, so no mask may take those away.
  bool takeBand(const Band &band, double score) {
    bool isFinite = score != minusInfinity;
    if (attention.mask && attention.maskValue != minusInfinity)
      return false;
    if (isFinite && (!(score <= negligibleScore) || attention.mask || band.window ||
                     !sym::Prover().provesNonNegative(band.offset)))
      return false;
    attention.causalOffset = band.offset, attention.windowSize = band.window;
    hasFiniteBand = isFinite;
    return true;
  }

  SetVector<Operation *> steps;
  bool hasFiniteBand = false;
};

struct RaiseAttention : GraphPattern<MatmulOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(MatmulOp root, PatternRewriter &rewriter) const override {
    ScoreMatcher matcher;
    SoftmaxOp softmax = hasKnownShapes(root) ? matcher.findSoftmax(root) : nullptr;
    if (!softmax || !hasKnownShapes(softmax))
      return rewriter.notifyMatchFailure(root, "its first factor is no softmax of known shape");
    if (rankOf(softmax) < 2 || rankOf(root.getRhs()) < 2 ||
        normalizeAxis(softmax.getAxisAttr().getInt(), rankOf(softmax)) != rankOf(softmax) - 1)
      return miss(rewriter, root, path, "the softmax is not along the rows of a matrix");
    MatmulOp product = matcher.findProduct(softmax);
    if (!product || !hasKnownShapes(product) || rankOf(product.getLhs()) < 2 ||
        rankOf(product.getRhs()) < 2)
      return miss(rewriter, root, path,
                  "the scores are not a product that is scaled by numbers, then masked once");
    if (!matcher.isClosed(root))
      return miss(rewriter, root, path, "something else uses the scores");
    Type dtype = dtypeOf(root);
    if (dtypeOf(product.getLhs()) != dtype || dtypeOf(root.getRhs()) != dtype)
      return miss(rewriter, root, path, "the query, the value and the result differ in type");

    ArrayRef<Expr> batch = dimsOf(softmax).drop_back(2);
    auto batchOf = [](Value x) { return dimsOf(x).drop_back(2); };
    bool isFirstFlat = batchOf(product) != batch, isSecondFlat = batchOf(root) != batch;
    if ((isFirstFlat && batchOf(product.getLhs()) != batchOf(product.getRhs())) ||
        (isSecondFlat && (batchOf(root.getLhs()) != batchOf(root.getRhs()))))
      return miss(rewriter, root, path, "a product broadcasts to another batch than the softmax's");
    SmallVector<Operand, 3> operands{{product.getLhs(), batch, isFirstFlat, false},
                                     {product.getRhs(), batch, isFirstFlat, true},
                                     {root.getRhs(), batch, isSecondFlat, false}};
    Operand key = operands[1], value = operands[2];
    key.peel(true, true), value.peel(false, true);
    bool absorbsRepeats = key.repeats == value.repeats && !batch.empty() &&
                          batchOf(product.getLhs()) == batchOf(product);
    operands[0].peel(true, false);
    operands[1].peel(true, absorbsRepeats), operands[2].peel(false, absorbsRepeats);
    replace(root, matcher, operands, rewriter);
    return success();
  }

  void replace(MatmulOp root, ScoreMatcher &matcher, ArrayRef<Operand> operands,
               PatternRewriter &rewriter) const {
    GraphBuilder b(rewriter, root, graph.symbols);
    Attention &attention = matcher.attention;
    attention.query = operands[0].source;
    attention.scale = matcher.scale * operands[0].scale * operands[1].scale;
    auto args = llvm::map_to_vector<4>(operands, [&](const Operand &x) { return x.build(b); });
    Value mask = attention.mask;
    if (mask)
      args.push_back(matcher.isMaskInverted ? b.apply<LogicalNotOp>(mask) : mask);

    // The composite has the batch of the scores, which the last product may have flattened.
    Operation *last = root;
    sym::Dims shape = attention.scores;
    shape.back() = dimsOf(root).back();
    if (ArrayRef(shape) != dimsOf(root)) {
      Value product = b.clone(*root)->getResult(0), unflattened = b.reshape(product, shape);
      replaceResult(rewriter, root, b.reshape(unflattened, dimsOf(root)));
      b.setInsertionPoint(last = unflattened.getDefiningOp());
    }
    CompositeOp raised =
        raise(b, rewriter, last, Attention::name, args, attention.getOptions().getValue(),
              [&](GraphBuilder &body, IRMapping &mapping) {
                for (auto [operand, arg] : llvm::zip(operands, args))
                  if (!mapping.contains(operand.source))
                    mapping.map(operand.source, operand.rebuildSource(body, arg));
                if (mask && !mapping.contains(mask))
                  mapping.map(mask, body.apply<LogicalNotOp>(args.back()));
              });
    nameAsInTVM(raised, attention, rewriter);
  }

  /// TVM's operator takes `[batch, length, heads, width]`, from which most operands were permuted.
  void nameAsInTVM(CompositeOp raised, const Attention &attention,
                   PatternRewriter &rewriter) const {
    OperandRange args = raised.getArgs();
    Expr offset = attention.causalOffset;
    if (rankOf(args[0]) != 4 ||
        (offset && !offset.isConstant(0) && offset != dimsOf(args[1])[2] - dimsOf(args[0])[2]))
      return;
    GraphBuilder b(rewriter, raised, graph.symbols);
    NamedAttrList options(raised.getOptions());
    if (options.erase("causal_offset"))
      options.set("causal_mask", b.getStringAttr(offset.isConstant(0) ? "TopLeft" : "BottomRight"));
    const int64_t swapHeads[] = {0, 2, 1, 3};
    SmallVector<Value> given(args);
    for (Value &operand : MutableArrayRef(given).take_front(3))
      operand = b.permute(operand, swapHeads);
    sym::Dims shape(dimsOf(raised.getResult(0)));
    std::swap(shape[1], shape[2]);
    auto outer =
        b.create<CompositeOp>(tensorType(raised.getResult(0)).withDims(shape),
                              args.size() > 3 ? "relax.nn.attention_bias" : "relax.nn.attention",
                              given, options.getDictionary(getContext()), ValueRange());
    Value result = permuted(b, outer.getResult(0), swapHeads);
    b.createBlock(&outer.getBody());
    IRMapping mapping;
    for (auto [arg, operand] : llvm::zip(args.take_front(3), given))
      mapping.map(arg, permuted(b, operand, swapHeads));
    b.create<YieldOp>(permuted(b, b.clone(*raised, mapping)->getResult(0), swapHeads));
    replaceResult(rewriter, raised, result);
  }
};

} // namespace

void populateAttentionRaising(RewritePatternSet &patterns, GraphRewriter &graph) {
  patterns.add<RaiseAttention>(graph);
}

} // namespace rx
