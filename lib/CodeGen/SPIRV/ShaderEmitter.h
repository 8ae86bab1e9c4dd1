// The ops of a kernel, as one invocation of a shader runs them.
#pragma once

#include "lib/CodeGen/SPIRV/Shaders.h"
#include "lib/CodeGen/SPIRV/Spirv.h"

namespace rx::vulkan {

/// `value`, and all that it is computed from.
SetVector<Value> sourcesOf(Value value);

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
  void bind(Value value, Id id) { scope[value] = {id, {}, false}; }
  /// Computes the value here, with all that it depends on, unless that has been done.
  Id valueOf(Value value) { return lookup(value).full; }
  /// Runs the ops that have no value yet, and returns what the block yields.
  Ids emitBlock(Block &block);
  /// What `body` computes is forgotten afterwards.
  Ids scoped(function_ref<Ids()> body);
  void emitOp(Operation *op);
  /// In shared memory, if `sharers` gives the size of the workgroup.
  void emitAlloc(tir::AllocOp alloc, uint32_t sharers = 0);
  /// From here on, an invocation whose assertion fails goes on to the barriers, but stores nothing.
  void outliveAssertions() { isSound = variable(integer(i1, 1)); }
  void finishShader(StringRef schedule, uint32_t invocations);

  /// Records the first thing that the kernel needs and Vulkan lacks.
  void refuse(Operation *op, const Twine &what);
  bool hasRefused() const { return !lack.empty(); }

  /// Sees each op first, and says whether it has emitted it.
  std::function<bool(Operation *)> intercept;

private:
  /// An index also has its low 32 bits, which are all that an address needs. Drivers drop whichever
  /// form is unused.
  struct Binding {
    Id full, low;
    /// Whether it is known to lie in `[0, 2^32)`.
    bool isSmall;
  };

  Binding lookup(Value value);
  Id lowOf(Value value);
  void bindSmall(Value value, Id low) { scope[value] = {resize(low, i64), low, true}; }
  Id argument(std::variant<sym::Expr, Value> source);
  Id size(sym::Expr expr);
  void emitArithmetic(Operation *op);
  void emitAssert(tir::AssertOp op);
  Ids emitNest(Block &body, ArrayRef<sym::Expr> extents, unsigned axis, ArrayRef<Id> carried);
  Pointer address(TypedValue<tir::BufferType> buffer, ValueRange indices);

  Shader &shader;
  std::string &lack;
  Pointer constants, status, isSound;
  DenseMap<Value, Pointer> arrays;
  DenseMap<Value, Binding> scope;
};

} // namespace rx::vulkan
