// A Relax function as calls of the runtime. Every value is boxed, whatever its type says of it, so
// that unknown sizes and ranks need no cases of their own.
#include "lib/CodeGen/LLVM/Boxes.h"
#include "lib/CodeGen/LLVM/Functions.h"
#include "lib/CodeGen/LLVM/Ownership.h"
#include "lib/CodeGen/LLVM/PackedCalls.h"
#include "lib/CodeGen/LLVM/Parts.h"
#include "lib/CodeGen/SPIRV/Passes.h"

namespace rx::codegen {
namespace {

using namespace relax;

constexpr size_t opsPerPart = 128;

bool isLong(Block &block) { return llvm::hasNItemsOrMore(block, 2 * opsPerPart); }

class GraphEmitter : public Emitter {
public:
  using Emitter::Emitter;

  void emitFunction(FuncOp source) {
    callChecked("rx_check_stack", wordType, string("function '" + source.getName().str() + "': "));
    setLoc(getUnknownLoc());
    source.walk([&](Block *block) {
      if (!parts && isLong(*block))
        parts.emplace(*this);
    });
    Values arguments = loadArguments(*this, source);
    Matcher matcher(*this);
    for (auto [parameter, box] : llvm::zip(tir::getParameters(source), arguments))
      matcher.addBoxed(parameter.type, {}, box, tir::describeParameter(source, parameter));
    matcher.finish();
    checkOverlaps(*this, source, arguments);
    sym::SymbolSet symbols;
    sym::collectSymbols(TypeRange(source.getArgumentTypes()), symbols);
    for (sym::Expr symbol : symbols)
      bind(symbol, matcher.valueOf(symbol));
    Values returned = emitBlock(source.getBody().front(), arguments, {});
    if (library.loadIndex(source) >= 0)
      onHost(*this, returned.front());
    if (parts)
      parts->finish(returned.front());
    create<LLVM::ReturnOp>(returned.front());
  }

private:
  /// Takes over the references to `arguments` and `inherited`, and returns one to each yielded
  /// value.
  Values emitBlock(Block &block, ValueRange arguments, ArrayRef<Value> inherited) {
    boxes.map(block.getArguments(), arguments);
    Ownership inner(*this, boxes, block, inherited);
    Ownership *outer = std::exchange(ownership, &inner);
    Operation *op = &block.front();
    auto emitSome = [&] {
      for (size_t left = opsPerPart; left && op != &block.back(); --left, op = op->getNextNode()) {
        setLoc(op->getLoc());
        inner.enter(op);
        boxes.map(op->getResults(), emitOp(op));
        inner.leave();
      }
    };
    for (bool inParts = isLong(block); op != &block.back();)
      inParts ? parts->add(emitSome) : emitSome();
    inner.enter(block.getTerminator());
    Values yielded = inner.take(block.getTerminator()->getOperands());
    ownership = outer;
    return yielded;
  }

  Value boxOf(Value value) { return boxes.lookup(value); }
  Value make(StringRef name, ValueRange arguments) {
    return callChecked(name, pointerType, arguments);
  }

  Values emitOp(Operation *op) {
    return TypeSwitch<Operation *, Values>(op)
        .Case<IfOp, LoopOp, MatchCastOp, CallDPSPackedOp, AssertOp>(
            [&](auto typed) { return emit(typed); })
        .Case([&](DataflowOp region) {
          return emitBlock(region.getBody().front(), {}, ownership->takeDying());
        })
        .Case([&](tir::CallOp call) {
          Values arguments(
              llvm::map_range(call.getArgs(), [&](Value value) { return boxOf(value); }));
          callKernel(*this, library.symbols.lookup<tir::PrimFuncOp>(call.getCallee()), arguments,
                     call.getArgs());
          return Values();
        })
        .Case([&](PrintOp print) {
          release(callHost("print", print.getFormat(), ownership->take(print.getArgs())));
          return Values();
        })
        .Case([&](sym::CheckOp check) { return require(check.getCondition()), Values(); })
        .Default([&](Operation *) { return Values{emitValue(op)}; });
  }

