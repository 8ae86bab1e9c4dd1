#include "lib/CodeGen/SPIRV/ShaderEmitter.h"

#include "dialect/Relax/Relax.h"
#include "lib/CodeGen/SPIRV/Scalars.h"
#include "lib/CodeGen/Types/Types.h"
#include "lib/Schedule/Loops/BlockedSum.h"

namespace rx::vulkan {

using codegen::lowerType;

/// The most elements of a buffer that an invocation has to itself, and of one that a workgroup
/// shares. The device's own limit on the latter is checked when it gets the shader.
constexpr int64_t largestPrivateArray = 1024, largestSharedArray = 1 << 18;

SetVector<Value> sourcesOf(Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *op = sources[next].getDefiningOp())
      op->walk(
          [&](Operation *inner) { sources.insert(inner->operand_begin(), inner->operand_end()); });
  return sources;
}

static Type storedType(Value buffer) {
  return codegen::storageType(lowerType(cast<tir::BufferType>(buffer.getType()).getElementType()));
}

/// Whether the op is one of the three in `part - ((total + part) - total)`.
static bool isCompensation(Operation *op) {
  auto undoesSum = [](Operation *each) {
    auto difference = dyn_cast_or_null<arith::SubFOp>(each);
    auto sum = difference ? difference.getLhs().getDefiningOp<arith::AddFOp>() : nullptr;
    return sum && llvm::is_contained(sum->getOperands(), difference.getRhs());
  };
  if (isa<arith::AddFOp>(op))
    return llvm::any_of(op->getUsers(), undoesSum);
  return undoesSum(op) || (isa<arith::SubFOp>(op) && undoesSum(op->getOperand(1).getDefiningOp()));
}

static bool isOnHost(Operation *op) { return isa<tir::PrimFuncOp>(op->getParentOp()); }

ShaderEmitter::ShaderEmitter(Operation *source, Shader &shader, std::string &lack)
    : Spirv(source->getContext()), shader(shader), lack(lack) {
  shader.source = source;
  constants = record(Storage::PushConstant, RX_SHADER_ARGUMENTS);
  llvm::MapVector<Value, bool> written;
  source->walk([&](Operation *op) {
    if (!isa<tir::LoadOp, tir::StoreOp>(op))
      return;
    bool isStore = isa<tir::StoreOp>(op);
    Value root = tir::rootBuffer(op->getOperand(isStore));
    if (!root.getDefiningOp() || isOnHost(root.getDefiningOp()))
      written[root] |= isStore;
  });
  for (auto [root, isWritten] : written) {
    arrays[root] = buffer(storedType(root), shader.buffers.size(), isWritten);
    shader.header.written |= uint64_t(isWritten) << shader.buffers.size() % RX_SHADER_BUFFERS;
    shader.buffers.push_back(root);
  }
}

void ShaderEmitter::refuse(Operation *op, const Twine &what) {
  if (lack.empty())
    lack = what.str();
  for (Value result : op->getResults())
    bind(result, u32(0));
}

Id ShaderEmitter::argument(std::variant<sym::Expr, Value> source) {
  if (!llvm::is_contained(shader.arguments, source))
    shader.arguments.push_back(source);
  return load(
      field(constants, 2 + (llvm::find(shader.arguments, source) - shader.arguments.begin())));
}

Id ShaderEmitter::size(sym::Expr expr) {
  return expr.getConstant() ? integer(i64, expr.getValue()) : argument(expr);
}

Id ShaderEmitter::count(sym::Expr extent) {
  if (!llvm::is_contained(shader.counts, extent))
    shader.counts.push_back(extent);
  if (extent.getConstant())
    return u32(std::max<int64_t>(extent.getValue(), 0));
  return resize(glsl(Glsl::SMax, {size(extent), integer(i64, 0)}), i32);
}

