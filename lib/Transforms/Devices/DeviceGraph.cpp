#include "lib/Transforms/Devices/DeviceGraph.h"

namespace rx {

/// A longer chain is shown by its start and its anchor.
constexpr unsigned maxStepsShown = 8;

static void describe(const Anchor &anchor, Diagnostic &diagnostic) {
  static constexpr StringLiteral reasons[] = {
      "this annotation says ", "this hint puts its result on ",
      "this is the first hint on it, and nothing else places it; it asks for ",
      "this copies it to ", "this call has it on "};
  diagnostic.attachNote(anchor.location) << reasons[anchor.kind] << anchor.device.getShortName();
}

DeviceNode DeviceGraph::add(size_t count, bool global) {
  auto first = static_cast<DeviceNode>(nodes.size());
  for (DeviceNode node = first; node < first + count; ++node)
    nodes.push_back({node, 1, global, -1, -1});
  return first;
}

DeviceNode DeviceGraph::find(DeviceNode node) {
  while (nodes[node].parent != node)
    node = nodes[node].parent = nodes[nodes[node].parent].parent;
  return node;
}

const Anchor *DeviceGraph::anchorOf(DeviceNode node) {
  int index = nodes[find(node)].classAnchor;
  return index < 0 ? nullptr : &anchors[index];
}

LogicalResult DeviceGraph::unite(DeviceNode a, DeviceNode b, Operation *because) {
  DeviceNode kept = find(a), merged = find(b);
  if (kept == merged)
    return success();
  const Anchor *first = anchorOf(a), *second = anchorOf(b);
  if (first && second && first->device != second->device) {
    InFlightDiagnostic error =
        emitError(because->getLoc())
        << "device conflict: " << because->getName().stripDialect() << " needs "
        << "one device for a value on " << first->device.getShortName() << " and one on "
        << second->device.getShortName() << "; add a hint_on_device where a copy is wanted";
    Trails trails;
    explain(a, *first, trails, *error.getUnderlyingDiagnostic());
    explain(b, *second, trails, *error.getUnderlyingDiagnostic());
    return error;
  }
  if (nodes[kept].size < nodes[merged].size)
    std::swap(kept, merged);
  nodes[merged].parent = kept;
  nodes[kept].size += nodes[merged].size;
  nodes[kept].global |= nodes[merged].global;
  nodes[kept].classAnchor = std::max(nodes[kept].classAnchor, nodes[merged].classAnchor);
  unions.push_back({a, b, because});
  return success();
}

LogicalResult DeviceGraph::fix(const Anchor &anchor) {
  const Anchor *existing = anchorOf(anchor.node);
  if (!existing) {
    nodes[find(anchor.node)].classAnchor = nodes[anchor.node].ownAnchor =
        static_cast<int>(anchors.size());
    anchors.push_back(anchor);
    return success();
  }
  if (existing->device == anchor.device)
    return success();
  InFlightDiagnostic error = emitError(anchor.location)
                             << "device conflict: this puts a value on "
                             << anchor.device.getShortName() << ", but it is on "
                             << existing->device.getShortName();
  Trails trails;
  explain(anchor.node, *existing, trails, *error.getUnderlyingDiagnostic());
  return error;
}

void DeviceGraph::explore(DeviceNode start, const Anchor &anchor, Trails &trails) {
  for (auto [a, b, because] : std::exchange(unions, {})) {
    edges[a].push_back({b, because});
    edges[b].push_back({a, because});
  }
  llvm::SetVector<DeviceNode> members;
  members.insert(start);
  SmallVector<DeviceNode> queue;
  for (size_t next = 0; next < members.size(); ++next) {
    DeviceNode node = members[next];
    if (node == anchor.node || nodes[node].ownAnchor >= 0) {
      trails[node] = {node, nullptr};
      queue.push_back(node);
    }
    for (auto [neighbour, op] : edges[node])
      members.insert(neighbour);
  }
  for (size_t next = 0; next < queue.size(); ++next)
    for (auto [neighbour, op] : edges[queue[next]])
      if (trails.try_emplace(neighbour, queue[next], op).second)
        queue.push_back(neighbour);
}

void DeviceGraph::explain(DeviceNode node, const Anchor &anchor, Trails &trails,
                          Diagnostic &diagnostic) {
  if (!trails.contains(node))
    explore(node, anchor, trails);
  Operation *shown = nullptr;
  for (unsigned steps = 0; Operation *op = trails[node].second; node = trails[node].first) {
    if (op == shown)
      continue;
    if (++steps > maxStepsShown) {
      diagnostic.attachNote(op->getLoc()) << "and from further ops, the nearest of which is this";
      break;
    }
    diagnostic.attachNote(op->getLoc())
        << anchor.device.getShortName() << " comes through this " << op->getName().stripDialect();
    shown = op;
  }
  describe(nodes[node].ownAnchor >= 0 ? anchors[nodes[node].ownAnchor] : anchor, diagnostic);
}

} // namespace rx
