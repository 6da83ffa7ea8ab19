// Finds how misaligned rows can still be read in whole vectors.
//
// With vectors of 4, a row of 14 elements that starts at element 13 has a head
// of 3 before its first aligned vector:
//
//   column    0 1 2 | 3 4 5 6 | 7 8 9 10 | 11 12 13
//             head  | body               | tail
//
// Every operand whose row starts at the same offset has the same head.

#ifndef NORMC_COMPILER_TILE_ANALYSIS_PEELING_H
#define NORMC_COMPILER_TILE_ANALYSIS_PEELING_H

#include "compiler/Tile/Analysis/AxisInfo.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

struct Peeling {
  /// Nothing if no access to a tile of this length could take whole vectors.
  static std::optional<Peeling> find(mlir::func::FuncOp kernel, int64_t length,
                                     int64_t vector,
                                     const AxisInfoAnalysis &axes);

  struct Term {
    bool isNegative = false;
    llvm::SmallVector<mlir::Value> factors;
  };

  /// The accesses that take whole vectors.
  llvm::SmallVector<mlir::Operation *> accesses;
  /// Where their rows start, less some multiple of a vector, as a sum of
  /// products that a program can compute before anything else.
  llvm::SmallVector<Term> start;
  /// A power of two that divides the head.
  int64_t headDivisor = 1;
  /// The mask `range < width`, if the width is known only at run time. What it
  /// excludes has no effect.
  mlir::Value bound;
};

} // namespace normc

#endif // NORMC_COMPILER_TILE_ANALYSIS_PEELING_H