Id ShaderEmitter::enterGroup(sym::Expr groups) {
  using spirv::BuiltIn;
  shader.groups = groups;
  shader.counts.push_back(groups);
  Id row = multiply(builtin(BuiltIn::WorkgroupId, 1), builtin(BuiltIn::NumWorkgroups, 0));
  Id group = add(row, builtin(BuiltIn::WorkgroupId, 0));
  exitIf(test(Code::OpUGreaterThanEqual, group, load(field(constants, 1))));
  return group;
}

void ShaderEmitter::bindPoint(ArrayRef<BlockArgument> axes, ArrayRef<sym::Expr> extents, Id flat) {
  for (size_t axis = axes.size(); axis-- > 1;) {
    Id extent = extents[axis].isConstant(0) ? u32(1) : count(extents[axis]);
    bindSmall(axes[axis], op(Code::OpUMod, {flat, extent}));
    flat = op(Code::OpUDiv, {flat, extent});
  }
  if (!axes.empty())
    bindSmall(axes.front(), flat);
}

ShaderEmitter::Binding ShaderEmitter::lookup(Value value) {
  if (auto found = scope.find(value); found != scope.end())
    return found->second;
  if (Operation *op = value.getDefiningOp()) {
    emitOp(op);
    return scope.lookup(value);
  }
  Type type = lowerType(value.getType());
  Id bits =
      resize(argument(value), IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth()));
  return {bitcast(bits, type), {}, false};
}

Id ShaderEmitter::lowOf(Value value) {
  Binding binding = lookup(value);
  return binding.low ? binding.low : resize(binding.full, i32);
}

Ids ShaderEmitter::scoped(function_ref<Ids()> body) {
  DenseMap<Value, Binding> outer = scope;
  Ids results = body();
  scope = std::move(outer);
  return results;
}

Ids ShaderEmitter::emitBlock(Block &block) {
  for (Operation &op : block.without_terminator())
    if (!op.getNumResults() || !scope.contains(op.getResult(0)))
      emitOp(&op);
  return Ids(llvm::map_range(block.getTerminator()->getOperands(),
                             [&](Value value) { return valueOf(value); }));
}

Ids ShaderEmitter::emitNest(Block &body, ArrayRef<sym::Expr> extents, unsigned axis,
                            ArrayRef<Id> carried) {
  if (axis == extents.size()) {
    for (auto [argument, id] : llvm::zip(body.getArguments().take_back(carried.size()), carried))
      bind(argument, id);
    return emitBlock(body);
  }
  auto reduce = dyn_cast<tir::ReduceOp>(body.getParentOp());
  llvm::SmallBitVector sums;
  if (reduce && schedule::mayNeedBlocks(extents.drop_front(axis)))
    sums = schedule::findRunningSums(reduce);
  // Halves are carried as their bits.
  for (size_t index = 0; index < sums.size(); ++index)
    sums[index] = sums[index] && isa<FloatType>(carried[index].type);
  return sumLoop(u32(0), count(extents[axis]), 1, carried, sums, [&](Id index, ArrayRef<Id> inner) {
    bindSmall(body.getArgument(axis), index);
    return emitNest(body, extents, axis + 1, inner);
  });
}

Pointer ShaderEmitter::address(TypedValue<tir::BufferType> buffer, ValueRange indices) {
  Id flat;
  for (auto [index, extent] : llvm::zip(indices, buffer.getType().getShape()))
    flat = flat ? add(multiply(flat, resize(size(extent), i32)), lowOf(index)) : lowOf(index);
  if (flat && isSound.id)
    flat = select(load(isSound), flat, u32(0));
  Pointer array = arrays.lookup(tir::rootBuffer(buffer));
  return element(array.id ? array : Pointer{0, storedType(buffer)}, flat ? flat : u32(0));
}

void ShaderEmitter::emitAlloc(tir::AllocOp alloc, uint32_t sharers) {
  int64_t length =
      sym::product(alloc.getContext(), alloc.getType().getShape()).getConstant().value_or(-1);
  if (length < 0 || length > (sharers ? largestSharedArray : largestPrivateArray))
    return refuse(alloc, "a large or dynamic allocation inside a loop");
  Pointer memory = arrays[alloc] = array(storedType(alloc), std::max<int64_t>(length, 1),
                                         sharers ? Storage::Workgroup : Storage::Function);
  if (alloc.getZeroed())
    loop(sharers ? invocation() : u32(0), u32(length), sharers ? sharers : 1, {},
         [&](Id index, ArrayRef<Id>) {
           return store(element(memory, index), integer(memory.type, 0)), Ids();
         });
}

