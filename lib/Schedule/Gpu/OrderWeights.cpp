#include "lib/Analysis/Constness.h"
#include "lib/Rewrite/KernelDraft.h"
#include "lib/Schedule/Gpu/Passes.h"
#include "lib/Schedule/Gpu/Workgroups.h"

#include <map>

namespace rx::schedule {
#define GEN_PASS_DEF_ORDERWEIGHTS
#include "lib/Schedule/Gpu/Passes.h.inc"

namespace {

using Order = SmallVector<unsigned>;

/// For a parameter that one reduction reads across memory: its axes in the order of the steps, and
/// then of the block's own axes. Otherwise empty.
Order findBetterOrder(BlockArgument parameter) {
  auto load = parameter.hasOneUse() ? dyn_cast<tir::LoadOp>(*parameter.user_begin()) : nullptr;
  auto reduce = load ? load->getParentOfType<tir::ReduceOp>() : nullptr;
  auto block = reduce ? dyn_cast<tir::BlockOp>(reduce->getParentOp()) : nullptr;
  if (!block || isa<VectorType>(load.getType()))
    return {};
  Slice read = Slice::of(load, block);
  std::optional<Contraction> contraction = Contraction::match(block);
  bool isTiled = contraction && contraction->column;
  BlockArgument last = isTiled ? contraction->column : innermostOf(block.getAxes());
  if (!last || !read.dependsOn(last) || runsAlong(read, last) ||
      (runsAlong(read, innermostOf(reduce.getAxes())) && (isTiled || reduce.getAxes().size() == 1)))
    return {};
  auto rankOf = [&](unsigned position) {
    Slice index = Slice::of(load.getIndices()[position], block);
    size_t rank = 0, next = 0;
    for (BlockArgument axis :
         llvm::concat<BlockArgument>(SmallVector<BlockArgument>(reduce.getAxes()),
                                     SmallVector<BlockArgument>(block.getAxes())))
      rank = (++next, index.dependsOn(axis)) ? next : rank;
    return index.dependsOn(last) ? next + 1 : rank;
  };
  Order order = llvm::to_vector(llvm::seq<unsigned>(load.getIndices().size()));
  llvm::stable_sort(order, [&](unsigned a, unsigned b) { return rankOf(a) < rankOf(b); });
  return llvm::is_sorted(order) ? Order() : order;
}

template <typename Range>
auto permuted(const Range &range, ArrayRef<unsigned> order) {
  return llvm::map_to_vector(order, [&](unsigned position) { return range[position]; });
}

Value permute(OpBuilder &caller, Value weight, ArrayRef<unsigned> order, FunctionAdder &adder) {
  relax::TensorType type = relax::tensorType(weight);
  auto shape = permuted(type.getDims(), order);
  KernelDraft draft(weight.getLoc());
  Value source = draft.input(weight),
        target = draft.output(cast<relax::TensorType>(type.withDims(shape)));
  auto block = draft.create<tir::BlockOp>(shape);
  draft.setInsertionPointToStart(block.getBody());
  Values place(order.size());
  for (auto [position, axis] : llvm::zip(order, block.getAxes()))
    place[position] = axis;
  draft.create<tir::StoreOp>(draft.create<tir::LoadOp>(source, place), target, block.getAxes());
  return draft.finish(caller, weight.getLoc(), adder, "order_weight").getResult(0);
}

tir::PrimFuncOp readInOrder(tir::PrimFuncOp kernel, ArrayRef<Order> orders, FunctionAdder &adder) {
  tir::PrimFuncOp copy = kernel.clone();
  SmallVector<tir::Parameter> parameters = tir::getParameters(copy);
  for (auto [order, parameter, argument] : llvm::zip(orders, parameters, copy.getArguments())) {
    if (order.empty())
      continue;
    auto type = cast<tir::BufferType>(parameter.type);
    argument.setType(parameter.type = type.withDims(permuted(type.getShape(), order)));
    Operation *load = *argument.user_begin();
    mutableIndices(load).assign(permuted(accessOf(load).second, order));
  }
  tir::setParameters(copy, parameters);
  copy.setPrivate();
  adder.add(copy, kernel.getName());
  return copy;
}

struct OrderWeights : impl::OrderWeightsBase<OrderWeights> {
  void runOnOperation() override {
    if (findGpuKernels(getOperation()).empty())
      return markAllAnalysesPreserved();
    SymbolTableCollection tables;
    FunctionAdder adder(getOperation(), tables);
    std::map<std::pair<Operation *, std::vector<Order>>, tir::PrimFuncOp> copies;
    for (auto function : llvm::to_vector(getOperation().getOps<relax::FuncOp>())) {
      Constness constness(function, tables, [&](Operation *op) { return canRunEarly(op, tables); });
      function.walk([&](relax::CallTIROp call) {
        auto kernel = tables.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr());
        if (!kernel->hasAttr(deviceAttrName) || kernel.isExternal() || constness.isKept(call))
          return;
        OpBuilder builder(call);
        std::vector<Order> orders(kernel.getNumArguments());
        auto *next = call.getArgsMutable().begin();
        for (auto [index, parameter] : llvm::enumerate(tir::getParameters(kernel))) {
          OpOperand *operand = parameter.access == tir::Access::Read ? next++ : nullptr;
          if (operand && isa<relax::TensorType>(operand->get().getType()) &&
              constness.isKeptFor(operand->get(), call))
            orders[index] = findBetterOrder(kernel.getArgument(index));
          if (!orders[index].empty())
            operand->set(permute(builder, operand->get(), orders[index], adder));
        }
        if (llvm::all_of(orders, [](const Order &order) { return order.empty(); }))
          return;
        tir::PrimFuncOp &copy = copies[{kernel, orders}];
        copy = copy ? copy : readInOrder(kernel, orders, adder);
        call.setCallee(copy.getName());
      });
    }
  }
};

} // namespace
} // namespace rx::schedule
