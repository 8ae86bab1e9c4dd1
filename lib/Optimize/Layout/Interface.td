#ifndef RX_OPTIMIZE_LAYOUT_INTERFACE_TD
#define RX_OPTIMIZE_LAYOUT_INTERFACE_TD

include "mlir/IR/OpBase.td"

def FollowsLayout : OpInterface<"FollowsLayout"> {
  let cppNamespace = "::rx";
  let description = "An op that can work on operands of which one axis has been moved to the end.";
  let methods = [
    InterfaceMethod<"Builds the same result from such operands, or refuses and builds nothing.",
                    "::mlir::FailureOr<::mlir::Value>", "buildInLayout",
                    (ins "::rx::LayoutBuilder &":$builder)>,
  ];
}

#endif
