// Prefetches on a CPU. Only the first loop of a streamed program would read
// memory, and only its last would write it, so the bus would idle in between.
// Instead each loop asks for an equal share of a later program's rows. A
// program with no loop asks for a whole row at each access.

#ifndef NORMC_COMPILER_TILE_TRANSFORMS_NEXTROWS_H
#define NORMC_COMPILER_TILE_TRANSFORMS_NEXTROWS_H

#include "compiler/Tile/Transforms/Rewriting.h"
#include "compiler/Tile/Transforms/StreamLoop.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

class NextRows {
public:
  /// Finds the rows, and computes where they start at the top of the kernel. So
  /// none of `loops` may have been emitted.
  NextRows(mlir::func::FuncOp kernel, llvm::ArrayRef<StreamLoop> loops);

  /// For the chunk at `start` of a loop that stops at `end`.
  void prefetch(Builder &b, const StreamLoop &loop, mlir::Value start,
                mlir::Value end) const;

private:
  struct Row {
    void prefetch(Builder &b, mlir::Value offset, int64_t count) const;

    mlir::Value base, start;
    int64_t length, elementBytes;
  };

  llvm::SmallVector<Row> rows;
  /// Those that run once for each row.
  llvm::SmallVector<const StreamLoop *> outerLoops;
};

} // namespace normc

#endif // NORMC_COMPILER_TILE_TRANSFORMS_NEXTROWS_H
