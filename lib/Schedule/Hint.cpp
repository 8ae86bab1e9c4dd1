#include "lib/Schedule/Hint.h"

namespace rx::schedule {

static const struct {
  StringLiteral name;
  int64_t Hint::*member;
  int64_t most;
} entries[] = {{"merge", &Hint::merge, 64},         {"chunk", &Hint::chunk, 1 << 20},
               {"fuse", &Hint::fuse, 64},           {"jam", &Hint::jam, 16},
               {"transpose", &Hint::transpose, 64}, {"interchange", &Hint::interchange, 1},
               {"lanes", &Hint::lanes, 64},         {"axis", &Hint::axis, 64},
               {"rows", &Hint::rows, 16},           {"vectors", &Hint::vectors, 8},
               {"pairs", &Hint::pairs, 1},          {"threads", &Hint::threads, 1024},
               {"tasks", &Hint::tasks, 1 << 20},    {"unroll", &Hint::unroll, mostUnrolledCopies}};

Hint Hint::of(Operation *op) {
  Hint hint;
  if (auto dictionary = op->getAttrOfType<DictionaryAttr>(hintAttrName))
    for (const auto &entry : entries)
      if (auto number = dictionary.getAs<IntegerAttr>(entry.name))
        if (number.getValue().ule(entry.most))
          hint.*entry.member = number.getValue().getZExtValue();
  if (hint.lanes < 2 || !llvm::isPowerOf2_64(hint.lanes))
    hint.lanes = 0;
  return hint;
}

void Hint::attachTo(Operation *op) const {
  Builder builder(op);
  NamedAttrList dictionary;
  for (const auto &entry : entries)
    if (this->*entry.member)
      dictionary.set(entry.name, builder.getI64IntegerAttr(this->*entry.member));
  if (!dictionary.empty())
    op->setAttr(hintAttrName, dictionary.getDictionary(op->getContext()));
}

} // namespace rx::schedule
