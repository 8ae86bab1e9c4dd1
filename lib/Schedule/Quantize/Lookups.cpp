#include "lib/Schedule/Quantize/Lookups.h"

#include "lib/Analysis/Stages.h"
#include "lib/Rewrite/InlineCall.h"

namespace rx::schedule {

using namespace relax;

static KernelCall slotsOf(CallTIROp call, SymbolTableCollection &symbols) {
  sym::Requirements unused(call.getLoc());
  return *matchKernelCall(call, symbols, unused);
}

SmallVector<Value> findTables(CallTIROp call, SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr());
  auto looksUp = [&](Operation *user) {
    return isa<tir::LoadOp>(user) && llvm::any_of(accessOf(user).second, [&](Value index) {
             return !Slice::of(index, kernel).getLoads().empty();
           });
  };
  SmallVector<Value> tables;
  for (BlockArgument parameter :
       kernel.isExternal() ? Block::BlockArgListType() : kernel.getArguments()) {
    auto type = dyn_cast<tir::BufferType>(parameter.getType());
    if (!type || type.getShape().size() != 2 || parameter.use_empty() ||
        !llvm::all_of(parameter.getUsers(), looksUp) ||
        classifyKernel(kernel).value_or(StageKind::Contraction) >= StageKind::Contraction ||
        !canInline(call, symbols))
      continue;
    if (Value operand = slotsOf(call, symbols).slots[parameter.getArgNumber()].operand)
      tables.push_back(operand);
  }
  return tables;
}

SmallVector<CallTIROp> findLookups(Value table, CallTIROp product, SymbolTableCollection &symbols) {
  SmallVector<CallTIROp> lookups;
  for (Operation *user : table.getUsers())
    if (auto call = dyn_cast<CallTIROp>(user);
        call && llvm::count(call.getArgs(), table) == 1 &&
        llvm::is_contained(findTables(call, symbols), table) &&
        tensorType(call.getResult(0)).getDevice() == tensorType(product.getResult(0)).getDevice())
      lookups.push_back(call);
  return lookups;
}

SmallVector<MatrixView> findCopiedTensors(CallTIROp call, const Slice &factor, Value step,
                                          SymbolTableCollection &symbols) {
  SmallVector<MatrixView> views;
  for (Value element = factor.value;;) {
    if (auto widening = element.getDefiningOp<arith::ExtFOp>())
      element = widening.getIn();
    auto load = element.getDefiningOp<tir::LoadOp>();
    auto parameter = load ? dyn_cast<BlockArgument>(load.getBuffer()) : nullptr;
    if (!parameter || load.getIndices().size() != 2 || llvm::count(load.getIndices(), step) != 1 ||
        !llvm::all_of(load.getIndices(), llvm::IsaPred<BlockArgument>))
      return views;
    Value tensor = slotsOf(call, symbols).slots[parameter.getArgNumber()].operand;
    views.push_back({tensor, load.getIndices().back() == step});

    call = tensor.getDefiningOp<CallTIROp>();
    if (!call || call.getNumResults() != 1 || !canInline(call, symbols))
      return views;
    tir::PrimFuncOp kernel = slotsOf(call, symbols).kernel;
    if (!classifyKernel(kernel) || !llvm::hasSingleElement(kernel.getOps<tir::BlockOp>()))
      return views;
    auto stores = (*kernel.getOps<tir::BlockOp>().begin()).getOps<tir::StoreOp>();
    if (!llvm::hasSingleElement(stores))
      return views;
    element = (*stores.begin()).getValue();
    step = (*stores.begin()).getIndices()[views.back().hasColumnsFirst];
  }
}

CallTIROp lookUpPacked(CallTIROp lookup, MatrixView table, ElementReader read, const CallSite &site,
                       SymbolTableCollection &symbols) {
  KernelDraft draft(site.location);
  IRMapping buffers;
  (void)inlineCall(draft, lookup, /*outputs=*/true, buffers, symbols);
  KernelWriter b(draft);
  for (Operation *load : llvm::to_vector(draft.input(table.tensor).getUsers())) {
    b.setInsertionPoint(load);
    ValueRange at = accessOf(load).second;
    Value element = read(b, at[!table.hasColumnsFirst], at[table.hasColumnsFirst]);
    if (Type type = load->getResult(0).getType(); type != element.getType())
      element = b.create<arith::TruncFOp>(type, element);
    load->getResult(0).replaceAllUsesWith(element);
    load->erase();
  }
  return site.call(draft, (lookup.getCallee() + "_packed").str());
}

} // namespace rx::schedule
