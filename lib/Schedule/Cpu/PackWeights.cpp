#include "lib/Analysis/Constness.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Cpu/PackFactor.h"
#include "lib/Schedule/Cpu/Passes.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Quantize/Lookups.h"
#include "lib/Schedule/Tiles/TiledContraction.h"
#include "lib/Target/Cpu.h"

#include <map>

namespace rx::schedule {

#define GEN_PASS_DEF_PACKWEIGHTS
#include "lib/Schedule/Cpu/Passes.h.inc"

namespace {

using tir::PrimFuncOp;

/// A kernel's copy that reads packed factors. It takes the `kept` parameters, then the packed ones.
struct PackedKernel {
  PrimFuncOp kernel;
  SmallVector<unsigned> kept;
  SmallVector<Packing> packings;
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
    if (!block->hasAttr(hintAttrName) && !block.getAxes().empty() &&
        llvm::hasSingleElement(block.getOps<tir::ReduceOp>()) && !TiledContraction::match(block) &&
        !sumsInBlocks(block))
      splitGroups(block.getAxes().back());
    std::optional<TiledContraction> contraction = TiledContraction::match(block);
    if (!contraction)
      continue;
    for (Packing &packing : packFactor(*contraction, constant, cpu))
      symbols.insert(result.packings.emplace_back(packing).kernel, original->getIterator());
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

/// A matrix, and the call that lays it out in panels.
struct PanelCopy {
  MatrixView matrix;
  relax::CallTIROp pack;
};

/// Makes the lookups in a tied matrix read its panels, so that it is stored once.
void redirectLookups(PanelCopy copy, SymbolTableCollection &tables, FunctionAdder &adder) {
  for (relax::CallTIROp lookup : findLookups(copy.matrix.tensor, copy.pack, tables)) {
    if (tables.lookupNearestSymbolFrom(lookup, lookup.getCalleeAttr())->hasAttr(deviceAttrName))
      continue;
    // Equal packings become one afterwards.
    OpBuilder builder(lookup);
    Value panels = builder.clone(*copy.pack)->getResult(0);
    auto read = [&](KernelWriter &b, Value column, Value step) {
      Value width = b.index(relax::dimsOf(panels).back());
      return b.read(panels, {b.div(column, width), step, b.create<arith::RemUIOp>(column, width)});
    };
    relax::derive(lookup, tables)->emitChecks(builder);
    CallSite site{builder, adder, lookup.getLoc(),
                  relax::tensorType(lookup.getResult(0)).getDevice()};
    lookup.replaceAllUsesWith(lookUpPacked(lookup, copy.matrix, read, site, tables));
    lookup.erase();
  }
}

/// `operands` has one entry for each parameter of the callee, null for those that it writes.
void callPacked(relax::CallTIROp call, ArrayRef<Value> operands, PackedKernel &packed,
                SmallVector<PanelCopy> &copies) {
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
    if (packing.copiesColumnsFirst)
      copies.push_back({{sources.front(), *packing.copiesColumnsFirst},
                        arguments.back().getDefiningOp<relax::CallTIROp>()});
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
    FunctionAdder adder(getOperation(), tables);
    std::map<std::pair<Operation *, std::vector<bool>>, PackedKernel> variants;
    for (auto function : getOperation().getOps<relax::FuncOp>()) {
      Constness constness(function, tables, [&](Operation *op) { return canRunEarly(op, tables); });
      SmallVector<PanelCopy> copies;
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
          callPacked(call, operands, entry->second, copies);
      });
      for (const PanelCopy &copy : copies)
        redirectLookups(copy, tables, adder);
      if (!copies.empty())
        relax::attachSymbolOperands(function);
    }
  }
};

} // namespace
} // namespace rx::schedule
