#include "lib/CodeGen/SPIRV/BoundLoops.h"

namespace rx::vulkan {

/// The largest workgroup that every device has.
constexpr uint32_t groupSize = 128;

/// What a block means on a GPU: one invocation for each point.
static void emitPoints(ShaderEmitter &b, tir::BlockOp block) {
  sym::Expr points = schedule::countPoints(block.getContext(), block.getAxes());
  Id point = b.add(b.multiply(b.enterGroup(sym::ceilDiv(points, groupSize)), b.u32(groupSize)),
                   b.invocation());
  b.exitIf(b.test(Code::OpUGreaterThanEqual, point, b.count(points)));
  b.bindPoint(block.getAxes(), block.getDomain(), point);
  b.emitBlock(*block.getBody());
  b.finishShader("points", groupSize);
}

Shaders emitShaders(tir::PrimFuncOp kernel) {
  Shaders shaders;
  if (kernel.isExternal()) {
    shaders.lack = "external code";
  } else if (isParallel(kernel)) {
    for (Operation &op : kernel.getOps()) {
      if (!isa<tir::BlockOp, tir::ForOp>(op))
        continue;
      ShaderEmitter b(&op, shaders.list.emplace_back(), shaders.lack);
      if (auto block = dyn_cast<tir::BlockOp>(op))
        emitPoints(b, block);
      else
        emitBoundLoops(b, cast<tir::ForOp>(op));
    }
  } else {
    ShaderEmitter b(kernel, shaders.list.emplace_back(), shaders.lack);
    b.enterGroup(sym::Expr::constant(kernel.getContext(), 1));
    b.emitBlock(kernel.getBody().front());
    b.finishShader("serial", 1);
  }
  return shaders;
}

} // namespace rx::vulkan
