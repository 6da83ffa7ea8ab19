// Which 1-D tiles run along one axis: those that an op or a loop ties together.
// Two axes may well have the same length.

#ifndef NORMC_COMPILER_TILE_ANALYSIS_TILEAXES_H
#define NORMC_COMPILER_TILE_ANALYSIS_TILEAXES_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace normc {

class TileAxes {
public:
  explicit TileAxes(mlir::Operation *kernel);

  /// One value that stands for the tile's axis. Null for a scalar, and for a
  /// tile that is newer than the analysis.
  mlir::Value of(mlir::Value tile) const {
    return tiles.contains(tile) ? tiles.getLeaderValue(tile) : mlir::Value();
  }

private:
  llvm::EquivalenceClasses<mlir::Value> tiles;
};

} // namespace normc

#endif // NORMC_COMPILER_TILE_ANALYSIS_TILEAXES_H
