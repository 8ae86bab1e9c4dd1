#include "lib/CodeGen/LLVM/Matcher.h"

#include "lib/CodeGen/LLVM/Arithmetic.h"

namespace rx::codegen {

Value loadRank(Emitter &emitter, Value boxed) {
  return emitter.loadField(emitter.wordType, boxed, offsetof(RxValue, rank));
}

Value loadDims(Emitter &emitter, Value boxed) {
  return emitter.loadField(emitter.pointerType, boxed, offsetof(RxValue, dims));
}

Value loadData(Emitter &emitter, Value boxed) {
  return emitter.loadField(emitter.pointerType, boxed, offsetof(RxValue, data));
}

Value loadItem(Emitter &emitter, Value tuple, int64_t index) {
  return emitter.loadField(emitter.pointerType, loadData(emitter, tuple), index * sizeof(void *));
}

Value loadScalar(Emitter &emitter, Value boxed, Type type) {
  Type lowered = lowerType(type);
  return fromStorage(emitter, emitter.loadField(storageType(lowered), loadData(emitter, boxed), 0),
                     lowered);
}

static void expectKind(Emitter &emitter, Type formal, Value boxed, StringRef what) {
  // A closure is checked when it is called.
  if (isa<relax::ObjectType, relax::FuncType>(formal))
    return;
  RxKind kind = RX_SCALAR;
  int64_t dtype = RX_INT64, rank = 0;
  if (auto tuple = dyn_cast<TupleType>(formal)) {
    kind = RX_TUPLE, dtype = 0, rank = tuple.size();
  } else if (auto symbolic = dyn_cast<sym::SymbolicType>(formal); !symbolic) {
    dtype = dtypeCode(formal);
  } else if (!isa<sym::DimType>(formal)) {
    auto array = dyn_cast<sym::ArrayType>(formal);
    kind = isa<relax::ShapeType>(formal) ? RX_SHAPE : RX_ARRAY;
    if (kind == RX_ARRAY)
      dtype = array ? static_cast<int64_t>(dtypeCode(array.getDType())) : -1;
    rank = symbolic.hasRank() ? static_cast<int64_t>(symbolic.getDims().size()) : -1;
  }
  emitter.callChecked("rx_expect", emitter.wordType,
                      {boxed, emitter.word(kind), emitter.word(dtype), emitter.word(rank),
                       emitter.string(emitter.origin() + what.str())});
}

sym::Dims Matcher::addBoxed(Type formal, Type actual, Value boxed, const std::string &what) {
  auto known = dyn_cast_or_null<sym::SymbolicType>(actual);
  if (!actual || (known && !known.hasRank()))
    expectKind(emitter, formal, boxed, what);
  if (auto tuple = dyn_cast<TupleType>(formal))
    for (auto [index, item] : llvm::enumerate(tuple))
      addBoxed(item, actual ? cast<TupleType>(actual).getType(index) : Type(),
               loadItem(emitter, boxed, index), "item " + std::to_string(index) + " of " + what);
  auto symbolic = dyn_cast<sym::SymbolicType>(formal);
  if (!symbolic)
    return {};

  sym::Dims dims;
  for (auto [axis, wanted] : llvm::enumerate(symbolic.getDims())) {
    if (known && known.hasRank() && known.getDims()[axis].isKnown()) {
      dims.push_back(known.getDims()[axis]);
    } else if (!wanted.isKnown()) {
      dims.push_back(wanted);
    } else {
      Value list = isa<sym::DimType>(formal) ? loadData(emitter, boxed) : loadDims(emitter, boxed);
      Value size = emitter.loadField(emitter.wordType, list, axis * sizeof(int64_t));
      dims.push_back(isa<sym::ArrayType>(formal) ? emitter.bindFresh(size)
                                                 : emitter.bindSigned(size));
    }
  }
  addSizes(formal, dims, what);
  return dims;
}

void Matcher::addSizes(Type formal, ArrayRef<sym::Expr> actual, const std::string &what) {
  for (auto [axis, wanted] : llvm::enumerate(cast<sym::SymbolicType>(formal).getDims()))
    if (wanted.isKnown())
      sizes.push_back(
          {{wanted, actual[axis]},
           isa<sym::DimType>(formal) ? what : "axis " + std::to_string(axis) + " of " + what});
}

sym::Message Matcher::describeMismatch(const Size &size, sym::Expr expected) {
  sym::Expr formal = size.equation.formal;
  sym::Message message;
  message << size.what << " is " << size.equation.actual << ", but must be ";
  if (!formal.getConstant())
    message << toString(formal) << " = ";
  message << expected;
  const Size *source = llvm::find_if(sizes, [&](const Size &other) {
    return other.equation.formal == formal && other.equation.actual == expected;
  });
  if (source != sizes.end() && !formal.getConstant())
    message << ", like " << source->what;
  return message;
}

void Matcher::finish() {
  size_t kept = solution.size();
  sym::solve(llvm::map_to_vector(sizes, [](const Size &size) { return size.equation; }), solution);
  sym::Expr zero = sym::Expr::constant(emitter.getContext(), 0);
  for (auto [symbol, value] : llvm::drop_begin(solution, kept)) {
    if (sym::provesAtMost(zero, value))
      continue;
    const Size *source = llvm::find_if(sizes, [&, symbol = symbol](const Size &size) {
      return sym::contains(size.equation.formal, symbol);
    });
    sym::Message message;
    message << source->what << " is " << source->equation.actual << ", which would make "
            << toString(symbol) << " negative";
    emitter.require({zero, sym::Relation::AtMost, value, message});
  }
  for (const Size &size : sizes) {
    sym::Expr expected = sym::substitute(size.equation.formal, solution);
    if (!sym::provesEqual(size.equation.actual, expected))
      emitter.require(
          {size.equation.actual, sym::Relation::Equal, expected, describeMismatch(size, expected)});
  }
}

static sym::Message describeOverlap(FunctionOpInterface function, const tir::Parameter &written,
                                    const tir::Parameter &other) {
  sym::Message message;
  message << tir::describeParameter(function, written) << " is written, but overlaps parameter '"
          << other.name.getValue() << "'";
  return message;
}

static Value areDisjoint(Emitter &emitter, const KernelArgument &a, Type aType,
                         const KernelArgument &b, Type bType) {
  auto extentOf = [&](const KernelArgument &array, Type type) {
    sym::Expr bytes = sym::product(emitter.getContext(), array.dims) *
                      tir::elementBytes(cast<tir::BufferType>(type).getElementType());
    Value begin = emitter.create<LLVM::PtrToIntOp>(emitter.wordType, array.value);
    return std::pair<Value, Value>(begin,
                                   emitter.create<arith::AddIOp>(begin, emitter.evaluate(bytes)));
  };
  auto [aBegin, aEnd] = extentOf(a, aType);
  auto [bBegin, bEnd] = extentOf(b, bType);
  Value begin = emitter.create<arith::MaxUIOp>(aBegin, bBegin);
  return emitter.compare(Predicate::uge, begin, emitter.create<arith::MinUIOp>(aEnd, bEnd));
}

void emitKernelCall(Emitter &emitter, tir::PrimFuncOp kernel, Matcher &matcher,
                    ArrayRef<KernelArgument> arguments) {
  matcher.finish();
  SmallVector<tir::Parameter> parameters = tir::getParameters(kernel);
  Values operands{emitter.context};
  for (auto [parameter, argument] : llvm::zip(parameters, arguments)) {
    operands.push_back(argument.value);
    if (parameter.access == tir::Access::Read || !argument.root)
      continue;
    for (auto [otherParameter, other] : llvm::zip(parameters, arguments))
      if (&other != &argument && other.root == argument.root)
        emitter.require(areDisjoint(emitter, argument, parameter.type, other, otherParameter.type),
                        describeOverlap(kernel, parameter, otherParameter));
  }
  for (sym::Expr symbol : Library::symbolsOf(kernel))
    operands.push_back(matcher.valueOf(symbol));
  emitter.propagate(
      emitter.create<LLVM::CallOp>(emitter.library.codeOf(kernel), operands).getResult());
}

void checkView(Emitter &emitter, tir::ViewOp view, Value offset) {
  MLIRContext *context = emitter.getContext();
  ArrayRef<sym::Expr> shape = view.getType().getShape();
  sym::Expr zero = sym::Expr::constant(context, 0), length = sym::product(context, shape);
  sym::Expr start = offset ? emitter.bindSigned(offset) : zero;
  sym::Expr total = sym::product(context, view.getSource().getType().getShape());
  sym::Message message;
  message << "a view of shape " << shape << " at offset " << start << " lies outside its source of "
          << total << " elements";
  auto requireAtMost = [&](sym::Expr lhs, sym::Expr rhs) {
    if (!sym::provesAtMost(lhs, rhs))
      emitter.require({lhs, sym::Relation::AtMost, rhs, message});
  };
  for (sym::Expr size : shape)
    requireAtMost(zero, size);
  requireAtMost(zero, start);
  requireAtMost(start, total - length);
}

} // namespace rx::codegen
