#include "lib/Analysis/Constness.h"

#include "dialect/Relax/Operators.h"
#include "lib/Analysis/Decoding.h"

namespace rx {

using namespace relax;

/// Padding, and Winograd's transform, make a few times the elements of their operands.
constexpr double mostGrowth = 8, freeElements = 1 << 16;
/// Integers may be widened to so many times their bytes, but hardly if they are also unpacked.
constexpr double mostWidening = 4, mostUnpacking = 1.5, freeBytes = 1 << 12;
constexpr double fewestLiftedBytes = 1 << 18;

static bool isStatic(Type type) {
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  return tir::isElementType(type) ||
         (symbolic && !isa<tir::BufferType>(type) && symbolic.hasRank() &&
          llvm::all_of(symbolic.getDims(),
                       [](sym::Expr dim) { return dim.getConstant().has_value(); }));
}

double countElements(TypeRange types) {
  double total = 0;
  for (auto tensor : llvm::make_filter_range(types, llvm::IsaPred<relax::TensorType>)) {
    double elements = 1;
    for (sym::Expr dim : cast<relax::TensorType>(tensor).getShape())
      elements *= static_cast<double>(dim.getValue());
    total += elements;
  }
  return total;
}

static double countBytes(TypeRange types) {
  double total = 0;
  for (Type type : types)
    if (auto tensor = dyn_cast<relax::TensorType>(type); tensor && isStatic(type))
      total += countElements(type) *
               static_cast<double>(llvm::divideCeil(tensor.getDType().getIntOrFloatBitWidth(), 8));
  return total;
}

static bool holdsNarrowIntegers(Type type) {
  auto tensor = dyn_cast<relax::TensorType>(type);
  auto integer = tensor ? dyn_cast<IntegerType>(tensor.getElementType()) : nullptr;
  return integer && integer.getWidth() >= 8 && integer.getWidth() <= 32;
}

/// Whether its largest operand holds integers, and its result something else.
static bool convertsIntegers(Operation *op) {
  if (!op->getNumOperands())
    return false;
  Type largest = *llvm::max_element(op->getOperandTypes(),
                                    [](Type a, Type b) { return countBytes(a) < countBytes(b); });
  auto result = dyn_cast<relax::TensorType>(op->getResult(0).getType());
  return result && holdsNarrowIntegers(largest) &&
         cast<relax::TensorType>(largest).getElementType() != result.getElementType();
}

/// Whether each operand is another weight, perhaps reshaped or permuted. The parts of one weight,
/// such as the halves of its bytes, are not.
static bool readsDistinctWeights(Operation *op) {
  SmallPtrSet<Operation *, 4> sources;
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    Operation *source = operand.getDefiningOp();
    while (isa_and_present<ReshapeOp, PermuteDimsOp>(source))
      source = source->getOperand(0).getDefiningOp();
    return isa_and_present<WeightOp, ConstantOp>(source) && sources.insert(source).second;
  });
}

Constness::Constness(FuncOp function, SymbolTableCollection &symbols, Filter admits,
                     std::optional<size_t> firstWeight)
    : function(function), symbols(symbols), admits(std::move(admits)),
      firstWeight(firstWeight                        ? *firstWeight
                  : findTransform(function, symbols) ? *countInputs(function)
                                                     : function.getNumArguments()) {
  // In order, so that no question recurses far.
  SmallVector<Operation *> decodings;
  function.getBody().walk([&](Operation *op) {
    for (Value result : op->getResults())
      if (staysPacked(result) && !op->getNumRegions())
        decodings.push_back(op);
  });
  for (Operation *op : decodings)
    keepSourcesPacked(op), keepScalesSmall(op);
}

Constness::Stage Constness::placeOf(Operation *op) {
  Stage stage = inEachCall;
  while ((op = op->getParentOfType<LoopOp>()))
    ++stage;
  return stage;
}

bool Constness::isUnpacked(Value value) {
  double bytes = factsOf(value).packed.bytes;
  if (bytes == 0)
    return false;
  double elements = countElements(value.getType());
  return bytes < elements && 8 * bytes >= elements;
}

bool Constness::isExpansion(Value value) {
  Facts known = factsOf(value);
  double bytes = countBytes(value.getType()) - freeBytes;
  return known.staysPacked || known.outgrows ||
         (bytes > mostUnpacking * known.packed.bytes && bytes <= mostWidening * known.packed.bytes);
}