  Value emitValue(Operation *op) {
    return TypeSwitch<Operation *, Value>(op)
        .Case<ReshapeOp, tir::ViewOp, CallPackedOp, ToVDeviceOp, ClosureOp, InvokeOp, ItemOp>(
            [&](auto typed) { return emit(typed); })
        .Case([&](CallOp call) {
          return callGraph(*this, library.symbols.lookup(call.getCallee()),
                           spill(ownership->take(call.getArgs())));
        })
        .Case([&](DynamicCastOp cast) {
          match(cast.getType(), {}, boxOf(cast.getSource()), {}, "the value in match_cast");
          return ownership->take(cast.getSource());
        })
        .Case([&](ConstantOp constant) { return boxConstant(*this, constant); })
        .Case([&](WeightOp weight) { return boxWeight(*this, weight); })
        .Case([&](ScalarOp scalar) { return boxScalar(*this, scalar.getValue()); })
        .Case(
            [&](sym::ValueOp value) { return boxWord(*this, evaluate(value.getType().getExpr())); })
        .Case([&](ShapeOp shape) {
          Values values = evaluate(shape.getType().getValues());
          return make("rx_new_shape", {word(values.size()), spill(values)});
        })
        .Case([&](ShapeOfOp shape) {
          Value box = boxOf(shape.getX());
          return make("rx_new_shape", {loadRank(*this, box), loadDims(*this, box)});
        })
        .Case([&](TensorToShapeOp shape) {
          Value box = onHost(*this, boxOf(shape.getX()));
          callChecked(
              "rx_expect", wordType,
              {box, word(RX_ARRAY), word(RX_INT64), word(1), string(origin() + "tensor_to_shape")});
          Value length = loadField(wordType, loadDims(*this, box), 0);
          return make("rx_new_shape", {length, loadData(*this, box)});
        })
        .Case([&](TupleOp tuple) { return boxTuple(*this, ownership->take(tuple.getItems())); })
        .Case([&](TupleItemOp item) {
          return callPlain("rx_retain", pointerType,
                           loadItem(*this, boxOf(item.getTuple()), item.getIndex()));
        })
        .Case<ToTensorOp, ToBufferOp>([&](auto) {
          return make(library.vulkanDevice ? "rx_vulkan_unshare" : "rx_unshare",
                      ownership->take(op->getOperand(0)));
        })
        .Case([&](tir::AllocOp alloc) {
          return allocateArray(*this, cast<sym::ArrayType>(alloc.getType()), alloc.getZeroed());
        });
  }

  void release(Value box) { callRuntime("rx_release", {}, box); }

  Value truthOf(Value box) {
    Value truth = callRuntime("rx_truth", wordType, {onHost(*this, box), where()});
    propagateIf(compare(Predicate::slt, truth, word(0)));
    return compare(Predicate::ne, truth, word(0));
  }

  Values emit(IfOp op) {
    Value condition = truthOf(boxOf(op.getCondition()));
    SmallVector<Value> dying = ownership->takeDying();
    return branch(
        condition, SmallVector<Type>(op.getNumResults(), pointerType),
        [&] { return emitBlock(op.getThenRegion().front(), {}, dying); },
        [&] { return emitBlock(op.getElseRegion().front(), {}, dying); });
  }

  Values emit(LoopOp op) {
    Value first = truthOf(boxOf(op.getCondition()));
    return repeat(first, ownership->take(op.getInits()), [&](ValueRange carried) {
      Values yielded = emitBlock(op.getBody().front(), carried, {});
      setLoc(op.getLoc());
      release(std::exchange(yielded.front(), truthOf(yielded.front())));
      return yielded;
    });
  }

  /// Checks `box` against a type whose symbols are bound, apart from those in `binds`.
  Values match(Type formal, Type actual, Value box, ArrayRef<sym::Expr> binds,
               const std::string &what) {
    Matcher matcher(*this);
    sym::SymbolSet symbols;
    sym::collectSymbols(formal, symbols);
    for (sym::Expr symbol : symbols)
      if (!llvm::is_contained(binds, symbol))
        matcher.keep(symbol);
    matcher.addBoxed(formal, actual, box, what);
    matcher.finish();
    return Values(
        llvm::map_range(binds, [&](sym::Expr symbol) { return matcher.valueOf(symbol); }));
  }

