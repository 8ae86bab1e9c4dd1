// What can be computed before it is needed, and whether its result is worth the memory.
//
// Each value has the earliest stage at which it can be known:
//
//   %w = weight            at load        %x = argument          in each call
//   %t = permute_dims %w   at load        loop {
//   %p = lifted parameter  with those       %u = exp %x          in each call, before the loop
//   %s = multiply %t, %p   with those       %y = add %u, %carry  in each iteration
//
// Only values of constant sizes count. Nor does one that far outgrows its operands, as a broadcast
// does. A decoding of packed integers is constant, but stays packed: it costs fewer bytes to read
// the integers and decode them again.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

class Constness {
public:
  /// Each loop around a value adds one more.
  using Stage = unsigned;
  static constexpr Stage atLoad = 0, withParameters = 1, inEachCall = 2;
  /// Whether an op may be computed early at all.
  using Filter = std::function<bool(Operation *)>;

  /// The parameters from `firstWeight` on are weights. By default those are the ones that
  /// `findTransform` prepares.
  Constness(relax::FuncOp function, SymbolTableCollection &symbols, Filter admits = nullptr,
            std::optional<size_t> firstWeight = std::nullopt);

  Stage stageOf(Value value) { return factsOf(value).stage; }
  /// The stage at which `op` runs where it stands.
  static Stage placeOf(Operation *op);

  /// Whether `value` follows from weights and constants alone.
  bool isConstant(Value value) { return stageOf(value) < inEachCall; }
  /// Whether `value` can be computed once for many runs of `user`.
  bool isKnownBefore(Value value, Operation *user) { return stageOf(value) < placeOf(user); }
  bool staysPacked(Value value) { return factsOf(value).staysPacked; }
  /// Whether `value` is decoded from a weight of one to seven bits for each element.
  bool isUnpacked(Value value);
  /// Whether `value` takes far more bytes than what it is computed from, be it worth keeping or
  /// not.
  bool isExpansion(Value value);
  /// Whether `value` is known before `user`, and worth storing until then.
  bool isKeptFor(Value value, Operation *user) {
    return isKnownBefore(value, user) && !staysPacked(value);
  }
  /// Whether `op` is to run earlier than where it stands.
  bool isKept(Operation *op) { return op->getNumResults() && isKeptFor(op->getResult(0), op); }

  /// Must be told of each op that is erased while this is in use.
  void forget(Operation *op);

private:
  struct Size {
    double bytes = 0, elements = 0;
  };
  struct Facts {
    Stage stage = std::numeric_limits<Stage>::max();
    /// The largest weight of narrow integers that the value comes from.
    Size packed;
    bool staysPacked = false, outgrows = false;
  };

  Facts factsOf(Value value);
  Facts derive(Value value);
  Facts deriveFromOperands(Operation *op);
  void keepSourcesPacked(Operation *op);
  void keepScalesSmall(Operation *op);
  bool sumsProducts(Operation *op);
  static Size sizeOf(TypeRange types);

  relax::FuncOp function;
  SymbolTableCollection &symbols;
  Filter admits;
  size_t firstWeight;
  DenseMap<Value, Facts> facts;
};

/// How many of a function's parameters are not weights, if it says so.
std::optional<size_t> countInputs(relax::FuncOp function);
/// The name of the function that `relax-lift-transform-params` makes for this one.
std::string transformNameOf(relax::FuncOp function);
/// That function, if more work may be moved to it. This changes what it hands to `function`, which
/// is worth it only for weights that do not fit in a cache.
relax::FuncOp findTransform(relax::FuncOp function, SymbolTableCollection &symbols);

/// A filter for legalised programs: whether `op` is safe to run even if it would never be reached.
bool canRunEarly(Operation *op, SymbolTableCollection &symbols);

/// Of the tensors among `types`, which have constant sizes.
double countElements(TypeRange types);

/// The op that makes `value`, and all that it depends on through admitted ops, each after its
/// operands' ops. Unlike MLIR's `topologicalSort`, it does not walk the rest of their block.
SetVector<Operation *> collectProducers(Value value,
                                        function_ref<bool(Operation *)> admits = nullptr);

} // namespace rx
