// Chooses what a forward pass saves, and what its backward computes again.

#ifndef NORMC_COMPILER_NORM_SAVEPLANNER_H
#define NORMC_COMPILER_NORM_SAVEPLANNER_H

#include "compiler/Norm/Statistics.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace normc {

struct SavePlan {
  /// Statistics, and rows that a row function returns.
  llvm::SetVector<mlir::Value> saved;
  /// All that the gradients are then computed from.
  llvm::SetVector<mlir::Value> needed;
  /// What a returned row stands in for, besides itself.
  llvm::MapVector<mlir::Value, mlir::Value> sums;
};

/// `function` computes the gradients too, and the statistics are those of its
/// forward. `shared` lists the arguments that serve many rows, and so cost
/// nothing.
SavePlan planSaves(mlir::func::FuncOp function, const Statistics &statistics,
                   llvm::ArrayRef<mlir::Value> gradients,
                   llvm::ArrayRef<unsigned> shared);

/// The roots and all that they are computed from, as far as `isGiven` values.
llvm::SetVector<mlir::Value>
reach(llvm::ArrayRef<mlir::Value> roots,
      llvm::function_ref<bool(mlir::Value)> isGiven);

/// False for a number.
bool isTensor(mlir::BlockArgument argument);

} // namespace normc

#endif // NORMC_COMPILER_NORM_SAVEPLANNER_H
