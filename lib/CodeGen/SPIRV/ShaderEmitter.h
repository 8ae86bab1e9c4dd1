// The ops of a kernel, as one invocation of a shader runs them.
#pragma once

#include "lib/CodeGen/SPIRV/IndexFacts.h"
#include "lib/CodeGen/SPIRV/Shaders.h"
#include "lib/CodeGen/SPIRV/Spirv.h"
#include "lib/Schedule/Gpu/Lanes.h"

namespace rx::vulkan {

/// `value`, and all that it is computed from.
SetVector<Value> sourcesOf(Value value);

using schedule::isPackable;

inline bool isOnHost(Operation *op) { return isa<tir::PrimFuncOp>(op->getParentOp()); }

class ShaderEmitter : public Spirv {
public:
  ShaderEmitter(Operation *source, Shader &shader, std::string &lack);

  /// This workgroup's number. Those beyond `groups` exit.
  Id enterGroup(sym::Expr groups);
  Id invocation() { return builtin(spirv::BuiltIn::LocalInvocationId, 0); }
  /// An extent in 32 bits.
  Id count(sym::Expr extent);
  /// Gives the axes the coordinates of the point numbered `flat` in row-major order.
  void bindPoint(ArrayRef<BlockArgument> axes, ArrayRef<sym::Expr> extents, Id flat);
  void bind(Value value, Id id) { scope[value] = {id, {}}; }
  void bindSmall(Value value, Id low) { scope[value] = {resize(low, i64), low}; }
  /// Computes the value here, with all that it depends on, unless that has been done.
  Id valueOf(Value value) { return lookup(value).full; }
  /// Runs the ops that have no value yet, and returns what the block yields.
  Ids emitBlock(Block &block);
  /// What `body` computes is forgotten afterwards.
  Ids scoped(function_ref<Ids()> body);
  void emitOp(Operation *op);
  /// In shared memory, if `sharers` gives the size of the workgroup. The first `droppedAxes` tell
  /// only whose part it is.
  void emitAlloc(tir::AllocOp alloc, uint32_t sharers = 0, size_t droppedAxes = 0);
  Pointer arrayOf(Value buffer) const { return arrays.lookup(buffer).pointer; }
  /// From here on, an invocation whose assertion fails goes on to the barriers, but stores nothing.
  void outliveAssertions() { isSound = variable(integer(i1, 1)); }
  void finishShader(StringRef schedule, uint32_t invocations);

  /// Records the first thing that the kernel needs and Vulkan lacks.
  void refuse(Operation *op, const Twine &what);
  bool hasRefused() const { return !lack.empty(); }

  /// Sees each op first, and says whether it has emitted it.
  std::function<bool(Operation *)> intercept;
  /// These read whatever type their array has.
  DenseSet<Operation *> matrixLoads;

private:
  /// An index also has its low 32 bits, which are all that an address needs. Drivers drop whichever
  /// form is unused.
  struct Binding {
    Id full, low;
  };
  struct Array {
    Pointer pointer;
    uint32_t binding = 0;
    bool isWritten = false;
    size_t droppedAxes = 0;
  };

  Binding lookup(Value value);
  Id lowOf(Value value);
  Id argument(std::variant<sym::Expr, Value> source);
  Id size(sym::Expr expr);
  void emitArithmetic(Operation *op);
  void emitAssert(tir::AssertOp op);
  Ids emitNest(Block &body, ArrayRef<sym::Expr> extents, unsigned axis, ArrayRef<Id> carried);
  Ids emitLoop(tir::ForOp op);
  bool emitNaturalDivision(Operation *op);
  void emitVectorOp(Operation *op);

  // Memory.cpp
  void bindBuffers(Operation *source);
  /// The type of an array's elements: the buffer's own, or vectors of them.
  Type chooseUnit(tir::AllocOp alloc, size_t droppedAxes);
  Id loadElement(Pointer memory, Id flat);
  void storeElement(Pointer memory, Id flat, Id value);
  Ids emitAccess(Operation *access);

  Shader &shader;
  std::string &lack;
  Pointer constants, status, isSound;
  IndexFacts facts;
  DenseMap<Value, Array> arrays;
  DenseMap<Value, Binding> scope;
};

} // namespace rx::vulkan
