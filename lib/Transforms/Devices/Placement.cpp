#include "lib/Transforms/Devices/Placement.h"

#include "lib/Rewrite/Edits.h"

namespace rx {
namespace {

using relax::VDeviceAttr;

bool isTensor(Type type) { return isa<relax::TensorType>(type); }
bool isConstant(Operation *op) { return isa_and_present<relax::ConstantOp, relax::WeightOp>(op); }

SmallVector<StringAttr> namesOf(Location location) {
  SmallVector<StringAttr> names;
  location->walk([&](Location part) {
    if (auto named = dyn_cast<NameLoc>(part))
      names.push_back(named.getName());
    return WalkResult::advance();
  });
  return names;
}

class Placer {
public:
  Placer(MLIRContext *context, DeviceByName deviceFor) : rewriter(context), deviceFor(deviceFor) {}

  void run(relax::FuncOp function) {
    for (auto [argument, name] :
         llvm::zip(function.getArguments(), function.getArgNames().getAsRange<StringAttr>()))
      if (VDeviceAttr device = isTensor(argument.getType()) ? deviceFor(name) : nullptr)
        annotate(argument, device);
    setSignature(rewriter, function, function.getResultType());

    SmallVector<std::pair<Operation *, VDeviceAttr>> placed;
    function.getBody().walk([&](Operation *op) {
      if (VDeviceAttr device = choose(op)) {
        placed.emplace_back(op, devices[op] = device);
        order[op] = placed.size();
      }
    });
    for (auto [op, device] : placed)
      place(op, device);
    for (Value value : llvm::make_first_range(lastHint))
      if (isConstant(value.getDefiningOp()) && value.use_empty())
        rewriter.eraseOp(value.getDefiningOp());
  }

private:
  void annotate(Value value, VDeviceAttr device) {
    setType(rewriter, value, cast<sym::ArrayType>(value.getType()).withPlacement(device));
  }

  VDeviceAttr choose(Operation *op) {
    SmallVector<StringAttr> names = namesOf(op->getLoc());
    if (auto weight = dyn_cast<relax::WeightOp>(op))
      names.push_back(weight.getNameAttr());
    VDeviceAttr device = deviceFor(names);
    // Shapes stay on the host, and copies have their devices already.
    if (llvm::none_of(op->getResultTypes(), isTensor) || op->getNumRegions() ||
        isa<relax::HintOnDeviceOp, relax::ToVDeviceOp, relax::TupleItemOp>(op))
      return nullptr;
    for (Value operand : op->getOperands())
      if (!device && operand.getDefiningOp<relax::WeightOp>())
        device = devices.lookup(operand.getDefiningOp());
    return device || isa<relax::CallOp>(op) ? device : latestOperandDevice(op);
  }

  /// Left to inference, an op that no pattern names would be a conflict wherever two devices meet.
  VDeviceAttr latestOperandDevice(Operation *op) {
    VDeviceAttr device;
    size_t latest = 0;
    for (Value operand : op->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!isTensor(operand.getType()))
        continue;
      if (order.lookup(source) > latest) {
        latest = order.lookup(source);
        device = devices.lookup(source);
      } else if (!device) {
        device = relax::tensorType(operand).getDevice();
      }
    }
    return device;
  }

  void place(Operation *op, VDeviceAttr device) {
    for (OpOperand &operand : op->getOpOperands())
      if (isTensor(operand.get().getType()))
        setOperand(rewriter, operand, valueOn(operand.get(), device));
    if (llvm::none_of(op->getOperandTypes(), isTensor))
      for (Value result : op->getResults())
        if (isTensor(result.getType()))
          annotate(result, device);
  }

  Value valueOn(Value value, VDeviceAttr device) {
    Operation *source = value.getDefiningOp();
    if (devices.lookup(source) == device)
      return value;
    Value &placed = hinted[{value, device}];
    if (placed)
      return placed;

    // Hints keep the order of their first uses, since the first one places a free value.
    Value &previous = lastHint[value];
    rewriter.setInsertionPointAfterValue(previous ? previous : value);
    if (isConstant(source))
      placed = rewriter.clone(*source)->getResult(0);
    else
      placed = rewriter.create<relax::HintOnDeviceOp>(relax::originOf(value.getLoc()),
                                                      value.getType(), value, device);
    annotate(placed, device);
    return previous = placed;
  }

  IRRewriter rewriter;
  DeviceByName deviceFor;
  DenseMap<Operation *, VDeviceAttr> devices;
  /// Of the ops in `devices`, from 1.
  DenseMap<Operation *, size_t> order;
  DenseMap<std::pair<Value, Attribute>, Value> hinted;
  DenseMap<Value, Value> lastHint;
};

} // namespace

void placeByName(ModuleOp module, DeviceByName deviceFor) {
  for (auto function : module.getOps<relax::FuncOp>())
    Placer(module.getContext(), deviceFor).run(function);
}

} // namespace rx