  Values emit(MatchCastOp op) {
    sym::Dims symbols = op.getBoundSymbols();
    Values sizes = match(op.getValue().getType(), op.getSource().getType(), boxOf(op.getSource()),
                         symbols, "the operand of match_cast");
    Values results{ownership->take(op.getSource())};
    for (auto [symbol, size] : llvm::zip(symbols, sizes)) {
      bind(symbol, size);
      results.push_back(boxWord(*this, size));
    }
    return results;
  }

  Value emit(ReshapeOp op) {
    Value source = boxOf(op.getX()), shape = boxOf(op.getShape());
    // Only a constant or an unknown size may be -1: a symbolic one is what the type says it is.
    bool mayInfer = !op.getShape().getType().hasRank();
    for (sym::Expr size : dimsOf(op.getShape()))
      mayInfer |= !size.isKnown() || size.isConstant(-1);
    Value view = make("rx_reshape", {source, loadRank(*this, shape), loadDims(*this, shape),
                                     word(mayInfer), where()});
    if (mayInfer)
      match(op.getType(), relax::TensorType::getUnranked(op.getX().getType().getElementType()),
            view, {}, "the result of reshape");
    return view;
  }

  Value emit(ItemOp op) {
    int64_t bits = 8 * tir::elementBytes(op.getType());
    Value element =
        loadField(getIntegerType(bits), loadData(*this, onHost(*this, boxOf(op.getX()))), 0);
    if (bits < 64)
      element = create<arith::ExtUIOp>(wordType, element);
    return make("rx_new_scalar", {word(dtypeCode(op.getType())), element});
  }

  /// A closure is a pair: the position of its op among the module's, and a tuple of its captures.
  Value emit(ClosureOp op) {
    Value position = boxWord(*this, word(llvm::find(closures(), op) - closures().begin()));
    return boxTuple(*this, {position, boxTuple(*this, ownership->take(op.getCaptures()))});
  }

  ArrayRef<ClosureOp> closures() {
    if (!allClosures) {
      allClosures.emplace();
      library.source.walk([&](ClosureOp op) { allClosures->push_back(op); });
    }
    return *allClosures;
  }

  /// The pair may come from the host, so nothing in it is trusted.
  Value emit(InvokeOp op) {
    Value pair = boxOf(op.getClosure());
    Type object = ObjectType::get(getContext());
    const std::string what = "the closure in invoke";
    match(getTupleType({wordType, object}), {}, pair, {}, what);
    Value position = loadScalar(*this, loadItem(*this, pair, 0), wordType);
    Value captures = loadItem(*this, pair, 1);
    Values given = ownership->take(op.getArgs());
    Value result = create<LLVM::ZeroOp>(pointerType),
          isCalled = compare(Predicate::ne, position, position);
    for (auto [index, each] : llvm::enumerate(closures())) {
      ClosureOp closure = each;
      auto callee = library.symbols.lookup<FuncOp>(closure.getCallee());
      if (closure.getType().getParameters().size() != given.size() ||
          (op.getPure() && callee.getImpure()))
        continue;
      auto call = [&] {
        size_t count = closure.getCaptures().size();
        match(getTupleType(SmallVector<Type>(count, object)), {}, captures, {}, what);
        Values arguments = given;
        for (size_t item = 0; item < count; ++item)
          arguments.push_back(callPlain("rx_retain", pointerType, loadItem(*this, captures, item)));
        return Values{callGraph(*this, callee, spill(arguments))};
      };
      Value isThis = compare(Predicate::eq, position, word(index));
      result = branch(isThis, pointerType, call, [&] { return Values{result}; }).front();
      isCalled = create<arith::OrIOp>(isCalled, isThis);
    }
    sym::Message message;
    message << "invoke: this is no closure of " << (op.getPure() ? "a pure" : "a")
            << " function that takes " << Twine(given.size()) << " arguments";
    require(isCalled, message);
    match(op.getType(), {}, result, {}, "the result of invoke");
    return result;
  }

