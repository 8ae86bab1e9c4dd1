// A kernel as a tree of loops and stages, which is what a user's schedule rearranges. A stage is a
// block of the original kernel, whose axes are bound to expressions over the loops around it.
#pragma once

#include "dialect/Relax/Relax.h"
#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

#include <deque>

namespace rx::schedule {

using sym::Expr;

/// On a block whose script had a reduction loop outside a spatial one: the kinds of its loops,
/// outermost first, as in "SRS".
constexpr StringLiteral orderAttrName = "tir.schedule.order";

/// What ties the iterations of a loop together, with the loops around it held still.
enum class Dependence : uint8_t { None, Reduction, Unknown };
enum class LoopKind : uint8_t { Plain, Parallel, Vectorized, Unrolled, Tensorized };

/// The root, a loop or a stage. Outside the tree, also a tile: the name that `blockize` gives to a
/// loop with the one stage in it.
struct Node {
  Node *parent = nullptr;
  SmallVector<Node *, 2> children;
  bool isErased = false;
  NamedAttrList annotations;

  // Of a loop.
  Expr index, extent;
  Dependence dependence = Dependence::None;
  LoopKind kind = LoopKind::Plain;
  /// The stage that a reduction loop accumulates.
  Node *reduces = nullptr;

  // Of a stage.
  std::string name;
  tir::BlockOp block;
  /// The block's reduction, if its axes are loops too.
  tir::ReduceOp reduce;
  /// For the axes of both, and for the indices of the `tir.for`s that were around them.
  llvm::MapVector<Value, Expr> bindings;
  /// The stage runs where none of these is negative.
  sym::Dims guards;
  /// Its own loops, axes first, until a primitive takes one of them.
  SmallVector<Node *> untouchedLoops;
  /// It depends on loops that it does not own, so it stays in them.
  bool isPinned = false;
  /// It computes what its consumers need, not each point once.
  bool isOnDemand = false;
  /// It was split off from a reduction, to store the initial values.
  bool initializes = false;

  // Of a tile.
  Node *tileLoop = nullptr, *tileStage = nullptr;

  bool isLoop() const { return static_cast<bool>(index); }
  bool isStage() const { return static_cast<bool>(block); }
  /// Of a loop: what `bind` gave it, if anything.
  Attribute binding() const { return annotations.get(bindingAttrName); }
  bool contains(const Node *other) const;
  size_t position() const { return llvm::find(parent->children, this) - parent->children.begin(); }
  /// The ancestor that is a child of the root.
  Node *top() { return parent->parent ? parent->top() : this; }
  /// Outermost first. With `scope`, only those inside it.
  SmallVector<Node *> loopsAround(const Node *scope = nullptr) const;
  /// Itself and all that it holds, in order.
  SmallVector<Node *> descendants();
  SmallVector<Node *> stages();

  /// Of a stage: its loads and stores of exactly this buffer.
  SmallVector<Operation *> accesses(Value buffer);
  /// Of a stage: parameters and allocations, in order of first use.
  SetVector<Value> reads(), writes();
  /// Of a stage: whether a guard limits its own reduction rather than its points.
  bool limitsReduction(Expr guard) const;
};

struct Range {
  Expr start, extent;
};
using Region = SmallVector<Range, 4>;

class Nest {
public:
  explicit Nest(tir::PrimFuncOp original);

  Node *root() { return &nodes.front(); }
  Expr constant(int64_t value) { return Expr::constant(kernel->getContext(), value); }
  std::string nameOf(Value buffer);

  /// These nodes are not yet in the tree.
  Node *newLoop(Expr extent, Dependence dependence);
  Node *newStage(tir::BlockOp block, const Twine &name);
  Node *newTile(Node *loop, Node *stage);
  /// An empty block for a new stage.
  tir::BlockOp newBlock(ArrayRef<Expr> extents, Location location);
  Value newBuffer(ArrayRef<Expr> shape, Type element, const Twine &name, Location location);
  /// Binds a stage to new loops, over `region` or else its whole domain. Returns the outermost
  /// node.
  Node *surround(Node *stage, const Region *region = nullptr);

  /// Nests a stage's untouched loops in the order of its script, or else axes first.
  void arrange(Node *stage, bool asWritten);

  void insert(Node *node, Node *parent, size_t position);
  /// Takes out a stage, and erases the loops that this leaves empty.
  void detach(Node *stage);

  SmallVector<Node *> readersOf(Value buffer), writersOf(Value buffer);
  /// Whether a buffer is the kernel's own, and is only loaded from and stored to.
  bool isIntermediate(Value buffer);
  /// The indices of a stage's load or store, over the loops. `?` where they depend on data.
  sym::Dims indicesOf(Node *stage, Operation *access);
  /// A box around what `stages` touch of a buffer in one iteration of `scope`, on one thread or on
  /// all of them.
  Region regionOf(Value buffer, ArrayRef<Node *> stages, Node *scope, bool ofAllThreads = false);

  /// The kernel that the tree describes, verified. Null after an error.
  OwningOpRef<tir::PrimFuncOp> emit(Location location);

  /// A private copy. It holds the blocks and buffers that the nodes name, in no useful order.
  OwningOpRef<tir::PrimFuncOp> kernel;
  /// The allocations, views and checks that come before all loops.
  SmallVector<Operation *> prologue;
  /// Buffers that pass no value from one iteration to the next of the loop around all their uses.
  SetVector<Value> localBuffers;
  /// What `compute_at` had a stage fill of such a buffer. Fusing its loops would hide that.
  DenseMap<Value, Region> demanded;
  SmallVector<Node *> tiles;
  bool isScheduled = false;

private:
  void lift(Block &body, Node *parent, const llvm::MapVector<Value, Expr> &outer);

  std::deque<Node> nodes;
};

SmallVector<tir::LoopAxis> axesOf(ArrayRef<Node *> loops);
bool namesLoop(Expr expr);
/// Whether `cache_read` made the buffer with the scope "shared".
bool isShared(Value buffer);
/// Computes an expression, given the values of the loop indices in it.
Value materialize(LoopBuilder &builder, Expr expr, const DenseMap<Expr, Value> &indices);
/// Whether the reduction's axes can be loops: the block has no other, and nothing before it writes.
tir::ReduceOp findOwnReduction(tir::BlockOp block);

} // namespace rx::schedule