void ShaderEmitter::emitAssert(tir::AssertOp check) {
  if (check.getValues().size() > RX_ASSERTION_VALUES)
    return refuse(check, "an assertion with so many values");
  if (!status.id)
    status = record(Storage::StorageBuffer, RX_ASSERTION_VALUES, shader.buffers.size());
  Ids values(llvm::map_range(check.getValues(), [&](Value value) { return valueOf(value); }));
  Id fails = op(Code::OpLogicalNot, valueOf(check.getCondition()));
  auto report = [&] {
    when(test(Code::OpIEqual, claim(field(status, 0), load(field(constants, 0))), u32(0)), [&] {
      store(field(status, 1), u32(shader.header.assertions++));
      for (auto [index, value] : llvm::enumerate(values))
        store(field(status, 2 + index), value);
    });
  };
  if (isSound.id)
    when(fails, [&] { report(), store(isSound, integer(i1, 0)); });
  else
    exitIf(fails, report);
  std::string origin = relax::describeOrigin(check.getLoc());
  shader.messages += static_cast<char>(values.size()) + (origin.empty() ? "" : origin + ": ");
  for (StringRef piece : check.getText().getAsValueRange<StringAttr>())
    shader.messages += llvm::join(llvm::split(piece, '\0'), "\\0") + '\0';
}

void ShaderEmitter::emitArithmetic(Operation *source) {
  using namespace arith;
  auto in = llvm::map_to_vector(source->getOperands(), [&](Value value) { return lookup(value); });
  if (isa<IndexCastOp>(source) && in[0].low && source->getResult(0).getType() == i32)
    return bind(source->getResult(0), in[0].low);
  Id full =
      emitScalar(*this, source, llvm::map_to_vector(in, [](Binding each) { return each.full; }));
  if (!full) {
    Type type = source->getNumOperands() ? source->getOperand(0).getType() : Type();
    return refuse(source,
                  "'" + source->getName().getStringRef() + "'" +
                      (type && tir::isElementType(type) ? " on " + tir::dtypeName(type) : ""));
  }
  Value result = source->getResult(0);
  bind(result, full);
  if (isCompensation(source))
    keepExact(full);
  if (!result.getType().isIndex())
    return;
  APInt constant;
  if (matchPattern(result, m_ConstantInt(&constant))) {
    scope[result] = {full, u32(constant.getZExtValue()), constant.ule(mostPoints)};
  } else if (isa<IndexCastUIOp>(source) && in[0].full.type == i32) {
    bindSmall(result, in[0].full);
  } else if (isa<AddIOp, SubIOp, MulIOp>(source)) {
    Code code = isa<AddIOp>(source)   ? Code::OpIAdd
                : isa<SubIOp>(source) ? Code::OpISub
                                      : Code::OpIMul;
    Id low = op(code, {lowOf(source->getOperand(0)), lowOf(source->getOperand(1))});
    scope[result].low = low;
  } else if (isa<DivSIOp, DivUIOp, FloorDivSIOp, RemSIOp, RemUIOp>(source) && in[0].isSmall &&
             in[1].isSmall && matchPattern(source->getOperand(1), m_NonZero())) {
    bindSmall(result, op(isa<RemSIOp, RemUIOp>(source) ? Code::OpUMod : Code::OpUDiv,
                         {in[0].low, in[1].low}));
  }
}

