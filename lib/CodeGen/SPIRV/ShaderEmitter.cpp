#include "lib/CodeGen/SPIRV/ShaderEmitter.h"

#include "dialect/Relax/Relax.h"
#include "lib/CodeGen/SPIRV/Scalars.h"
#include "lib/CodeGen/Types/Types.h"
#include "lib/Schedule/Loops/BlockedSum.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::vulkan {

using codegen::lowerType;

SetVector<Value> sourcesOf(Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *op = sources[next].getDefiningOp())
      op->walk(
          [&](Operation *inner) { sources.insert(inner->operand_begin(), inner->operand_end()); });
  return sources;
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

ShaderEmitter::ShaderEmitter(Operation *source, Shader &shader, std::string &lack)
    : Spirv(source->getContext()), shader(shader), lack(lack) {
  shader.source = source;
  constants = record(Storage::PushConstant, RX_SHADER_ARGUMENTS);
  roundsHalves = schedule::Gpu::of(source).halves;
  bindBuffers(source);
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
  return {bitcast(bits, type), {}};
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
  return sumLoop(count(extents[axis]), carried, sums, [&](Id index, ArrayRef<Id> inner) {
    bindSmall(body.getArgument(axis), index);
    return emitNest(body, extents, axis + 1, inner);
  });
}

Ids ShaderEmitter::emitLoop(tir::ForOp each) {
  bool isShort = facts.isSmall(each.getExtent());
  Id end = isShort ? lowOf(each.getExtent()) : valueOf(each.getExtent());
  Ids inits(llvm::map_range(each.getInits(), [&](Value value) { return valueOf(value); }));
  auto iterate = [&](Id index, ArrayRef<Id> carried) {
    return scoped([&] {
      isShort ? bindSmall(each.getIndex(), index) : bind(each.getIndex(), index);
      return emitNest(*each.getBody(), {}, 0, carried);
    });
  };
  return loop(like(end, 0), end, like(end, 1), inits, iterate, each->hasAttr(unrollAttrName));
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

/// Such a division needs none of the tests for signs, and mostly only 32 bits.
bool ShaderEmitter::emitNaturalDivision(Operation *source) {
  using namespace arith;
  if (!isa<DivSIOp, DivUIOp, FloorDivSIOp, RemSIOp, RemUIOp>(source))
    return false;
  Value x = source->getOperand(0), y = source->getOperand(1), result = source->getResult(0);
  if (lowerType(x.getType()) != i64 || !facts.isNatural(x) || !facts.isSmall(y) ||
      !matchPattern(y, m_Constant()) || matchPattern(y, m_Zero()))
    return false;
  Code code = isa<RemSIOp, RemUIOp>(source) ? Code::OpUMod : Code::OpUDiv;
  if (facts.isSmall(x))
    bindSmall(result, op(code, {lowOf(x), lowOf(y)}));
  else
    bind(result, op(code, {valueOf(x), valueOf(y)}));
  return true;
}

void ShaderEmitter::emitVectorOp(Operation *source) {
  if (source->getNumResults() != 1)
    return refuse(source, "arithmetic on vectors");
  Value result = source->getResult(0);
  auto extraction = dyn_cast<vector::ExtractOp>(source);
  if (extraction && !extraction.hasDynamicPosition() && extraction.getNumIndices() == 1)
    return bind(result,
                extract(valueOf(extraction.getVector()), extraction.getStaticPosition()[0]));
  auto type = dyn_cast<VectorType>(result.getType());
  // A chain of insertions into a broadcast is built at once, where it ends.
  Ids lanes(type ? type.getNumElements() : 0);
  Operation *link = source;
  for (vector::InsertOp insertion;
       (insertion = dyn_cast_or_null<vector::InsertOp>(link)) && !insertion.hasDynamicPosition() &&
       insertion.getNumIndices() == 1;
       link = insertion.getDest().getDefiningOp())
    if (Id &lane = lanes[insertion.getStaticPosition()[0]]; !lane)
      lane = valueOf(insertion.getSource());
  if (!isa_and_nonnull<vector::BroadcastOp>(link) || isa<VectorType>(link->getOperand(0).getType()))
    return refuse(source, "arithmetic on vectors");
  if (llvm::all_of(result.getUsers(), llvm::IsaPred<vector::InsertOp>))
    return;
  for (Id &lane : lanes)
    lane = lane ? lane : valueOf(link->getOperand(0));
  bind(result, construct(lanes));
}

void ShaderEmitter::emitArithmetic(Operation *source) {
  using namespace arith;
  auto isVector = llvm::IsaPred<VectorType>;
  if (llvm::any_of(source->getOperandTypes(), isVector) ||
      llvm::any_of(source->getResultTypes(), isVector))
    return emitVectorOp(source);
  auto in = llvm::map_to_vector(source->getOperands(), [&](Value value) { return lookup(value); });
  if (hasRefused())
    return refuse(source, "");
  if (isa<IndexCastOp>(source) && in[0].low && source->getResult(0).getType() == i32)
    return bind(source->getResult(0), in[0].low);
  if (isa<IndexCastOp>(source) && lowerType(source->getResult(0).getType()) == in[0].full.type) {
    scope[source->getResult(0)] = in[0];
    return;
  }
  if (emitNaturalDivision(source))
    return;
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
  if (full.type != i64)
    return;
  APInt constant;
  if (matchPattern(result, m_ConstantInt(&constant))) {
    scope[result] = {full, u32(constant.getZExtValue())};
  } else if (isa<IndexCastUIOp>(source) && in[0].full.type == i32) {
    bindSmall(result, in[0].full);
  } else if (isa<AddIOp, SubIOp, MulIOp>(source)) {
    Code code = isa<AddIOp>(source)   ? Code::OpIAdd
                : isa<SubIOp>(source) ? Code::OpISub
                                      : Code::OpIMul;
    Id low = op(code, {lowOf(source->getOperand(0)), lowOf(source->getOperand(1))});
    scope[result].low = low;
  }
}

void ShaderEmitter::emitOp(Operation *source) {
  auto isUnfit = [](Type type) {
    auto vector = dyn_cast<VectorType>(type);
    return vector &&
           (vector.getRank() != 1 || !isPackable(vector.getElementType(), vector.getNumElements()));
  };
  if (!lack.empty() || llvm::any_of(source->getOperandTypes(), isUnfit) ||
      llvm::any_of(source->getResultTypes(), isUnfit) ||
      llvm::any_of(accessOf(source).second.getTypes(), llvm::IsaPred<VectorType>))
    return refuse(source, "vector types of that size");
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
      .Case([&](tir::ForOp each) { define(emitLoop(each)); })
      .Case([&](scf::IfOp choice) {
        auto side = [&](Region &region) {
          return scoped([&] { return region.empty() ? Ids() : emitBlock(region.front()); });
        };
        define(branch(
            valueOf(choice.getCondition()), [&] { return side(choice.getThenRegion()); },
            [&] { return side(choice.getElseRegion()); }));
      })
      .Case<tir::LoadOp, tir::StoreOp>([&](Operation *) { define(emitAccess(source)); })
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
