#include "lib/Dialect/SilencedDiagnostics.h"
#include "lib/Transforms/Passes.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/AttrTypeSubElements.h"

namespace rx {
#define GEN_PASS_DEF_UPDATEVDEVICE
#include "lib/Transforms/Passes.h.inc"

namespace {

using relax::VDeviceAttr;

struct UpdateVDevice : impl::UpdateVDeviceBase<UpdateVDevice> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(update()))
      signalPassFailure();
  }

  VDeviceAttr parseDevice() {
    SilencedDiagnostics quiet(&getContext());
    std::string text =
        StringRef(device).starts_with("#") ? device : "#relax.vdevice<" + device + ">";
    return dyn_cast_or_null<VDeviceAttr>(parseAttribute(text, &getContext()));
  }

  LogicalResult update() {
    ModuleOp module = getOperation();
    if (device.empty())
      return success();
    auto error = [&] { return emitError(module.getLoc()) << "UpdateVDevice: "; };
    VDeviceAttr replacement = parseDevice();
    if (!replacement)
      return error() << "'" << device << "' is not a device";
    StringRef key = relax::RelaxDialect::devicesAttrName;
    auto listed = module->getAttrOfType<ArrayAttr>(key);
    auto count = static_cast<int64_t>(listed ? listed.size() : 0);
    if (index < 0 || index >= count)
      return error() << "there is no device at position " << index.getValue()
                     << "; the module lists " << count;
    for (auto [position, other] : llvm::enumerate(listed.getAsRange<VDeviceAttr>()))
      if (static_cast<int64_t>(position) != index && other != replacement &&
          other.getShortName() == replacement.getShortName())
        return error() << "the module already has a " << other.getShortName()
                       << " with other options";

    AttrTypeReplacer replacer;
    replacer.addReplacement(
        [&](VDeviceAttr old) { return old == listed[index] ? replacement : old; });
    IRRewriter(&getContext()).modifyOpInPlace(module, [&] {
      replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                            /*replaceTypes=*/true);
      // Two devices may have become one.
      listed = module->getAttrOfType<ArrayAttr>(key);
      llvm::SetVector<Attribute> distinct(listed.begin(), listed.end());
      module->setAttr(key, ArrayAttr::get(&getContext(), distinct.getArrayRef()));
    });
    return success();
  }
};

} // namespace
} // namespace rx
