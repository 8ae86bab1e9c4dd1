#include "dialect/Sym/Sym.h"

namespace rx::sym {

Message &Message::operator<<(const Twine &piece) {
  text.back() += piece.str();
  return *this;
}

Message &Message::operator<<(Expr value) {
  if (value.getConstant() || !value.isKnown())
    return *this << toString(value);
  values.push_back(value);
  text.emplace_back();
  return *this;
}

Message &Message::operator<<(ArrayRef<Expr> dims) {
  *this << "[";
  llvm::interleave(dims, [&](Expr dim) { *this << dim; }, [&] { *this << ", "; });
  return *this << "]";
}

std::string Message::str() const {
  std::string result = text[0];
  for (auto [value, piece] : llvm::zip(values, llvm::drop_begin(text)))
    result += toString(value) + piece;
  return result;
}

Truth decide(Expr lhs, Relation relation, Expr rhs) {
  return relation == Relation::Equal ? Prover().equal(lhs, rhs) : Prover().atMost(lhs, rhs);
}

LogicalResult Requirements::require(Expr lhs, Relation relation, Expr rhs, Describe describe,
                                    function_ref<void(InFlightDiagnostic &)> note) {
  auto emitHere = [&] { return emitError(location); };
  if (failed(verifyDims(emitHere, {lhs, rhs})))
    return failure();
  if (!lhs.isKnown() || !rhs.isKnown()) {
    markUnproved();
    return success();
  }
  Truth truth = decide(lhs, relation, rhs);
  if (truth == Truth::Yes)
    return success();
  Message message;
  describe(message);
  if (truth == Truth::Unknown) {
    conditions.push_back({lhs, relation, rhs, std::move(message)});
    return success();
  }
  InFlightDiagnostic error = emitHere() << message.str();
  if (note)
    note(error);
  return error;
}

void Requirements::emitChecks(OpBuilder &builder) const {
  for (const Condition &condition : conditions)
    builder.create<CheckOp>(location, condition);
}

} // namespace rx::sym
