// Edits of the ops that mix neighbouring elements.

#ifndef NORMC_COMPILER_TILE_TRANSFORMS_GROUPS_H
#define NORMC_COMPILER_TILE_TRANSFORMS_GROUPS_H

#include "mlir/IR/Builders.h"

namespace normc {

/// Makes `op` take the elements where `inside` is false as past the end.
void padGroups(mlir::OpBuilder &builder, mlir::Operation *op,
               mlir::Value inside);

/// Replaces each tile.swap that threads cannot do among themselves by its
/// operand, computed again for the partners' columns. The function's rows must
/// be loads by now.
mlir::LogicalResult reloadSwaps(mlir::Operation *function);

} // namespace normc

#endif // NORMC_COMPILER_TILE_TRANSFORMS_GROUPS_H