void ShaderEmitter::emitOp(Operation *source) {
  if (!lack.empty() || llvm::any_of(source->getOperandTypes(), llvm::IsaPred<VectorType>) ||
      llvm::any_of(source->getResultTypes(), llvm::IsaPred<VectorType>))
    return refuse(source, "vector types");
  if (isa<tir::AllocOp, tir::ViewOp>(source) && isOnHost(source)) {
    if (isa<tir::ViewOp>(source) && cast<tir::ViewOp>(source).getOffset())
      refuse(source, "a view at an offset");
    return;
  }
  if (intercept && intercept(source))
    return;
  auto define = [&](ArrayRef<Id> ids) {
    for (auto [result, id] : llvm::zip(source->getResults(), ids))
      bind(result, id);
  };
  auto valuesOf = [&](ValueRange values) {
    return Ids(llvm::map_range(values, [&](Value value) { return valueOf(value); }));
  };
  TypeSwitch<Operation *>(source)
      .Case([&](tir::BlockOp block) {
        scoped([&] { return emitNest(*block.getBody(), block.getDomain(), 0, {}); });
      })
      .Case([&](tir::ReduceOp reduce) {
        define(scoped([&] {
          return emitNest(*reduce.getBody(), reduce.getDomain(), 0, valuesOf(reduce.getInits()));
        }));
      })
      .Case([&](tir::ForOp each) {
        Id end = valueOf(each.getExtent());
        define(loop(integer(i64, 0), end, 1, valuesOf(each.getInits()),
                    [&](Id index, ArrayRef<Id> carried) {
                      return scoped([&] {
                        return bind(each.getIndex(), index),
                               emitNest(*each.getBody(), {}, 0, carried);
                      });
                    }));
      })
      .Case([&](scf::IfOp choice) {
        auto side = [&](Region &region) {
          return scoped([&] { return region.empty() ? Ids() : emitBlock(region.front()); });
        };
        define(branch(
            valueOf(choice.getCondition()), [&] { return side(choice.getThenRegion()); },
            [&] { return side(choice.getElseRegion()); }));
      })
      .Case([&](tir::LoadOp read) {
        Id stored = load(address(read.getBuffer(), read.getIndices()));
        define(read.getType() == i1 ? test(Code::OpINotEqual, stored, like(stored, 0)) : stored);
      })
      .Case([&](tir::StoreOp write) {
        Id value = valueOf(write.getValue());
        Pointer place = address(write.getBuffer(), write.getIndices());
        value = value.type == i1 ? resize(value, place.type) : value;
        if (isSound.id)
          when(load(isSound), [&] { store(place, value); });
        else
          store(place, value);
      })
      .Case([&](tir::DimOp dim) { define(size(dim.getExpr())); })
      .Case([&](sym::ValueOp value) { define(size(value.getType().getExpr())); })
      .Case([&](tir::SignlessOp cast) { define(valueOf(cast.getSource())); })
      .Case([&](tir::AllocOp alloc) { emitAlloc(alloc); })
      .Case([&](tir::AssertOp check) { emitAssert(check); })
      .Case([&](tir::PrefetchOp) {})
      .Case([&](sym::CheckOp check) {
        if (!isOnHost(check))
          refuse(check, "a check of sizes inside a loop");
      })
      .Case<tir::CallOp, tir::ViewOp>([&](Operation *) {
        refuse(source, "'" + source->getName().getStringRef() + "' in a shader");
      })
      .Default([&](Operation *) { emitArithmetic(source); });
}

void ShaderEmitter::finishShader(StringRef schedule, uint32_t invocations) {
  shader.schedule = schedule;
  shader.code = finish(invocations);
  shader.header.invocations = invocations;
  shader.header.features = features;
  shader.header.sharedBytes = sharedBytes;
  shader.header.buffers = shader.buffers.size();
  shader.header.arguments = shader.arguments.size();
  shader.header.codeBytes = shader.code.size() * sizeof(uint32_t);
  if (lack.empty() && shader.arguments.size() > RX_SHADER_ARGUMENTS)
    lack = "more than 128 bytes of push constants";
  if (lack.empty() && shader.buffers.size() >= RX_SHADER_BUFFERS)
    lack = "so many buffers in one shader";
}

} // namespace rx::vulkan
