// The primitives of `tir.Schedule`, as ops of the transform dialect.
#ifndef RX_SCHEDULE_TRANSFORM_OPS_TD
#define RX_SCHEDULE_TRANSFORM_OPS_TD

include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/IR/TransformTypes.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// Loops and blocks are parameters, since most of them are no ops of their own. What else a primitive
// takes is in its attributes.
class PrimitiveOp<string primitive, string text, string details, string example>
    : Op<Transform_Dialect, "tir." # primitive, [TransformOpInterface, MemoryEffectsOpInterface]> {
  let cppNamespace = "::rx::schedule::ops";
  let summary = text;
  let description = details # "\n\nIn a kernel of a product `%C`, in the loops `%i`, `%j` and `%k`, " #
    "and an elementwise block `%D` that reads it:\n\n```mlir\n" # example # "\n```\n";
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

def GetBlockOp : PrimitiveOp<"get_block", "The block `name` of a `kernel` of the module",
    "A block without a name goes by that of the buffer it writes.",
    "%block = transform.tir.get_block(%module) {kernel = \"main\", name = \"C\"}">;
def GetLoopsOp : PrimitiveOp<"get_loops", "The loops around a block, outermost first: `as_written`, or else its axes first",
    "There is one result for each loop.",
    "%row, %column = transform.tir.get_loops(%D) {as_written}">;
def GetChildBlocksOp : PrimitiveOp<"get_child_blocks", "The blocks in a loop, or in the root",
    "They are in the order in which they run.",
    "%inside = transform.tir.get_child_blocks(%i)">;
def GetProducersOp : PrimitiveOp<"get_producers", "The blocks that write what a block reads",
    "Only blocks that run earlier count.",
    "%product = transform.tir.get_producers(%D)">;
def GetConsumersOp : PrimitiveOp<"get_consumers", "The blocks that read what a block writes",
    "Only blocks that run later count.",
    "%reader = transform.tir.get_consumers(%C)">;
def AnnotateOp : PrimitiveOp<"annotate", "Attaches `value` to a loop or block, under `key`",
    "Annotations alone leave a kernel to the default schedule.",
    "transform.tir.annotate(%i) {key = \"pragma_note\", value = 1}">;
def UnannotateOp : PrimitiveOp<"unannotate", "Removes the annotation `key`",
    "It is an error if there is none.",
    "transform.tir.annotate(%i) {key = \"pragma_note\", value = 1}\n" #
    "transform.tir.unannotate(%i) {key = \"pragma_note\"}">;
def SplitOp : PrimitiveOp<"split", "Makes a loop for each of `factors`, of which 0 is left open",
    "Iterations past the old extent are skipped.",
    "%outer, %inner = transform.tir.split(%j) {factors = array<i64: 0, 4>}">;
def FuseOp : PrimitiveOp<"fuse", "Makes one loop of nested ones",
    "They are all spatial, or all of one reduction.",
    "%both = transform.tir.fuse(%i, %j)">;
def ReorderOp : PrimitiveOp<"reorder", "Puts nested loops in the given order",
    "Loops between them keep their places.",
    "transform.tir.reorder(%k, %j)">;
def ParallelOp : PrimitiveOp<"parallel", "Runs a loop on the thread pool",
    "Its iterations must be independent.",
    "transform.tir.parallel(%i)">;
def BindOp : PrimitiveOp<"bind", "Runs a loop on the workgroups or the invocations of a GPU, along `axis`",
    "On a CPU it is a parallel loop.",
    "transform.tir.bind(%i) {axis = \"blockIdx.x\"}">;
def VectorizeOp : PrimitiveOp<"vectorize", "Runs a loop in vectors",
    "The loop is spatial. Its tail is masked, so it may have any extent.",
    "transform.tir.vectorize(%j)">;
def UnrollOp : PrimitiveOp<"unroll", "Repeats the body of a loop of constant extent",
    "The copies of all the unrolled loops around a block are limited in number.",
    "transform.tir.unroll(%k)">;
