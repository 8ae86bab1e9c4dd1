#include "lib/Analysis/CallGraph.h"

#include "llvm/ADT/SCCIterator.h"

namespace {

struct CallNode {
  rx::relax::FuncOp function;
  llvm::SmallVector<CallNode *> callees;
};

} // namespace

template <>
struct llvm::GraphTraits<CallNode *> {
  using NodeRef = CallNode *;
  using ChildIteratorType = CallNode **;
  static NodeRef getEntryNode(NodeRef node) { return node; }
  static ChildIteratorType child_begin(NodeRef node) { return node->callees.begin(); }
  static ChildIteratorType child_end(NodeRef node) { return node->callees.end(); }
};

namespace rx {

RelaxCallGraph::RelaxCallGraph(ModuleOp module) {
  std::map<StringRef, CallNode> nodes;
  for (auto function : module.getOps<relax::FuncOp>())
    nodes[function.getName()].function = function;
  CallNode root;
  for (auto &[name, node] : nodes) {
    root.callees.push_back(&node);
    node.function.walk([&, &node = node](relax::CallOp call) {
      CallNode &callee = nodes.at(call.getCallee());
      node.callees.push_back(&callee);
      calls[callee.function].push_back(call);
    });
    node.function.walk(
        [&](relax::ClosureOp closure) { escaping.insert(nodes.at(closure.getCallee()).function); });
  }
  for (auto component = llvm::scc_begin(&root); !component.isAtEnd(); ++component) {
    for (CallNode *node : *component) {
      if (node == &root)
        continue;
      order.push_back(node->function);
      if (component.hasCycle())
        cycles[node->function] = component->front()->function;
    }
  }
}

} // namespace rx
