// Which tensors must share a device: a union-find that can say why.
#pragma once

#include "dialect/Relax/Relax.h"

#include <deque>

namespace rx {

/// One tensor or buffer: a value, an item of a tuple, or one use of a constant.
using DeviceNode = unsigned;

/// What puts a node, and so its whole class, on a device.
struct Anchor {
  enum Kind : uint8_t { Annotation, HintResult, HintInput, Copy, Caller };
  DeviceNode node;
  relax::VDeviceAttr device;
  Kind kind;
  Location location;
};

class DeviceGraph {
public:
  /// Adds `count` consecutive nodes and returns the first. `global` nodes are in a function that is
  /// never duplicated.
  DeviceNode add(size_t count, bool global);
  DeviceNode find(DeviceNode node);
  bool isGlobal(DeviceNode node) { return nodes[find(node)].global; }
  const Anchor *anchorOf(DeviceNode node);

  /// Each fails, with an error that shows both sides, if a class would be on two devices.
  LogicalResult unite(DeviceNode a, DeviceNode b, Operation *because);
  LogicalResult fix(const Anchor &anchor);

  /// The next step from each node towards an anchor, for the classes explored so far.
  using Trails = DenseMap<DeviceNode, std::pair<DeviceNode, Operation *>>;
  /// Adds notes that lead from `node` to the nearest anchor. `anchor` is that of its class.
  void explain(DeviceNode node, const Anchor &anchor, Trails &trails, Diagnostic &diagnostic);

private:
  struct Node {
    DeviceNode parent;
    unsigned size = 1;
    bool global;
    /// Into `anchors`: that of the class if this is its root, and that which is on this very node.
    int classAnchor = -1, ownAnchor = -1;
  };

  struct Union {
    DeviceNode a, b;
    Operation *because;
  };

  void explore(DeviceNode start, const Anchor &anchor, Trails &trails);

  std::vector<Node> nodes;
  std::deque<Anchor> anchors;
  /// The unions that joined two classes form a tree over each class. They are sorted into `edges`
  /// only when an explanation is needed.
  std::vector<Union> unions;
  DenseMap<DeviceNode, SmallVector<std::pair<DeviceNode, Operation *>, 2>> edges;
};

} // namespace rx
