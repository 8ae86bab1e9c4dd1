#include "lib/Builder/Linking.h"

#include "lib/Analysis/ExternalKernels.h"
#include "lib/Analysis/StructuralEqual.h"

namespace rx {
namespace {

SmallVector<StringAttr> calleesOf(Operation *function) {
  SmallVector<StringAttr> names;
  function->walk([&](Operation *op) {
    for (NamedAttribute attribute : op->getAttrs())
      if (auto callee = dyn_cast<FlatSymbolRefAttr>(attribute.getValue()))
        names.push_back(callee.getAttr());
  });
  return names;
}

/// The functions that `target` lacks, or has in another meaning, counting what they call.
SetVector<StringAttr> findMissing(SymbolTable &target, ModuleOp extracted, StringAttr replaced) {
  SetVector<StringAttr> missing;
  DenseMap<StringAttr, SmallVector<StringAttr>> callers;
  for (Operation &function : extracted.getOps()) {
    StringAttr name = SymbolTable::getSymbolName(&function);
    Operation *existing = target.lookup(name);
    if (!function.getPrevNode() || name == replaced || !existing ||
        findDifference(existing, &function))
      missing.insert(name);
    for (StringAttr callee : calleesOf(&function))
      callers[callee].push_back(name);
  }
  for (size_t i = 0; i < missing.size(); ++i)
    for (StringAttr caller : callers.lookup(missing[i]))
      missing.insert(caller);
  return missing;
}

} // namespace

OwningOpRef<ModuleOp> extractFunction(ModuleOp source, StringRef name) {
  SymbolTable symbols(source);
  OwningOpRef<ModuleOp> extracted = source.cloneWithoutRegions();
  Block &body = extracted->getBodyRegion().emplaceBlock();
  SetVector<Operation *> needed;
  needed.insert(symbols.lookup(name));
  for (size_t i = 0; i < needed.size(); ++i) {
    body.push_back(needed[i]->clone());
    for (StringAttr callee : calleesOf(needed[i]))
      if (Operation *function = symbols.lookup(callee))
        needed.insert(function);
  }
  return extracted;
}

void linkFunction(SymbolTable &target, ModuleOp extracted, StringRef name) {
  auto rootName = StringAttr::get(extracted.getContext(), name);
  SetVector<StringAttr> missing = findMissing(target, extracted, rootName);
  SymbolTable incoming(extracted);
  Operation *root = &extracted.getBody()->front();

  DenseMap<StringAttr, StringAttr> newNames;
  for (StringAttr oldName : missing) {
    StringAttr newName = oldName;
    if (incoming.lookup(oldName) == root)
      newName = rootName;
    else
      for (int suffix = 1; newName == rootName || target.lookup(newName) ||
                           (newName != oldName && incoming.lookup(newName));
           ++suffix)
        newName = StringAttr::get(oldName.getContext(), oldName.getValue() + "_" + Twine(suffix));
    newNames[oldName] = newName;
  }

  AttrTypeReplacer renamer;
  renamer.addReplacement([&](FlatSymbolRefAttr callee) {
    StringAttr newName = newNames.lookup(callee.getAttr());
    return std::pair(newName ? FlatSymbolRefAttr::get(newName) : callee, WalkResult::skip());
  });
  Operation *replaced = target.lookup(rootName);
  if (replaced)
    target.remove(replaced);
  for (StringAttr oldName : llvm::reverse(missing)) {
    Operation *function = incoming.lookup(oldName);
    function->remove();
    renamer.recursivelyReplaceElementsIn(function);
    keepExternalSymbol(function, newNames[oldName]);
    SymbolTable::setSymbolName(function, newNames[oldName]);
    if (function != root)
      SymbolTable::setSymbolVisibility(function, SymbolTable::Visibility::Private);
    target.insert(function, replaced ? Block::iterator(replaced) : Block::iterator());
  }
  if (replaced)
    replaced->erase();
}

void renameWeights(ModuleOp module, const std::map<std::string, std::string> &names) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](relax::WeightOp weight) {
    if (auto entry = names.find(weight.getName().str()); entry != names.end())
      rewriter.modifyOpInPlace(weight, [&] { weight.setName(entry->second); });
  });
}

} // namespace rx
