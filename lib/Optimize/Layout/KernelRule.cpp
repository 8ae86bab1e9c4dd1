// A kernel follows a layout if each stage that reads the moved axis does so at one of its own axes.
// That axis becomes the stage's last, and is moved in whatever the stage fills:
//
//   block [n, c, i] y[n, c, i] = x[n, c, i / 2]   ->   block [n, i, c] y[n, i, c] = x[n, i / 2, c]
#include "lib/Analysis/Stages.h"
#include "lib/Optimize/Layout/Layout.h"

namespace rx {
namespace {

using namespace relax;

class KernelLayout {
public:
  /// From each buffer to its axis that moves.
  llvm::MapVector<Value, int64_t> buffers;

  /// Marks what the stages fill from marked buffers.
  LogicalResult spread(tir::PrimFuncOp kernel) {
    for (auto stage : kernel.getOps<tir::BlockOp>()) {
      SetVector<Value> indices;
      stage.walk([&](tir::LoadOp load) {
        if (auto *found = buffers.find(load.getBuffer()); found != buffers.end())
          indices.insert(load.getIndices()[found->second]);
      });
      if (indices.empty())
        continue;
      auto axis = dyn_cast<BlockArgument>(indices[0]);
      if (indices.size() > 1 || !axis || axis.getOwner() != stage.getBody())
        return failure();
      stages.emplace_back(stage, axis.getArgNumber());
      for (auto store : stage.getOps<tir::StoreOp>()) {
        auto position = llvm::find(store.getIndices(), axis);
        if (position == store.getIndices().end())
          return failure();
        buffers[store.getBuffer()] = position - store.getIndices().begin();
      }
    }
    return success();
  }

  void apply(tir::PrimFuncOp kernel) {
    for (auto [buffer, axis] : buffers) {
      auto type = cast<tir::BufferType>(buffer.getType());
      buffer.setType(type.withDims(withAxisLast(type.getShape(), axis)));
      for (Operation *user : llvm::to_vector(buffer.getUsers())) {
        auto load = dyn_cast<tir::LoadOp>(user);
        MutableOperandRange indices =
            load ? load.getIndicesMutable() : cast<tir::StoreOp>(user).getIndicesMutable();
        indices.assign(withAxisLast<Value>(llvm::to_vector(OperandRange(indices)), axis));
      }
    }
    for (auto [stage, axis] : stages) {
      BlockArgument old = stage.getAxes()[axis];
      old.replaceAllUsesWith(stage.getBody()->addArgument(old.getType(), old.getLoc()));
      stage.getBody()->eraseArgument(axis);
      stage.setExtentsAttr(
          sym::toArrayAttr(kernel.getContext(), withAxisLast<sym::Expr>(stage.getDomain(), axis)));
    }
    SmallVector<tir::Parameter> parameters = tir::getParameters(kernel);
    for (auto [parameter, argument] : llvm::zip(parameters, kernel.getArguments()))
      parameter.type = argument.getType();
    tir::setParameters(kernel, parameters);
  }

  bool onlyLoadsAndStores() const {
    return llvm::all_of(buffers, [](auto &entry) {
      return llvm::all_of(entry.first.getUsers(), llvm::IsaPred<tir::LoadOp, tir::StoreOp>);
    });
  }

private:
  SmallVector<std::pair<tir::BlockOp, unsigned>> stages;
};

} // namespace

FailureOr<Value> buildKernelInLayout(LayoutBuilder &b, CallTIROp call) {
  if (failed(b.requireSourceAhead()))
    return failure();
  sym::Requirements unused(call.getLoc());
  FailureOr<KernelCall> match = matchKernelCall(call, b.layout.symbols, unused);
  std::optional<StageKind> kind = succeeded(match) ? classifyKernel(match->kernel) : std::nullopt;
  if (!kind || *kind > StageKind::Reduction)
    return b.refuse("its kernel is a contraction, has a schedule, or is not made of stages");

  OwningOpRef<tir::PrimFuncOp> copy = match->kernel.clone();
  KernelLayout layout;
  Value result;
  auto isMoved = [&](Value x) {
    return b.layout.movedAxisOf(x) == b.movedAxis && rankOf(x) == b.rank;
  };
  for (auto [parameter, slot] : llvm::zip(copy->getArguments(), match->slots)) {
    if (slot.result >= 0)
      result = parameter;
    else if (isMoved(slot.operand))
      layout.buffers[parameter] = b.movedAxis;
  }
  if (failed(layout.spread(*copy)) || !layout.buffers.contains(result) ||
      !layout.onlyLoadsAndStores())
    return b.refuse("its kernel mixes the elements along the moved axis");
  layout.apply(*copy);

  tir::PrimFuncOp kernel = copy.release();
  kernel.setPrivate();
  b.layout.adder.add(kernel, match->kernel.getName());
  int64_t axis = layout.buffers[result];
  auto operands =
      llvm::map_to_vector(call.getArgs(), [&](Value x) { return isMoved(x) ? b.move(x) : x; });
  Type type = tensorType(call.getResult(0)).withDims(withAxisLast(dimsOf(call.getResult(0)), axis));
  return b.restore(b.create<CallTIROp>(type, kernel.getName(), operands, ValueRange()).getResult(0),
                   axis);
}

} // namespace rx
