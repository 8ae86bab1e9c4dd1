// The primitives that change where a stage's elements are.
#include "lib/Analysis/Combiner.h"
#include "lib/Analysis/LaneAnalysis.h"
#include "lib/Analysis/Slice.h"
#include "lib/Schedule/Trace/Steps.h"

namespace rx::schedule {
namespace {

tir::BufferType typeOf(Value buffer) { return cast<tir::BufferType>(buffer.getType()); }

FailureOr<Value> chosenBuffer(const Step &step) {
  Node *stage = step.operands.front();
  return step.attributes.contains("written") ? step.buffer(stage->writes(), "writes")
                                             : step.buffer(stage->reads(), "reads");
}

/// Those of the block, and then those of its reduction.
Values axesOfStage(Node *stage) {
  Values axes(stage->block.getAxes());
  if (stage->reduce)
    llvm::append_range(axes, stage->reduce.getAxes());
  return axes;
}

/// Adds a stage around the first operand's loops, whose body `fill` writes.
Node *addStage(const Step &step, ArrayRef<Expr> extents, const Twine &name, bool isAfter,
               function_ref<void(LoopBuilder &, ValueRange)> fill) {
  tir::BlockOp block = step.nest.newBlock(extents, step.location);
  LoopBuilder b(block.getBody()->getTerminator());
  fill(b, block.getAxes());
  Node *added = step.nest.newStage(block, name);
  size_t position = step.operands.front()->top()->position() + isAfter;
  step.nest.insert(step.nest.surround(added), step.nest.root(), position);
  return added;
}

/// `index / divisor % modulus * stride` of one axis, without the remainder if the modulus is 0.
struct Digit {
  int64_t axis, divisor, modulus, stride;
};

/// Whether each axis is cut into digits without a gap or an overlap, so that no two elements meet.
bool coverAxes(SmallVector<Digit> digits, size_t rank) {
  llvm::sort(digits, [](Digit a, Digit b) {
    return std::tuple(a.axis, a.divisor, !a.modulus, a.modulus) <
           std::tuple(b.axis, b.divisor, !b.modulus, b.modulus);
  });
  int64_t axis = 0, divisor = 1;
  for (Digit digit : digits) {
    if (digit.axis != axis || digit.divisor != divisor || digit.modulus < 0 ||
        llvm::MulOverflow(divisor, digit.modulus, divisor))
      return false;
    if (!digit.modulus)
      ++axis, divisor = 1;
  }
  return axis == static_cast<int64_t>(rank) && divisor == 1;
}

/// Whether a reduction adds products of elements, all of which are zero past the end of `axis`.
bool ignoresZeros(tir::ReduceOp reduce, Value axis) {
  Operation *sum = reduce.getNumResults() == 1 ? findCombiner(reduce, 0) : nullptr;
  if (!isa_and_nonnull<arith::AddFOp, arith::AddIOp>(sum))
    return false;
  Slice term = Slice::of(sum->getOperand(sum->getOperand(0) == reduce.getCarried()[0]), reduce);
  return !term.getLoads().empty() && llvm::all_of(term.ops, [&](Operation *op) {
    using namespace arith;
    if (auto load = dyn_cast<tir::LoadOp>(op))
      return llvm::is_contained(load.getIndices(), axis);
    return isa<MulFOp, MulIOp, ExtFOp, TruncFOp, ExtSIOp, ExtUIOp, SIToFPOp, UIToFPOp>(op);
  });
}

} // namespace

FailureOr<Nodes> setScope(const Step &step) {
  FailureOr<Value> buffer = step.buffer(step.operands.front()->writes(), "writes");
  if (failed(buffer))
    return failure();
  auto scope = step.attributes.getAs<StringAttr>("scope");
  Operation *alloc = buffer->getDefiningOp();
  if (!alloc || !scope)
    return step.refuse() << "it needs a scope, and a buffer that is no parameter";
  alloc->removeAttr(sharedAttrName);
  if (scope.getValue().starts_with("shared"))
    alloc->setAttr(sharedAttrName, UnitAttr::get(scope.getContext()));
  return Nodes();
}

FailureOr<Nodes> transformLayout(const Step &step) {
  Nest &nest = step.nest;
  FailureOr<Value> found = chosenBuffer(step);
  if (failed(found))
    return failure();
  Value buffer = *found;
  tir::BufferType type = typeOf(buffer);
  auto numbers = step.attributes.getAs<DenseI64ArrayAttr>("digits");
  auto groups = step.attributes.getAs<DenseI64ArrayAttr>("groups");
  SmallVector<Digit> digits;
  for (int64_t first = 0; numbers && first + 4 <= numbers.size(); first += 4)
    digits.push_back({numbers[first], numbers[first + 1], numbers[first + 2], numbers[first + 3]});
  SmallVector<ArrayRef<Digit>> axes;
  ArrayRef<Digit> rest = digits;
  for (uint64_t count : groups ? groups.asArrayRef() : ArrayRef<int64_t>())
    axes.push_back(rest.take_front(count)), rest = rest.drop_front(axes.back().size());
  if (!rest.empty() || !coverAxes(digits, type.getShape().size()))
    return step.refuse() << "the index map must keep the elements of '" << nest.nameOf(buffer)
                         << "' apart, and use each of its " << type.getShape().size() << " axes";
  for (Node *stage : nest.root()->stages())
    if (failed(step.requirePlainAccesses(stage, buffer)))
      return failure();
  if (llvm::any_of(buffer.getUsers(), llvm::IsaPred<tir::ViewOp>) ||
      nest.localBuffers.contains(buffer))
    return step.refuse() << "'" << nest.nameOf(buffer)
                         << "' has a view, or is already computed in a loop";
  if (isa<BlockArgument>(buffer) &&
      !SymbolTable::symbolKnownUseEmpty(nest.kernel->getSymNameAttr(), step.module))
    return step.refuse() << "the kernel has callers, so its parameters cannot change";

  auto extentOfDigit = [&](Digit digit) {
    return digit.modulus ? nest.constant(digit.modulus)
                         : sym::ceilDiv(type.getShape()[digit.axis], digit.divisor);
  };
  sym::Dims shape;
  for (ArrayRef<Digit> axis : axes) {
    Expr size = nest.constant(1);
    for (Digit digit : llvm::reverse(axis)) {
      if (!size.isConstant(digit.stride))
        return step.refuse()
               << "the axes that the index map fuses must leave no gap, and not overlap";
      size = size * extentOfDigit(digit);
    }
    shape.push_back(size);
  }
  for (Operation *access : llvm::to_vector(buffer.getUsers())) {
    LoopBuilder b(access);
    Values old = accessOf(access).second, indices;
    for (ArrayRef<Digit> axis : axes) {
      Value index;
      for (Digit digit : axis) {
        Value part = old[digit.axis];
        if (digit.divisor > 1)
          part = b.create<arith::FloorDivSIOp>(part, b.index(digit.divisor));
        if (digit.modulus)
          part = b.sub(part, b.mul(b.create<arith::FloorDivSIOp>(part, b.index(digit.modulus)),
                                   digit.modulus));
        part = b.mul(part, digit.stride);
        index = index ? b.add(index, part) : part;
      }
      indices.push_back(index ? index : b.index(0));
    }
    mutableIndices(access).assign(indices);
  }
  buffer.setType(type.withDims(shape));
  if (auto parameter = dyn_cast<BlockArgument>(buffer)) {
    SmallVector<tir::Parameter> parameters = tir::getParameters(*nest.kernel);
    parameters[parameter.getArgNumber()].type = buffer.getType();
    tir::setParameters(*nest.kernel, parameters);
  }
  return Nodes();
}

FailureOr<Nodes> reindex(const Step &step) {
  Node *stage = step.operands.front();
  bool isWritten = step.attributes.contains("written");
  FailureOr<Value> buffer = chosenBuffer(step);
  if (failed(buffer) || failed(step.requirePlainAccesses(stage, *buffer)) ||
      failed(isWritten ? step.requireOutputsUntouched(stage, stage, stage)
                       : step.requireSettled(*buffer)))
    return failure();
  SmallVector<Operation *> accesses = stage->accesses(*buffer);
  Operation *access = accesses.front(), *parent = access->getParentOp();
  Values axes = axesOfStage(stage), used;
  SmallVector<Slice> indices;
  for (Value index : accessOf(access).second)
    indices.push_back(Slice::of(index, stage->block));
  if (accesses.size() > 1 || stage->isPinned ||
      (parent != stage->block && parent != stage->reduce) ||
      llvm::any_of(indices, [](const Slice &index) { return !index.getLoads().empty(); }))
    return step.refuse() << "'" << stage->name << "' must use '" << step.nest.nameOf(*buffer)
                         << "' once, under no condition, at indices made of its own axes";
  for (Value axis : axes)
    if (llvm::any_of(indices, [&](const Slice &index) {
          return index.value == axis || index.dependsOn(axis);
        }))
      used.push_back(axis);

  sym::Dims shape(
      llvm::map_range(used, [](Value axis) { return extentOf(cast<BlockArgument>(axis)); }));
  std::string name = step.nest.nameOf(*buffer) + "_reindex";
  Value copy = step.nest.newBuffer(shape, typeOf(*buffer).getElementType(), name, step.location);
  Node *added = addStage(step, shape, name, isWritten, [&](LoopBuilder &b, ValueRange point) {
    IRMapping mapping;
    mapping.map(used, point);
    Values element(
        llvm::map_range(indices, [&](const Slice &index) { return index.clone(b, mapping); }));
    if (isWritten)
      b.create<tir::StoreOp>(b.create<tir::LoadOp>(copy, point), *buffer, element);
    else
      b.create<tir::StoreOp>(b.create<tir::LoadOp>(*buffer, element), copy, point);
  });
  mutableIndices(access).assign(used);
  access->replaceUsesOfWith(*buffer, copy);
  return Nodes{added};
}

FailureOr<Nodes> padEinsum(const Step &step) {
  Nest &nest = step.nest;
  Node *stage = step.operands.front();
  Values axes = axesOfStage(stage);
  auto padding = step.attributes.getAs<DenseI64ArrayAttr>("padding");
  if (!padding || padding.size() != static_cast<int64_t>(axes.size()) ||
      llvm::any_of(padding.asArrayRef(), [](int64_t factor) { return factor < 1; }))
    return step.refuse() << "it needs a positive factor for each of the " << axes.size() << " axes";
  if (failed(step.fillingStore(stage)))
    return failure();
  if (stage->loopsAround().size() != stage->untouchedLoops.size() ||
      stage->top()->stages().size() > 1)
    return step.refuse() << "it must come before any primitive on the block's loops";

  DenseMap<Value, Expr> padded;
  sym::Dims extents;
  for (auto [axis, factor] : llvm::zip(axes, padding.asArrayRef())) {
    Expr extent = extentOf(cast<BlockArgument>(axis));
    extents.push_back(padded[axis] = sym::ceilDiv(extent, factor) * factor);
    if (extents.back() != extent && axis.getParentBlock() != stage->block.getBody() &&
        !ignoresZeros(stage->reduce, axis))
      return step.refuse() << "only a sum of products stays the same with more terms of zeros";
  }
  SetVector<Value> buffers = stage->reads();
  buffers.set_union(stage->writes());
  for (Value buffer : buffers) {
    if (failed(step.requirePlainAccesses(stage, buffer)))
      return failure();
    ArrayRef<Expr> old = typeOf(buffer).getShape();
    sym::Dims shape(old);
    for (Operation *access : stage->accesses(buffer))
      for (auto [index, before, size] : llvm::zip(accessOf(access).second, old, shape)) {
        if (padded.contains(index) && extentOf(cast<BlockArgument>(index)) == before)
          size = sym::max(size, padded[index]);
        else if (!matchPattern(index, m_Constant()))
          return step.refuse() << "'" << stage->name << "' must index '" << nest.nameOf(buffer)
                               << "' by its axes alone, each as long as the buffer's";
      }
    if (ArrayRef(shape) == old)
      continue;
    bool isWritten = stage->writes().contains(buffer);
    std::string name = nest.nameOf(buffer) + "_pad";
    Value copy = nest.newBuffer(shape, typeOf(buffer).getElementType(), name, step.location);
    for (Operation *access : stage->accesses(buffer))
      access->replaceUsesOfWith(buffer, copy);
    addStage(
        step, isWritten ? old : ArrayRef(shape), name, isWritten,
        [&](LoopBuilder &b, ValueRange point) {
          if (isWritten)
            return (void)b.create<tir::StoreOp>(b.create<tir::LoadOp>(copy, point), buffer, point);
          Value isInside = b.create<arith::ConstantIntOp>(1, 1);
          for (auto [index, before, size] : llvm::zip(point, old, shape))
            if (before != size)
              isInside = b.createOrFold<arith::AndIOp>(isInside, b.less(index, b.index(before)));
          Type type = tir::computeType(typeOf(buffer).getElementType());
          Values element = b.choose(
              isInside, type, [&] { return Values{b.create<tir::LoadOp>(buffer, point)}; },
              [&] { return Values{b.create<arith::ConstantOp>(b.getZeroAttr(type))}; });
          b.create<tir::StoreOp>(element.front(), copy, point);
        });
  }

  MLIRContext *context = step.location.getContext();
  size_t spatial = stage->block.getAxes().size();
  stage->block.setExtentsAttr(sym::toArrayAttr(context, ArrayRef(extents).take_front(spatial)));
  if (stage->reduce)
    stage->reduce.setExtentsAttr(sym::toArrayAttr(context, ArrayRef(extents).drop_front(spatial)));
  for (auto [loop, extent] : llvm::zip(stage->untouchedLoops, extents))
    loop->extent = extent;
  return Nodes();
}

} // namespace rx::schedule
