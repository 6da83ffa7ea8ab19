// One loop of a streamed program.

#ifndef NORMC_COMPILER_TILE_TRANSFORMS_STREAMLOOP_H
#define NORMC_COMPILER_TILE_TRANSFORMS_STREAMLOOP_H

#include "mlir/IR/Operation.h"

namespace normc {

class NextRows;

/// Which tiles are cut, along their first axis, and how small.
struct Cut {
  unsigned rank;
  int64_t chunk;

  bool hasAxis(mlir::Value value) const;
  bool isTooLong(mlir::Value value) const;
};

struct StreamLoop {
  Cut cut;
  /// Of the tiles that it covers.
  int64_t length;
  /// The reductions and writes that it performs, in program order.
  llvm::SmallVector<mlir::Operation *> sinks;

  /// The sinks and the tile ops that they need, in program order.
  llvm::SmallVector<mlir::Operation *> slice() const;

  /// Replaces the sinks by a loop over chunks, where the last of them stood.
  /// `next` may be null.
  void emit(const NextRows *next) const;
};

} // namespace normc

#endif // NORMC_COMPILER_TILE_TRANSFORMS_STREAMLOOP_H
