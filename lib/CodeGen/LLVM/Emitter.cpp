#include "lib/CodeGen/LLVM/Emitter.h"

#include "lib/CodeGen/LLVM/Arithmetic.h"

#include <numeric>

namespace rx::codegen {

/// The runtime's strings end at the first NUL.
static std::string terminated(StringRef text) {
  std::string result;
  for (char c : text)
    result += c ? StringRef(&c, 1) : "\\0";
  return result + '\0';
}

Emitter::Emitter(Library &library, LLVM::LLVMFuncOp function)
    : ImplicitLocOpBuilder(function.getLoc(), function.getContext()), library(library),
      function(function), context(function.getArgument(0)), wordType(getI64Type()),
      pointerType(getType<LLVM::LLVMPointerType>()) {
  setInsertionPointToEnd(&function.front());
}

void Emitter::emitInto(LLVM::LLVMFuncOp other, function_ref<void()> body) {
  InsertionGuard guard(*this);
  auto state = std::tie(function, failure, spillArea, spillWords);
  auto outer = std::tuple(function, failure, spillArea, spillWords);
  state = std::tuple(other, nullptr, LLVM::AllocaOp(), 0);
  setInsertionPointToEnd(&other.front());
  body();
  state = outer;
}

Value Emitter::word(int64_t value) { return create<LLVM::ConstantOp>(wordType, value); }

Value Emitter::compare(Predicate predicate, Value lhs, Value rhs) {
  return create<arith::CmpIOp>(predicate, lhs, rhs);
}

Value Emitter::addressOf(Operation *symbol) {
  return create<LLVM::AddressOfOp>(pointerType, SymbolTable::getSymbolName(symbol).getValue());
}

Value Emitter::string(StringRef text) { return addressOf(library.addBytes(terminated(text), 1)); }

Value Emitter::strings(ArrayRef<std::string> texts) {
  return addressOf(library.addBytes(llvm::join(llvm::map_range(texts, terminated), ""), 1));
}

std::string Emitter::origin() {
  std::string origin = relax::describeOrigin(getLoc());
  return origin.empty() ? "" : origin + ": ";
}

Value Emitter::offset(Value pointer, Type element, Value index) {
  Type type = pointerType;
  if (auto lanes = dyn_cast<VectorType>(index.getType()))
    type = LLVM::getFixedVectorType(pointerType, lanes.getNumElements());
  return create<LLVM::GEPOp>(type, element, pointer, ValueRange(index));
}

Value Emitter::loadField(Type type, Value pointer, int64_t byteOffset) {
  return create<LLVM::LoadOp>(type, byteOffset ? offset(pointer, getI8Type(), word(byteOffset))
                                               : pointer);
}

Value Emitter::reserveStack(int64_t bytes, unsigned alignment) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(&function.front());
  return create<LLVM::AllocaOp>(pointerType, getI8Type(), word(bytes), alignment);
}

Value Emitter::spill(ValueRange words) {
  if (!spillArea)
    spillArea = reserveStack(0, 8).getDefiningOp<LLVM::AllocaOp>();
  spillWords = std::max(spillWords, words.size());
  spillArea.getArraySize().getDefiningOp<LLVM::ConstantOp>().setValueAttr(
      getI64IntegerAttr(8 * spillWords));
  for (auto [index, value] : llvm::enumerate(words))
    create<LLVM::StoreOp>(value, offset(spillArea, wordType, word(index)));
  return spillArea;
}

Value Emitter::callPlain(StringRef name, Type result, ValueRange arguments) {
  return create<LLVM::CallOp>(library.declare(name, result, arguments.getTypes()), arguments)
      .getResult();
}

Value Emitter::callRuntime(StringRef name, Type result, ValueRange arguments) {
  Values all{context};
  llvm::append_range(all, arguments);
  return callPlain(name, result, all);
}

Block *Emitter::addBlock(TypeRange arguments) {
  InsertionGuard guard(*this);
  return createBlock(&function.getBody(), {}, arguments,
                     SmallVector<Location>(arguments.size(), getLoc()));
}

Block *Emitter::failureBlock() {
  if (!failure) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(failure = addBlock());
    bool givesPointer = function.getFunctionType().getReturnType() == pointerType;
    create<LLVM::ReturnOp>(givesPointer ? create<LLVM::ZeroOp>(pointerType) : word(1));
  }
  return failure;
}

