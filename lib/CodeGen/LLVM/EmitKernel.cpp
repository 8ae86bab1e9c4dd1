// A kernel as plain loops over pointers.
#include "lib/Analysis/MatrixProduct.h"
#include "lib/CodeGen/LLVM/Arithmetic.h"
#include "lib/CodeGen/LLVM/Dot.h"
#include "lib/CodeGen/LLVM/Functions.h"
#include "lib/CodeGen/LLVM/Matcher.h"
#include "lib/Runtime/Matrices.h"
#include "lib/Runtime/Stop.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"

namespace rx::codegen {
namespace {

/// Small buffers of constant size go in the frame, up to a total; the rest use the thread's heap.
constexpr int64_t largestStackBuffer = 4096, stackBudget = 16384;

/// A loop of no more steps than this ends so soon that it need not look whether to stop.
constexpr double mostUnwatchedSteps = 1 << 18;

/// With the steps of the loops inside it, of which those that stream vectors count as a few. Only a
/// buffer's size bounds them, and they are too hot to bear a test.
double countSteps(Operation *op, ArrayRef<sym::Expr> extents) {
  double inner = 0, own = 1;
  bool hasVectors = false;
  op->walk<WalkOrder::PreOrder>([&](Operation *each) {
    hasVectors |= llvm::any_of(each->getOperandTypes(), llvm::IsaPred<VectorType>);
    if (each == op || !isa<tir::ForOp, tir::BlockOp, tir::ReduceOp>(each))
      return WalkResult::advance();
    auto all = each->getAttrOfType<ArrayAttr>("extents");
    inner += countSteps(each, all ? llvm::to_vector(all.getAsRange<sym::Expr>())
                                  : SmallVector<sym::Expr>());
    return WalkResult::skip();
  });
  constexpr double stepsOfStream = 1024;
  double unknown =
      hasVectors && !inner && extents.size() <= 1 ? stepsOfStream : 2 * mostUnwatchedSteps;
  APInt count;
  if (auto loop = dyn_cast<tir::ForOp>(op)) {
    auto clamp = loop.getExtent().getDefiningOp<arith::MinSIOp>();
    own = matchPattern(clamp ? clamp.getRhs() : loop.getExtent(), m_ConstantInt(&count))
              ? count.signedRoundToDouble()
              : unknown;
  }
  for (sym::Expr extent : extents)
    own *= extent.getConstant() ? static_cast<double>(extent.getValue()) : unknown;
  return std::max(own, 1.0) * std::max(inner, 1.0);
}

/// Missing if the unit for matrices does not take them.
std::optional<RxFactors> findFactors(const MatrixProduct &product) {
  Type element = product.a.getType().getElementType();
  if (element.isBF16())
    return RX_BFLOAT16_PAIRS;
  if (!element.isInteger(8) || product.isLhsUnsigned == product.isRhsUnsigned)
    return std::nullopt;
  return product.isLhsUnsigned ? RX_UNSIGNED_BY_SIGNED : RX_SIGNED_BY_UNSIGNED;
}

class KernelEmitter : public Emitter {
public:
  KernelEmitter(Library &library, LLVM::LLVMFuncOp function, tir::PrimFuncOp kernel)
      : Emitter(library, function), kernel(kernel) {
    sym::SymbolSet symbols = Library::symbolsOf(kernel);
    llvm::append_range(symbolArguments, function.getArguments().take_back(symbols.size()));
    for (auto [symbol, value] : llvm::zip(symbols, symbolArguments))
      bind(symbol, value);
  }

  /// Returns what the block yields.
  Values emitBlock(Block &block, ValueRange arguments) {
    mapping.map(block.getArguments(), arguments);
    size_t outerScratch = scratch.size();
    for (Operation &op : block.without_terminator()) {
      setLoc(op.getLoc());
      mapping.map(op.getResults(), emitOp(&op));
    }
    while (scratch.size() > outerScratch)
      callRuntime("rx_free_scratch", {}, scratch.pop_back_val());
    return lookup(block.getTerminator()->getOperands());
  }

private:
  Value lookup(Value value) { return mapping.lookup(value); }
  Values lookup(ValueRange values) {
    return Values(llvm::map_range(values, [&](Value value) { return lookup(value); }));
  }

