// Splits the derivative of a row function into what the forward saves and what
// the backward computes.

#ifndef NORMC_COMPILER_NORM_DIFFERENTIATE_H
#define NORMC_COMPILER_NORM_DIFFERENTIATE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace normc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Norm/Passes.h.inc"

struct Saved {
  std::vector<bool> arguments;
  /// Counts the results that were added too.
  std::vector<bool> results;
  /// For each result: the sum that it stands in for, rounded, or null.
  std::vector<mlir::Value> sums;
  /// For each wanted argument: an earlier one with the same gradient, or -1.
  std::vector<int> sameGradient;
};

/// Chooses what to save so that any of the `wanted` gradients can be computed,
/// and makes `function` return the per-row scalars among that. The `shared`
/// arguments serve many rows, so saving them costs nothing.
mlir::FailureOr<Saved> extendForward(mlir::func::FuncOp function,
                                     llvm::ArrayRef<unsigned> wanted,
                                     llvm::ArrayRef<unsigned> shared);

/// Adds the backward after an extended `function`. `incoming` has an entry for
/// each original result and `outgoing` for each argument: the element type of
/// its gradient, or null for none.
mlir::FailureOr<mlir::func::FuncOp>
createBackward(mlir::func::FuncOp function, const Saved &saved,
               llvm::ArrayRef<mlir::Type> incoming,
               llvm::ArrayRef<mlir::Type> outgoing);

} // namespace normc

#endif // NORMC_COMPILER_NORM_DIFFERENTIATE_H
