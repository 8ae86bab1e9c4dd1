#include "lib/Optimize/GraphBuilder.h"
#include "lib/Optimize/Passes.h"
#include "lib/Rewrite/DeadCode.h"

namespace rx {
#define GEN_PASS_DEF_CHANNELSLAST
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;
using Axes = SmallVector<int64_t>;

/// With fewer, vectors along the width are fuller.
constexpr int64_t fewestFilters = 4;

/// Where an axis of the channels-first layout is in the other.
int64_t movedAxis(int64_t axis, int64_t rank) {
  axis = normalizeAxis(axis, rank);
  return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

Axes movedAxes(ArrayRef<int64_t> axes, int64_t rank) {
  return Axes(llvm::map_range(axes, [&](int64_t axis) { return movedAxis(axis, rank); }));
}

bool gainsFromLayout(ConvOp conv) {
  ArrayRef<sym::Expr> weight = dimsOf(conv.getWeight());
  int64_t groups = conv.getGroupsAttr().getInt();
  return !conv.getChannelsLast() && weight[0].getConstant() >= fewestFilters &&
         (weight[0].getValue() >= fewestFilters * groups ||
          (weight[0].isConstant(groups) && weight[1].isConstant(1)));
}

bool putsChannelsFirst(PermuteDimsOp permute) {
  int64_t rank = tensorType(permute).getRank();
  return rank > 2 && permute.getAxes() &&
         llvm::all_of(llvm::enumerate(*permute.getAxes()), [&](auto axis) {
           return normalizeAxis(axis.value(), rank) == movedAxis(axis.index(), rank);
         });
}

/// Whether a reshape changes only the axes after the channels, as between an image and a sequence.
bool keepsChannels(ReshapeOp reshape) {
  if (!isFullyKnown(reshape.getX().getType()) || !isFullyKnown(reshape.getType()))
    return false;
  ArrayRef<sym::Expr> from = dimsOf(reshape.getX()), to = dimsOf(reshape);
  return from.size() > 2 && to.size() > 2 && from.take_front(2) == to.take_front(2);
}

sym::Dims withChannelsLast(ArrayRef<sym::Expr> shape) {
  sym::Dims moved(shape);
  std::rotate(moved.begin() + 1, moved.begin() + 2, moved.end());
  return moved;
}

class Converter {
public:
  void visit(Operation *op) {
    if (auto reshape = dyn_cast<ReshapeOp>(op); reshape && keepsChannels(reshape))
      return visitReshape(reshape);
    if (!op->hasTrait<Operator>() || !llvm::all_of(op->getOperandTypes(), isFullyKnown) ||
        !isFullyKnown(op->getResult(0).getType()))
      return;
    // Without a convolution, such a permute need not be of an image: it may make a sequence of one.
    if (auto permute = dyn_cast<PermuteDimsOp>(op);
        permute && !findMoved(op) && putsChannelsFirst(permute) &&
        llvm::any_of(op->getUsers(), llvm::IsaPred<ConvOp>))
      moved[permute] = permute.getX();
    auto conv = dyn_cast<ConvOp>(op);
    Value leader = conv && gainsFromLayout(conv) ? conv.getX() : findMoved(op);
    if (!leader || (conv && !gainsFromLayout(conv)))
      return;
    GraphBuilder b(op, symbols);
    convert(b, op, tensorType(leader).getRank());
  }

private:
  void visitReshape(ReshapeOp reshape) {
    Value known = moved.lookup(reshape.getX());
    if (auto permute = reshape.getX().getDefiningOp<PermuteDimsOp>();
        !known && permute && putsChannelsFirst(permute) && isFullyKnown(permute.getX().getType()) &&
        llvm::any_of(reshape->getUsers(), llvm::IsaPred<ConvOp>))
      known = permute.getX();
    if (!known)
      return;
    GraphBuilder b(reshape, symbols);
    Value result = b.reshape(known, withChannelsLast(dimsOf(reshape)));
    result.getDefiningOp()->setLoc(reshape.getLoc());
    replace(reshape, first(b, result, reshape.getType()));
  }

  /// The value of `type` that has the channels of `x` first.
  Value first(GraphBuilder &b, Value x, Type type) {
    int64_t rank = tensorType(x).getRank();
    Value result = b.create<PermuteDimsOp>(
        type, x, b.getDenseI64ArrayAttr(movedAxes(llvm::to_vector(llvm::seq(rank)), rank)));
    moved[result] = x;
    return result;
  }

  static void replace(Operation *op, Value result) {
    result.getDefiningOp()->setLoc(op->getLoc());
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }

  Value findMoved(Operation *op) const {
    for (Value operand : op->getOperands())
      if (moved.contains(operand))
        return operand;
    return {};
  }

  /// `x`, which is broadcast to `rank` axes, with its channels last.
  Value last(GraphBuilder &b, Value x, int64_t rank) {
    if (Value known = moved.lookup(x); known && tensorType(x).getRank() == rank)
      return known;
    if (auto permute = x.getDefiningOp<PermuteDimsOp>();
        permute && tensorType(x).getRank() == rank && putsChannelsFirst(permute) &&
        isFullyKnown(permute.getX().getType()))
      return permute.getX();
    sym::Dims shape(dimsOf(x));
    auto isOne = [](sym::Expr size) { return size.isConstant(1); };
    if (llvm::all_of(shape, isOne))
      return x;
    shape.insert(shape.begin(), rank - shape.size(), b.size(1));
    if (isOne(shape[1]) || llvm::all_of(llvm::drop_begin(shape, 2), isOne))
      return b.reshape(x, withChannelsLast(shape));
    Axes axes = llvm::to_vector<6>(llvm::seq<int64_t>(rank));
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
    return b.permute(tensorType(x).getRank() == rank ? x : b.reshape(x, shape), axes);
  }

  void convert(GraphBuilder &b, Operation *op, int64_t rank) {
    NamedAttrList attributes(op->getAttrDictionary());
    SmallVector<Value> operands(op->getOperands());
    size_t movedOperands = 1;
    bool keepsLayout = tensorType(op->getResult(0)).getRank() == rank;
    auto moveList = [&](StringRef key) {
      auto axes = cast<DenseI64ArrayAttr>(attributes.get(key)).asArrayRef();
      attributes.set(key, b.getDenseI64ArrayAttr(movedAxes(axes, rank)));
    };

    if (isa<ConvOp, MaxPoolOp, SumPoolOp>(op) && !attributes.get("channels_last")) {
      attributes.set("channels_last", b.getUnitAttr());
    } else if (op->hasTrait<Elementwise>() && keepsLayout) {
      movedOperands = operands.size();
    } else if (auto concat = dyn_cast<ConcatOp>(op)) {
      attributes.set("axis", b.getI64IntegerAttr(movedAxis(concat.getAxisAttr().getInt(), rank)));
      movedOperands = operands.size();
    } else if (isa<StridedSliceOp>(op)) {
      moveList("axes");
    } else if (isa<PermuteDimsOp>(op) && attributes.get("axes")) {
      moveList("axes");
      keepsLayout = false;
      Value known = moved.lookup(operands.front());
      if (llvm::is_sorted(cast<DenseI64ArrayAttr>(attributes.get("axes")).asArrayRef()) &&
          known.getType() == op->getResult(0).getType())
        return op->getResult(0).replaceAllUsesWith(known);
    } else if (isa<SumOp, MeanOp, MaxOp, MinOp>(op) && attributes.get("axis")) {
      llvm::BitVector reduced = axisMask(cast<DenseI64ArrayAttr>(attributes.get("axis")), rank);
      // Otherwise the channels would follow a spatial axis of the result.
      if (!keepsLayout && !reduced[1] && reduced.find_first_unset_in(2, rank) >= 0)
        return;
      moveList("axis");
    } else if (isa<SumOp, MeanOp, MaxOp, MinOp>(op)) {
      keepsLayout = false;
    } else {
      return;
    }

    for (Value &operand : MutableArrayRef(operands).take_front(movedOperands))
      operand = last(b, operand, rank);
    Value result = b.derived(op->getName().getStringRef(), operands, attributes);
    Type type = op->getResult(0).getType();
    // A size may have come out in another form, as a broadcast one does.
    if (keepsLayout)
      result = first(b, result, type);
    result.setType(type);
    replace(op, result);
  }

  SymbolTableCollection symbols;
  /// From a value with its channels first to the one that it is a permutation of.
  DenseMap<Value, Value> moved;
};

struct ChannelsLast : impl::ChannelsLastBase<ChannelsLast> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<FuncOp>()) {
      if (!function.walk([](ConvOp) { return WalkResult::interrupt(); }).wasInterrupted())
        continue;
      Converter converter;
      function.walk([&](Operation *op) { converter.visit(op); });
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace rx