  Values emitOp(Operation *op) {
    return TypeSwitch<Operation *, Values>(op)
        .Case<tir::ForOp, tir::AllocOp, tir::ViewOp, tir::LoadOp, tir::StoreOp, tir::PrefetchOp,
              tir::AssertOp, tir::CallOp, scf::IfOp, scf::WhileOp>(
            [&](auto typed) { return emit(typed); })
        .Case([&](tir::BlockOp block) {
          return emitNest(*block.getBody(), block.getDomain(), {}, {});
        })
        .Case([&](tir::ReduceOp reduce) {
          return emitNest(*reduce.getBody(), reduce.getDomain(), {}, lookup(reduce.getInits()));
        })
        .Case(
            [&](tir::DotOp dot) { return Values{emitDot(*this, dot, lookup(op->getOperands()))}; })
        .Case([&](tir::DimOp dim) { return Values{evaluateUnchecked(dim.getExpr())}; })
        .Case([&](tir::SignlessOp cast) { return Values{lookup(cast.getSource())}; })
        .Case([&](sym::ValueOp value) { return Values{evaluate(value.getType().getExpr())}; })
        .Case([&](sym::CheckOp check) { return require(check.getCondition()), Values(); })
        .Default([&](Operation *) { return emitArithmetic(*this, op, lookup(op->getOperands())); });
  }

  void watchForStop(Operation *op, ArrayRef<sym::Expr> extents) {
    if (countSteps(op, extents) <= mostUnwatchedSteps)
      return;
    auto flag =
        create<LLVM::LoadOp>(getI8Type(), offset(context, getI8Type(), word(RX_STOP_OFFSET)), 1);
    flag.setOrdering(LLVM::AtomicOrdering::monotonic);
    propagateIf(compare(Predicate::ne, flag, create<arith::ConstantIntOp>(0, 8)));
  }

  Values emitNest(Block &body, ArrayRef<sym::Expr> extents, Values indices, ValueRange carried) {
    if (extents.empty()) {
      llvm::append_range(indices, carried);
      return emitBlock(body, indices);
    }
    Value end = evaluateUnchecked(extents.front());
    return loop(word(0), end, carried, [&](Value index, ValueRange inner) {
      watchForStop(body.getParentOp(), extents);
      Values deeper = indices;
      deeper.push_back(index);
      return emitNest(body, extents.drop_front(), deeper, inner);
    });
  }

  Values emitIterations(tir::ForOp op, Value begin, Value end) {
    return loop(begin, end, lookup(op.getInits()), [&](Value index, ValueRange carried) {
      watchForStop(op, {});
      return emitNest(*op.getBody(), {}, {index}, carried);
    });
  }

  Values emit(scf::WhileOp op) {
    Block &test = *op.getBeforeBody();
    Values first = emitBlock(test, lookup(op.getInits()));
    return repeat(first.front(), ValueRange(first).drop_front(), [&](ValueRange carried) {
      return emitBlock(test, emitBlock(*op.getAfterBody(), carried));
    });
  }

  Values emit(tir::ForOp op) {
    if (!op.getParallel())
      return emitIterations(op, word(0), lookup(op.getExtent()));
    SetVector<Value> used;
    getUsedValuesDefinedAbove(op.getRegion(), used);
    // Constants and sizes are computed again inside, where LLVM can then see them.
    Values captured, recomputed;
    for (Value value : used)
      (isa_and_nonnull<arith::ConstantOp, tir::DimOp>(value.getDefiningOp()) ? recomputed
                                                                             : captured)
          .push_back(value);
    Values fields = lookup(captured);
    llvm::append_range(fields, symbolArguments);

    auto closureType = LLVM::LLVMStructType::getLiteral(
        getContext(), llvm::to_vector(ValueRange(fields).getTypes()), /*isPacked=*/true);
    Value closure = create<LLVM::UndefOp>(closureType);
    int64_t bytes = 0;
    for (auto [index, field] : llvm::enumerate(fields)) {
      closure = create<LLVM::InsertValueOp>(closure, field, index);
      auto vector = dyn_cast<VectorType>(field.getType());
      bytes += 8 * (vector ? llvm::PowerOf2Ceil(vector.getNumElements()) : 1);
    }
    Value memory = reserveStack(bytes, 8);
    create<LLVM::StoreOp>(closure, memory);
    LLVM::LLVMFuncOp task = emitTask(outline(op, captured, recomputed, closureType), closureType);
    callChecked("rx_parallel", wordType, {addressOf(task), memory, lookup(op.getExtent())});
    return {};
  }

  /// A function of the context, a range of iterations and the closure's fields.
  LLVM::LLVMFuncOp outline(tir::ForOp op, ValueRange captured, ValueRange recomputed,
                           LLVM::LLVMStructType closure) {
    SmallVector<Type> types{pointerType, wordType, wordType};
    llvm::append_range(types, closure.getBody());
    LLVM::LLVMFuncOp outlined = library.addFunction(kernel.getName(), op.getLoc(), wordType, types);
    outlined.setNoInline(true);
    auto rootOf = [](Value value) {
      return isa<tir::BufferType>(value.getType()) ? tir::rootBuffer(value) : Value();
    };
    Values roots(llvm::map_range(captured, rootOf));
    for (auto [index, root] : llvm::enumerate(roots))
      if (root && llvm::count(roots, root) == 1)
        outlined.setArgAttr(3 + index, LLVM::LLVMDialect::getNoAliasAttrName(), getUnitAttr());

    KernelEmitter inner(library, outlined, kernel);
    inner.mapping.map(captured, outlined.getArguments().drop_front(3));
    for (Value value : recomputed)
      inner.mapping.map(value, inner.emitOp(value.getDefiningOp()).front());
    inner.emitIterations(op, outlined.getArgument(1), outlined.getArgument(2));
    inner.create<LLVM::ReturnOp>(inner.word(0));
    return outlined;
  }

