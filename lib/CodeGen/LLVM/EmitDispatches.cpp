// The host's side of a Vulkan kernel. It is called like any kernel, but with the runtime's blocks
// of device memory in place of pointers.
#include "lib/CodeGen/LLVM/Functions.h"
#include "lib/CodeGen/LLVM/Matcher.h"
#include "lib/CodeGen/SPIRV/Shaders.h"

namespace rx::codegen {

static Value toWord(Emitter &b, Value scalar) {
  if (isa<FloatType>(scalar.getType()))
    scalar = b.create<arith::BitcastOp>(b.getIntegerType(scalar.getType().getIntOrFloatBitWidth()),
                                        scalar);
  return scalar.getType() == b.wordType ? scalar : b.create<arith::ExtUIOp>(b.wordType, scalar);
}

static void dispatch(Emitter &b, const vulkan::Shader &shader, const IRMapping &values) {
  sym::Expr most = sym::Expr::constant(b.getContext(), vulkan::mostPoints);
  for (sym::Expr count : shader.counts) {
    sym::Message message;
    message << "a loop of " << count << " steps is too long for a Vulkan shader";
    if (!sym::provesAtMost(count, most))
      b.require({count, sym::Relation::AtMost, most, message});
  }
  Values operands(llvm::map_range(shader.buffers, [&](Value root) { return values.lookup(root); }));
  for (const auto &argument : shader.arguments) {
    const Value *scalar = std::get_if<Value>(&argument);
    operands.push_back(scalar ? toWord(b, values.lookup(*scalar))
                              : b.evaluate(std::get<sym::Expr>(argument)));
  }
  StringRef code(reinterpret_cast<const char *>(shader.code.data()), shader.header.codeBytes);
  std::string bytes(reinterpret_cast<const char *>(&shader.header), sizeof(RxShader));
  Value image = b.addressOf(b.library.addBytes(bytes + code.str() + shader.messages, 64));
  Value groups = b.evaluate(shader.groups);
  b.callChecked("rx_vulkan_dispatch", b.wordType, {image, groups, b.spill(operands)});
}

void emitDispatches(Library &library, tir::PrimFuncOp kernel) {
  LLVM::LLVMFuncOp code = library.codeOf(kernel);
  Emitter b(library, code);
  sym::SymbolSet symbols = Library::symbolsOf(kernel);
  for (auto [symbol, value] : llvm::zip(symbols, code.getArguments().take_back(symbols.size())))
    b.bind(symbol, value);
  IRMapping values;
  values.map(kernel.getArguments(), code.getArguments().slice(1, kernel.getNumArguments()));

  vulkan::Shaders shaders = vulkan::emitShaders(kernel);
  const vulkan::Shader *next = shaders.list.begin();
  Values scratch;
  for (Operation &op : kernel.getOps()) {
    b.setLoc(op.getLoc());
    if (auto alloc = dyn_cast<tir::AllocOp>(op)) {
      tir::BufferType type = alloc.getType();
      Value dims = b.spill(b.evaluate(type.getShape()));
      scratch.push_back(
          b.callChecked("rx_vulkan_new_scratch", b.pointerType,
                        {b.word(dtypeCode(type.getElementType())), b.word(type.getShape().size()),
                         dims, b.word(alloc.getZeroed()), b.where()}));
      values.map(alloc.getResult(), scratch.back());
    } else if (auto view = dyn_cast<tir::ViewOp>(op)) {
      checkView(b, view, {});
    } else if (auto check = dyn_cast<sym::CheckOp>(op)) {
      b.require(check.getCondition());
    } else if (next != shaders.list.end() && (next->source == &op || isa<tir::ReturnOp>(op))) {
      library.addShader(kernel, next->schedule, next->header, next->code);
      dispatch(b, *next++, values);
    }
  }
  for (Value block : scratch)
    b.callRuntime("rx_vulkan_free_scratch", {}, block);
  b.create<LLVM::ReturnOp>(b.word(0));
}

} // namespace rx::codegen
