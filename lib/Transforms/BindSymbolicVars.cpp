#include "lib/Dialect/SilencedDiagnostics.h"
#include "lib/Rewrite/Edits.h"
#include "lib/Rewrite/TypeRefiner.h"
#include "lib/Transforms/Passes.h"
#include "mlir/AsmParser/AsmParser.h"

namespace rx {
#define GEN_PASS_DEF_BINDSYMBOLICVARS
#include "lib/Transforms/Passes.h.inc"

namespace {

struct BindSymbolicVars : impl::BindSymbolicVarsBase<BindSymbolicVars> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(bind()))
      signalPassFailure();
  }

  InFlightDiagnostic error() { return emitError(getOperation().getLoc()) << "BindSymbolicVars: "; }

  FailureOr<sym::Substitution> parseBindings() {
    sym::Substitution values;
    for (StringRef entry : bindings) {
      auto [name, text] = entry.rsplit('=');
      StringAttr unescaped;
      sym::Expr value;
      {
        SilencedDiagnostics quiet(&getContext());
        unescaped =
            dyn_cast_or_null<StringAttr>(parseAttribute(("\"" + name + "\"").str(), &getContext()));
        value = dyn_cast_or_null<sym::Expr>(
            parseAttribute(("#sym.expr<" + text + ">").str(), &getContext()));
      }
      if (!unescaped || !value || !value.isKnown() || value.getConstant().value_or(0) < 0)
        return error() << "the symbol " << (unescaped ? unescaped.getValue() : name)
                       << " needs a non-negative value, not '" << text << "'";
      values[sym::Expr::symbol(unescaped)] = value;
    }
    return values;
  }

  LogicalResult bind() {
    FailureOr<sym::Substitution> values = parseBindings();
    if (failed(values))
      return failure();
    if (!function.empty() && !getOperation().lookupSymbol<relax::FuncOp>(function))
      return error() << "the module has no Relax function '" << function << "'";

    // A private function gets its sizes from its callers, so its namesakes are left alone.
    sym::SymbolSet found;
    IRRewriter rewriter(&getContext());
    for (bool isPrivate : {false, true}) {
      sym::Substitution open = *values;
      open.remove_if([&](auto &entry) { return found.contains(entry.first); });
      for (auto candidate : getOperation().getOps<relax::FuncOp>()) {
        if (candidate.isPrivate() != isPrivate ||
            (!function.empty() && candidate.getName() != function))
          continue;
        found.set_union(relax::allSymbols(candidate));
        substituteSymbols(rewriter, candidate, open);
        if (failed(tir::verifyParameters(candidate)))
          return failure();
      }
    }
    for (auto [symbol, value] : *values)
      if (!found.contains(symbol))
        return error() << "there is no symbol " << toString(symbol) << " in "
                       << (function.empty() ? "any function" : "'" + function + "'");
    return refineTypes(getOperation());
  }
};

} // namespace
} // namespace rx
