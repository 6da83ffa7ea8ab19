add_library(normc-norm STATIC Norm.cpp)
normc_tablegen(normc-norm NormOps.td
  NormDialect.h.inc=-gen-dialect-decls NormDialect.cpp.inc=-gen-dialect-defs
  NormEnums.h.inc=-gen-enum-decls NormEnums.cpp.inc=-gen-enum-defs
  NormOps.h.inc=-gen-op-decls NormOps.cpp.inc=-gen-op-defs)
normc_link_llvm(normc-norm MLIR MLIRIR MLIRFunctionInterfaces MLIRSideEffectInterfaces)
