#include "lib/Analysis/Decoding.h"

#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Analysis/Interval.h"

#include <numeric>

namespace rx {
namespace {

/// Decoding at every call is worth it only if it saves a good part of the memory.
constexpr double mostKeptShare = 0.8;

/// In a smaller tensor, a few broadcast integers would pass for packed ones.
constexpr double fewestPackedElements = 1024;
/// A smaller matrix stays in a cache, where reading it wide is as fast.
constexpr double fewestHalves = 1 << 16;

/// 1, 2, 4 or 8 if so many bits tell the values of an integer apart; otherwise zero.
unsigned narrowWidth(Value value) {
  if (!value.getType().isIntOrIndex() || value.getType().isInteger(1))
    return 0;
  Interval bounds = boundsOf(value);
  uint64_t span = static_cast<uint64_t>(bounds.greatest) - static_cast<uint64_t>(bounds.least);
  return span < 2 ? 1 : span < 4 ? 2 : span < 16 ? 4 : span < 256 ? 8 : 0;
}

unsigned subByteWidth(Value value) { return narrowWidth(value) % 8; }

/// For how many steps of `axis`, from a multiple of that number on, `expr` stays the same. Zero if
/// it does not depend on the axis.
int64_t periodOf(sym::Expr expr, sym::Expr axis) {
  if (expr == axis || !sym::contains(expr, axis))
    return expr == axis;
  ArrayRef<sym::Expr> parts = expr.getOperands();
  if (expr.getKind() == sym::ExprKind::FloorDiv && parts[0] == axis && parts[1].getConstant() > 0)
    return parts[1].getValue();
  int64_t period = 0;
  for (sym::Expr part : parts)
    period = std::gcd(period, periodOf(part, axis));
  return period;
}

class FieldFinder {
public:
  FieldFinder(const Slice &slice, Value column, ArrayRef<BlockArgument> steps, bool inBytes)
      : root(slice.value), column(column), steps(steps), inBytes(inBytes) {
    // In order, so that each op finds its operands described.
    for (Operation *op : slice.ops)
      for (Value result : op->getResults())
        describe(result, op);
  }

  int64_t getPeriod() { return nodeOf(root).field.periods.front(); }

  SmallVector<Field> run() {
    SmallVector<Field> fields;
    SetVector<Value> reached;
    reached.insert(root);
    for (size_t next = 0; next < reached.size(); ++next) {
      Node node = nodeOf(reached[next]);
      if (node.isStored)
        fields.push_back(node.field);
      else if (node.varies)
        reached.insert(reached[next].getDefiningOp()->operand_begin(),
                       reached[next].getDefiningOp()->operand_end());
    }
    return fields;
  }

private:
  struct Node {
    Field field;
    /// Whether it depends on the column. What does not is small, and is read where it is.
    bool varies = false;
    /// The fewest bits for each step that determine it, and whether they are its own.
    double cost = 0;
    bool isStored = false;
  };

  Node nodeOf(Value value) {
    if (auto found = nodes.find(value); found != nodes.end())
      return found->second;
    Node node{{value, 64, 0, {}}};
    for (Value step : steps)
      node.field.periods.push_back(value == step);
    node.varies = value == column;
    node.cost = node.varies ? INFINITY : 0;
    return node;
  }

  void describe(Value value, Operation *op) {
    Node node = nodeOf(value);
    double operandsCost = 0;
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands()) {
        Node source = nodeOf(operand);
        node.varies |= source.varies, operandsCost += source.cost;
        for (auto [period, other] : llvm::zip(node.field.periods, source.field.periods))
          period = std::gcd(period, other);
      }
    });
    if (sym::Expr expr = indices.toExpr(value); expr.isKnown())
      for (auto [period, step] : llvm::zip(node.field.periods, steps))
        period = periodOf(expr, indices.toExpr(step));

