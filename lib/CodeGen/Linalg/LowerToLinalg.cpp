// Relax functions as `func.func`. A value becomes a list: a tuple has those of its items, and a
// shape an `i64` for each entry.
#include "dialect/TIR/AccessAnalysis.h"
#include "lib/CodeGen/Linalg/Passes.h"
#include "lib/CodeGen/Linalg/TensorBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace rx::upstream {
#define GEN_PASS_DEF_LOWERTOLINALG
#include "lib/CodeGen/Linalg/Passes.h.inc"

namespace {

using namespace relax;
using sym::Expr;

/// Fails for a type that upstream has no form for.
LogicalResult flatten(Type type, SmallVectorImpl<Type> &flat) {
  if (auto tuple = dyn_cast<TupleType>(type))
    return success(llvm::all_of(tuple, [&](Type item) { return succeeded(flatten(item, flat)); }));
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  if (tir::isElementType(type))
    flat.push_back(tir::computeType(type));
  else if (!isa<relax::TensorType, ShapeType, sym::DimType>(type) || !symbolic.hasRank())
    return failure();
  else if (auto tensor = dyn_cast<relax::TensorType>(type))
    flat.push_back(tensorTypeOf(tensor.getShape(), tensor.getElementType()));
  else
    flat.append(symbolic.getDims().size(), IntegerType::get(type.getContext(), 64));
  return success();
}

SmallVector<Type> flattened(TypeRange types) {
  SmallVector<Type> flat;
  for (Type type : types)
    (void)flatten(type, flat);
  return flat;
}

class FunctionLowering {
public:
  FunctionLowering(TensorBuilder &b, SymbolTableCollection &symbols, SymbolTable &output)
      : b(b), symbols(symbols), output(output) {}

  void run(FuncOp source) {
    auto function = output.lookup<func::FuncOp>(source.getName());
    b.setLoc(source.getLoc());
    b.setInsertionPointToStart(function.addEntryBlock());
    b.symbols.clear();
    bindSymbols(b.getTupleType(source.getArgumentTypes()), function.getArguments());
    Values results = emitBlock(source.getBody().front(), function.getArguments());
    b.create<func::ReturnOp>(b.adapt(results, function.getResultTypes()));
  }

private:
  Values lookup(ValueRange originals) {
    Values flat;
    for (Value value : originals)
      flat.append(values.at(value));
    return flat;
  }

  void define(ValueRange originals, ValueRange flat) {
    for (Value value : originals) {
      SmallVector<Type> types = flattened(value.getType());
      values[value] = b.adapt(flat, types);
      flat = flat.drop_front(types.size());
    }
  }

  /// Gives the symbols of a type that have no value yet those that they have in `flat`.
  void bindSymbols(Type type, ValueRange flat) {
    SmallVector<sym::Equation> equations;
    SmallVector<Type> leaves;
    cast<TupleType>(b.getTupleType(type)).getFlattenedTypes(leaves);
    sym::SymbolSet named;
    sym::collectSymbols(type, named);
    sym::Substitution solution;
    for (Expr symbol : named)
      if (b.symbols.contains(symbol))
        solution[symbol] = symbol;
    for (const auto &entry : b.symbols)
      named.insert(entry.first);
    for (Type leaf : leaves) {
      auto symbolic = dyn_cast<sym::SymbolicType>(leaf);
      for (auto [axis, dim] : llvm::enumerate(symbolic ? symbolic.getDims() : ArrayRef<Expr>())) {
        if (!dim.isKnown() || dim.getConstant())
          continue;
        Expr actual = sym::freshSymbol(b.getContext(), "#", named);
        b.symbols[actual] = isa<relax::TensorType>(leaf)
                                ? b.createOrFold<tensor::DimOp>(flat[0], axis)
                                : b.adapt(flat[axis], b.getIndexType());
        equations.push_back({dim, actual});
      }
      flat = flat.drop_front(flattened(leaf).size());
    }
    sym::solve(equations, solution);
    for (auto [symbol, value] : solution) {
      Value size = b.evaluate(value);
      b.symbols[symbol] = size;
    }
  }

  Values emitBlock(Block &block, ValueRange arguments) {
    define(block.getArguments(), arguments);
    for (Operation &op : block.without_terminator()) {
      b.setLoc(op.getLoc());
      Values results = emit(&op);
      if (b.hasRefused)
        return {};
      define(op.getResults(), results);
    }
    return lookup(block.getTerminator()->getOperands());
  }

  Values words(ArrayRef<Expr> sizes) {
    return Values(llvm::map_range(
        sizes, [&](Expr size) { return b.adapt(b.evaluate(size), b.getI64Type()); }));
  }

  Value sizeOf(Value tensor, int64_t axis) { return b.createOrFold<tensor::DimOp>(tensor, axis); }

  /// The only element of a tensor, or a scalar itself.
  Value elementOf(Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return type ? b.create<tensor::ExtractOp>(value, Values(type.getRank(), b.index(0))) : value;
  }

