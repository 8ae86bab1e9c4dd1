#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

LogicalResult foldTupleItem(relax::TupleItemOp op, PatternRewriter &rewriter);

/// The patterns of `relax-fold-shape-arithmetic`.
void populateShapeFoldingPatterns(RewritePatternSet &patterns);

} // namespace rx