void Emitter::propagateIf(Value failed) {
  Block *next = addBlock();
  create<LLVM::CondBrOp>(failed, failureBlock(), ValueRange(), next, ValueRange(),
                         std::pair<uint32_t, uint32_t>(1, 2000));
  setInsertionPointToEnd(next);
}

Value Emitter::propagate(Value result) {
  if (result.getType() == pointerType)
    propagateIf(
        create<LLVM::ICmpOp>(LLVM::ICmpPredicate::eq, result, create<LLVM::ZeroOp>(pointerType)));
  else
    propagateIf(compare(Predicate::ne, result, word(0)));
  return result;
}

void Emitter::require(Value holds, function_ref<void()> describe) {
  Block *violated = addBlock(), *next = addBlock();
  create<LLVM::CondBrOp>(holds, next, ValueRange(), violated, ValueRange(),
                         std::pair<uint32_t, uint32_t>(2000, 1));
  setInsertionPointToEnd(violated);
  describe();
  create<LLVM::BrOp>(failureBlock());
  setInsertionPointToEnd(next);
}

void Emitter::require(Value holds, const sym::Message &message) {
  require(holds, [&] {
    report(message.text, llvm::map_to_vector(message.values, [&](sym::Expr value) {
             return evaluateUnchecked(value);
           }));
  });
}

void Emitter::require(const sym::Condition &condition) {
  Value lhs = evaluate(condition.lhs), rhs = evaluate(condition.rhs);
  bool equal = condition.relation == sym::Relation::Equal;
  require(compare(equal ? Predicate::eq : Predicate::sle, lhs, rhs), condition.message);
}

void Emitter::report(ArrayRef<std::string> text, ValueRange values) {
  SmallVector<std::string> pieces(text);
  pieces.front().insert(0, origin());
  callRuntime("rx_fail", {}, {strings(pieces), word(values.size()), spill(values)});
}

Values Emitter::inScope(function_ref<Values()> body) {
  size_t outer = evaluationOrder.size();
  Values results = body();
  while (evaluationOrder.size() > outer)
    evaluated.erase(evaluationOrder.pop_back_val());
  return results;
}

Values Emitter::branch(Value condition, TypeRange results, function_ref<Values()> thenBody,
                       function_ref<Values()> elseBody) {
  Block *thenBlock = addBlock(), *elseBlock = addBlock(), *next = addBlock(results);
  create<LLVM::CondBrOp>(condition, thenBlock, elseBlock);
  for (auto [block, body] : {std::pair(thenBlock, thenBody), std::pair(elseBlock, elseBody)}) {
    setInsertionPointToEnd(block);
    Values yielded = inScope(body);
    create<LLVM::BrOp>(yielded, next);
  }
  setInsertionPointToEnd(next);
  return Values(next->getArguments());
}

Values Emitter::repeat(Value condition, ValueRange inits, function_ref<Values(ValueRange)> body) {
  Block *iteration = addBlock(inits.getTypes()), *next = addBlock(inits.getTypes());
  create<LLVM::CondBrOp>(condition, iteration, inits, next, inits);
  setInsertionPointToEnd(iteration);
  Values yielded = inScope([&] { return body(iteration->getArguments()); });
  ValueRange carried = ValueRange(yielded).drop_front();
  create<LLVM::CondBrOp>(yielded.front(), iteration, carried, next, carried);
  setInsertionPointToEnd(next);
  return Values(next->getArguments());
}

Values Emitter::loop(Value begin, Value end, ValueRange inits,
                     function_ref<Values(Value, ValueRange)> body) {
  Values state{begin};
  llvm::append_range(state, inits);
  Values results = repeat(compare(Predicate::slt, begin, end), state, [&](ValueRange carried) {
    Values yielded = body(carried.front(), carried.drop_front());
    Value index = create<arith::AddIOp>(carried.front(), word(1), arith::IntegerOverflowFlags::nsw);
    yielded.insert(yielded.begin(), {compare(Predicate::slt, index, end), index});
    return yielded;
  });
  results.erase(results.begin());
  return results;
}

void Emitter::bind(sym::Expr symbol, Value value) {
  // Two regions may each bind the same name.
  if (!symbolValues.insert_or_assign(symbol, value).second)
    evaluated.clear();
}

