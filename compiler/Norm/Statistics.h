// The values that are as small as the reduction that they come from, as a
// norm's mean and inverse deviation are. They are what a forward saves, and
// what one step of a program hands to the next.

#ifndef NORMC_COMPILER_NORM_STATISTICS_H
#define NORMC_COMPILER_NORM_STATISTICS_H

#include "dialects/Norm/Norm.h"

namespace normc {

/// Maps each to the last reduction that it is computed from.
using Statistics = llvm::DenseMap<mlir::Value, norm::ReduceOp>;

/// What is computed from a `partial` result is left to its combine.
inline Statistics
findStatistics(mlir::Block &body, norm::AxisAnalysis &axes,
               const llvm::DenseSet<mlir::Operation *> &partial =
                   llvm::DenseSet<mlir::Operation *>()) {
  Statistics latest, statistics;
  for (mlir::Operation &op : body.without_terminator()) {
    auto last = llvm::dyn_cast<norm::ReduceOp>(op);
    for (mlir::Value operand : op.getOperands())
      if (norm::ReduceOp own = latest.lookup(operand);
          own && (!last || last->isBeforeInBlock(own)))
        last = own;
    if (!last)
      continue;
    mlir::Value value = op.getResult(0);
    latest[value] = last;
    if (last == &op ||
        (!partial.contains(last) && norm::getRebound(&op).empty() &&
         axes.of(value) == axes.of(last)))
      statistics[value] = last;
  }
  return statistics;
}

} // namespace normc

#endif // NORMC_COMPILER_NORM_STATISTICS_H