  Values emit(Operation *op) {
    Values operands = lookup(op->getOperands());
    return TypeSwitch<Operation *, Values>(op)
        .Case<IfOp, LoopOp, ConstantOp, WeightOp, ReshapeOp>(
            [&](auto typed) { return emit(typed, operands); })
        .Case<CallTIROp, CallTIRInplaceOp>([&](auto) { return emitKernelCall(op); })
        .Case([&](DataflowOp region) { return emitBlock(region.getBody().front(), {}); })
        .Case([&](CallOp call) {
          auto callee = output.lookup<func::FuncOp>(call.getCallee());
          return b.create<func::CallOp>(callee, b.adapt(operands, callee.getArgumentTypes()))
              .getResults();
        })
        .Case([&](MatchCastOp cast) {
          Values results = lookup(cast.getSource());
          bindSymbols(cast.getValue().getType(), results);
          results.append(words(cast.getBoundSymbols()));
          return results;
        })
        .Case([&](ScalarOp scalar) {
          Type type = tir::computeType(scalar.getType());
          auto integer = dyn_cast<IntegerAttr>(scalar.getValue());
          return Values{b.create<arith::ConstantOp>(
              integer ? b.getIntegerAttr(type, integer.getValue()) : scalar.getValue())};
        })
        .Case<ShapeOp, sym::ValueOp>([&](auto) { return words(dimsOf(op->getResult(0))); })
        .Case([&](ShapeOfOp shape) {
          return Values(llvm::map_range(llvm::seq(shape.getX().getType().getRank()),
                                        [&](int64_t axis) { return sizeOf(operands[0], axis); }));
        })
        .Case([&](TensorToShapeOp shape) {
          return Values(llvm::map_range(llvm::seq(dimsOf(shape).size()), [&](size_t at) -> Value {
            return b.create<tensor::ExtractOp>(operands[0], b.index(at));
          }));
        })
        .Case([&](TupleOp) { return operands; })
        .Case([&](TupleItemOp item) {
          TypeRange before = item.getTuple().getType().getTypes().take_front(item.getIndex());
          return ValueRange(operands).drop_front(flattened(before).size());
        })
        .Case([&](ItemOp) { return Values{elementOf(operands[0])}; })
        .Case([&](sym::CheckOp) { return Values(); })
        .Default([&](Operation *) {
          b.refuse(op, "'" + op->getName().getStringRef() + "'");
          return Values();
        });
  }

