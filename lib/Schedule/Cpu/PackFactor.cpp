#include "lib/Schedule/Cpu/PackFactor.h"

#include "lib/Analysis/Decoding.h"
#include "lib/Schedule/Tiles/PackPanel.h"

namespace rx::schedule {
namespace {

/// A packed factor may outgrow its sources only as padding does.
constexpr double mostGrowth = 4, freeBytes = 1 << 18;
constexpr int64_t wordBits = 32;

bool isStatic(Operation *op) {
  sym::SymbolSet symbols;
  op->walk([&](Operation *inner) { sym::collectSymbols(inner, symbols); });
  return symbols.empty();
}

double countBytes(ArrayRef<sym::Expr> shape, Type element) {
  auto bytes = static_cast<double>(tir::elementBytes(element));
  for (sym::Expr size : shape)
    bytes *= static_cast<double>(size.getConstant().value_or(0));
  return bytes;
}

/// Converts a field to a float straight from its word. Narrowing it first would take shuffles.
void skipNarrowing(Value value, bool mayBeNegative) {
  auto narrowing = value.getDefiningOp<arith::TruncIOp>();
  if (!narrowing)
    return;
  for (Operation *user : llvm::make_early_inc_range(value.getUsers())) {
    if (!isa<arith::SIToFPOp>(user) && !(isa<arith::UIToFPOp>(user) && !mayBeNegative))
      continue;
    Value direct =
        LoopBuilder(user).create<arith::SIToFPOp>(user->getResult(0).getType(), narrowing.getIn());
    user->getResult(0).replaceAllUsesWith(direct);
    user->erase();
  }
}

class FieldPacker {
public:
  /// With a `group`, so many steps lie side by side for each column.
  FieldPacker(const TiledContraction &contraction, const Field &field, int64_t columns,
              int64_t group)
      : c(contraction), field(field), slice(Slice::of(field.value, c.block)), columns(columns),
        group(group), perWord(field.isSubByte() ? wordBits / field.bits : 1),
        owner(c.block->getParentOfType<tir::PrimFuncOp>()) {
    Builder builder(c.block);
    element = field.isSubByte() ? builder.getI32Type() : field.value.getType();
    llvm::append_range(shape, llvm::map_range(c.batchAxes, extentOf));
    shape.push_back(sym::ceilDiv(extentOf(c.column), columns));
    for (auto [axis, period] : llvm::zip(c.reduce.getAxes(), field.periods))
      shape.push_back(period ? sym::ceilDiv(extentOf(axis), period)
                             : sym::Expr::constant(owner.getContext(), 1));
    shape.back() = sym::ceilDiv(shape.back(), group * perWord);
    shape.push_back(sym::Expr::constant(owner.getContext(), columns * group));
  }

  /// Whether the field depends only on the `constant` parameters, which are then its `sources`.
  bool findSources(const std::vector<bool> &constant) {
    for (Value input : slice.inputs) {
      auto argument = dyn_cast<BlockArgument>(input);
      if (!argument && !matchPattern(input, m_Constant()))
        return false;
      if (!argument || argument.getOwner() != &owner.front())
        continue;
      sym::SymbolSet symbols;
      sym::collectSymbols(input.getType(), symbols);
      if (argument.getArgNumber() >= constant.size() || !constant[argument.getArgNumber()] ||
          !symbols.empty())
        return false;
      sources.push_back(argument.getArgNumber());
      if (auto buffer = dyn_cast<tir::BufferType>(input.getType()))
        device = buffer.getDevice();
    }
    return llvm::all_of(slice.ops, isStatic) &&
           llvm::all_of(shape, [](sym::Expr size) { return size.getConstant() > 0; });
  }

  double getBytes() const { return countBytes(shape, element); }

