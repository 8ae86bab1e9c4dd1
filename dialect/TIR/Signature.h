// What kernels and Relax functions share: parameters with names and modes, and how arguments
// bind to them.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx::tir {

SmallVector<Parameter> getParameters(FunctionOpInterface function);
/// Sets the function's type, modes and names. The block arguments are the caller's to change.
void setParameters(FunctionOpInterface function, ArrayRef<Parameter> parameters);

inline Access accessAt(ArrayAttr modes, size_t index) {
  return cast<AccessAttr>(modes[index]).getValue();
}
ArrayAttr getAccessArray(MLIRContext *context, ArrayRef<Access> modes);

/// Matches types that hold symbols of their own (formals) with the types of values (actuals).
class TypeMatcher {
public:
  /// `known` holds the formals' symbols that already have a value.
  explicit TypeMatcher(sym::Requirements &requirements, sym::Substitution known = {})
      : requirements(requirements), solution(std::move(known)) {}

  /// Fails with an error if the kinds, element types or ranks differ. `what` names the value in
  /// messages, and `declared` is where its formal type was written.
  LogicalResult add(Type formal, Type actual, const Twine &what,
                    std::optional<Location> declared = std::nullopt);
  /// Solves for what has been added so far.
  const sym::Substitution &solve();
  /// Solves, then requires that every size agrees. Sizes with an open symbol are skipped.
  LogicalResult finish();

private:
  struct Size {
    sym::Equation equation;
    std::string what;
    std::optional<Location> declared;
  };
  sym::Requirements &requirements;
  sym::Substitution solution;
  SmallVector<Size> sizes;
  /// Actuals that are sizes of arrays, and so not negative.
  sym::SymbolSet arraySizes;
};

/// `parameter 'a' of 'f'`.
std::string describeParameter(FunctionOpInterface function, const Parameter &parameter);

/// Binds the symbols of `callee` to a call with one argument for each parameter.
FailureOr<sym::Substitution> matchArguments(FunctionOpInterface callee, TypeRange arguments,
                                            sym::Requirements &requirements);

/// Checks a call's copy of the modes, and that no written buffer is also another argument.
LogicalResult verifyCallAccess(Operation *call, ArrayAttr modes, FunctionOpInterface callee);
void getCallEffects(Operation *call, ArrayAttr modes,
                    SmallVectorImpl<MemoryEffects::EffectInstance> &effects);

/// Checks the names and modes, and that the parameters determine all their symbols.
LogicalResult verifyParameters(FunctionOpInterface function);

} // namespace rx::tir