  /// An `RxTask` that unpacks the closure.
  LLVM::LLVMFuncOp emitTask(LLVM::LLVMFuncOp outlined, LLVM::LLVMStructType closureType) {
    LLVM::LLVMFuncOp task = library.addFunction("task", outlined.getLoc(), wordType,
                                                {pointerType, pointerType, wordType, wordType});
    Emitter b(library, task);
    Value closure = b.create<LLVM::LoadOp>(closureType, task.getArgument(1));
    Values operands{b.context, task.getArgument(2), task.getArgument(3)};
    for (size_t index = 0; index < closureType.getBody().size(); ++index)
      operands.push_back(b.create<LLVM::ExtractValueOp>(closure, index));
    b.create<LLVM::ReturnOp>(b.create<LLVM::CallOp>(outlined, operands).getResult());
    return task;
  }

  /// Asks the runtime for the first side, and takes the second if it declines.
  Values emit(scf::IfOp op, const MatrixProduct &p, RxFactors factors) {
    auto ask = [&] {
      Value resumes = create<arith::ExtUIOp>(wordType, lookup(p.resumes));
      Value done = callPlain("rx_multiply_matrices", wordType,
                             {word(factors), lookup(p.sums), lookup(p.a), lookup(p.b),
                              lookup(p.rows), evaluateUnchecked(p.sums.getType().getShape()[1]),
                              evaluateUnchecked(p.a.getType().getShape()[1]), resumes});
      return Values{done};
    };
    Value done =
        branch(lookup(op.getCondition()), wordType, ask, [&] { return Values{word(0)}; })[0];
    return branch(
        compare(Predicate::ne, done, word(0)), {}, [] { return Values(); },
        [&] { return emitBlock(*op.elseBlock(), {}); });
  }

  Values emit(scf::IfOp op) {
    if (std::optional<MatrixProduct> product = MatrixProduct::match(op))
      if (std::optional<RxFactors> factors = findFactors(*product))
        return emit(op, *product, *factors);
    auto emitRegion = [&](Region &region) {
      return region.empty() ? Values() : emitBlock(region.front(), {});
    };
    return branch(
        lookup(op.getCondition()), llvm::map_to_vector(op.getResultTypes(), lowerType),
        [&] { return emitRegion(op.getThenRegion()); },
        [&] { return emitRegion(op.getElseRegion()); });
  }

  Values emit(tir::AllocOp op) {
    tir::BufferType type = op.getType();
    std::optional<int64_t> bytes =
        (sym::product(getContext(), type.getShape()) * tir::elementBytes(type.getElementType()))
            .getConstant();
    if (bytes && *bytes > 0 && *bytes <= largestStackBuffer && stackBytes + *bytes <= stackBudget) {
      stackBytes += llvm::alignTo(*bytes, 64);
      Value memory = reserveStack(*bytes, 64);
      if (op.getZeroed())
        create<LLVM::MemsetOp>(memory, create<arith::ConstantIntOp>(0, 8), word(*bytes), false);
      return {memory};
    }
    Value dims = spill(evaluate(type.getShape()));
    Value memory = callRuntime("rx_new_scratch", pointerType,
                               {word(dtypeCode(type.getElementType())),
                                word(type.getShape().size()), dims, word(op.getZeroed()), where()});
    library.declare("rx_new_scratch", {}, {})
        .setResultAttr(0, LLVM::LLVMDialect::getNoAliasAttrName(), getUnitAttr());
    scratch.push_back(propagate(memory));
    return {memory};
  }

  Value elementAt(TypedValue<tir::BufferType> buffer, Value index) {
    return offset(lookup(buffer), storageType(lowerType(buffer.getType().getElementType())), index);
  }

  Values emit(tir::ViewOp op) {
    Value start = op.getOffset() ? lookup(op.getOffset()) : Value();
    checkView(*this, op, start);
    return {start ? elementAt(op.getSource(), start) : lookup(op.getSource())};
  }