  Packing buildKernel() {
    SmallVector<tir::Parameter> all = tir::getParameters(owner), parameters;
    for (unsigned source : sources)
      parameters.push_back(all[source]);
    parameters.push_back(describe(tir::Access::Out));
    auto kernel =
        OpBuilder(owner.getContext()).create<tir::PrimFuncOp>(c.block.getLoc(), "pack", parameters);
    LoopBuilder b(kernel.front().getTerminator());
    IRMapping mapping;
    for (auto [source, argument] : llvm::zip(sources, kernel.getArguments()))
      mapping.map(owner.getArgument(source), argument);
    for (Value input : slice.inputs)
      if (Operation *constant = input.getDefiningOp())
        b.clone(*constant, mapping);

    auto block = b.create<tir::BlockOp>(shape);
    b.setInsertionPointToStart(block.getBody());
    ValueRange axes = block.getAxes();
    mapping.map(c.batchAxes, axes);
    Values steps(axes.drop_front(c.batchAxes.size() + 1).drop_back());
    Value lane = b.div(axes.back(), b.index(group));
    Value column = b.add(b.mul(axes[c.batchAxes.size()], columns), lane);
    if (group > 1)
      steps.back() = b.add(b.mul(b.sub(steps.back(), lane), group), axes.back());
    mapping.map(c.column, column);

    auto evaluate = [&] {
      return Values{perWord > 1 ? joinWord(b, mapping, steps) : valueAt(b, mapping, steps)};
    };
    sym::Expr width = extentOf(c.column);
    Values stored =
        b.choose(isMultipleOf(width, columns) ? b.truth(true) : b.less(column, b.index(width)),
                 element, evaluate, [&] { return Values{b.zero(element)}; });
    b.create<tir::StoreOp>(stored.front(), kernel.getArguments().back(), axes);
    return {kernel, sources};
  }

  Value addParameter() {
    SmallVector<tir::Parameter> parameters = tir::getParameters(owner);
    parameters.push_back(describe(tir::Access::Read));
    tir::setParameters(owner, parameters);
    return owner.front().addArgument(parameters.back().type, parameters.back().location);
  }

  /// The field's value, inside the contraction's reduction.
  Value read(LoopBuilder &b, Value buffer) {
    Value panel = b.create<arith::FloorDivSIOp>(c.column, b.index(columns));
    Values indices(c.batchAxes.begin(), c.batchAxes.end());
    indices.push_back(panel);
    for (auto [axis, period] : llvm::zip(c.reduce.getAxes(), field.periods))
      indices.push_back(period ? b.div(axis, b.index(period)) : b.index(0));
    Value position = indices.back();
    indices.back() = b.div(position, b.index(perWord));
    indices.push_back(b.sub(c.column, b.mul(panel, columns)));
    Value stored = b.create<tir::LoadOp>(buffer, indices);
    if (perWord == 1)
      return stored;
    Value shift = b.mul(b.create<arith::RemUIOp>(position, b.index(perWord)), field.bits);
    Value bits = b.create<arith::ShRUIOp>(stored, b.convertInteger(shift, element));
    bits = b.create<arith::AndIOp>(bits, b.integer(element, (1 << field.bits) - 1));
    Type type = field.value.getType();
    if (llvm::isInt<24>(field.least))
      return b.convertInteger(b.add(bits, b.integer(element, field.least)), type);
    return b.add(b.convertInteger(bits, type), b.integer(type, field.least));
  }

  const TiledContraction &c;
  const Field field;
  SmallVector<unsigned> sources;

private:
  tir::Parameter describe(tir::Access access) {
    return {StringAttr::get(owner.getContext(), "packed"),
            tir::BufferType::get(shape, element, device), access, c.block.getLoc()};
  }

  /// `positions` count the field's own values along each axis of the reduction.
  Value valueAt(LoopBuilder &b, IRMapping mapping, ValueRange positions) {
    for (auto [axis, position, period] : llvm::zip(c.reduce.getAxes(), positions, field.periods))
      mapping.map(axis, b.mul(position, period));
    return slice.clone(b, mapping);
  }

