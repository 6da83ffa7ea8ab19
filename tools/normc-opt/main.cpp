// Runs any of the compiler's passes on MLIR text.

#include "compiler/Driver/Passes.h"
#include "compiler/Lowering/Lanes.h"
#include "compiler/Norm/Passes.h"
#include "compiler/Targets/Targets.h"
#include "compiler/Tile/Transforms/Passes.h"
#include "dialects/Norm/Norm.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<normc::norm::NormDialect, normc::tile::TileDialect,
                  mlir::arith::ArithDialect, mlir::func::FuncDialect,
                  mlir::LLVM::LLVMDialect, mlir::math::MathDialect,
                  mlir::scf::SCFDialect>();
  for (const char *target : {"sm_90", "gfx942"})
    llvm::cantFail(normc::findTarget(target))->registerDialects(registry);
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  normc::registerNormPasses();
  normc::registerTilePasses();
  normc::driver::registerLoweringPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(
      argc, argv, "normc's passes, one at a time\n", registry));
}
