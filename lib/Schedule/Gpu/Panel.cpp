#include "lib/Schedule/Gpu/Panel.h"

#include <numeric>

namespace rx::schedule {

/// Each line has 16 bytes more, which spreads a column over the banks.
constexpr int64_t wordsOfPadding = 4, halvesOfPadding = 8;

Value narrowestOf(Value factor) {
  auto widening = factor.getDefiningOp<arith::ExtFOp>();
  return widening && widening.getIn().getType().getIntOrFloatBitWidth() == 16 ? widening.getIn()
                                                                              : factor;
}

bool staysInLine(ArrayRef<BlockArgument> axes, int64_t count) {
  BlockArgument axis = innermostOf(axes);
  return axis && (isMultipleOf(extentOf(axis), count) ||
                  countPoints(axis.getContext(), axes) == extentOf(axis));
}

Value Patch::positionOf(WorkgroupBuilder &b, Value index) const {
  Value length = b.word(run());
  Value turn = b.add(b.mul(b.div(index, length), b.word(invocations)), own);
  return b.add(b.mul(turn, length), b.remainder(index, length));
}

Values Patch::read(WorkgroupBuilder &b, Value panel, Value line) const {
  Type element = cast<tir::BufferType>(panel.getType()).getElementType();
  int64_t length = isPackable(element, run()) ? run() : 1;
  Values values;
  for (int64_t index = 0; index < size; index += length) {
    Values place{b.toIndex(line), b.toIndex(positionOf(b, b.word(index)))};
    Value packed = b.create<tir::LoadOp>(packedType(element, length), panel, place, Value());
    llvm::append_range(values, unpack(b, packed));
  }
  return values;
}

Values addProducts(WorkgroupBuilder &b, const Patch &rows, Value left, Value leftLine,
                   const Patch &columns, Value right, Value rightLine, int64_t lines,
                   ValueRange sums) {
  return b.foldUnrolled(lines, sums, [&](Value line, ValueRange before) {
    Values x = rows.read(b, left, b.add(leftLine, line));
    Values y = columns.read(b, right, b.add(rightLine, line)), after;
    for (auto [index, sum] : llvm::enumerate(before))
      after.push_back(b.create<math::FmaOp>(x[index / y.size()], y[index % y.size()], sum));
    return after;
  });
}

void forLanes(WorkgroupBuilder &b, const IRMapping &outer, ArrayRef<BlockArgument> axes,
              Value first, ValueRange values, function_ref<void(Lanes &, ValueRange)> emit) {
  sym::Expr points = countPoints(b.getContext(), axes);
  Value total = b.word(points);
  auto count = static_cast<int64_t>(values.size());
  auto emitFrom = [&](Value point, ValueRange some, function_ref<void()> otherwise) {
    auto size = static_cast<int64_t>(some.size());
    auto whole = [&] {
      IRMapping mapping = outer;
      b.mapPoint(mapping, axes, point);
      Lanes lanes(b, mapping, innermostOf(axes), size);
      emit(lanes, some);
    };
    b.when(b.below(b.add(point, b.word(size - 1)), total), whole, otherwise);
  };
  auto oneByOne = [&] {
    b.forEach(b.index(count), [&](Value lane) {
      Value picked = values.back();
      for (int64_t index = count - 1; index > 0; --index)
        picked = b.select(b.less(lane, b.index(index)), values[index - 1], picked);
      emitFrom(b.add(first, b.toWord(lane)), picked, nullptr);
    });
  };
  if (count == 1 || !staysInLine(axes, count))
    oneByOne();
  else
    emitFrom(first, values, isMultipleOf(points, count) ? nullptr : function_ref<void()>(oneByOne));
}

Panel::Panel(WorkgroupBuilder &builder, const Slice &factor, ArrayRef<BlockArgument> pointAxes,
             int64_t width, ArrayRef<BlockArgument> stepAxes, int64_t steps, bool forMatrices)
    : b(builder), source(Slice::of(narrowestOf(factor.value), b.block)), pointAxes(pointAxes),
      stepAxes(stepAxes), width(width), steps(steps), forMatrices(forMatrices),
      alongSteps(!runsAlong(source, innermostOf(pointAxes))),
      type(forMatrices ? source.value.getType() : factor.value.getType()) {
  ArrayRef<BlockArgument> along = alongSteps ? stepAxes : pointAxes;
  if (forMatrices)
    run = 8;
  else if (isPackable(type, 4) && (alongSteps ? steps : width) % 4 == 0 && staysInLine(along, 4) &&
           runsAlong(source, innermostOf(along)))
    run = 4;
  int64_t lines = hasPointsFirst() ? width : steps, length = hasPointsFirst() ? steps : width;
  length += forMatrices ? halvesOfPadding : wordsOfPadding;
  buffer = b.allocate({b.expr(lines), b.expr(length)}, type);
}

int64_t Panel::bytesOf(int64_t width, int64_t steps, bool forMatrices) {
  return forMatrices ? 2 * (width * steps + halvesOfPadding * std::max(width, steps))
                     : 4 * steps * (width + wordsOfPadding);
}

WorkgroupBuilder::Registers Panel::allocateShare() {
  return b.allocateRegisters(countPieces(), packedType(source.value.getType(), run));
}

Panel::Place Panel::placeOf(Value own, int64_t piece) {
  Value number = b.add(own, b.word(piece * b.invocations));
  int64_t runs = width * steps / run;
  Value exists =
      (piece + 1) * b.invocations <= runs ? b.truth(true) : b.below(number, b.word(runs));
  if (!alongSteps) {
    Value inLine = b.word(width / run);
    return {b.mul(b.remainder(number, inLine), b.word(run)), b.div(number, inLine), exists};
  }
  // Neighbours fetch only a few steps of a point, since they then store down a column.
  int64_t together = forMatrices ? steps / run : std::gcd(steps / run, run > 1 ? 4 : 8);
  Value line = b.div(number, b.word(together));
  Value turn = b.add(b.mul(b.div(line, b.word(width)), b.word(together)),
                     b.remainder(number, b.word(together)));
  return {b.remainder(line, b.word(width)), b.mul(turn, b.word(run)), exists};
}

Value Panel::fetchRun(IRMapping mapping, Value point, Value step, int64_t count,
                      function_ref<Value()> otherwise) {
  // Outside the branch, the driver can move this out of the loop over the steps.
  b.mapPoint(mapping, pointAxes, point);
  b.mapPoint(mapping, stepAxes, step);
  auto isInside = [&](ArrayRef<BlockArgument> axes, Value first, bool isAlong) {
    return b.below(b.add(first, b.word(isAlong ? count - 1 : 0)),
                   b.word(countPoints(b.getContext(), axes)));
  };
  auto compute = [&] {
    return Values{
        Lanes(b, mapping, innermostOf(alongSteps ? stepAxes : pointAxes), count).copy(source)};
  };
  Value hasPoint = isInside(pointAxes, point, !alongSteps);
  return b
      .choose(b.both(hasPoint, isInside(stepAxes, step, alongSteps)),
              packedType(source.value.getType(), count), compute,
              [&] { return Values{otherwise()}; })
      .front();
}

Values Panel::fetch(const IRMapping &mapping, Value own, Value firstPoint, Value firstStep) {
  ArrayRef<BlockArgument> along = alongSteps ? stepAxes : pointAxes;
  auto zero = [&] { return b.zero(source.value.getType()); };
  return Values(llvm::map_range(llvm::seq(countPieces()), [&](int64_t piece) {
    Place place = placeOf(own, piece);
    Value point = b.add(firstPoint, place.point), step = b.add(firstStep, place.step);
    if (run == 1)
      return fetchRun(mapping, point, step, 1, zero);
    // Where that is only for the end of a line, a loop keeps the shader small.
    auto oneByOne = [&] {
      Value lanes = b.allocate(b.expr(run), source.value.getType());
      auto fetchLane = [&](Value lane, ValueRange) {
        Value element = fetchRun(mapping, alongSteps ? point : b.add(point, lane),
                                 alongSteps ? b.add(step, lane) : step, 1, zero);
        return b.create<tir::StoreOp>(element, lanes, b.toIndex(lane)), Values();
      };
      if (staysInLine(along, run))
        b.forEach(b.index(run), [&](Value lane) { fetchLane(b.toWord(lane), {}); });
      else
        b.foldUnrolled(run, {}, fetchLane);
      return b.loadVector(lanes, b.index(0), run);
    };
    if (!staysInLine(along, run))
      return oneByOne();
    if (isMultipleOf(countPoints(b.getContext(), along), run))
      return fetchRun(mapping, point, step, run, [&] { return pack(b, Values(run, zero())); });
    return fetchRun(mapping, point, step, run, oneByOne);
  }));
}

void Panel::put(Value own, ValueRange pieces) {
  for (auto [piece, packed] : llvm::enumerate(pieces)) {
    Place place = placeOf(own, static_cast<int64_t>(piece));
    bool isWhole = forMatrices || !alongSteps, isWidened = source.value.getType() != type;
    Values values = isWhole && !isWidened ? Values{packed} : unpack(b, packed);
    if (isWidened)
      for (Value &value : values)
        value = b.create<arith::ExtFOp>(type, value);
    b.when(place.exists, [&] {
      for (auto [lane, value] : llvm::enumerate(isWhole ? Values{pack(b, values)} : values)) {
        Value step = b.toIndex(b.add(place.step, b.word(static_cast<int64_t>(lane))));
        Value point = b.toIndex(place.point);
        b.create<tir::StoreOp>(value, buffer,
                               hasPointsFirst() ? Values{point, step} : Values{step, point});
      }
    });
  }
}

} // namespace rx::schedule
