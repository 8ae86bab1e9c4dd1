#include "lib/Rewrite/KernelDraft.h"

namespace rx {

void FunctionAdder::add(Operation *function, StringRef stem) {
  std::string name = stem.str();
  while (table.lookup(name))
    name = (stem + "_" + Twine(++suffixes[stem])).str();
  SymbolTable::setSymbolName(function, name);
  table.insert(function);
}

static Type parameterType(Type type) {
  auto tensor = dyn_cast<relax::TensorType>(type);
  return tensor ? tir::BufferType::get(tensor.getShape(), tensor.getElementType()) : type;
}

KernelDraft::KernelDraft(Location location)
    : ImplicitLocOpBuilder(location, location.getContext()),
      kernel(create<tir::PrimFuncOp>("draft", ArrayRef<tir::Parameter>())) {
  setInsertionPointToStart(&kernel->getBody().front());
}

Value KernelDraft::input(Value operand) {
  Value &parameter = inputs[operand];
  if (!parameter)
    parameter = kernel->getBody().insertArgument(
        inputs.size() - 1, parameterType(operand.getType()), kernel->getLoc());
  return parameter;
}

Value KernelDraft::operandOf(Value parameter) const {
  const auto *found = llvm::find_if(inputs, [&](auto entry) { return entry.second == parameter; });
  return found == inputs.end() ? Value() : found->first;
}

void KernelDraft::dropUnreadInputs() {
  inputs.remove_if([&](std::pair<Value, Value> entry) {
    bool isUnread = entry.second.use_empty();
    if (isUnread)
      kernel->getBody().eraseArgument(cast<BlockArgument>(entry.second).getArgNumber());
    return isUnread;
  });
}

Value KernelDraft::output(relax::TensorType type) {
  resultTypes.push_back(type);
  return kernel->getBody().addArgument(parameterType(type), kernel->getLoc());
}

relax::CallTIROp KernelDraft::finish(OpBuilder &caller, Location location, FunctionAdder &adder,
                                     StringRef stem) {
  sym::SymbolSet hidden;
  kernel->walk([&](Operation *op) { sym::collectSymbols(op, hidden); });
  for (auto [operand, parameter] : inputs)
    if (auto type = dyn_cast<sym::SymbolicType>(parameter.getType()))
      for (sym::Expr dim : type.getDims())
        hidden.remove(dim);
  for (sym::Expr symbol : hidden)
    input(caller.create<sym::ValueOp>(kernel->getLoc(), sym::DimType::get(symbol), ValueRange()));

  SmallVector<tir::Parameter> parameters;
  for (BlockArgument argument : kernel->getArguments()) {
    size_t index = argument.getArgNumber();
    bool isInput = index < inputs.size();
    std::string name = isInput ? "x" + std::to_string(index) : "y";
    if (!isInput && resultTypes.size() > 1)
      name += std::to_string(index - inputs.size());
    parameters.push_back({getStringAttr(name), argument.getType(),
                          isInput ? tir::Access::Read : tir::Access::Out, argument.getLoc()});
  }
  tir::setParameters(*kernel, parameters);
  tir::PrimFuncOp added = kernel.release();
  adder.add(added, stem);
  return caller.create<relax::CallTIROp>(location, resultTypes, added.getName(),
                                         llvm::to_vector(llvm::make_first_range(inputs)),
                                         ValueRange());
}

} // namespace rx
