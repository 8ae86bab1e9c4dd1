#include "lib/Legalize/OperatorTag.h"

#include "lib/Legalize/OperatorKernel.h"

namespace rx {

using namespace relax;

static Attribute describe(Value operand, tir::PrimFuncOp kernel, CallTIROp call) {
  if (auto found = llvm::find(call.getArgs(), operand); found != call.getArgs().end())
    return Builder(call).getI64IntegerAttr(found - call.getArgs().begin());
  if (splatValue(operand))
    return operand.getDefiningOp<ConstantOp>().getValue();
  sym::SymbolSet symbols;
  sym::collectSymbols(TypeRange(kernel.getArgumentTypes()), symbols);
  size_t bound = symbols.size();
  sym::collectSymbols(operand.getType(), symbols);
  return isa<ShapeType>(operand.getType()) && symbols.size() == bound
             ? TypeAttr::get(operand.getType())
             : nullptr;
}

void tagWithOperator(tir::PrimFuncOp kernel, Operation *op, CallTIROp call) {
  NamedAttrList attributes;
  for (StringAttr name : op->getName().getAttributeNames())
    if (Attribute value = op->getAttr(name))
      attributes.append(name, value);
  SmallVector<Attribute> tag{op->getName().getIdentifier(),
                             attributes.getDictionary(op->getContext())};
  for (Value operand : op->getOperands())
    if (!tag.emplace_back(describe(operand, kernel, call)))
      return;
  kernel->setAttr(operatorTagName, ArrayAttr::get(op->getContext(), tag));
}

static Value buildOperand(ImplicitLocOpBuilder &b, Attribute description, ValueRange args,
                          relax::TensorType result, const sym::Substitution &symbols) {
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
  auto type = dyn_cast<TypeAttr>(description);
  if (!type || !isa<ShapeType>(type.getValue()) || !isFullyKnown(type.getValue()))
    return {};
  return b.create<ShapeOp>(cast<ShapeType>(sym::substitute(type.getValue(), symbols)).getValues());
}

Operation *buildTaggedOperator(ImplicitLocOpBuilder &b, tir::PrimFuncOp kernel, ValueRange args,
                               relax::TensorType result, const sym::Substitution &symbols) {
  auto tag = kernel->getAttrOfType<ArrayAttr>(operatorTagName);
  if (!tag || tag.size() < 2 || !isa<StringAttr>(tag[0]) || !isa<DictionaryAttr>(tag[1]))
    return nullptr;
  auto name = RegisteredOperationName::lookup(cast<StringAttr>(tag[0]), b.getContext());
  if (!name || !name->hasTrait<Operator>())
    return nullptr;
  OperationState state(b.getLoc(), *name, {}, result, cast<DictionaryAttr>(tag[1]).getValue());
  for (Attribute description : tag.getValue().drop_front(2))
    if (!state.operands.emplace_back(buildOperand(b, description, args, result, symbols)))
      return nullptr;
  return b.create(state);
}

} // namespace rx
