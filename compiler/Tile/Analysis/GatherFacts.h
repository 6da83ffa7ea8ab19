// Derives the facts of Facts.h from a kernel.

#ifndef NORMC_COMPILER_TILE_ANALYSIS_GATHERFACTS_H
#define NORMC_COMPILER_TILE_ANALYSIS_GATHERFACTS_H

#include "compiler/Tile/Analysis/Facts.h"
#include "support/Typing.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

/// Only the counts and the shapes, which a kernel with 2-D tiles has too.
TileFacts measureTiles(mlir::func::FuncOp kernel);

/// The call at hand, or one in which just the operands marked `tile.weight`
/// serve many rows, and have their gradients summed.
enum class Batch : uint8_t { Actual, Usual };

TileFacts gatherTileFacts(mlir::func::FuncOp kernel,
                          Batch batch = Batch::Actual);

/// Whether it has no control flow, no iterations, no atomics and no private
/// memory.
bool isStraightLine(mlir::Block &block);

/// What each argument of a pointer-level kernel is used for.
std::vector<ArgumentRole> findArgumentRoles(mlir::func::FuncOp kernel);

} // namespace normc

#endif // NORMC_COMPILER_TILE_ANALYSIS_GATHERFACTS_H
