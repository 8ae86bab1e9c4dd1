// A requirement on sizes, stated once for both the compile-time and the run-time error.
#pragma once

#include "dialect/Sym/Sym.h"

namespace rx::sym {

enum class Truth : uint8_t;

/// Text with expressions in it: `text[0] values[0] text[1] ...`. At compile time they are shown as
/// written, at run time as numbers.
struct Message {
  SmallVector<std::string> text{""};
  SmallVector<Expr> values;

  Message &operator<<(const Twine &piece);
  Message &operator<<(int64_t number) { return *this << Twine(number); }
  Message &operator<<(Expr value);
  Message &operator<<(ArrayRef<Expr> dims);
  std::string str() const;
};

enum class Relation : uint8_t { Equal, AtMost };

struct Condition {
  Expr lhs;
  Relation relation;
  Expr rhs;
  Message message;
};

Truth decide(Expr lhs, Relation relation, Expr rhs);

/// The conditions that could not be proved and so are left for run time.
class Requirements {
public:
  using Describe = function_ref<void(Message &)>;

  explicit Requirements(Location location) : location(location) {}

  /// Fails with an error if the relation can never hold. `note` may add to that error.
  LogicalResult require(Expr lhs, Relation relation, Expr rhs, Describe describe,
                        function_ref<void(InFlightDiagnostic &)> note = nullptr);

  /// A condition on `?` is unproved, and can be stated only once that is bound to a symbol.
  bool allProved() const { return conditions.empty() && !dependsOnUnknown; }
  void markUnproved() { dependsOnUnknown = true; }
  Location getLoc() const { return location; }

  /// Creates a `sym.check` for each condition.
  void emitChecks(OpBuilder &builder) const;

private:
  Location location;
  SmallVector<Condition, 0> conditions;
  bool dependsOnUnknown = false;
};

} // namespace rx::sym
