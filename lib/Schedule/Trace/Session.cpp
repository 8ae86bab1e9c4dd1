#include "lib/Schedule/Trace/Session.h"

#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Trace/Steps.h"

namespace rx::schedule {
namespace {

FailureOr<Nodes> getBlock(const Step &step) {
  auto name = step.attributes.getAs<StringAttr>("name");
  if (!name)
    return step.refuse() << "it needs the name of a block";
  if (name == "root")
    return Nodes{step.nest.root()};
  Nodes stages = step.nest.root()->stages(), found;
  llvm::copy_if(stages, std::back_inserter(found),
                [&](Node *stage) { return name == stage->name; });
  for (Node *tile : step.nest.tiles)
    if (found.empty() && name == tile->tileStage->name + "_o")
      return Nodes{tile};
  // An operator's last block goes by the operator's name, as in TVM.
  StringRef kernel = step.nest.kernel->getName().rtrim("_0123456789"), wanted = name.getValue();
  wanted.consume_front("T_");
  if (found.empty() && !stages.empty() && wanted == kernel)
    found.push_back(stages.back());
  if (std::optional<size_t> index = step.recordedPosition(stages.size());
      index && found.size() != 1)
    found = {stages[*index]};
  if (found.size() == 1)
    return step.position = llvm::find(stages, found.front()) - stages.begin(), found;
  InFlightDiagnostic error = step.refuse();
  error << "'" << step.nest.kernel->getName() << "' has "
        << (found.empty() ? "no block" : "several") << " named '" << name.getValue()
        << "'; its blocks are ";
  llvm::interleaveComma(stages, error, [&](Node *stage) { error << "'" << stage->name << "'"; });
  return error;
}

/// Traces of version 1 lack `as_written`, and count on a block's axes coming first.
FailureOr<Nodes> getLoops(const Step &step) {
  step.nest.arrange(step.operands.front(), step.attributes.contains("as_written"));
  return step.operands.front()->loopsAround();
}

/// Once a primitive takes one of a stage's loops, they say their order themselves.
void touchLoops(const Step &step) {
  for (Node *stage : step.nest.root()->stages()) {
    bool takesAll = step.primitive == "tensorize" && step.operands.front() == stage;
    if (takesAll)
      step.nest.arrange(stage, /*asWritten=*/false);
    if (takesAll || llvm::any_of(step.operands, [&](Node *operand) {
          return llvm::is_contained(stage->untouchedLoops, operand);
        })) {
      stage->untouchedLoops.clear();
      stage->annotations.erase(orderAttrName);
    }
  }
}

FailureOr<Nodes> getChildBlocks(const Step &step) {
  return step.operands.front()->isStage() ? Nodes() : step.operands.front()->stages();
}

template <bool ofProducers>
FailureOr<Nodes> getNeighbours(const Step &step) {
  Node *stage = step.operands.front();
  Nodes found, all = step.nest.root()->stages();
  for (Node *other : all) {
    Node *writer = ofProducers ? other : stage, *reader = ofProducers ? stage : other;
    if (llvm::find(all, writer) < llvm::find(all, reader) &&
        llvm::any_of(writer->writes(),
                     [&](Value buffer) { return reader->reads().contains(buffer); }))
      found.push_back(other);
  }
  return found;
}

FailureOr<Nodes> annotate(const Step &step) {
  auto key = step.attributes.getAs<StringAttr>("key");
  NamedAttrList &annotations = step.operands.front()->annotations;
  static const StringRef ownKeys[] = {"",          "extents",   "parallel",      "access",
                                      "sym_name",  "arg_names", "function_type", "sym_visibility",
                                      "arg_attrs", "res_attrs"};
  if (!key || llvm::is_contained(ownKeys, key.getValue()) ||
      key.getValue().starts_with("tir.schedule."))
    return step.refuse() << "this cannot be the key of an annotation";
  if (Attribute value = step.attributes.get("value"))
    annotations.set(key, value);
  else if (step.primitive == "annotate" ||
           (!annotations.erase(key) &&
            !(step.operands.front() == step.nest.root() && (*step.nest.kernel)->removeAttr(key))))
    return step.refuse() << "there is no value for '" << key.getValue() << "'";
  return Nodes();
}

enum class Effect : uint8_t { Asks, Annotates, Schedules };

struct Primitive {
  StringLiteral name;
  /// For each operand `b` (a block), `l` (a loop) or `a` (either, or the root). `*` repeats.
  StringLiteral operands;
  Effect effect;
  FailureOr<Nodes> (*run)(const Step &);
};

constexpr Primitive primitives[] = {
    {"get_block", "", Effect::Asks, getBlock},
    {"get_loops", "a", Effect::Asks, getLoops},
    {"get_child_blocks", "a", Effect::Asks, getChildBlocks},
    {"get_producers", "b", Effect::Asks, getNeighbours<true>},
    {"get_consumers", "b", Effect::Asks, getNeighbours<false>},
    {"annotate", "a", Effect::Annotates, annotate},
    {"unannotate", "a", Effect::Annotates, annotate},
    {"split", "l", Effect::Schedules, split},
    {"fuse", "l*", Effect::Schedules, fuse},
    {"reorder", "l*", Effect::Schedules, reorder},
    {"parallel", "l", Effect::Schedules, parallel},
    {"bind", "l", Effect::Schedules, bindLoop},
    {"vectorize", "l", Effect::Schedules, vectorizeLoop},
    {"unroll", "l", Effect::Schedules, unrollLoop},
    {"tensorize", "a", Effect::Schedules, tensorizeLoop},
    {"compute_at", "bl", Effect::Schedules, computeAt},
    {"reverse_compute_at", "bl", Effect::Schedules, reverseComputeAt},
    {"compute_inline", "b", Effect::Schedules, computeInline},
    {"reverse_compute_inline", "b", Effect::Schedules, reverseComputeInline},
    {"cache_read", "b", Effect::Schedules, cacheRead},
    {"cache_write", "b", Effect::Schedules, cacheWrite},
    {"pack", "bl", Effect::Schedules, pack},
    {"decompose_reduction", "bl", Effect::Schedules, decomposeReduction},
    {"rfactor", "l", Effect::Schedules, rfactor},
    {"set_scope", "b", Effect::Schedules, setScope},
    {"transform_layout", "b", Effect::Schedules, transformLayout},
    {"reindex", "b", Effect::Schedules, reindex},
    {"pad_einsum", "b", Effect::Schedules, padEinsum},
    {"blockize", "l", Effect::Asks, blockize},
};

LogicalResult checkOperands(const Step &step, StringRef kinds) {
  bool repeats = kinds.consume_back("*");
  if (step.operands.size() < kinds.size() || (!repeats && step.operands.size() > kinds.size()))
    return step.refuse() << "it takes " << kinds.size() << (repeats ? " or more" : "")
                         << " loops or blocks, not " << step.operands.size();
  for (auto [position, node] : llvm::enumerate(step.operands)) {
    char kind = kinds[std::min(position, kinds.size() - 1)];
    if (node->isErased)
      return step.refuse() << "an earlier primitive has replaced this loop or block";
    if ((kind == 'l' && !node->isLoop()) || (kind == 'b' && !node->isStage()))
      return step.refuse() << "argument " << position + 1 << " must be "
                           << (kind == 'l' ? "a loop" : "a block other than the root");
  }
  return success();
}

/// What a loop's kind asks of the loops inside it. Any primitive may have changed those.
LogicalResult checkKinds(const Step &step) {
  for (Node *node : step.nest.root()->descendants()) {
    bool isKnown = llvm::all_of(node->bindings, [](auto &entry) { return entry.second.isKnown(); });
    if (!isKnown || !sym::allKnown(node->guards) || (node->isLoop() && !node->extent.isKnown()))
      return step.refuse() << "an index would have more than " << sym::maxExprNodes << " terms";
    if (node->kind == LoopKind::Vectorized && namesLoop(node->extent))
      return step.refuse() << "the extent of a vectorized loop cannot depend on another loop";
    int64_t copies = node->kind == LoopKind::Unrolled ? node->extent.getValue() : 1;
    for (Node *outer : node->loopsAround()) {
      if (outer->kind == LoopKind::Unrolled && copies <= mostUnrolledCopies)
        copies *= std::clamp<int64_t>(outer->extent.getValue(), 1, mostUnrolledCopies + 1);
      if (outer->kind == LoopKind::Vectorized && node->kind != LoopKind::Plain &&
          node->kind != LoopKind::Unrolled)
        return step.refuse() << "a vectorized loop can hold only plain and unrolled loops";
      if (outer->kind == LoopKind::Tensorized &&
          (node->kind != LoopKind::Plain || node->parent->children.size() > 1))
        return step.refuse() << "a tensorized loop can hold only one block, in plain loops";
    }
    if (copies > mostUnrolledCopies)
      return step.refuse() << "unrolling would make more than " << mostUnrolledCopies << " copies";
    if (node->kind == LoopKind::Tensorized && llvm::any_of(node->loopsAround(), [&](Node *outer) {
          return outer->reduces == node->stages().front();
        }))
      return step.refuse() << "a tensorized loop must hold all of its block's reduction";
  }
  return success();
}

} // namespace

FailureOr<Session::Kernel *> Session::findKernel(StringAttr name, Location location) {
  auto kernel = name ? module.lookupSymbol<tir::PrimFuncOp>(name) : nullptr;
  if (!kernel || kernel.isExternal())
    return emitError(location) << "the module has no kernel with a body named '"
                               << (name ? name.getValue() : "") << "'";
  return &kernels.try_emplace(name.str(), kernel).first->second;
}

FailureOr<Handles> Session::apply(StringRef name, ArrayRef<int64_t> operands,
                                  DictionaryAttr attributes, Location location) {
  const Primitive *primitive =
      llvm::find_if(primitives, [&](const Primitive &entry) { return entry.name == name; });
  if (primitive == std::end(primitives))
    return emitError(location) << "there is no primitive named '" << name << "'";
  Kernel *kernel = nullptr;
  Nodes nodes;
  for (uint64_t handle : operands) {
    if (handle >= handles.size() || (kernel && handles[handle].first != kernel))
      return emitError(location) << name << ": the loops and blocks must be of one kernel";
    kernel = handles[handle].first;
    Node *node = handles[handle].second;
    // A tile is its stage to what takes a block, and otherwise its loop.
    if (node->tileLoop)
      node = primitive->operands.starts_with("b") ? node->tileStage : node->tileLoop;
    nodes.push_back(node);
  }
  if (!kernel)
    kernel = findKernel(attributes.getAs<StringAttr>("kernel"), location).value_or(nullptr);
  if (!kernel)
    return failure();

  Step step{kernel->nest, name, nodes, attributes, location, position = std::nullopt, module};
  if (failed(checkOperands(step, primitive->operands)))
    return failure();
  if (primitive->effect == Effect::Schedules)
    touchLoops(step);
  FailureOr<Nodes> results = primitive->run(step);
  if (failed(results))
    return failure();
  if (primitive->effect != Effect::Asks) {
    kernel->nest.isScheduled |= primitive->effect == Effect::Schedules;
    if (failed(checkKinds(step)) || !(kernel->emitted = kernel->nest.emit(location)))
      return failure();
  }
  Handles numbers;
  for (Node *node : *results) {
    numbers.push_back(llvm::find(handles, std::pair(kernel, node)) - handles.begin());
    if (static_cast<size_t>(numbers.back()) == handles.size())
      handles.emplace_back(kernel, node);
  }
  return numbers;
}

void Session::writeTo(ModuleOp target) {
  for (auto &[name, kernel] : kernels) {
    auto old = target.lookupSymbol<tir::PrimFuncOp>(name);
    if (!kernel.emitted || !old)
      continue;
    OwningOpRef<tir::PrimFuncOp> copy = kernel.emitted->clone();
    old->setAttrs((*copy)->getAttrDictionary());
    old.getBody().takeBody(copy->getBody());
  }
}

DictionaryAttr Session::describe(int64_t handle) {
  static constexpr StringLiteral kinds[] = {"serial", "parallel", "vectorized", "unrolled",
                                            "tensorized"};
  Builder builder(module);
  Node *node = handles.at(handle).second;
  NamedAttrList facts;
  if (node->isErased)
    return builder.getDictionaryAttr({});
  if (node->tileLoop)
    return builder.getDictionaryAttr(
        builder.getNamedAttr("name", builder.getStringAttr(node->tileStage->name + "_o")));
  if (!node->isLoop())
    return builder.getDictionaryAttr(
        builder.getNamedAttr("name", builder.getStringAttr(node->parent ? node->name : "root")));
  facts.set("extent", namesLoop(node->extent) ? Expr::unknown(module.getContext()) : node->extent);
  facts.set("kind", builder.getStringAttr(node->binding() ? "thread_binding"
                                                          : kinds[static_cast<int>(node->kind)]));
  facts.set("reduces", builder.getBoolAttr(node->reduces));
  return facts.getDictionary(module.getContext());
}

} // namespace rx::schedule
