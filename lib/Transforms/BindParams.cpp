#include "lib/Analysis/CallGraph.h"
#include "lib/Rewrite/Edits.h"
#include "lib/Rewrite/TypeRefiner.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_BINDPARAMS
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

constexpr StringLiteral bindAttrName = "relax.bind";

/// The op that gives `value`, or null after an error.
Value materialize(OpBuilder &builder, const tir::Parameter &parameter, Attribute value) {
  Location location = NameLoc::get(parameter.name, originOf(parameter.location));
  auto integer = dyn_cast<IntegerAttr>(value);
  if (integer && integer.getType().isSignlessInteger(64)) {
    auto type = sym::DimType::get(sym::Expr::constant(builder.getContext(), integer.getInt()));
    return builder.create<sym::ValueOp>(location, type, ValueRange());
  }
  if (auto weight = dyn_cast<DictionaryAttr>(value)) {
    auto name = weight.getAs<StringAttr>("name"), digest = weight.getAs<StringAttr>("digest");
    auto type = weight.getAs<TypeAttr>("type");
    if (name && digest && type && isa<relax::TensorType>(type.getValue()))
      return builder.create<WeightOp>(location, type.getValue(), name, digest);
  }
  OperationState state(location, isa<ElementsAttr>(value) ? ConstantOp::getOperationName()
                                                          : ScalarOp::getOperationName());
  state.addAttribute("value", value);
  SymbolTableCollection symbols;
  FailureOr<Operation *> op = createDerived(builder, state, symbols);
  return succeeded(op) ? (*op)->getResult(0) : Value();
}

template <typename T>
SmallVector<T> without(ArrayRef<T> items, const llvm::BitVector &dropped) {
  SmallVector<T> kept;
  for (auto [index, item] : llvm::enumerate(items))
    if (!dropped[index])
      kept.push_back(item);
  return kept;
}

LogicalResult bindParameters(FuncOp function, RelaxCallGraph &graph) {
  IRRewriter rewriter(function.getContext());
  rewriter.setInsertionPointToStart(&function.getBody().front());
  SmallVector<tir::Parameter> parameters = tir::getParameters(function);
  sym::Requirements requirements(function.getLoc());
  tir::TypeMatcher matcher(requirements);
  llvm::BitVector bound(parameters.size());
  for (auto [index, parameter] : llvm::enumerate(parameters)) {
    Attribute attribute = function.getArgAttr(index, bindAttrName);
    if (!attribute)
      continue;
    std::string what = tir::describeParameter(function, parameter);
    if (isa<tir::BufferType>(parameter.type))
      return emitError(parameter.location) << what << " is a buffer, and cannot be bound";
    if (graph.escapes(function))
      return emitError(parameter.location) << what << " cannot be bound: a closure passes it";
    Value value = materialize(rewriter, parameter, attribute);
    if (!value || failed(matcher.add(parameter.type, value.getType(), what, parameter.location)))
      return failure();
    setType(rewriter, value, withDevicesOf(value.getType(), parameter.type));
    // Refinement removes this cast unless other parameters have a say in its sizes.
    rewriter.replaceAllUsesWith(
        function.getArgument(index),
        rewriter.create<MatchCastOp>(value.getLoc(), value, parameter.type).getValue());
    bound.set(index);
  }
  if (bound.none())
    return success();
  if (failed(matcher.finish()))
    return failure();

  rewriter.modifyOpInPlace(function, [&] {
    function.eraseArguments(bound);
    tir::setParameters(function, without<tir::Parameter>(parameters, bound));
  });
  for (CallOp call : graph.callsOf(function))
    rewriter.modifyOpInPlace(call, [&] {
      call->eraseOperands(bound);
      call.setAccessAttr(function.getAccess());
    });
  substituteSymbols(rewriter, function, matcher.solve());
  return success();
}

struct BindParams : impl::BindParamsBase<BindParams> {
  void runOnOperation() override {
    RelaxCallGraph graph(getOperation());
    for (FuncOp function : graph.calleesFirst())
      if (failed(bindParameters(function, graph)))
        return signalPassFailure();
    if (failed(refineTypes(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace rx
