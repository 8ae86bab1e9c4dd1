#ifndef RX_TRANSFORMS_PASSES_TD
#define RX_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class GraphPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::rx::relax::RelaxDialect"];
}

def RefineTypes : GraphPass<"relax-refine-types"> {
  let summary = "Derives every type again, as precisely as the operands allow";
  let description = [{
    Works through calls, `call_tir`, `if` and loops, and narrows each function's result. A
    `match_cast` whose source shows the value of a symbol no longer binds it, and goes once it checks
    nothing. Before: `relax.exp %x : !relax.tensor<[n], f32> -> !relax.tensor<*, f32>`. After:
    `relax.exp %x : !relax.tensor<[n], f32>`.
  }];
}

def BindDynamicDims : GraphPass<"relax-bind-dynamic-dims"> {
  let summary = "Names each `?` that an operator or a kernel is given";
  let description = [{
    Puts a `match_cast` with fresh symbols before the first such use, and refines the types. Kernels
    can then be written in terms of symbols alone. A symbol is never negative, so an operator cannot
    be given a negative entry in a shape that is known only at run time.
  }];
}

def FoldShapeArithmetic : GraphPass<"relax-fold-shape-arithmetic"> {
  let summary = "Turns computations on shapes into symbolic dimensions";
  let description = [{
    A chain such as `shape_of`, `shape_to_tensor`, `take`, `concat`, `tensor_to_shape` becomes one
    `relax.shape`, and the `reshape` that it feeds gets a known shape. Also folds items of tuples and
    reshapes of reshapes, and permutations of permutations.
  }];
}

def FoldConstant : GraphPass<"relax-fold-constant"> {
  let summary = "Computes the operators and kernel calls whose operands are constants in the IR";
  let description = [{
    Before: `relax.add` of `dense<1.0>` and `dense<2.0>`. After: `relax.constant dense<3.0>`. Shapes
    are folded as by `relax-fold-shape-arithmetic`. An op stays if it would fail, if its result has
    more elements than both 64 and its operands, or if it takes over 262,144 steps. So does an op
    on a weight: Python's `FoldConstant` folds those too.
  }];
}

def CanonicalizeBindings : GraphPass<"relax-canonicalize-bindings"> {
  let summary = "Removes the ops that only give a value another name";
  let description = [{
    These are an item of a tuple that was just made, a tuple of all the items of another, and a
    `match_cast` that checks nothing. Adjacent dataflow regions become one, which yields only what is
    used after it.
  }];
}

def StripHints : GraphPass<"relax-strip-hints"> {
  let summary = "Removes the attributes that affect speed and never a result";
  let description = [{
    They are `relax.at_load`, `relax.operator`, and those that start with `tir.schedule`, `meta_schedule.`,
    `software_pipeline_` or `pragma_`. Access modes and devices are not hints.
  }];
}

def FuseOps : GraphPass<"relax-fuse-ops"> {
  let summary = "Fuses chains of `call_tir` into single kernels";
  let description = [{
    A call joins the group that holds all its users. Inside the new kernel, elementwise stages move
    into their producer, such as a matrix product, or into their one consumer, and data movement
    becomes indexing. Kernels are judged by their structure, wherever they came from.
  }];
}

def SplitWeightStages : GraphPass<"relax-split-weight-stages"> {
  let summary = "Gives a kernel of its own to what a hand-scheduled one computes from weights alone";
  let description = [{
    Such a stage fills a buffer of the kernel's own, as `cache_read` and `transform_layout` leave it.
    Before: `call_tir @product(%x, %w)`. After: `call_tir @product_0(%x, call_tir @pack(%w))`,
    of which `relax-lift-to-load-time` makes the inner call once.
  }];
}

def ShareKernels : GraphPass<"relax-share-kernels"> {
  let summary = "Keeps one of each set of private kernels that differ only in names";
}

def LowerCallTIR : GraphPass<"relax-lower-call-tir"> {
  let summary = "Replaces `call_tir` and `call_tir_inplace` by allocations and direct calls";
  let description = [{
    Before: `%y = relax.call_tir @f(%x)`. After: `%b = tir.alloc`, `tir.call @f(read %x, out %b)`,
    `%y = relax.to_tensor %b`. A buffer that its kernel is not proved to fill before reading it is
    `zeroed`. An operand that is updated in place goes through `to_buffer`. Dataflow regions that
    held such calls are dissolved, and pure functions stay pure.
  }];
}

def StaticPlanBlockMemory : GraphPass<"relax-static-plan-block-memory"> {
  let summary = "Passes buffers straight from kernel to kernel, and reuses dead ones";
  let description = [{
    A `to_tensor` whose value only kernels read is removed. Then a `tir.alloc` becomes a `tir.view`
    of an earlier buffer of the same size whose last use, through any view, has passed.
  }];
}

def EliminateCommonSubexpr : GraphPass<"relax-eliminate-common-subexpr"> {
  let summary = "Merges equal ops, in Relax functions and in kernels";
  let description = [{
    Unlike `cse` it follows effects buffer by buffer: two reads are merged unless something between
    them may write that buffer. Repeated checks are merged too.
  }];
}

def DeadCodeElimination : GraphPass<"relax-dead-code-elimination"> {
  let summary = "Removes unused pure ops, unused results of regions and unreachable private functions";
  let options = [
    ListOption<"entryFunctions", "entry-functions", "std::string", "Private functions to keep too">,
  ];
}

def InlinePrivateFunctions : GraphPass<"relax-inline-private-functions"> {
  let summary = "Inlines the private functions that are not recursive";
  let description = [{
    The callee's symbols are replaced all at once, what the call would have checked becomes
    `sym.check`, and all types are derived again. A function does not grow past a million ops.
  }];
}