sym::Expr Emitter::bindFresh(Value size) {
  // The leading NUL keeps it apart from any symbol of the user's.
  sym::Expr symbol = sym::Expr::symbol(getStringAttr('\0' + std::to_string(symbolValues.size())));
  bind(symbol, size);
  return symbol;
}

sym::Expr Emitter::bindSigned(Value integer) {
  // Symbols are never negative. The complement, unlike the negation, cannot overflow.
  Value isNegative = compare(Predicate::slt, integer, word(0));
  Value complement = create<arith::XOrIOp>(integer, word(-1));
  sym::Expr above = bindFresh(create<arith::MaxSIOp>(integer, word(0)));
  sym::Expr below = bindFresh(create<arith::MaxSIOp>(complement, word(0)));
  return above - below - bindFresh(create<arith::ExtUIOp>(wordType, isNegative));
}

Value Emitter::evaluate(sym::Expr expr) {
  if (Value known = evaluated.lookup(expr))
    return known;
  Value overflow;
  Value result = emitExpr(expr, &overflow);
  if (overflow) {
    Value fits = create<arith::XOrIOp>(overflow, create<arith::ConstantIntOp>(1, 1));
    require(fits, [&] { report({"a size does not fit in 64 bits"}, {}); });
    evaluated[expr] = result;
    evaluationOrder.push_back(expr);
  }
  return result;
}

Values Emitter::evaluate(ArrayRef<sym::Expr> exprs) {
  return Values(llvm::map_range(exprs, [&](sym::Expr expr) { return evaluate(expr); }));
}

Value Emitter::emitExpr(sym::Expr expr, Value *overflow) {
  using sym::ExprKind;
  auto accumulate = [&](bool multiply, Value lhs, Value rhs) -> Value {
    if (!overflow)
      return multiply ? Value(create<arith::MulIOp>(lhs, rhs)) : create<arith::AddIOp>(lhs, rhs);
    Type pairType = LLVM::LLVMStructType::getLiteral(getContext(), {wordType, getI1Type()});
    Value pair = multiply ? Value(create<LLVM::SMulWithOverflowOp>(pairType, lhs, rhs))
                          : create<LLVM::SAddWithOverflowOp>(pairType, lhs, rhs);
    Value flag = create<LLVM::ExtractValueOp>(pair, 1);
    *overflow = *overflow ? create<arith::OrIOp>(*overflow, flag) : flag;
    return create<LLVM::ExtractValueOp>(pair, 0);
  };
  Values operands;
  for (sym::Expr operand : expr.getOperands())
    operands.push_back(emitExpr(operand, overflow));
  auto fold = [&](auto combine) {
    return std::accumulate(operands.begin() + 1, operands.end(), operands.front(), combine);
  };
  switch (expr.getKind()) {
  case ExprKind::Constant:
    return word(expr.getValue());
  case ExprKind::Symbol:
    return symbolValues.lookup(expr);
  case ExprKind::FloorDiv:
    return emitDivision(*this, Division::Floor, operands[0], operands[1]);
  case ExprKind::Min:
    return fold([&](Value a, Value b) -> Value { return create<arith::MinSIOp>(a, b); });
  case ExprKind::Max:
    return fold([&](Value a, Value b) -> Value { return create<arith::MaxSIOp>(a, b); });
  case ExprKind::Broadcast:
    return fold([&](Value a, Value b) -> Value {
      Value positive = compare(Predicate::sgt, create<arith::MinSIOp>(a, b), word(0));
      return create<arith::SelectOp>(positive, create<arith::MaxSIOp>(a, b), word(0));
    });
  case ExprKind::Product:
  case ExprKind::Sum: {
    bool multiply = expr.getKind() == ExprKind::Product;
    if (expr.getValue() != (multiply ? 1 : 0))
      operands.push_back(word(expr.getValue()));
    return fold([&](Value a, Value b) { return accumulate(multiply, a, b); });
  }
  case ExprKind::Unknown:
  case ExprKind::Invalid:
    break;
  }
  // What an expression becomes when its constants overflow or it grows too large.
  if (overflow)
    *overflow = create<arith::ConstantIntOp>(1, 1);
  return word(0);
}

} // namespace rx::codegen
