#include "lib/Schedule/Quantize/BlockMatrix.h"

#include "lib/Schedule/Tiles/BlockContraction.h"

namespace rx::schedule {

using namespace arith;

BlockMatrix::BlockMatrix(const Formula &formula, const ScaledCode &given, int64_t columns,
                         bool isSigned, const CallSite &site)
    : formula(formula), parts(given), columns(columns),
      panels(llvm::divideCeilSigned(formula.countColumns(), columns)), isSigned(isSigned) {
  KernelWriter b = formula.extend();
  if (isSigned && parts.bits == 8)
    parts.code = b.add(parts.code, b.word(INT8_MIN)), parts.zero -= INT8_MIN;
  // One correction is cheaper than two.
  if (parts.offset && parts.zero != 0)
    parts.offset =
        b.addNumbers(parts.offset, b.times(parts.scale, b.real(std::exchange(parts.zero, 0))));

  for (Value steady : {parts.scale, parts.offset, parts.unit})
    if (steady)
      for (const Field &field :
           findByteFields(formula.sliceOf(steady), formula.column, formula.step))
        if (llvm::none_of(fields, [&](auto &stored) { return stored.field.value == field.value; }))
          packField(field, site);
  for (int64_t first = 0, width = 0; first < parts.bits; first += width)
    packPlane(first, width = llvm::bit_floor<uint64_t>(parts.bits - first), site);
}

std::pair<Value, Value> BlockMatrix::locate(KernelWriter &b, Value column) const {
  Value panel = b.create<FloorDivSIOp>(column, b.index(columns));
  return {panel, b.sub(column, b.mul(panel, columns))};
}

/// The last panel is filled up with copies of the last column.
Value BlockMatrix::columnAt(KernelWriter &b, Value panel, Value within) const {
  return b.clampIndex(b.add(b.mul(panel, columns), within), formula.countColumns(), columns);
}

void BlockMatrix::packField(const Field &field, const CallSite &site) {
  KernelDraft draft(site.location);
  KernelWriter b(draft);
  int64_t period = field.periods.front();
  sym::Dims shape =
      b.dims({panels, period ? llvm::divideCeilSigned(formula.countSteps(), period) : 1, columns});
  Values at = b.enter(shape);
  Value value = formula.emit(b, field.value, columnAt(b, at[0], at[2]), b.mul(at[1], period));
  StoredField stored{field, 0, false, {}};
  if (Type type = value.getType(); field.bits == 8 && type.isIntOrIndex() && !type.isInteger(1)) {
    Interval bounds = boundsOf(field.value);
    stored.isSigned = bounds.least < 0;
    if (bounds.least < INT8_MIN || bounds.greatest > (stored.isSigned ? INT8_MAX : UINT8_MAX))
      stored.bias = bounds.least, stored.isSigned = false;
    value = b.convertInteger(b.sub(value, b.integer(type, stored.bias)), b.getI8Type());
  }
  b.store(value, b.output(shape, value.getType(), site), at);
  stored.tensor = site.call(draft, "pack_scales").getResult(0);
  fields.push_back(stored);
}

IRMapping BlockMatrix::readFields(KernelWriter &b, Value column, Value block) const {
  auto [panel, within] = locate(b, column);
  IRMapping mapping;
  for (const auto &[field, bias, isSignedByte, tensor] : fields) {
    int64_t period = field.periods.front();
    Value position = period ? b.div(block, b.index(period / parts.blockSteps)) : b.index(0);
    Value value = b.read(tensor, {panel, position, within});
    if (Type type = field.value.getType(); type != value.getType()) {
      if (!isSignedByte)
        value = b.create<ExtUIOp>(b.getI32Type(), value);
      value = b.add(b.convertInteger(value, type), b.integer(type, bias));
    }
    mapping.map(field.value, value);
  }
  return mapping;
}

void BlockMatrix::packPlane(int64_t first, int64_t width, const CallSite &site) {
  KernelDraft draft(site.location);
  KernelWriter b(draft);
  int64_t rounds = parts.blockSteps / stepsInRound, inByte = std::min(8 / width, rounds);
  Values at = b.enter(b.dims({panels, countBlocks(), rounds / inByte, columns, stepsInRound}));
  Value column = columnAt(b, at[0], at[3]), byte = b.word(0);
  IRMapping stored = readFields(b, column, at[1]);
  for (int64_t part = 0; part < inByte; ++part) {
    Value round = b.add(b.mul(at[2], inByte), part);
    Value step = b.add(b.mul(at[1], parts.blockSteps), b.add(b.mul(round, stepsInRound), at[4]));
    Value code = formula.emit(b, parts.code, column,
                              b.clampIndex(step, formula.countSteps(), parts.blockSteps), stored);
    Value bits = b.both(b.createOrFold<ShRUIOp>(code, b.word(first)), b.word((1 << width) - 1));
    byte = b.createOrFold<OrIOp>(b.createOrFold<ShLIOp>(bits, b.word(part * width)), byte);
  }
  Value output = b.output(b.dims({panels, countBlocks(), rounds / inByte, columns * stepsInRound}),
                          b.getI8Type(), site);
  b.store(b.convertInteger(byte, b.getI8Type()), output,
          {at[0], at[1], at[2], b.add(b.mul(at[3], stepsInRound), at[4])});
  planes.push_back({first, width, site.call(draft, "pack_codes").getResult(0)});
}

Value BlockMatrix::readCode(KernelWriter &b, Value column, Value block, Value round,
                            Value step) const {
  auto [panel, within] = locate(b, column);
  Type byte = b.getI8Type();
  Value code = b.zero(byte);
  for (auto [first, width, tensor] : planes) {
    Value inByte = b.index(8 / width);
    Value bits = b.read(
        tensor, {panel, block, b.div(round, inByte), b.add(b.mul(within, stepsInRound), step)});
    if (width < 8) {
      Value shift = b.convertInteger(b.mul(b.create<RemUIOp>(round, inByte), width), byte);
      bits = b.both(b.create<ShRUIOp>(bits, shift), b.integer(byte, (1 << width) - 1));
    }
    code = b.createOrFold<OrIOp>(b.createOrFold<ShLIOp>(bits, b.integer(byte, first)), code);
  }
  return isSigned ? Value(b.create<ExtSIOp>(b.getI32Type(), code))
                  : b.create<ExtUIOp>(b.getI32Type(), code);
}

Value BlockMatrix::readSteady(KernelWriter &b, Value value, Value column, Value block) const {
  return formula.emit(b, value, column, b.mul(block, parts.blockSteps),
                      readFields(b, column, block));
}

Value BlockMatrix::readElement(KernelWriter &b, Value column, Value step) const {
  auto remainder = [&](Value index, int64_t size) {
    return b.create<RemUIOp>(index, b.index(size));
  };
  Value block = b.div(step, b.index(parts.blockSteps));
  Value round = b.div(remainder(step, parts.blockSteps), b.index(stepsInRound));
  Value code = b.toFloat(readCode(b, column, block, round, remainder(step, stepsInRound)));
  Value element =
      b.times(b.addNumbers(code, b.real(parts.zero)), readSteady(b, parts.scale, column, block));
  if (parts.offset)
    element = b.addNumbers(element, readSteady(b, parts.offset, column, block));
  return parts.unit ? b.times(element, readSteady(b, parts.unit, column, block)) : element;
}

} // namespace rx::schedule
