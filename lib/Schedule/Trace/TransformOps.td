// The primitives of `tir.Schedule`, as ops of the transform dialect.
#ifndef RX_SCHEDULE_TRANSFORM_OPS_TD
#define RX_SCHEDULE_TRANSFORM_OPS_TD

include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/IR/TransformTypes.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// Loops and blocks are parameters, since most of them are no ops of their own. What else a primitive
// takes is in its attributes.
class PrimitiveOp<string primitive, string text>
    : Op<Transform_Dialect, "tir." # primitive, [TransformOpInterface, MemoryEffectsOpInterface]> {
  let cppNamespace = "::rx::schedule::ops";
  let summary = text;
  let arguments = (ins Variadic<Transform_AnyHandleOrParamType>:$handles);
  let results = (outs Variadic<Transform_AnyParamType>:$results);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    ::mlir::DiagnosedSilenceableFailure apply(::mlir::transform::TransformRewriter &,
                                              ::mlir::transform::TransformResults &results,
                                              ::mlir::transform::TransformState &state) {
      return applyPrimitive(*this, results, state);
    }
    void getEffects(::llvm::SmallVectorImpl<::mlir::MemoryEffects::EffectInstance> &effects) {
      getPrimitiveEffects(*this, effects);
    }
  }];
  let extraClassDefinition = [{
    ::mlir::ParseResult $cppClass::parse(::mlir::OpAsmParser &parser, ::mlir::OperationState &state) {
      return parsePrimitive(parser, state);
    }
    void $cppClass::print(::mlir::OpAsmPrinter &printer) { printPrimitive(printer, *this); }
  }];
}

def GetBlockOp : PrimitiveOp<"get_block", "The block `name` of a `kernel` of the module">;
def GetLoopsOp : PrimitiveOp<"get_loops", "The loops around a block, outermost first: `as_written`, or else its axes first">;
def GetChildBlocksOp : PrimitiveOp<"get_child_blocks", "The blocks in a loop, or in the root">;
def GetProducersOp : PrimitiveOp<"get_producers", "The blocks that write what a block reads">;
def GetConsumersOp : PrimitiveOp<"get_consumers", "The blocks that read what a block writes">;
def AnnotateOp : PrimitiveOp<"annotate", "Attaches `value` to a loop or block, under `key`">;
def UnannotateOp : PrimitiveOp<"unannotate", "Removes the annotation `key`">;
def SplitOp : PrimitiveOp<"split", "Makes a loop for each of `factors`, of which 0 is left open">;
def FuseOp : PrimitiveOp<"fuse", "Makes one loop of nested ones">;
def ReorderOp : PrimitiveOp<"reorder", "Puts nested loops in the given order">;
def ParallelOp : PrimitiveOp<"parallel", "Runs a loop on the thread pool">;
def BindOp : PrimitiveOp<"bind", "Runs a loop on the workgroups or the invocations of a GPU, along `axis`">;
def VectorizeOp : PrimitiveOp<"vectorize", "Runs a loop in vectors">;
def UnrollOp : PrimitiveOp<"unroll", "Repeats the body of a loop of constant extent">;
def TensorizeOp : PrimitiveOp<"tensorize", "Computes a contraction in register tiles, of `tile`">;
def ComputeAtOp : PrimitiveOp<"compute_at", "Moves a block into a loop of its consumers">;
def ReverseComputeAtOp : PrimitiveOp<"reverse_compute_at", "Moves a block into a loop of its producer">;
def ComputeInlineOp : PrimitiveOp<"compute_inline", "Computes a block wherever it is read">;
def ReverseComputeInlineOp : PrimitiveOp<"reverse_compute_inline", "Computes a block in its producer">;
def CacheReadOp : PrimitiveOp<"cache_read", "Lets a block read a copy of `buffer`">;
def CacheWriteOp : PrimitiveOp<"cache_write", "Lets a block write `buffer` through a copy">;
def PackOp : PrimitiveOp<"pack", "Copies what a block reads of `buffer` in a loop, in reading order">;
def DecomposeReductionOp : PrimitiveOp<"decompose_reduction", "Stores the initial values before a loop">;
def RFactorOp : PrimitiveOp<"rfactor", "Keeps a partial result, along `axis`, for each index of a loop">;

#endif
