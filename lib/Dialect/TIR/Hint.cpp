#include "dialect/TIR/TIR.h"

#include "mlir/IR/DialectImplementation.h"

namespace rx::tir {
namespace {

struct Entry {
  StringLiteral name;
  int64_t Hint::*member;
  int64_t most;

  /// Empty if the value is valid.
  std::string findFault(int64_t value) const {
    if (value < 0 || value > most)
      return ("'" + name + "' must be from 0 to " + Twine(most) + ", not " + Twine(value)).str();
    bool isPower = !value || (value > 1 && llvm::isPowerOf2_64(value));
    if (!isPower && (member == &Hint::lanes || member == &Hint::invocations))
      return ("'" + name + "' must be a power of two above one, not " + Twine(value)).str();
    return "";
  }
};

const Entry entries[] = {{"merge", &Hint::merge, 64},
                         {"chunk", &Hint::chunk, 1 << 20},
                         {"fuse", &Hint::fuse, 64},
                         {"axis", &Hint::axis, 64},
                         {"lanes", &Hint::lanes, 64},
                         {"jam", &Hint::jam, 16},
                         {"transpose", &Hint::transpose, 64},
                         {"interchange", &Hint::interchange, 1},
                         {"rows", &Hint::rows, 16},
                         {"vectors", &Hint::vectors, 8},
                         {"pairs", &Hint::pairs, 1},
                         {"steps", &Hint::steps, 1024},
                         {"split", &Hint::split, 1 << 20},
                         {"threads", &Hint::threads, 1024},
                         {"tasks", &Hint::tasks, 1 << 20},
                         {"invocations", &Hint::invocations, 1024},
                         {"unroll", &Hint::unroll, mostUnrolledCopies}};

const Entry *findEntry(StringRef name) {
  const Entry *found = llvm::find_if(entries, [&](const Entry &each) { return each.name == name; });
  return found == std::end(entries) ? nullptr : found;
}

std::string describeUnknown(StringRef name) {
  auto names = llvm::map_range(entries, [](const Entry &entry) -> StringRef { return entry.name; });
  return "a schedule has no '" + name.str() + "'; it has " + llvm::join(names, ", ");
}

Hint read(Attribute attribute, function_ref<void(const Twine &)> drop) {
  if (auto typed = dyn_cast_or_null<ScheduleAttr>(attribute))
    return typed.getHint();
  Hint hint;
  auto dictionary = dyn_cast_or_null<DictionaryAttr>(attribute);
  if (attribute && !dictionary)
    drop("it must be a #tir.schedule");
  for (NamedAttribute each : dictionary ? dictionary.getValue() : ArrayRef<NamedAttribute>()) {
    const Entry *entry = findEntry(each.getName());
    auto number = dyn_cast<IntegerAttr>(each.getValue());
    int64_t value = number ? number.getValue().getLimitedValue(INT64_MAX) : -1;
    if (!entry)
      drop(describeUnknown(each.getName()));
    else if (!number)
      drop("'" + entry->name + "' must be an integer");
    else if (std::string fault = entry->findFault(value); !fault.empty())
      drop(fault);
    else
      hint.*entry->member = value;
  }
  return hint;
}

} // namespace

Hint Hint::of(Operation *op) {
  return read(op->getAttr(hintAttrName), [](const Twine &) {});
}

void Hint::warnOfBadEntries(Operation *op) {
  read(op->getAttr(hintAttrName), [&](const Twine &why) {
    emitWarning(op->getLoc()) << "some of the hint '" << hintAttrName << "' is dropped: " << why;
  });
}

void Hint::attachTo(Operation *op) const {
  if (!(*this == Hint()))
    op->setAttr(hintAttrName, ScheduleAttr::get(op->getContext(), *this));
}

bool Hint::operator==(const Hint &other) const {
  return llvm::all_of(
      entries, [&](const Entry &entry) { return this->*entry.member == other.*entry.member; });
}

llvm::hash_code hash_value(const Hint &hint) {
  auto values = llvm::map_range(entries, [&](const Entry &entry) { return hint.*entry.member; });
  return llvm::hash_combine_range(values.begin(), values.end());
}

Attribute ScheduleAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  Hint hint;
  SmallPtrSet<const Entry *, 8> seen;
  auto parseEntry = [&]() -> ParseResult {
    SMLoc place = parser.getCurrentLocation();
    StringRef name;
    if (parser.parseKeyword(&name))
      return failure();
    const Entry *entry = findEntry(name);
    if (!entry)
      return parser.emitError(place, describeUnknown(name));
    if (!seen.insert(entry).second)
      return parser.emitError(place, "'" + name + "' is given twice");
    return failure(parser.parseEqual() || parser.parseInteger(hint.*entry->member));
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseEntry))
    return {};
  return parser.getChecked<ScheduleAttr>(start, parser.getContext(), hint);
}

void ScheduleAttr::print(AsmPrinter &printer) const {
  llvm::ListSeparator comma;
  printer << '<';
  for (const Entry &entry : entries)
    if (int64_t value = getHint().*entry.member)
      printer << StringRef(comma) << entry.name << " = " << value;
  printer << '>';
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError, Hint hint) {
  for (const Entry &entry : entries)
    if (std::string fault = entry.findFault(hint.*entry.member); !fault.empty())
      return emitError() << fault;
  return success();
}

} // namespace rx::tir
