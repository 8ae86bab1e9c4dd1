#include "dialect/Relax/Composites.h"

#include "dialect/Sym/Prover.h"

namespace rx::relax {
namespace {

using sym::Expr;

/// Reads the options of one composite, and notices any that it does not understand.
class OptionReader {
public:
  explicit OptionReader(DictionaryAttr options) : options(options) {}

  std::optional<double> number(StringRef key) {
    if (auto real = read<FloatAttr>(key))
      return real.getValueAsDouble();
    std::optional<int64_t> whole = integer(key);
    return whole ? std::optional(static_cast<double>(*whole)) : std::nullopt;
  }

  Expr size(StringRef key) {
    std::optional<int64_t> whole = integer(key);
    return whole ? Expr::constant(options.getContext(), *whole) : read<Expr>(key);
  }

  std::optional<bool> flag(StringRef key) {
    if (auto truth = read<BoolAttr>(key))
      return truth.getValue();
    return read<UnitAttr>(key) ? std::optional(true) : std::nullopt;
  }

  bool hasReadAll() const { return count == options.size(); }

private:
  template <typename Kind>
  Kind read(StringRef key) {
    auto value = options.getAs<Kind>(key);
    count += bool(value);
    return value;
  }

  std::optional<int64_t> integer(StringRef key) {
    auto value = options.getAs<IntegerAttr>(key);
    if (!value || !value.getType().isSignlessInteger(64))
      return std::nullopt;
    return read<IntegerAttr>(key).getInt();
  }

