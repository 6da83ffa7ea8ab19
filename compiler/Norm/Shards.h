// A function whose axes are dealt out over ranks. A reduction over such an axis
// becomes a partial result, which the ranks exchange, and a combine.

#ifndef NORMC_COMPILER_NORM_SHARDS_H
#define NORMC_COMPILER_NORM_SHARDS_H

#include "dialects/Norm/Norm.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

/// The axes that cannot be sharded, as the function knows places along them.
AxisSet findPlacedAxes(mlir::func::FuncOp function);

/// The reductions take turns, each after those that it depends on. The function
/// gains an argument for each of the first `gathered` partial results, with
/// `ranks` as its first axis. Returns the next turn's, or none after the last.
llvm::SmallVector<mlir::Value> splitAcrossRanks(mlir::func::FuncOp function,
                                                const AxisSet &sharded,
                                                Axis ranks, size_t gathered);

} // namespace normc

#endif // NORMC_COMPILER_NORM_SHARDS_H
