// A tile of sums that the subgroups of a workgroup hold as cooperative matrices.
#pragma once

#include "lib/CodeGen/SPIRV/ShaderEmitter.h"

namespace rx::vulkan {

/// The subgroups form a grid, and that is repeated over the tile. Two kinds of block may use it:
/// one that adds the product of two shared panels, and one that copies a band of its rows to a
/// shared buffer.
class MatrixTile {
public:
  /// Missing unless the buffer asks for that, and the device and all its uses allow it.
  static std::optional<MatrixTile> match(tir::AllocOp sums, int64_t invocations);

  void emitAlloc(ShaderEmitter &b);
  /// Returns whether the block is one that uses the tile.
  bool emitBlock(ShaderEmitter &b, tir::BlockOp block);
  /// The loads from panels that become loads of matrices.
  SmallVector<Operation *> getPanelLoads() const;

private:
  struct Operand {
    tir::LoadOp load;
    bool hasStepsFirst;
  };
  struct Use {
    /// Of a product.
    SmallVector<Operand, 2> factors;
    /// Of a copy.
    tir::StoreOp copy;
    int64_t band = 0;
  };
  std::optional<Use> matchProduct(tir::BlockOp block) const;
  std::optional<Use> matchCopy(tir::BlockOp block) const;
  void emitProduct(ShaderEmitter &b, tir::BlockOp block, const Use &use);
  /// The first row or column of a subgroup's matrix.
  Id startOf(ShaderEmitter &b, bool isColumn, int64_t index) const;

  mutable tir::AllocOp sums;
  int64_t side = 0, subgroup = 0;
  /// Subgroups in the grid, and matrices of each: down, and across.
  std::array<int64_t, 2> grid{}, counts{};
  llvm::MapVector<Operation *, Use> uses;
  SmallVector<Pointer> matrices;
};

} // namespace rx::vulkan