void Constness::forget(Operation *op) {
  for (Value result : op->getResults())
    facts.erase(result);
}

Constness::Size Constness::sizeOf(TypeRange types) {
  return {countBytes(types), countElements(types)};
}

Constness::Facts Constness::factsOf(Value value) {
  if (auto found = facts.find(value); found != facts.end())
    return found->second;
  Facts derived = derive(value);
  return facts[value] = derived;
}

Constness::Facts Constness::derive(Value value) {
  Type type = value.getType();
  if (!isStatic(type))
    return {};
  Size own = holdsNarrowIntegers(type) ? sizeOf(type) : Size();
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *owner = argument.getOwner()->getParentOp();
    if (owner != function)
      return {placeOf(owner) + 1, own};
    return {argument.getArgNumber() >= firstWeight ? withParameters : inEachCall, own};
  }

  Operation *op = value.getDefiningOp();
  Facts whereItStands{placeOf(op), own};
  if (isa<WeightOp>(op))
    return admits && !admits(op) ? whereItStands : Facts{atLoad, own};
  if (isa<DataflowOp, CompositeOp>(op) && (!admits || admits(op)))
    return factsOf(op->getRegion(0).front().getTerminator()->getOperand(
        cast<OpResult>(value).getResultNumber()));
  if ((!op->hasTrait<Operator>() &&
       !isa<ConstantOp, ScalarOp, ShapeOp, sym::ValueOp, ReshapeOp, CallTIROp>(op)) ||
      !llvm::all_of(op->getResultTypes(), isStatic))
    return whereItStands;
  Facts derived = deriveFromOperands(op);
  whereItStands.outgrows = derived.outgrows;
  return derived.stage < whereItStands.stage && (!admits || admits(op)) ? derived : whereItStands;
}

Constness::Facts Constness::deriveFromOperands(Operation *op) {
  Facts derived{atLoad, {}};
  bool continuesDecoding = false;
  for (Value operand : op->getOperands()) {
    Facts known = factsOf(operand);
    derived.stage = std::max(derived.stage, known.stage);
    continuesDecoding |= known.staysPacked;
    if (known.packed.bytes > derived.packed.bytes)
      derived.packed = known.packed;
  }
  if (derived.stage >= placeOf(op) || isa<ConstantOp>(op))
    return derived;

  Size result = sizeOf(op->getResultTypes()), packed = derived.packed;
  if (result.elements > mostGrowth * countElements(op->getOperandTypes()) + freeElements)
    return {placeOf(op), {}, /*staysPacked=*/false, /*outgrows=*/true};
  // Several weights that are put side by side make one, which is as packed as they were.
  if (packed.bytes > 0 && op->getNumResults() == 1 && readsDistinctWeights(op) &&
      joins(op->getOperandTypes(), op->getResult(0).getType()))
    return {derived.stage, result};
  bool joinsParts = llvm::count_if(op->getOperands(), [&](Value operand) {
                      return factsOf(operand).packed.bytes == packed.bytes;
                    }) > 1;
  bool unpacks = result.elements >= mostUnpacking * packed.elements;
  if (packed.bytes == 0 ||
      result.bytes <= (unpacks ? mostUnpacking : mostWidening) * packed.bytes + freeBytes ||
      !(continuesDecoding || joinsParts || convertsIntegers(op)))
    return derived;
  // What is computed from all the decoded weights is no way of reading them.
  if (sumsProducts(op))
    return {derived.stage, {}};
  derived.staysPacked = true;
  return derived;
}

/// The operands of an op, or what a composite yields.
static OperandRange sourcesOf(Operation *op) {
  return (op->getNumRegions() ? op->getRegion(0).front().getTerminator() : op)->getOperands();
}

