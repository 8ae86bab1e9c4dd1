#include "lib/Text/EarlyUses.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace rx {

using llvm::StringRef;

StringRef EarlyUses::mention(StringRef name, bool defines) {
  Region &region = open.back();
  auto [entry, isNew] = names.try_emplace(name, Name{region.id, name});
  Name &known = entry->second;
  if (known.earlyUse.empty())
    return {};
  if (known.region != region.id)
    return known.earlyUse;
  if (defines) {
    known.earlyUse = {};
    region.defined.push_back(name);
  }
  return {};
}

StringRef EarlyUses::step(StringRef previous, StringRef token, StringRef rest, bool inParentheses) {
  if (token == "{") {
    open.push_back({regionCount++, {}});
  } else if (token == "}" && open.size() > 1) {
    for (StringRef name : open.pop_back_val().defined)
      names.erase(name);
  }
  // A new op begins, so the last one had no region for its arguments: it is an external kernel.
  bool beginsOp = token.starts_with("@") || (token.starts_with("%") && rest.starts_with("="));
  if (beginsOp && !inParentheses && open.size() == argumentDepth)
    for (StringRef name : std::exchange(arguments, {}))
      names.erase(name);
  if (token == "(")
    headerDepth += headerDepth || previous.starts_with("^");
  else if (token == ")" && headerDepth)
    --headerDepth;
  bool inBlockHeader = headerDepth > 0;
  if (!token.starts_with("%"))
    return {};
  if (open.size() != argumentDepth)
    llvm::append_range(open[std::min(argumentDepth, open.size() - 1)].defined,
                       std::exchange(arguments, {}));

  // Taking a use for a definition only lets a text through to the parser, so doubt goes that way.
  StringRef afterColon = rest.starts_with(":") ? rest.drop_front().ltrim() : "";
  // What a loop carries may have its location before the `=`.
  bool isAssigned = rest.starts_with("=") || (inParentheses && rest.starts_with("loc("));
  bool isResult =
      inBlockHeader || isAssigned || (!afterColon.empty() && llvm::isDigit(afterColon[0]));
  bool isArgument = rest.starts_with("<") || (inParentheses && !inBlockHeader && previous != "=" &&
                                              (rest.starts_with(":") || isAssigned));
  if (isArgument && names.try_emplace(token, Name{0, {}}).second) {
    arguments.push_back(token);
    argumentDepth = open.size();
  }

  list.push_back(token);
  if (rest.starts_with(",") && rest.drop_front().ltrim().starts_with("%"))
    return {};
  for (StringRef name : std::exchange(list, {}))
    if (StringRef use = mention(name, isResult); !use.empty())
      return use;
  return {};
}

} // namespace rx