  /// A pointer, or a vector of them if any index is a vector.
  Value addressOfElement(TypedValue<tir::BufferType> buffer, ValueRange indices) {
    auto spreadLike = [&](Value value, Value other) -> Value {
      bool spread = isa<VectorType>(other.getType()) && !isa<VectorType>(value.getType());
      return spread ? create<vector::SplatOp>(other.getType(), value) : value;
    };
    Value flat;
    for (auto [index, size] : llvm::zip(lookup(indices), buffer.getType().getShape())) {
      if (flat) {
        flat = create<arith::MulIOp>(flat, spreadLike(evaluateUnchecked(size), flat));
        flat = create<arith::AddIOp>(spreadLike(flat, index), spreadLike(index, flat));
      } else {
        flat = index;
      }
    }
    return flat ? elementAt(buffer, flat) : lookup(buffer);
  }

  Value maskOrAll(Value mask, Type vector) {
    auto type = cast<VectorType>(withElement(vector, getI1Type()));
    return mask ? lookup(mask) : create<arith::ConstantOp>(DenseElementsAttr::get(type, true));
  }

  static unsigned alignmentOf(TypedValue<tir::BufferType> buffer) {
    return tir::elementBytes(buffer.getType().getElementType());
  }

  Values emit(tir::LoadOp op) {
    Type type = lowerType(op.getType()), stored = storageType(type);
    Value address = addressOfElement(op.getBuffer(), op.getIndices());
    unsigned alignment = alignmentOf(op.getBuffer());
    if (address.getType() == pointerType && !op.getMask())
      return {fromStorage(*this, create<LLVM::LoadOp>(stored, address, alignment), type)};
    Value mask = maskOrAll(op.getMask(), type),
          zeros = create<arith::ConstantOp>(getZeroAttr(stored));
    Value loaded = address.getType() == pointerType
                       ? Value(create<LLVM::MaskedLoadOp>(stored, address, mask, zeros, alignment))
                       : create<LLVM::masked_gather>(stored, address, mask, zeros, alignment);
    return {fromStorage(*this, loaded, type)};
  }

  Values emit(tir::StoreOp op) {
    Value value = toStorage(*this, lookup(op.getValue()));
    Value address = addressOfElement(op.getBuffer(), op.getIndices());
    unsigned alignment = alignmentOf(op.getBuffer());
    if (address.getType() != pointerType)
      create<LLVM::masked_scatter>(value, address, maskOrAll(op.getMask(), value.getType()),
                                   alignment);
    else if (op.getMask())
      create<LLVM::MaskedStoreOp>(value, address, lookup(op.getMask()), alignment);
    else
      create<LLVM::StoreOp>(value, address, alignment);
    return {};
  }

  Values emit(tir::PrefetchOp op) {
    create<LLVM::Prefetch>(elementAt(op.getBuffer(), lookup(op.getOffset())), /*rw=*/0,
                           std::min(op.getLocality(), 3u), /*cache=*/1);
    return {};
  }

  Values emit(tir::AssertOp op) {
    require(lookup(op.getCondition()), [&] {
      report(llvm::to_vector_of<std::string>(op.getText().getAsValueRange<StringAttr>()),
             lookup(op.getValues()));
    });
    return {};
  }

  Values emit(tir::CallOp op) {
    auto callee = library.symbols.lookup<tir::PrimFuncOp>(op.getCallee());
    Matcher matcher(*this);
    SmallVector<KernelArgument> arguments;
    for (auto [parameter, operand] : llvm::zip(tir::getParameters(callee), op.getArgs())) {
      KernelArgument argument{lookup(operand), {}, {}};
      if (auto symbolic = dyn_cast<sym::SymbolicType>(operand.getType()))
        argument.dims.assign(symbolic.getDims().begin(), symbolic.getDims().end());
      if (isa<tir::BufferType>(parameter.type))
        argument.root = tir::rootBuffer(operand);
      else if (isa<sym::DimType>(parameter.type))
        argument.dims = {bindSigned(argument.value)};
      if (isa<sym::SymbolicType>(parameter.type))
        matcher.addSizes(parameter.type, argument.dims, tir::describeParameter(callee, parameter));
      arguments.push_back(argument);
    }
    callChecked("rx_check_stack", wordType, where());
    emitKernelCall(*this, callee, matcher, arguments);
    return {};
  }

  tir::PrimFuncOp kernel;
  IRMapping mapping;
  Values symbolArguments;
  /// Heap buffers, which are freed at the end of the block that made them.
  Values scratch;
  int64_t stackBytes = 0;
};

} // namespace

void emitKernel(Library &library, tir::PrimFuncOp kernel) {
  LLVM::LLVMFuncOp code = library.codeOf(kernel);
  KernelEmitter emitter(library, code, kernel);
  emitter.emitBlock(kernel.getBody().front(),
                    code.getArguments().slice(1, kernel.getNumArguments()));
  emitter.create<LLVM::ReturnOp>(emitter.word(0));
}

} // namespace rx::codegen