/// The first steps of a decoding, such as the low and the high halves of each byte, may each be
/// small, and together store more than the weight.
void Constness::keepSourcesPacked(Operation *op) {
  double packed = factsOf(op->getResult(0)).packed.bytes;
  SetVector<Value> stored;
  auto storeOperandsOf = [&](Operation *step) {
    for (Value operand : sourcesOf(step))
      if (Facts known = factsOf(operand); !known.staysPacked && known.packed.bytes == packed)
        stored.insert(operand);
  };
  storeOperandsOf(op);
  while (countBytes(ValueRange(stored.getArrayRef()).getTypes()) >
         mostUnpacking * packed + freeBytes) {
    // What several steps share is the likeliest to be the weight in another order.
    Value step;
    for (Value value : stored)
      if (value.getDefiningOp() && !value.getDefiningOp<WeightOp>() && (!step || value.hasOneUse()))
        step = value;
    if (!step)
      return;
    stored.remove(step);
    facts[step].staysPacked = true;
    storeOperandsOf(step.getDefiningOp());
  }
}

/// The scale of a block may have been repeated for each of its elements.
void Constness::keepScalesSmall(Operation *op) {
  double most = factsOf(op->getResult(0)).packed.bytes / 4 + freeBytes;
  for (SmallVector<Value> pending(op->getOperands()); !pending.empty();) {
    Value value = pending.pop_back_val();
    Operation *producer = value.getDefiningOp();
    Facts known = factsOf(value);
    if (!producer || !producer->getNumOperands() || known.staysPacked ||
        known.packed.bytes > most || countBytes(value.getType()) <= most)
      continue;
    facts[value].staysPacked = true;
    llvm::append_range(pending, sourcesOf(producer));
  }
}

static tir::PrimFuncOp kernelOf(CallTIROp call, SymbolTableCollection &symbols) {
  return symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr());
}

bool Constness::sumsProducts(Operation *op) {
  auto call = dyn_cast<CallTIROp>(op);
  if (!call)
    return isa<MatmulOp, ConvOp>(op);
  return kernelOf(call, symbols)
      .walk([](tir::ReduceOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

std::optional<size_t> countInputs(FuncOp function) {
  auto count = function->getAttrOfType<IntegerAttr>("user.num_input");
  if (!count || count.getValue().ugt(function.getNumArguments()))
    return std::nullopt;
  return count.getValue().getZExtValue();
}

std::string transformNameOf(FuncOp function) {
  return (function.getName() + "_transform_params").str();
}

FuncOp findTransform(FuncOp function, SymbolTableCollection &symbols) {
  std::optional<size_t> inputs = countInputs(function);
  auto module = dyn_cast_or_null<ModuleOp>(function->getParentOp());
  if (!inputs || !module)
    return {};
  auto transform = symbols.getSymbolTable(module).lookup<FuncOp>(transformNameOf(function));
  auto given = transform ? dyn_cast<TupleType>(transform.getResultType()) : nullptr;
  ArrayRef<Type> taken = function.getArgumentTypes().drop_front(*inputs);
  auto fits = [](Type a, Type b) { return a == b || (!isStatic(a) && !isStatic(b)); };
  if (!given || transform.isPrivate() || transform.getReturnedValue().getType() != given ||
      !llvm::all_of_zip(given.getTypes(), taken, fits) || countBytes(taken) < fewestLiftedBytes)
    return {};
  auto hasNoCaller = [&](FuncOp each) { return SymbolTable::symbolKnownUseEmpty(each, module); };
  return hasNoCaller(function) && hasNoCaller(transform) ? transform : nullptr;
}

bool canRunEarly(Operation *op, SymbolTableCollection &symbols) {
  auto call = dyn_cast<CallTIROp>(op);
  if (!call)
    return !op->hasTrait<Operator>() && !op->getNumRegions();
  tir::PrimFuncOp kernel = kernelOf(call, symbols);
  WalkResult mayFail = kernel.walk([](Operation *inner) {
    return WalkResult(failure(isa<tir::AssertOp, tir::CallOp, tir::ViewOp, sym::CheckOp>(inner)));
  });
  return !kernel.isExternal() && !mayFail.wasInterrupted();
}

SetVector<Operation *> collectProducers(Value value, function_ref<bool(Operation *)> admits) {
  SetVector<Operation *> ops;
  SmallVector<std::pair<Operation *, unsigned>> path{{value.getDefiningOp(), 0}};
  while (!path.empty()) {
    auto &[op, next] = path.back();
    if (next == op->getNumOperands()) {
      ops.insert(path.pop_back_val().first);
      continue;
    }
    Operation *producer = op->getOperand(next++).getDefiningOp();
    if (producer && !ops.contains(producer) && (!admits || admits(producer)))
      path.emplace_back(producer, 0);
  }
  return ops;
}

} // namespace rx
