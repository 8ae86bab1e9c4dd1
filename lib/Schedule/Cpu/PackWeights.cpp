#include "lib/Analysis/Constness.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Cpu/Passes.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Tiles/Contraction.h"
#include "lib/Schedule/Tiles/PackPanel.h"
#include "lib/Target/Cpu.h"

#include <map>

namespace rx::schedule {

#define GEN_PASS_DEF_PACKWEIGHTS
#include "lib/Schedule/Cpu/Passes.h.inc"

namespace {

using tir::PrimFuncOp;

/// A packed factor may outgrow its sources only as padding does.
constexpr double mostGrowth = 4, freeElements = 1 << 16;

/// One more parameter of a contraction: what `kernel` makes of some of the others.
struct Packing {
  PrimFuncOp kernel;
  SmallVector<unsigned> sources;
};

/// A kernel's copy that reads packed factors. It takes the `kept` parameters, then the packed ones.
struct PackedKernel {
  PrimFuncOp kernel;
  SmallVector<unsigned> kept;
  SmallVector<Packing> packings;
};

bool isStatic(Operation *op) {
  sym::SymbolSet symbols;
  op->walk([&](Operation *inner) { sym::collectSymbols(inner, symbols); });
  return symbols.empty();
}

double countElements(ArrayRef<sym::Expr> shape) {
  double elements = 1;
  for (sym::Expr size : shape)
    elements *= size.getConstant().value_or(0);
  return elements;
}

class FactorPacker {
public:
  FactorPacker(const Contraction &contraction, int64_t columns, const Cpu &cpu)
      : c(contraction), columns(columns), stored(Slice::of(c.storedFactor(), c.block)),
        group(c.stepsAtOnce(cpu)), owner(c.block->getParentOfType<PrimFuncOp>()) {
    for (BlockArgument axis : c.batchAxes)
      shape.push_back(c.extentOf(axis));
    shape.push_back(sym::ceilDiv(c.extentOf(c.column), columns));
    for (BlockArgument axis : c.reduce.getAxes())
      shape.push_back(c.extentOf(axis));
    shape.back() = sym::floorDiv(shape.back(), group);
    shape.push_back(sym::Expr::constant(owner.getContext(), columns * group));
  }

  /// Whether the factor depends only on the `constant` parameters, which are then its `sources`.
  bool findSources(const std::vector<bool> &constant) {
    double available = 0;
    for (Value input : c.b.inputs) {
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
        available += countElements(buffer.getShape()), device = buffer.getDevice();
    }
    return llvm::all_of(c.b.ops, isStatic) &&
           llvm::all_of(shape, [](sym::Expr size) { return size.getConstant() > 0; }) &&
           countElements(shape) <= mostGrowth * available + freeElements;
  }

  Packing pack() {
    tir::Parameter packed{StringAttr::get(owner.getContext(), "packed"),
                          tir::BufferType::get(shape, stored.value.getType(), device),
                          tir::Access::Out, c.block.getLoc()};
    PrimFuncOp kernel = buildPackingKernel(packed);
    packed.access = tir::Access::Read;
    readPacked(packed);
    return {kernel, sources};
  }

private:
  PrimFuncOp buildPackingKernel(const tir::Parameter &result) {
    SmallVector<tir::Parameter> all = tir::getParameters(owner), parameters;
    for (unsigned source : sources)
      parameters.push_back(all[source]);
    parameters.push_back(result);
    auto kernel =
        OpBuilder(owner.getContext()).create<PrimFuncOp>(c.block.getLoc(), "pack", parameters);
    LoopBuilder b(kernel.front().getTerminator());
    IRMapping mapping;
    for (auto [source, argument] : llvm::zip(sources, kernel.getArguments()))
      mapping.map(owner.getArgument(source), argument);
    for (Value input : c.b.inputs)
      if (Operation *constant = input.getDefiningOp())
        b.clone(*constant, mapping);

    auto block = b.create<tir::BlockOp>(shape);
    b.setInsertionPointToStart(block.getBody());
    ValueRange axes = block.getAxes();
    mapping.map(c.batchAxes, axes);
    mapping.map(c.reduce.getAxes(), axes.drop_front(c.batchAxes.size() + 1));
    Value lane = b.div(axes.back(), b.index(group));
    Value column = b.add(b.mul(axes[c.batchAxes.size()], columns), lane);
    if (group > 1)
      mapping.map(c.reduce.getAxes().back(),
                  b.add(b.mul(b.sub(axes.drop_back().back(), lane), group), axes.back()));
    mapping.map(c.column, column);
    sym::Expr width = c.extentOf(c.column);
    Value inside = isMultipleOf(width, columns) ? b.create<arith::ConstantIntOp>(1, 1)
                                                : b.less(column, b.index(width));
    Values element = b.choose(
        inside, stored.value.getType(), [&] { return Values{stored.clone(b, mapping)}; },
        [&] { return Values{b.zero(stored.value.getType())}; });
    b.create<tir::StoreOp>(element.front(), kernel.getArguments().back(), axes);
    return kernel;
  }

  void readPacked(const tir::Parameter &packed) {
    SmallVector<tir::Parameter> parameters = tir::getParameters(owner);
    parameters.push_back(packed);
    tir::setParameters(owner, parameters);
    Value buffer = owner.front().addArgument(packed.type, packed.location);
    readPackedFactor(c, buffer, columns, group);
  }

