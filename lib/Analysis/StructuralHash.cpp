#include "lib/Analysis/StructuralHash.h"

#include "lib/Analysis/ExternalKernels.h"
#include "lib/Analysis/StructuralEqual.h"
#include "llvm/Support/xxhash.h"

namespace rx {
namespace {

/// Writes what equality looks at, but of a symbolic size only that it is one.
class Outline {
public:
  uint64_t ofFunction(Operation *function) {
    if (!isa<relax::FuncOp, tir::PrimFuncOp>(function)) {
      // Upstream's ops may hold a default attribute that their text, and so equality, leaves out.
      function->print(stream, OpPrintingFlags().useLocalScope().assumeVerified());
      return llvm::xxh3_64bits(text);
    }
    if (StringAttr symbol = externalSymbolOf(function))
      stream << symbol;
    write(function,
          {"sym_name", "sym_visibility", "arg_names", externalSymbolAttrName, operatorTagName});
    return llvm::xxh3_64bits(text);
  }

private:
  void write(Type type) {
    if (auto tuple = dyn_cast<TupleType>(type)) {
      stream << '(';
      for (Type item : tuple)
        write(item);
      stream << ')';
    } else if (auto symbolic = dyn_cast<sym::SymbolicType>(type)) {
      stream << type.getAbstractType().getName() << symbolic.hasRank();
      for (sym::Expr dim : symbolic.getDims())
        write(dim);
      if (auto array = dyn_cast<sym::ArrayType>(type))
        stream << tir::dtypeName(array.getDType()) << array.getPlacement();
    } else if (auto function = dyn_cast<FunctionType>(type)) {
      for (Type item : llvm::concat<const Type>(function.getInputs(), function.getResults()))
        write(item);
    } else if (type.isIntOrIndexOrFloat() || isa<VectorType>(type)) {
      stream << type;
    }
  }

  void write(Attribute attribute) {
    if (auto expr = dyn_cast<sym::Expr>(attribute)) {
      stream << (expr.getConstant() ? std::to_string(expr.getValue()) : "n") << ',';
    } else if (auto type = dyn_cast<TypeAttr>(attribute)) {
      write(type.getValue());
    } else if (auto array = dyn_cast<ArrayAttr>(attribute)) {
      for (Attribute item : array)
        write(item);
    } else if (auto dictionary = dyn_cast<DictionaryAttr>(attribute)) {
      for (NamedAttribute entry : dictionary)
        stream << entry.getName().getValue() << '=', write(entry.getValue());
    } else if (auto elements = dyn_cast<DenseIntOrFPElementsAttr>(attribute)) {
      stream << elements.getType()
             << StringRef(elements.getRawData().data(), elements.getRawData().size());
    } else {
      stream << attribute;
    }
  }

  void define(ValueRange values) {
    for (Value value : values) {
      numbers[value] = definitions++;
      write(value.getType());
    }
  }

  void write(Operation *op, ArrayRef<StringRef> ignored) {
    stream << op->getName() << '(';
    for (Value operand : ownOperands(op))
      if (!isa<sym::DimType>(operand.getType()))
        stream << numbers.lookup(operand) << ',';
    for (NamedAttribute named : op->getAttrDictionary()) {
      if (llvm::is_contained(ignored, named.getName()) || named.getName() == "operandSegmentSizes")
        continue;
      stream << named.getName().getValue() << '=';
      write(named.getValue());
    }
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        define(block.getArguments());
        for (Operation &inner : block)
          writeInner(&inner);
      }
    }
    stream << ')';
  }

  /// An expression counts where it is used, not where it stands.
  void writeInner(Operation *op) {
    // An `else` may be empty or left out.
    if (isa<scf::YieldOp>(op) && !op->getNumOperands())
      return;
    size_t start = text.size();
    write(op, {});
    if (!isExpression(op))
      return define(op->getResults());
    write(op->getResult(0).getType());
    numbers[op->getResult(0)] = llvm::xxh3_64bits(StringRef(text).drop_front(start));
    text.resize(start);
  }

  std::string text;
  llvm::raw_string_ostream stream{text};
  DenseMap<Value, uint64_t> numbers;
  uint64_t definitions = 0;
};

} // namespace

uint64_t stableHash(Operation *root) {
  auto module = dyn_cast<ModuleOp>(root);
  if (!module)
    return Outline().ofFunction(root);
  std::string attributes;
  llvm::raw_string_ostream(attributes) << Attribute(module->getAttrDictionary());
  // A sum, since the order of functions makes no difference.
  uint64_t hash = llvm::xxh3_64bits(attributes);
  for (auto function : module.getOps<SymbolOpInterface>())
    hash += llvm::xxh3_64bits((function.getName() + (function.isPrivate() ? "-" : "+") +
                               Twine(Outline().ofFunction(function)))
                                  .str());
  return hash;
}

} // namespace rx
