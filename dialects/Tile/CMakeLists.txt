add_library(normc-tile STATIC TileDialect.cpp TileOps.cpp)
normc_tablegen(normc-tile TileOps.td
  TileDialect.h.inc=-gen-dialect-decls TileDialect.cpp.inc=-gen-dialect-defs
  TileEnums.h.inc=-gen-enum-decls TileEnums.cpp.inc=-gen-enum-defs
  TileAttrs.h.inc=-gen-attrdef-decls TileAttrs.cpp.inc=-gen-attrdef-defs
  TileTypes.h.inc=-gen-typedef-decls TileTypes.cpp.inc=-gen-typedef-defs
  TileOps.h.inc=-gen-op-decls TileOps.cpp.inc=-gen-op-defs)
normc_link_llvm(normc-tile MLIR MLIRIR MLIRArithDialect MLIRFunctionInterfaces
                MLIRLoopLikeInterface MLIRSideEffectInterfaces)
