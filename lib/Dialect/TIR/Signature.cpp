#include "dialect/TIR/TIR.h"

namespace rx::tir {

SmallVector<Parameter> getParameters(FunctionOpInterface function) {
  auto names = function->getAttrOfType<ArrayAttr>("arg_names");
  auto modes = function->getAttrOfType<ArrayAttr>("access");
  SmallVector<Parameter> parameters;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    parameters.push_back(
        {cast<StringAttr>(names[index]), type, accessAt(modes, index),
         function.isExternal() ? function.getLoc() : function.getArgument(index).getLoc()});
  return parameters;
}

void setParameters(FunctionOpInterface function, ArrayRef<Parameter> parameters) {
  MLIRContext *context = function.getContext();
  SmallVector<Type> types;
  SmallVector<Access> modes;
  SmallVector<Attribute> names;
  for (const Parameter &parameter : parameters) {
    types.push_back(parameter.type);
    modes.push_back(parameter.access);
    names.push_back(parameter.name);
  }
  function.setType(FunctionType::get(context, types, function.getResultTypes()));
  function->setAttr("access", getAccessArray(context, modes));
  function->setAttr("arg_names", ArrayAttr::get(context, names));
}

ArrayAttr getAccessArray(MLIRContext *context, ArrayRef<Access> modes) {
  return ArrayAttr::get(context, llvm::map_to_vector(modes, [&](Access mode) -> Attribute {
                          return AccessAttr::get(context, mode);
                        }));
}

LogicalResult TypeMatcher::add(Type formal, Type actual, const Twine &what,
                               std::optional<Location> declared) {
  auto mismatch = [&](const auto &...problem) -> LogicalResult {
    InFlightDiagnostic error = emitError(requirements.getLoc()) << what.str();
    (error << ... << problem);
    if (declared)
      error.attachNote(declared) << "declared here as " << formal;
    return error;
  };
  auto wrongKind = [&] { return mismatch(" must be ", formal, ", but is ", actual); };

  if (auto tuple = dyn_cast<TupleType>(formal)) {
    auto items = dyn_cast<TupleType>(actual);
    if (!items || items.size() != tuple.size())
      return wrongKind();
    for (size_t i = 0; i < tuple.size(); ++i)
      if (failed(add(tuple.getType(i), items.getType(i), "item " + Twine(i) + " of " + what,
                     declared)))
        return failure();
    return success();
  }

  // An i64 is a dimension of which nothing is known.
  auto asDimension = [](Type type) {
    return type.isSignlessInteger(64) ? sym::DimType::get(sym::Expr::unknown(type.getContext()))
                                      : type;
  };
  auto wanted = dyn_cast<sym::SymbolicType>(asDimension(formal));
  auto given = dyn_cast<sym::SymbolicType>(asDimension(actual));
  if (!wanted || !given)
    return formal == actual ? success() : wrongKind();
  auto wantedArray = dyn_cast<sym::ArrayType>(formal),
       givenArray = dyn_cast<sym::ArrayType>(actual);
  bool tensorForBuffer = isa<BufferType>(formal) && givenArray;
  if (wanted.getTypeID() != given.getTypeID() && !tensorForBuffer)
    return wrongKind();
  if (wantedArray && wantedArray.getDType() != givenArray.getDType())
    return mismatch(" must have dtype ", dtypeName(wantedArray.getDType()), ", but has ",
                    dtypeName(givenArray.getDType()));
  if (!wanted.hasRank())
    return success();
  if (!given.hasRank())
    requirements.markUnproved();
  else if (given.getDims().size() != wanted.getDims().size())
    return mismatch(" must have rank ", wanted.getDims().size(), ", but has rank ",
                    given.getDims().size(), ": ", sym::toString(given.getDims()));

  for (auto [axis, dim] : llvm::enumerate(wanted.getDims())) {
    if (!dim.isKnown())
      continue;
    sym::Expr size = given.hasRank() ? given.getDims()[axis] : sym::Expr::unknown(dim.getContext());
    bool isScalar = isa<sym::DimType>(wanted);
    sizes.push_back({{dim, size},
                     isScalar ? what.str() : ("axis " + Twine(axis) + " of " + what).str(),
                     declared});
    // Unlike an array's size, a scalar or an entry of a shape may be negative.
    if (!wantedArray && !size.isKnown())
      requirements.markUnproved();
    if (wantedArray && size.isKnown())
      arraySizes.insert(size);
  }
  return success();
}

const sym::Substitution &TypeMatcher::solve() {
  sym::solve(llvm::map_to_vector(sizes, [](const Size &size) { return size.equation; }), solution);
  return solution;
}

LogicalResult TypeMatcher::finish() {
  solve();
  sym::SymbolSet bound;
  for (const Size &size : sizes) {
    auto [formal, actual] = size.equation;
    sym::SymbolSet symbols;
    sym::collectSymbols(formal, symbols);
    if (!llvm::all_of(symbols, [&](sym::Expr symbol) { return solution.contains(symbol); }))
      continue;
    // A new symbol takes whatever size it meets first, even one that is not known yet.
    if (formal.isSymbol() && !solution.lookup(formal).isKnown() && bound.insert(formal))
      continue;

    sym::Expr expected = sym::substitute(formal, solution);
    sym::SymbolSet solvedHere;
    for (sym::Expr symbol : symbols)
      if (bound.insert(symbol))
        solvedHere.insert(symbol);
    auto describe = [&, formal = formal, actual = actual](bool showValue) {
      return [&, formal, actual, showValue](sym::Message &message) {
        message << size.what << " is " << actual;
        if (!showValue) {
          message << ", which is not " << toString(formal) << " for any non-negative "
                  << toString(solvedHere[0]);
          return;
        }
        message << ", but must be " << expected;
        if (!formal.getConstant() && formal != expected)
          message << " (" << toString(formal) << ")";
      };
    };
    auto note = [&](InFlightDiagnostic &error) {
      if (size.declared)
        error.attachNote(size.declared) << "declared here";
    };
    for (sym::Expr symbol : solvedHere) {
      sym::Expr value = solution.lookup(symbol);
      if (!arraySizes.contains(value) &&
          failed(requirements.require(sym::Expr::constant(value.getContext(), 0),
                                      sym::Relation::AtMost, value, describe(false), note)))
        return failure();
    }
    bool onlySource = !formal.isSymbol() && solvedHere.size() == 1 &&
                      llvm::count_if(sizes,
                                     [&](const Size &other) {
                                       return sym::contains(other.equation.formal, solvedHere[0]);
                                     }) == 1 &&
                      solution.lookup(solvedHere[0]) != solvedHere[0];
    if (failed(requirements.require(actual, sym::Relation::Equal, expected, describe(!onlySource),
                                    note)))
      return failure();
  }
  return success();
}

std::string describeParameter(FunctionOpInterface function, const Parameter &parameter) {
  return ("parameter '" + parameter.name.getValue() + "' of '" + function.getName() + "'").str();
}

FailureOr<sym::Substitution> matchArguments(FunctionOpInterface callee, TypeRange arguments,
                                            sym::Requirements &requirements) {
  if (arguments.size() != callee.getNumArguments()) {
    InFlightDiagnostic error = emitError(requirements.getLoc())
                               << "'" << callee.getName() << "' takes " << callee.getNumArguments()
                               << " arguments, but is given " << arguments.size();
    error.attachNote(callee.getLoc()) << "declared here";
    return failure();
  }
  TypeMatcher matcher(requirements);
  for (auto [parameter, argument] : llvm::zip(getParameters(callee), arguments))
    if (failed(matcher.add(parameter.type, argument, describeParameter(callee, parameter),
                           parameter.location)))
      return failure();
  if (failed(matcher.finish()))
    return failure();
  return matcher.solve();
}

/// Whether two buffers are surely the same memory. Views at offsets are compared at run time.
static bool startTogether(Value a, Value b) {
  auto skipReshapes = [](Value buffer) {
    while (auto view = buffer.getDefiningOp<ViewOp>()) {
      if (view.getOffset())
        break;
      buffer = view.getSource();
    }
    return buffer;
  };
  return skipReshapes(a) == skipReshapes(b);
}

LogicalResult verifyCallAccess(Operation *call, ArrayAttr modes, FunctionOpInterface callee) {
  SmallVector<Parameter> parameters = getParameters(callee);
  for (auto [index, parameter] : llvm::enumerate(parameters)) {
    Value argument = call->getOperand(index);
    auto error = [&, &parameter = parameter] {
      return emitError(call->getLoc()) << describeParameter(callee, parameter) << " is '"
                                       << stringifyAccess(parameter.access) << "', ";
    };
    if (accessAt(modes, index) != parameter.access)
      return error() << "but the call says '" << stringifyAccess(accessAt(modes, index)) << "'";
    if (parameter.access == Access::Read)
      continue;
    if (!isa<BufferType>(argument.getType()))
      return error()
             << "so it needs a buffer: a tensor is never written; use call_tir or call_tir_inplace";
    for (auto [otherIndex, other] : llvm::enumerate(parameters))
      if (otherIndex != index && startTogether(argument, call->getOperand(otherIndex)))
        return error() << "but its buffer is also passed as '" << other.name.getValue() << "'";
  }
  return success();
}

void getCallEffects(Operation *call, ArrayAttr modes,
                    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (auto [operand, mode] : llvm::zip(call->getOpOperands(), modes.getAsRange<AccessAttr>())) {
    if (!isa<BufferType>(operand.get().getType()))
      continue;
    if (mode.getValue() != Access::Out)
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (mode.getValue() != Access::Read)
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}

LogicalResult verifyParameters(FunctionOpInterface function) {
  for (StringRef list : {"access", "arg_names"})
    if (function->getAttrOfType<ArrayAttr>(list).size() != function.getNumArguments())
      return function.emitOpError("needs one entry of '") << list << "' for each parameter";
  sym::SymbolSet open = sym::undeterminedSymbols(function.getArgumentTypes());
  for (const Parameter &parameter : getParameters(function)) {
    auto error = [&] {
      return emitError(parameter.location) << describeParameter(function, parameter);
    };
    if (parameter.access != Access::Read && !isa<BufferType>(parameter.type))
      return error() << " cannot be '" << stringifyAccess(parameter.access)
                     << "': only buffers are written";
    if (auto array = dyn_cast<sym::ArrayType>(parameter.type))
      if (failed(
              verifyArrayType([&] { return error() << ": "; }, array.getDims(), array.getDType())))
        return failure();
    sym::SymbolSet named;
    sym::collectSymbols(parameter.type, named);
    for (sym::Expr symbol : named)
      if (open.contains(symbol))
        return error() << " names the symbol " << toString(symbol)
                       << ", whose value the parameters do not determine; pass it as a scalar";
  }
  return success();
}

} // namespace rx::tir
