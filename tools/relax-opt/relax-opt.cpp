#include "lib/Pipelines/Registration.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  rx::registerDialects(registry);
  rx::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Relax and TIR optimizer\n", registry));
}