def ToNonDataflow : GraphPass<"relax-to-non-dataflow"> {
  let summary = "Dissolves every dataflow region";
}

def ConvertToDataflow : GraphPass<"relax-convert-to-dataflow"> {
  let summary = "Puts each run of ops without effects or control flow in a dataflow region";
  let options = [Option<"minSize", "min-size", "int64_t", "2", "The fewest bindings in a region">];
}

def LambdaLift : GraphPass<"relax-lambda-lift"> {
  let summary = "Calls a function directly where it is known which one a closure stands for";
  let description = [{
    Before: `%f = relax.closure @g(%c)`, `relax.invoke %f(%x)`. After: `relax.call @g(%x, %c)`. A
    cast to an object and back hides nothing. Local functions need no lifting: script makes each a
    private function of the module.
  }];
}

def DecomposeOpsForInference : GraphPass<"relax-decompose-ops-for-inference"> {
  let summary = "Replaces `batch_norm` and `dropout` by the arithmetic that they are at inference";
  let description = [{
    What `batch_norm` computes from its parameters alone can then be folded as a constant.
  }];
}

def AnnotateTIROpPattern : GraphPass<"relax-annotate-tir-op-pattern"> {
  let summary = "Writes on each kernel how fusion will class it";
  let description = [{
    The attribute `op_pattern` has TVM's numbers: 0 for elementwise, 1 if that broadcasts, 2 for other
    data movement, 3 for a reduction, 4 for a contraction, and 8 for a kernel that is not fused.
    Fusion itself reads kernels, and never this attribute.
  }];
}

def ToMixedPrecision : GraphPass<"relax-to-mixed-precision"> {
  let summary = "Computes products and convolutions of `f32`, and the cheap ops after them, in `f16`";
  let description = [{
    Before: `relu(matmul(%x, %w))`. After:
    `astype(relu(astype(matmul(astype(%x), astype(%w)) {out_dtype = f32})))`. An operator follows if it
    moves data or cannot lose much, and its other operands are in `f16` too, or are constants that fit.
    Sums, softmax, composites, kernels and the function's result stay as they are.
  }];
  let options = [
    Option<"outDtype", "out-dtype", "std::string", "\"float32\"", "What products give: float32 or float16">,
    ListOption<"halfInputs", "fp16-input-names", "std::string", "Parameters of functions without callers that become f16">,
  ];
}

def CombineParallelMatmul : GraphPass<"relax-combine-parallel-matmul"> {
  let summary = "Makes one product of those that share their left operand";
  let description = [{
    Before: `matmul(%x, %q)`, `matmul(%x, %k)`. After: two slices of `matmul(%x, concat(%q, %k))`. The
    right operands are matrices, none of which may need the result of one of the products.
  }];
}

def InferPurity : GraphPass<"relax-infer-purity"> {
  let summary = "Marks each function, and each call of it, pure or impure according to its body";
}

def BindSymbolicVars : GraphPass<"relax-bind-symbolic-vars"> {
  let summary = "Gives symbols values, and derives all types again";
  let description = [{
    Without `function`, a symbol is bound in each public function that has it, or if there is none,
    in each private one.
  }];
  let options = [
    ListOption<"bindings", "bindings", "std::string", "Entries such as n=3 or m=2*n; a name may hold the escapes of a string">,
    Option<"function", "function", "std::string", "", "Only this function">,
  ];
}

def BindParams : GraphPass<"relax-bind-params"> {
  let summary = "Replaces parameters by constants or weights, and derives all types again";
  let description = [{
    A parameter to bind has the attribute `relax.bind`: dense elements, a number, or
    `{name, digest, type}` for a weight. The symbols that it determines are bound with it, and calls
    of the function lose the argument.
  }];
}

def LiftTransformParams : GraphPass<"relax-lift-transform-params"> {
  let summary = "Separates a function's work on its weights from its work on its inputs";
  let description = [{
    In a function `f` with the attribute `num_input`, the parameters from that position on are
    weights. The pure ops that need only them move to a new function, `f_transform_params`, which
    takes the weights as one tuple and returns another. `f` takes the items of that after its inputs.
    If the weights have symbolic sizes, the last item is a shape that holds those symbols.

    A function stays as it is if it has callers or was lifted before, or if its weights include a
    buffer or do not determine their own symbols.
  }];
}

def RealizeVDevice : GraphPass<"relax-realize-vdevice"> {
  let summary = "Infers devices from hints and annotations";
  let description = [{
    Each `hint_on_device` disappears, or becomes a `to_vdevice` if its input ends up elsewhere. The
    rules are in docs/devices.md.
  }];
  let options = [
    Option<"explain", "explain", "bool", "false", "Emit a remark on why each value is on its device">,
  ];
}

def UpdateVDevice : GraphPass<"relax-update-vdevice"> {
  let summary = "Replaces one of the module's devices by another, everywhere";
  let options = [
    Option<"index", "index", "int64_t", "0", "The position in the module's list of devices">,
    Option<"device", "device", "std::string", "", "The new device: cuda:1, or a #relax.vdevice">,
  ];
}

def InsertBoundsChecks : GraphPass<"tir-insert-bounds-checks"> {
  let summary = "Tests at run time the indices that are not proved to be in range";
  let description = [{
    An index whose extremes are evident is tested once, when the kernel starts. One that depends on data
    is tested at the access. The rest, such as those under a condition, are tested only with `all`.
  }];
  let options = [Option<"all", "all", "bool", "false", "Test every index that is not proved">];
}

#endif