    Field &field = node.field;
    unsigned narrow = inBytes ? llvm::alignTo(narrowWidth(value), 8) : subByteWidth(value);
    if (narrow)
      field.bits = narrow, field.least = boundsOf(value).least;
    else if (tir::isElementType(value.getType()))
      field.bits = 8 * tir::elementBytes(value.getType());
    double own = narrow || tir::isElementType(value.getType()) ? field.bits : INFINITY;
    for (auto [period, step] : llvm::zip(field.periods, steps))
      own /= period ? period : std::max<int64_t>(extentOf(step).getConstant().value_or(1), 1);

    bool isCheap = isa<tir::LoadOp>(op) ||
                   (isa<arith::ArithDialect>(op->getDialect()) && !isa<arith::RemFOp>(op));
    bool isDecoded = isCheap && operandsCost < mostKeptShare * own;
    node.isStored = node.varies && !isDecoded;
    node.cost = node.isStored ? own : operandsCost;
    nodes[value] = node;
  }

  Value root, column;
  ArrayRef<BlockArgument> steps;
  bool inBytes;
  tir::IndexAnalysis indices;
  DenseMap<Value, Node> nodes;
};

} // namespace

SmallVector<Field> findFields(const Contraction &c) {
  return FieldFinder(c.b, c.column, c.reduce.getAxes(), /*inBytes=*/false).run();
}

SmallVector<Field> findByteFields(const Slice &part, Value column, BlockArgument step) {
  return FieldFinder(part, column, step, /*inBytes=*/true).run();
}

int64_t findPeriod(const Slice &slice, BlockArgument step) {
  return FieldFinder(slice, {}, step, /*inBytes=*/true).getPeriod();
}

static double countElements(Type type) {
  auto array = dyn_cast<sym::ArrayType>(type);
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  if (!array || !symbolic.hasRank())
    return array ? NAN : 0;
  double elements = 1;
  for (sym::Expr size : symbolic.getDims())
    elements *= size.getConstant() ? static_cast<double>(size.getValue()) : NAN;
  return elements;
}

static bool widensHalves(TypeRange sources, Type result) {
  auto source = sources.size() == 1 ? dyn_cast<sym::ArrayType>(sources.front()) : nullptr;
  return source && (source.getDType().isF16() || source.getDType().isBF16()) &&
         countElements(result) >= fewestHalves && countElements(result) == countElements(source) &&
         cast<sym::ArrayType>(result).getDType().isF32() &&
         cast<sym::SymbolicType>(result).getDims().size() == 2;
}

bool joins(TypeRange sources, Type result) {
  auto array = dyn_cast<sym::ArrayType>(result);
  double elements = 0;
  for (Type type : llvm::make_filter_range(sources, llvm::IsaPred<sym::ArrayType>))
    if (array && cast<sym::ArrayType>(type).getDType() == array.getDType())
      elements += countElements(type);
  return array && elements >= countElements(result);
}

bool unpacks(TypeRange sources, Type result) {
  if (widensHalves(sources, result))
    return true;
  // A size that is not constant makes every comparison false.
  double bits = 0, integerBits = 0, words = 0, elements = countElements(result);
  for (Type type : llvm::make_filter_range(sources, llvm::IsaPred<sym::ArrayType>)) {
    Type element = cast<sym::ArrayType>(type).getDType();
    double own = countElements(type) * 8 * static_cast<double>(tir::elementBytes(element));
    bits += own;
    if (isa<IntegerType>(element) && !element.isInteger(1) && own > integerBits)
      integerBits = own, words = countElements(type);
  }
  if (joins(sources, result))
    return false;
  double mostBits = 2 * words <= elements ? 12 : 8;
  return elements >= fewestPackedElements && integerBits >= elements && bits < mostBits * elements;
}

bool decodesBits(const Slice &slice) {
  DenseSet<Value> data;
  auto isData = [&](Value value) { return data.contains(value); };
  for (Operation *op : slice.ops) {
    bool readsData = false;
    op->walk([&](Operation *inner) {
      readsData |= isa<tir::LoadOp>(inner) || llvm::any_of(inner->getOperands(), isData);
    });
    if (readsData)
      data.insert(op->result_begin(), op->result_end());
  }
  return isa<FloatType>(slice.value.getType()) && llvm::any_of(data, subByteWidth);
}

} // namespace rx