  Value joinWord(LoopBuilder &b, const IRMapping &mapping, Values positions) {
    int64_t period = field.periods.back();
    int64_t count =
        period ? llvm::divideCeil(extentOf(c.reduce.getAxes().back()).getValue(), period) : 1;
    auto word = b.create<tir::ReduceOp>(b.expr(perWord), b.zero(element));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(word.getBody());
    Value slot = word.getAxes().front();
    positions.back() = b.add(b.mul(positions.back(), perWord), slot);
    if (count % perWord)
      positions.back() = b.min(positions.back(), b.index(count - 1));
    Value value = valueAt(b, mapping, positions);
    Value bits = b.convertInteger(b.sub(value, b.integer(value.getType(), field.least)), element);
    bits = b.create<arith::ShLIOp>(bits, b.convertInteger(b.mul(slot, field.bits), element));
    b.create<tir::YieldOp>(Value(b.create<arith::OrIOp>(word.getCarried().front(), bits)));
    return word.getResult(0);
  }

  Slice slice;
  int64_t columns, group, perWord;
  tir::PrimFuncOp owner;
  sym::Dims shape;
  Type element;
  Attribute device;
};

} // namespace

SmallVector<Packing> packFactor(const TiledContraction &c, const std::vector<bool> &constant,
                                const Cpu &cpu) {
  Tile tile = c.chooseTile(cpu);
  int64_t columns = tile.columns();
  if (!c.canTile(tile) || c.readsPanels(columns))
    return {};

  SmallVector<Field> fields = findFields(c);
  bool isPlain = llvm::all_of(fields, [&](const Field &field) {
    return !field.isSubByte() && (field.value == c.storedFactor() || field.value == c.b.value);
  });
  int64_t group = isPlain ? c.stepsAtOnce(cpu) : 1;
  if (isPlain)
    fields = {
        {c.storedFactor(), wordBits, 0, SmallVector<int64_t, 2>(c.reduce.getAxes().size(), 1)}};

  std::vector<FieldPacker> packers;
  double bytes = 0, available = 0;
  for (const Field &field : fields) {
    if (!packers.emplace_back(c, field, columns, group).findSources(constant))
      return {};
    bytes += packers.back().getBytes();
  }
  for (Value input : c.b.inputs)
    if (auto buffer = dyn_cast<tir::BufferType>(input.getType()))
      available += countBytes(buffer.getShape(), buffer.getElementType());
  if (bytes > mostGrowth * available + freeBytes)
    return {};

  SmallVector<Packing> packings;
  for (FieldPacker &packer : packers)
    packings.push_back(packer.buildKernel());
  if (isPlain) {
    if (auto load = c.storedFactor().getDefiningOp<tir::LoadOp>();
        load && group == 1 && c.reduce.getAxes().size() == 1) {
      Values at(load.getIndices()), columnsFirst{c.column, c.reduce.getAxes().front()};
      ArrayRef<sym::Expr> shape = load.getBuffer().getType().getShape();
      if (at.size() == 2 && std::is_permutation(at.begin(), at.end(), columnsFirst.begin()) &&
          llvm::all_of_zip(at, shape, [](Value axis, sym::Expr size) {
            return extentOf(cast<BlockArgument>(axis)) == size;
          }))
        packings.front().copiesColumnsFirst = at == columnsFirst;
    }
    readPackedFactor(c, packers.front().addParameter(), columns, group);
    return packings;
  }
  LoopBuilder b(&c.reduce.getBody()->front());
  IRMapping mapping;
  for (FieldPacker &packer : packers)
    mapping.map(packer.field.value, packer.read(b, packer.addParameter()));
  Values given(llvm::map_range(fields, [](const Field &field) { return field.value; }));
  Values read = lookup(mapping, given);
  replaceFactor(c, Slice::of(c.b.value, c.block, given).clone(b, mapping));
  for (auto [field, value] : llvm::zip(fields, read))
    skipNarrowing(value, field.least < 0);
  return packings;
}

} // namespace rx::schedule