  const Contraction &c;
  int64_t columns;
  Slice stored;
  /// How many steps of the reduction lie side by side.
  int64_t group;
  PrimFuncOp owner;
  sym::Dims shape;
  SmallVector<unsigned> sources;
  Attribute device;
};

/// Removes the sources of packings that nothing reads any more, and returns the other positions.
SmallVector<unsigned> dropUnreadSources(PrimFuncOp kernel, unsigned count,
                                        ArrayRef<Packing> packings) {
  llvm::BitVector unread(kernel.getNumArguments());
  for (const Packing &packing : packings)
    for (unsigned source : packing.sources)
      unread[source] = kernel.getArgument(source).use_empty();
  SmallVector<tir::Parameter> parameters;
  SmallVector<unsigned> kept;
  for (auto [index, parameter] : llvm::enumerate(tir::getParameters(kernel))) {
    if (unread[index])
      continue;
    parameters.push_back(parameter);
    if (index < count)
      kept.push_back(index);
  }
  kernel.front().eraseArguments(unread);
  tir::setParameters(kernel, parameters);
  return kept;
}

/// Its kernel is null if there is nothing to pack.
PackedKernel packKernel(PrimFuncOp original, const std::vector<bool> &constant, const Cpu &cpu,
                        SymbolTable &symbols) {
  OwningOpRef<PrimFuncOp> copy = original.clone();
  copy->removeArgAttrsAttr();
  PackedKernel result;
  for (auto block : copy->getOps<tir::BlockOp>()) {
    if (!block->hasAttr(hintAttrName))
      splitGroups(block);
    std::optional<Contraction> contraction = Contraction::match(block);
    if (!contraction)
      continue;
    Tile tile = contraction->chooseTile(cpu);
    FactorPacker packer(*contraction, tile.columns(), cpu);
    if (contraction->canTile(tile) && !contraction->packedFactor(tile.columns()) &&
        packer.findSources(constant))
      symbols.insert(result.packings.emplace_back(packer.pack()).kernel, original->getIterator());
  }
  if (result.packings.empty())
    return result;
  result.kept = dropUnreadSources(*copy, constant.size(), result.packings);
  result.kernel = copy.release();
  result.kernel.setName((original.getName() + "_packed").str());
  result.kernel.setPrivate();
  symbols.insert(result.kernel, original->getIterator());
  return result;
}

/// `operands` has one entry for each parameter of the callee, null for those that it writes.
void callPacked(relax::CallTIROp call, ArrayRef<Value> operands, PackedKernel &packed) {
  OpBuilder builder(call);
  Values arguments;
  for (unsigned index : packed.kept)
    if (operands[index])
      arguments.push_back(operands[index]);
  for (Packing &packing : packed.packings) {
    Values sources(
        llvm::map_range(packing.sources, [&](unsigned index) { return operands[index]; }));
    auto buffer = cast<tir::BufferType>(packing.kernel.getArgumentTypes().back());
    relax::VDeviceAttr device;
    for (Value source : sources)
      if (auto tensor = dyn_cast<relax::TensorType>(source.getType()); tensor && tensor.getDevice())
        device = tensor.getDevice();
    Type type = relax::TensorType::get(buffer.getShape(), buffer.getElementType(), device);
    arguments.push_back(builder
                            .create<relax::CallTIROp>(call.getLoc(), type, packing.kernel.getName(),
                                                      sources, ValueRange())
                            .getResult(0));
  }
  call.setCallee(packed.kernel.getName());
  call.getArgsMutable().assign(arguments);
}

struct PackWeights : impl::PackWeightsBase<PackWeights> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Cpu> processor = Cpu::lookup(cpu, UnknownLoc::get(&getContext()));
    if (failed(processor))
      return signalPassFailure();
    SymbolTableCollection tables;
    SymbolTable &symbols = tables.getSymbolTable(getOperation());
    std::map<std::pair<Operation *, std::vector<bool>>, PackedKernel> variants;
    for (auto function : getOperation().getOps<relax::FuncOp>()) {
      Constness constness(function, tables, [&](Operation *op) { return canRunEarly(op, tables); });
      function.walk([&](relax::CallTIROp call) {
        auto kernel = symbols.lookup<PrimFuncOp>(call.getCallee());
        Values operands;
        std::vector<bool> constant;
        auto next = call.getArgs().begin();
        for (const tir::Parameter &parameter : tir::getParameters(kernel)) {
          Value operand =
              operands.emplace_back(parameter.access == tir::Access::Read ? *next++ : Value());
          constant.push_back(operand && constness.isKeptFor(operand, call));
        }
        if (kernel.isExternal() || kernel->hasAttr(scheduledAttrName) || constness.isKept(call) ||
            !llvm::is_contained(constant, true))
          return;
        auto [entry, isNew] = variants.try_emplace({kernel, constant});
        if (isNew)
          entry->second = packKernel(kernel, constant, *processor, symbols);
        if (entry->second.kernel)
          callPacked(call, operands, entry->second);
      });
    }
  }
};

} // namespace
} // namespace rx::schedule
