#include "lib/Legalize/OperatorTag.h"

#include "lib/Legalize/OperatorKernel.h"

namespace rx {

using namespace relax;

static Attribute describe(Value operand, CallTIROp call) {
  Builder builder(operand.getContext());
  if (auto found = llvm::find(call.getArgs(), operand); found != call.getArgs().end())
    return builder.getI64IntegerAttr(found - call.getArgs().begin());
  if (splatValue(operand))
    return operand.getDefiningOp<ConstantOp>().getValue();
  if (!isa<ShapeType>(operand.getType()))
    return {};
  if (dimsOf(operand) == dimsOf(call.getResult(0)))
    return builder.getUnitAttr();
  if (!llvm::all_of(dimsOf(operand), [](sym::Expr size) { return size.getConstant().has_value(); }))
    return {};
  return builder.getDenseI64ArrayAttr(
      llvm::map_to_vector(dimsOf(operand), [](sym::Expr size) { return size.getValue(); }));
}

void tagWithOperator(tir::PrimFuncOp kernel, Operation *op, CallTIROp call) {
  NamedAttrList attributes;
  for (StringAttr name : op->getName().getAttributeNames())
    if (Attribute value = op->getAttr(name))
      attributes.append(name, value);
  SmallVector<Attribute> tag{op->getName().getIdentifier(),
                             attributes.getDictionary(op->getContext())};
  for (Value operand : op->getOperands())
    if (!tag.emplace_back(describe(operand, call)))
      return;
  kernel->setAttr(operatorTagName, ArrayAttr::get(op->getContext(), tag));
}

static Value buildOperand(ImplicitLocOpBuilder &b, Attribute description, ValueRange args,
                          relax::TensorType result) {
  auto toDims = [&](ArrayRef<int64_t> sizes) {
    return sym::Dims(
        llvm::map_range(sizes, [&](int64_t n) { return sym::Expr::constant(b.getContext(), n); }));
  };
  if (auto position = dyn_cast<IntegerAttr>(description))
    return position.getValue().ult(args.size()) ? args[position.getValue().getZExtValue()]
                                                : Value();
  if (auto splat = dyn_cast<SplatElementsAttr>(description))
    return b.create<ConstantOp>(relax::TensorType::get(toDims(splat.getType().getShape()),
                                                       splat.getElementType(), result.getDevice()),
                                splat);
  if (auto sizes = dyn_cast<DenseI64ArrayAttr>(description))
    return b.create<ShapeOp>(toDims(sizes));
  return isa<UnitAttr>(description) ? b.create<ShapeOp>(result.getShape()) : Value();
}

Operation *buildTaggedOperator(ImplicitLocOpBuilder &b, tir::PrimFuncOp kernel, ValueRange args,
                               relax::TensorType result) {
  auto tag = kernel->getAttrOfType<ArrayAttr>(operatorTagName);
  if (!tag || tag.size() < 2 || !isa<StringAttr>(tag[0]) || !isa<DictionaryAttr>(tag[1]))
    return nullptr;
  auto name = RegisteredOperationName::lookup(cast<StringAttr>(tag[0]), b.getContext());
  if (!name || !name->hasTrait<Operator>())
    return nullptr;
  OperationState state(b.getLoc(), *name, {}, result, cast<DictionaryAttr>(tag[1]).getValue());
  for (Attribute description : tag.getValue().drop_front(2))
    if (!state.operands.emplace_back(buildOperand(b, description, args, result)))
      return nullptr;
  return b.create(state);
}

} // namespace rx
