#include "lib/Text/SourceLimits.h"

#include "lib/Text/EarlyUses.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/Twine.h"

namespace rx {
namespace {

using llvm::StringRef;
using llvm::Twine;

constexpr size_t maxNumberDigits = 1024;
/// Aliases and result numbers may make a text this much larger than it is written.
constexpr size_t expansionFloor = size_t{64} << 20, expansionFactor = 64;
/// What the parser allocates for each result up to the one that `%x#n` names.
constexpr size_t bytesPerResult = 16;

bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '$' || c == '.'; }
bool isSigil(char c) { return StringRef("#!%@^").contains(c); }
bool isWord(StringRef token) {
  return isWordCharacter(token[0]) || isSigil(token[0]) || token[0] == '"';
}
bool isCloser(StringRef token) { return StringRef(")]}>").contains(token[0]); }

void skipBlanks(StringRef &rest) {
  for (rest = rest.ltrim(StringRef(" \t\r\n\0", 5)); rest.starts_with("//");
       rest = rest.ltrim(StringRef(" \t\r\n\0", 5)))
    rest = rest.substr(rest.find_first_of("\r\n"));
}

size_t tokenLength(StringRef rest) {
  size_t length = 1;
  if (rest[0] == '"') {
    while (length < rest.size() && rest[length] != '"' && rest[length] != '\n')
      length += rest[length] == '\\' ? 2 : 1;
    return std::min(length + 1, rest.size());
  }
  if (rest.starts_with("->") || rest.starts_with("<="))
    return 2;
  if (!isWord(rest))
    return 1;
  bool takesDashes = isSigil(rest[0]) && rest[0] != '@';
  while (length < rest.size() &&
         (isWordCharacter(rest[length]) || (takesDashes && rest[length] == '-')))
    ++length;
  return length;
}

class Scanner {
public:
  explicit Scanner(StringRef text)
      : rest(text), budget(expansionFloor + expansionFactor * text.size()) {}

  /// Stops at the first token that exceeds a limit, and says which.
  std::optional<std::string> scan() {
    for (skipBlanks(rest); !rest.empty(); previous = token) {
      token = rest.take_front(tokenLength(rest));
      rest = rest.drop_front(token.size());
      skipBlanks(rest);

      trackAliasDefinition();
      trackBrackets();
      bool inParentheses = StringRef(brackets).ends_with("(");
      if (StringRef use = earlyUses.step(previous, token, rest, inParentheses); !use.empty()) {
        token = use;
        return ("the value " + use + " is used where it is not defined").str();
      }
      Extent extent = measureToken();
      size_t depth = brackets.size() + signs + affineTerms + extent.depth;
      Extent &total = definedAlias.empty() ? operations : definition;
      total.depth = std::max(total.depth, depth);
      total.bytes += extent.bytes;

      if (depth > maxSourceNesting)
        return ("nesting is deeper than the limit of " + Twine(maxSourceNesting)).str();
      if (total.bytes > budget)
        return ("aliases and result numbers expand to more than " + Twine(budget >> 20) + " MB")
            .str();
      if (llvm::isDigit(token[0]) && token.size() > maxNumberDigits)
        return ("a number is longer than the limit of " + Twine(maxNumberDigits) + " digits").str();
    }
    return std::nullopt;
  }

  const char *position() const { return token.data(); }

private:
  struct Extent {
    size_t depth = 0, bytes = 0;
  };

  /// A definition ends where a word follows a complete type or attribute.
  void trackAliasDefinition() {
    if (!brackets.empty() || !isWord(token))
      return;
    if (!definedAlias.empty() && (isWord(previous) || isCloser(previous))) {
      aliases[definedAlias] = definition;
      definedAlias = {};
    }
    if ((token[0] == '#' || token[0] == '!') && rest.starts_with("=")) {
      definedAlias = token;
      definition = {};
    }
  }

  void trackBrackets() {
    signs = token == "-" ? signs + 1 : 0;
    bool isComparison = previous.starts_with("%");
    if (token == "(" || token == "[" || token == "{" || (token == "<" && !isComparison)) {
      brackets.push_back(token[0]);
      if (!affineStart && (previous == "affine_map" || previous == "affine_set"))
        affineStart = brackets.size();
    } else if (token == ">") {
      if (!brackets.empty() && brackets.back() == '<')
        brackets.pop_back();
    } else if (isCloser(token)) {
      size_t opener = brackets.find_last_not_of('<');
      brackets.resize(opener == std::string::npos ? 0 : opener);
    }
    // The parser of affine expressions recurses at every operator.
    if (brackets.size() < affineStart)
      affineStart = affineTerms = 0;
    else if (affineStart &&
             llvm::is_contained({"+", "-", "*", "mod", "floordiv", "ceildiv"}, token))
      ++affineTerms;
  }

  Extent measureToken() {
    size_t number = 0;
    if (token[0] == '#' && previous.starts_with("%") &&
        !token.drop_front().getAsInteger(10, number)) {
      size_t &highest = highestResult[previous];
      size_t added = std::min(number - std::min(number, highest), budget);
      highest += added;
      return {0, added * bytesPerResult};
    }
    if (auto alias = isSigil(token[0]) ? aliases.find(token) : aliases.end();
        alias != aliases.end())
      return alias->second;
    return {0, token.size()};
  }

  StringRef rest, token, previous = "=", definedAlias;
  size_t budget;
  std::string brackets;
  size_t signs = 0, affineStart = 0, affineTerms = 0;
  Extent operations, definition;
  EarlyUses earlyUses;
  llvm::StringMap<Extent> aliases;
  llvm::StringMap<size_t> highestResult;
};

} // namespace

std::optional<std::string> findExceededLimit(StringRef text, StringRef name) {
  if (text.size() > maxSourceBytes)
    return (name + ": error: longer than the limit of " + Twine(maxSourceBytes >> 30) + " GB")
        .str();
  Scanner scanner(text);
  std::optional<std::string> problem = scanner.scan();
  if (!problem)
    return std::nullopt;
  StringRef before = text.take_front(scanner.position() - text.data());
  size_t line = before.count('\n') + 1, column = before.size() - before.rfind('\n');
  return (name + ":" + Twine(line) + ":" + Twine(column) + ": error: " + *problem).str();
}

} // namespace rx