  DictionaryAttr options;
  size_t count = 0;
};

bool isKnownTensor(Value value) {
  return isa<TensorType>(value.getType()) && isFullyKnown(value.getType());
}

/// Whether `size` is `wanted`, or 1, unless a check of the body fails.
bool mayBroadcast(Expr size, Expr wanted) {
  return size.isConstant(1) || sym::Prover().equal(size, wanted) != sym::Truth::No;
}

bool mayBroadcast(ArrayRef<Expr> shape, ArrayRef<Expr> wanted) {
  return shape.size() <= wanted.size() &&
         llvm::all_of_zip(shape, wanted.take_back(shape.size()),
                          [](Expr size, Expr other) { return mayBroadcast(size, other); });
}

bool findShapes(Attention &attention, TensorType result) {
  ArrayRef<Expr> query = dimsOf(attention.query), shape = result.getShape();
  sym::Dims key(dimsOf(attention.key)), value(dimsOf(attention.value));
  size_t rank = shape.size();
  if (rank < 2 || query.size() != rank || key.size() != rank || value.size() != rank)
    return false;
  attention.scores.assign(shape.begin(), shape.end());
  attention.scores.back() = value[rank - 2];

  if (rank > 2 && key[rank - 3] != query[rank - 3] && !key[rank - 3].isConstant(1) &&
      !query[rank - 3].isConstant(1)) {
    int64_t heads = query[rank - 3].getConstant().value_or(0),
            shared = key[rank - 3].getConstant().value_or(0);
    if (heads <= 0 || shared <= 0 || heads % shared || value[rank - 3] != key[rank - 3])
      return false;
    attention.group = heads / shared;
    key[rank - 3] = value[rank - 3] = query[rank - 3];
  }
  ArrayRef<Expr> batch = shape.drop_back(2);
  return value.back() == shape.back() && mayBroadcast(query.drop_back(), shape.drop_back()) &&
         mayBroadcast(ArrayRef(key).drop_back(2), batch) &&
         mayBroadcast(ArrayRef(value).drop_back(2), batch) &&
         mayBroadcast(key[rank - 2], value[rank - 2]) &&
         sym::Prover().equal(query.back(), key.back()) != sym::Truth::No &&
         (!attention.mask || mayBroadcast(dimsOf(attention.mask), attention.scores)) &&
         // Positions are those of the query and of the key themselves.
         (!attention.causalOffset || (query[rank - 2] == shape[rank - 2] &&
                                      (!attention.mask || key[rank - 2] == value[rank - 2])));
}

bool bindsSymbols(CompositeOp composite) { return !symbolsBoundIn(composite.getBody()).empty(); }

} // namespace

FailureOr<Attention> Attention::match(Operation *op) {
  auto composite = dyn_cast<CompositeOp>(op);
  if (!composite || composite.getName() != name || op->getNumResults() != 1)
    return failure();
  OperandRange args = composite.getArgs();
  if (args.size() < 3 || args.size() > 4 || !llvm::all_of(args, isKnownTensor) ||
      !isKnownTensor(op->getResult(0)) || bindsSymbols(composite))
    return failure();

  Attention attention;
  attention.query = args[0], attention.key = args[1], attention.value = args[2];
  attention.mask = args.size() > 3 ? args[3] : Value();
  OptionReader options(composite.getOptions());
  attention.scale = options.number("scale");
  attention.softcap = options.number("softcap");
  attention.maskValue = options.number("mask_value").value_or(attention.maskValue);
  attention.causalOffset = options.size("causal_offset");
  attention.windowSize = options.size("window_size");
  attention.zeroesEmptyRows = options.flag("zero_empty_rows").value_or(true);
  attention.zeroesNaNRows = options.flag("zero_nan_rows").value_or(false);

  TensorType result = tensorType(op->getResult(0));
  Type dtype = result.getElementType();
  Type maskType = attention.mask ? tensorType(attention.mask).getElementType() : dtype;
  auto isUsable = [](Expr size) { return !size || size.isKnown(); };
  if (!options.hasReadAll() || !isa<FloatType>(dtype) ||
      !(isa<FloatType>(maskType) || maskType.isInteger(1)) ||
      llvm::any_of(args.take_front(3),
                   [&](Value x) { return tensorType(x).getElementType() != dtype; }) ||
      !isUsable(attention.causalOffset) || !isUsable(attention.windowSize) ||
      (attention.windowSize && !attention.causalOffset) || !findShapes(attention, result))
    return failure();
  return attention;
}

DictionaryAttr Attention::getOptions() const {
  Builder builder(query.getContext());
  NamedAttrList options;
  auto addSize = [&](StringRef key, Expr size) {
    if (size)
      options.set(key, size.getConstant() ? builder.getI64IntegerAttr(size.getValue())
                                          : Attribute(size));
  };
  addSize("causal_offset", causalOffset);
  addSize("window_size", windowSize);
  if (scale)
    options.set("scale", builder.getF64FloatAttr(*scale));
  if (softcap)
    options.set("softcap", builder.getF64FloatAttr(*softcap));
  if (maskValue != Attention().maskValue)
    options.set("mask_value", builder.getF64FloatAttr(maskValue));
  if (!zeroesEmptyRows)
    options.set("zero_empty_rows", builder.getBoolAttr(false));
  if (zeroesNaNRows)
    options.set("zero_nan_rows", builder.getBoolAttr(true));
  return options.getDictionary(builder.getContext());
}

bool isLoweredByName(Operation *op) {
  return succeeded(Attention::match(op)) && !bindsSymbols(cast<CompositeOp>(op));
}

LogicalResult emitChecksOfBody(OpBuilder &builder, CompositeOp composite,
                               SymbolTableCollection &symbols) {
  if (bindsSymbols(composite))
    return failure();
  WalkResult walk = composite.getBody().walk([&](Operation *op) {
    if (auto check = dyn_cast<sym::CheckOp>(op))
      builder.create<sym::CheckOp>(check.getLoc(), check.getCondition());
    if (!isa<DerivesTypes>(op))
      return WalkResult::advance();
    FailureOr<Derivation> derivation = derive(op, symbols);
    if (succeeded(derivation))
      derivation->emitChecks(builder);
    return WalkResult(derivation);
  });
  return failure(walk.wasInterrupted());
}

Value yieldedFor(Value value) {
  while (auto composite = value.getDefiningOp<CompositeOp>()) {
    Value inner = composite.getBody().front().getTerminator()->getOperand(
        cast<OpResult>(value).getResultNumber());
    if (inner.getType() != value.getType() || isLoweredByName(composite) || bindsSymbols(composite))
      break;
    value = inner;
  }
  return value;
}

SmallVector<Operation *> usersOf(Value value) {
  SetVector<Operation *> users;
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    if (isa<YieldOp>(user) && isa<CompositeOp>(user->getParentOp()))
      users.set_union(usersOf(user->getParentOp()->getResult(use.getOperandNumber())));
    else if (!isa<CompositeOp>(user))
      users.insert(user);
  }
  return users.takeVector();
}

} // namespace rx::relax
