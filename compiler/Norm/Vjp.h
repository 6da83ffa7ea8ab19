// The derivative of a function in reverse mode, as two more functions: a
// forward that also returns what it saves, and a backward.

#ifndef NORMC_COMPILER_NORM_VJP_H
#define NORMC_COMPILER_NORM_VJP_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

/// Its values are those of the function that it was planned for.
struct Saved {
  std::vector<bool> arguments;
  /// For each of the function's own results. Those precede the arguments that
  /// it updates.
  std::vector<bool> results;
  /// For each of those: the sum that it stands in for, rounded, or null.
  std::vector<mlir::Value> sums;
  llvm::SmallVector<mlir::Value> statistics;
  /// For each wanted argument: an earlier one with the same gradient, or -1.
  std::vector<int> sameGradient;
};

/// Chooses what to save so that any of the `wanted` gradients can be computed.
/// The `shared` arguments serve many rows, so saving them costs nothing.
mlir::FailureOr<Saved> planVjp(mlir::func::FuncOp function, size_t ownResults,
                               llvm::ArrayRef<unsigned> wanted,
                               llvm::ArrayRef<unsigned> shared);

/// It returns the statistics after its own results.
void turnIntoForward(mlir::func::FuncOp function, const Saved &saved);

/// It takes its own arguments, the saved results and statistics, and then the
/// incoming gradients. `incoming` has an entry for each of its own results and
/// `outgoing` for each argument: the type of its gradient, or null for none.
mlir::LogicalResult turnIntoBackward(mlir::func::FuncOp function,
                                     const Saved &saved,
                                     llvm::ArrayRef<mlir::Type> incoming,
                                     llvm::ArrayRef<mlir::Type> outgoing);

} // namespace normc

#endif // NORMC_COMPILER_NORM_VJP_H