def TensorizeOp : PrimitiveOp<"tensorize", "Computes a contraction in register tiles, of `tile`",
    "A tile is a number of rows and one of vectors. By default it suits the processor. With the names " #
    "of two kernels, a loop that computes as `description` does calls `implementation` instead.",
    "transform.tir.tensorize(%i) {tile = array<i64: 4, 2>}">;
def ComputeAtOp : PrimitiveOp<"compute_at", "Moves a block into a loop of its consumers",
    "Each iteration computes what it needs, in a small buffer.",
    "%row, %column = transform.tir.get_loops(%D)\n" #
    "transform.tir.compute_at(%C, %row)">;
def ReverseComputeAtOp : PrimitiveOp<"reverse_compute_at", "Moves a block into a loop of its producer",
    "Each iteration consumes what it has just finished.",
    "transform.tir.reverse_compute_at(%D, %i)">;
def ComputeInlineOp : PrimitiveOp<"compute_inline", "Computes a block wherever it is read",
    "The block is no reduction, and its buffer no parameter.",
    "%copy = transform.tir.cache_read(%C) {buffer = 0}\n" #
    "transform.tir.compute_inline(%copy)">;
def ReverseComputeInlineOp : PrimitiveOp<"reverse_compute_inline", "Computes a block in its producer",
    "The block is elementwise. Its producer may be a reduction.",
    "transform.tir.reverse_compute_inline(%D)">;
def CacheReadOp : PrimitiveOp<"cache_read", "Lets a block read a copy of `buffer`",
    "The buffer is a name or a position. It gives the block that copies.",
    "%copy = transform.tir.cache_read(%C) {buffer = 1, scope = \"local\"}">;
def CacheWriteOp : PrimitiveOp<"cache_write", "Lets a block write `buffer` through a copy",
    "It gives the block that copies to the old buffer.",
    "%copy = transform.tir.cache_write(%D) {buffer = 0}">;
def PackOp : PrimitiveOp<"pack", "Copies what a block reads of `buffer` in a loop, in reading order",
    "It gives the block that copies, which runs at the start of each iteration.",
    "%copy = transform.tir.pack(%C, %i) {buffer = 1}">;
def DecomposeReductionOp : PrimitiveOp<"decompose_reduction", "Stores the initial values before a loop",
    "It gives the block that stores them.",
    "%init = transform.tir.decompose_reduction(%C, %j)">;
def RFactorOp : PrimitiveOp<"rfactor", "Keeps a partial result, along `axis`, for each index of a loop",
    "The reduction loop becomes spatial. It gives the block of the partial results.",
    "%partial = transform.tir.rfactor(%k) {axis = 0}">;
def SetScopeOp : PrimitiveOp<"set_scope", "Gives a `buffer` that a block writes another `scope`",
    "The buffer is the kernel's own. Only `shared` chooses a memory, on a GPU.",
    "transform.tir.set_scope(%C) {buffer = 0, scope = \"local\"}">;
def TransformLayoutOp : PrimitiveOp<"transform_layout", "Gives a `buffer` other axes, in every block",
    "`digits` has four numbers for each part of an old index: its axis, a divisor, a modulus or " #
    "0, and a stride. Each new axis takes as many of them as `groups` says. The buffer is `written` by the block, or read.",
    "transform.tir.transform_layout(%C) {buffer = 0, written, digits = array<i64: 1, 1, 0, 1, 0, 1, 0, 1>, " #
    "groups = array<i64: 1, 1>}">;
def ReindexOp : PrimitiveOp<"reindex", "Lets a block use a copy of `buffer` that its own axes index",
    "It gives the block that copies. The buffer is `written` by the block, or read.",
    "%copy = transform.tir.reindex(%C) {buffer = 1}">;
def PadEinsumOp : PrimitiveOp<"pad_einsum", "Rounds each axis of a block up to a multiple, of `padding`",
    "The block indexes by its axes alone, and gets padded copies of the buffers that are too small.",
    "transform.tir.pad_einsum(%C) {padding = array<i64: 16, 16, 16>}">;
def BlockizeOp : PrimitiveOp<"blockize", "Names a loop, with the one block in it, as a block",
    "Its loops are those around the loop. It changes nothing in the kernel.",
    "%tile = transform.tir.blockize(%j)">;

#endif
