// Recognises the mask that ends a row: `arange(0, BLOCK) < limit`.

#ifndef NORMC_COMPILER_TILE_ANALYSIS_BOUNDS_H
#define NORMC_COMPILER_TILE_ANALYSIS_BOUNDS_H

#include "mlir/IR/Value.h"

namespace normc {

/// A mask that is true for the elements before a limit, and false from it on.
struct Bound {
  static std::optional<Bound> of(mlir::Value mask);

  /// Exactly one of these is set. The value is a 64-bit scalar.
  std::optional<int64_t> constant;
  mlir::Value value;
};

/// Whether `sink` is a store or a reduction that ignores the elements for which
/// `mask` is false.
bool doesNothingUnless(mlir::Value mask, mlir::Operation *sink);

} // namespace normc

#endif // NORMC_COMPILER_TILE_ANALYSIS_BOUNDS_H
