#include "lib/Schedule/Cpu/TunedHints.h"

#include "lib/Dialect/TIR/Marks.h"
#include "lib/Rewrite/Notes.h"
#include "lib/Schedule/Tiles/TiledContraction.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/xxhash.h"

namespace rx::schedule {
namespace {

/// The same in any process, and for any model that has this kernel with these names of sizes.
std::string keyOf(tir::PrimFuncOp kernel, const Cpu &cpu, int64_t threads) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  DenseMap<Value, unsigned> numbers;
  auto define = [&](ValueRange values) {
    for (Value value : values)
      numbers.try_emplace(value, numbers.size()), stream << value.getType();
  };
  define(kernel.getArguments());
  kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    stream << op->getName() << op->getPropertiesAsAttribute();
    for (Value operand : op->getOperands())
      stream << ' ' << numbers.lookup(operand);
    define(op->getResults());
    for (Region &region : op->getRegions())
      define(region.getArguments());
  });
  return (cpu.getName() + "/" + Twine(threads) + "/" +
          llvm::utohexstr(llvm::xxh3_64bits(text), true, 16))
      .str();
}

llvm::json::Object describe(Operation *loop, const Cpu &cpu) {
  Hint hint = Hint::of(loop);
  auto block = dyn_cast<tir::BlockOp>(loop);
  std::optional<TiledContraction> c = block ? TiledContraction::match(block) : std::nullopt;
  int64_t columns = Tile::of(hint).columns();
  bool isPacked = c && hint.rows && c->readsPanels(columns);
  llvm::json::Array extents;
  for (sym::Expr extent : block ? block.getDomain() : cast<tir::ReduceOp>(loop).getDomain())
    extents.push_back(extent.getConstant());
  std::string text;
  llvm::raw_string_ostream(text) << tir::ScheduleAttr::get(loop->getContext(), hint);
  return llvm::json::Object{
      {"kind", !block       ? "reduction"
               : c          ? "contraction"
               : hint.steps ? "attention"
               : hint.rows  ? "blocks"
                            : "block"},
      {"extents", std::move(extents)},
      {"lanes", cpu.getVectorBits() / (c ? c->elementType().getIntOrFloatBitWidth() : 32)},
      {"holds_reduction", block && !block.getOps<tir::ReduceOp>().empty()},
      {"panel", isPacked ? columns : 0},
      {"default", text}};
}

} // namespace

void applyTunedHints(tir::PrimFuncOp kernel, DictionaryAttr tuned, const Cpu &cpu,
                     int64_t threads) {
  SmallVector<Operation *> loops;
  llvm::json::Array facts;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<tir::BlockOp, tir::ReduceOp>(op))
      loops.push_back(op), facts.push_back(describe(op, cpu));
  });
  std::string key = keyOf(kernel, cpu, threads), report;
  llvm::raw_string_ostream(report)
      << llvm::json::Value(llvm::json::Object{{"key", key}, {"loops", std::move(facts)}});
  kernel->setAttr(tunableAttrName, StringAttr::get(kernel.getContext(), report));

  auto hints = tuned.getAs<ArrayAttr>(key);
  if (!hints || hints.size() != loops.size())
    return;
  for (auto [loop, hint] : llvm::zip(loops, hints))
    loop->setAttr(hintAttrName, hint);
  noteTaken(kernel, "tuned hints");
}

} // namespace rx::schedule