  Value emit(ToVDeviceOp op) {
    Value box = boxOf(op.getX());
    bool toDevice = vulkan::isVulkan(op.getDevice());
    if (library.vulkanDevice &&
        (toDevice || vulkan::isVulkan(vulkan::deviceOf(op.getX().getType()))))
      return make("rx_vulkan_transfer", {box, word(toDevice)});
    return make("rx_copy_to_device", onHost(*this, box));
  }

  Value emit(tir::ViewOp op) {
    checkView(*this, op, {});
    Values dims = evaluate(op.getType().getShape());
    return make("rx_view", {boxOf(op.getSource()), word(0), word(dims.size()), spill(dims)});
  }

  /// Takes over the references to `arguments`.
  Value callHost(StringRef kind, StringRef text, ValueRange arguments,
                 llvm::json::Object site = {}) {
    if (library.vulkanDevice) {
      // Nothing may be seen to happen after a kernel that failed.
      callChecked("rx_vulkan_wait", wordType, {});
      const llvm::json::Array *writable = site.getArray("writable");
      for (auto [index, box] : llvm::enumerate(arguments))
        onHost(*this, box, writable && llvm::is_contained(*writable, static_cast<int64_t>(index)));
    }
    site["kind"] = toJson(kind);
    site["text"] = toJson(text);
    site["origin"] = toJson(origin());
    return make("rx_call_host",
                {word(library.addSite(std::move(site))), boxTuple(*this, arguments)});
  }

  /// Takes over the references to `arguments`, and checks them as the kernel's entry point would.
  void callPackedKernel(tir::PrimFuncOp kernel, ValueRange arguments) {
    callKernel(*this, kernel, arguments, {});
    for (Value box : arguments)
      release(box);
  }

  Value emit(CallPackedOp op) {
    if (tir::PrimFuncOp kernel = findPackedKernel(op, library.symbols)) {
      callPackedKernel(kernel, ownership->take(op.getArgs()));
      return boxTuple(*this, {});
    }
    llvm::json::Array writable;
    for (auto [index, argument] : llvm::enumerate(op.getArgs()))
      if (isWritable(argument))
        writable.push_back(static_cast<int64_t>(index));
    Value result = callHost("call", op.getName(), ownership->take(op.getArgs()),
                            llvm::json::Object{{"writable", std::move(writable)},
                                               {"pure", op.getPure()},
                                               {"result", describeType(op.getType())}});
    match(op.getType(), {}, result, {}, "the result of '" + op.getName().str() + "'");
    return result;
  }

  Values emit(CallDPSPackedOp op) {
    Values arguments = ownership->take(op.getArgs()), results;
    llvm::json::Array writable;
    for (Type type : op.getResultTypes()) {
      writable.push_back(static_cast<int64_t>(arguments.size()));
      results.push_back(allocateArray(*this, cast<sym::ArrayType>(type), /*zeroed=*/true));
      arguments.push_back(callPlain("rx_retain", pointerType, results.back()));
    }
    if (tir::PrimFuncOp kernel = findPackedKernel(op, library.symbols))
      callPackedKernel(kernel, arguments);
    else
      release(callHost("call", op.getName(), arguments,
                       llvm::json::Object{{"writable", std::move(writable)}, {"pure", true}}));
    return results;
  }

  Values emit(AssertOp op) {
    auto fail = [&] {
      Values arguments;
      for (Value argument : op.getArgs())
        arguments.push_back(callPlain("rx_retain", pointerType, boxOf(argument)));
      release(callHost("assert", op.getFormat(), arguments));
      return Values();
    };
    return branch(truthOf(boxOf(op.getCondition())), {}, [] { return Values(); }, fail);
  }

  IRMapping boxes;
  Ownership *ownership = nullptr;
  std::optional<Parts> parts;
  std::optional<SmallVector<ClosureOp>> allClosures;
};

} // namespace

void emitGraph(Library &library, relax::FuncOp function) {
  GraphEmitter(library, library.codeOf(function)).emitFunction(function);
}

} // namespace rx::codegen