  Values emit(IfOp op, ValueRange operands) {
    SmallVector<Type> types = flattened(op.getResultTypes());
    auto branch = b.create<scf::IfOp>(types, elementOf(operands[0]), true, true);
    for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions())) {
      b.setInsertionPointToStart(&to.front());
      b.create<scf::YieldOp>(b.adapt(emitBlock(from.front(), {}), types));
    }
    b.setInsertionPointAfter(branch);
    return branch.getResults();
  }

  Values emit(LoopOp op, ValueRange operands) {
    SmallVector<Type> types = flattened(op.getBody().getArgumentTypes());
    auto asState = [&](ValueRange flat) {
      Values state = b.adapt(flat.drop_front(), types);
      state.insert(state.begin(), elementOf(flat.front()));
      return state;
    };
    auto loop = b.create<scf::WhileOp>(types, asState(operands), nullptr, nullptr);
    b.setInsertionPointToStart(loop.getBeforeBody());
    b.create<scf::ConditionOp>(loop.getBeforeArguments()[0],
                               loop.getBeforeArguments().drop_front());
    b.setInsertionPointToStart(loop.getAfterBody());
    if (Values next = emitBlock(op.getBody().front(), loop.getAfterArguments()); !b.hasRefused)
      b.create<scf::YieldOp>(asState(next));
    b.setInsertionPointAfter(loop);
    return loop.getResults();
  }

  Values emit(ConstantOp op, ValueRange) {
    auto elements = cast<DenseElementsAttr>(op.getValue());
    return {
        b.create<arith::ConstantOp>(elements.bitcast(tir::computeType(elements.getElementType())))};
  }

  Values emit(WeightOp op, ValueRange) {
    func::FuncOp &source = weights[{op.getNameAttr(), op.getType().withPlacement({})}];
    if (!source) {
      source = func::FuncOp::create(op.getLoc(), ("weight." + op.getName()).str(),
                                    b.getFunctionType({}, flattened(op.getType())));
      source.setPrivate();
      source->setAttr("relax.weight", op.getNameAttr());
      output.insert(source);
    }
    return b.create<func::CallOp>(source).getResults();
  }

  Values emit(ReshapeOp op, ValueRange operands) {
    Value source = operands[0];
    Type type = flattened(op.getType()).front();
    int64_t rank = cast<RankedTensorType>(source.getType()).getRank();
    if (!rank || operands.size() == 1)
      return {b.create<tensor::FromElementsOp>(
          cast<RankedTensorType>(type).clone(SmallVector<int64_t>(operands.size() - 1, 1)),
          elementOf(source))};
    Values sizes =
        b.adapt(operands.drop_front(), SmallVector<Type>(operands.size(), b.getIndexType()));
    // A size of -1 stands for what the others leave.
    Value left = b.index(1), others = b.index(-1);
    for (int64_t axis = 0; axis < rank; ++axis)
      left = b.createOrFold<arith::MulIOp>(left, sizeOf(source, axis));
    for (Value size : sizes)
      others = b.createOrFold<arith::MulIOp>(others, size);
    left = b.createOrFold<arith::DivSIOp>(left, b.createOrFold<arith::MaxSIOp>(others, b.index(1)));
    for (auto [size, dim] : llvm::zip(sizes, dimsOf(op)))
      size = dim.isKnown()
                 ? b.evaluate(dim)
                 : b.create<arith::SelectOp>(
                       b.create<arith::CmpIOp>(arith::CmpIPredicate::slt, size, b.index(0)), left,
                       size);
    return {b.create<tensor::ReshapeOp>(type, source, b.create<tensor::FromElementsOp>(sizes))};
  }

  Values emitKernelCall(Operation *op) {
    sym::Requirements unchecked(op->getLoc());
    FailureOr<KernelCall> call = matchKernelCall(op, symbols, unchecked);
    if (failed(call) || llvm::any_of(call->symbols, [](auto &x) { return !x.second.isKnown(); }))
      return b.refuse(op, "a kernel's sizes before they are named; use relax-to-linalg"), Values();
    if (call->kernel.isExternal())
      return b.refuse(op, "the external kernel '" + call->kernel.getName() + "'"), Values();
    OwningOpRef<tir::PrimFuncOp> kernel = call->kernel.clone();
    sym::substitute(*kernel, call->symbols);
    Values arguments, results;
    for (auto [position, slot] : llvm::enumerate(call->slots)) {
      auto buffer = dyn_cast<tir::BufferType>(kernel->getArgument(position).getType());
      if (slot.operand) {
        Value given = values.at(slot.operand).front();
        arguments.push_back(
            buffer ? b.adapt(given, tensorTypeOf(buffer.getShape(), buffer.getElementType()))
                   : given);
        continue;
      }
      tir::BufferUse use = tir::analyzeBuffer(call->kernel.getArgument(position));
      bool isFilled = use.covered == sym::Truth::Yes && !use.mayReadEarly;
      arguments.push_back(isFilled ? b.empty(buffer.getShape(), buffer.getElementType())
                                   : b.zeros(buffer.getShape(), buffer.getElementType()));
    }
    inlineKernel(b, *kernel, arguments);
    for (auto [slot, argument] : llvm::zip(call->slots, arguments))
      if (slot.result >= 0)
        results.push_back(argument);
    return results;
  }

  TensorBuilder &b;
  SymbolTableCollection &symbols;
  SymbolTable &output;
  DenseMap<Value, Values> values;
  DenseMap<std::pair<Attribute, Type>, func::FuncOp> weights;
};

void checkTypes(TensorBuilder &b, FuncOp function) {
  function.walk([&](Operation *op) {
    SmallVector<Type> types(op->getResultTypes()), flat;
    for (Region &region : op->getRegions())
      llvm::append_range(types, region.getArgumentTypes());
    if (op == function)
      types.push_back(function.getResultType());
    for (Type type : types) {
      std::string text;
      llvm::raw_string_ostream stream(text);
      if (failed(flatten(type, flat)))
        stream << type, b.refuse(op, "a value of the type " + text);
    }
  });
}

struct LowerToLinalg : impl::LowerToLinalgBase<LowerToLinalg> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    TensorBuilder b(module.getLoc(), &getContext());
    OwningOpRef<ModuleOp> lowered = ModuleOp::create(module.getLoc());
    SymbolTable output(*lowered);
    auto functions = llvm::to_vector(module.getOps<FuncOp>());
    for (Operation &op : module.getOps()) {
      auto kernel = dyn_cast<tir::PrimFuncOp>(op);
      if (kernel && kernel.isPublic() && SymbolTable::symbolKnownUseEmpty(kernel, module))
        b.refuse(kernel, "'" + kernel.getName() + "', a kernel that no function calls");
      else if (!kernel && !isa<FuncOp>(op))
        b.refuse(&op, "'" + op.getName().getStringRef() + "'");
    }
    for (FuncOp source : functions) {
      checkTypes(b, source);
      auto function = func::FuncOp::create(source.getLoc(), source.getName(),
                                           b.getFunctionType(flattened(source.getArgumentTypes()),
                                                             flattened(source.getResultType())));
      function.setVisibility(source.getVisibility());
      output.insert(function);
    }
    SymbolTableCollection symbols;
    FunctionLowering lowering(b, symbols, output);
    for (FuncOp source : functions)
      if (!b.hasRefused)
        lowering.run(source);
    if (b.hasRefused)
      return signalPassFailure();
    module.getBodyRegion().takeBody(lowered->getBodyRegion());
    module->setAttrs(b.getDictionaryAttr({}));
  }
};

} // namespace
} // namespace rx::upstream
