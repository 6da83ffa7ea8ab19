// The passes on the tile dialect. Passes.td describes them.

#ifndef NORMC_COMPILER_TILE_TRANSFORMS_PASSES_H
#define NORMC_COMPILER_TILE_TRANSFORMS_PASSES_H

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace normc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Tile/Transforms/Passes.h.inc"

} // namespace normc

#endif // NORMC_COMPILER_TILE_TRANSFORMS_PASSES_H
