// Chooses what a forward pass saves, and what its backward computes again.

#ifndef NORMC_COMPILER_NORM_SAVEPLANNER_H
#define NORMC_COMPILER_NORM_SAVEPLANNER_H

#include "mlir/IR/Block.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace normc {

struct SavePlan {
  /// Returned rows, and per-row scalars.
  llvm::SetVector<mlir::Value> saved;
  /// All that the gradients are then computed from.
  llvm::SetVector<mlir::Value> needed;
  /// What a returned row stands in for, besides itself.
  llvm::MapVector<mlir::Value, mlir::Value> sums;
};

/// `shared` lists the arguments that serve many rows, and so cost nothing.
SavePlan planSaves(mlir::Block &body, llvm::ArrayRef<mlir::Value> gradients,
                   llvm::ArrayRef<unsigned> shared);

/// The roots and all that they are computed from, as far as `isGiven` values.
llvm::SetVector<mlir::Value>
reach(llvm::ArrayRef<mlir::Value> roots,
      llvm::function_ref<bool(mlir::Value)> isGiven);

/// Whether it is a row or a per-row scalar.
bool isTensor(mlir::BlockArgument argument);

} // namespace normc

#endif // NORMC_COMPILER_NORM_SAVEPLANNER_H
