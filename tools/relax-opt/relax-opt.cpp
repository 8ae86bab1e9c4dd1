#include "lib/Pipelines/Driver.h"
#include "llvm/Support/InitLLVM.h"

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  return rx::optMain(argc, argv);
}
