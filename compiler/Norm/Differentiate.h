// Splits the derivative of a function into what the forward saves and what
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

// Of a tensor function, whose `ownResults` precede the arguments that it
// updates.

struct SavedStatistics {
  std::vector<bool> arguments;
  llvm::SmallVector<mlir::Value> statistics;
  /// As in Saved.
  std::vector<int> sameGradient;
};

/// What the backward needs for the `wanted` gradients.
mlir::FailureOr<SavedStatistics> planVjp(mlir::func::FuncOp function,
                                         size_t ownResults,
                                         llvm::ArrayRef<unsigned> wanted);
/// Makes it the forward, which returns them after its own results.
void returnStatistics(mlir::func::FuncOp function, size_t ownResults,
                      llvm::ArrayRef<mlir::Value> statistics);
/// Makes it the backward, which takes them after its own arguments, and then
/// the incoming gradients. The types are as for createBackward.
mlir::LogicalResult turnIntoVjp(mlir::func::FuncOp function,
                                llvm::ArrayRef<mlir::Value> statistics,
                                llvm::ArrayRef<mlir::Type> incoming,
                                llvm::ArrayRef<mlir::Type> outgoing);

/// Multiplies the small factors first, where norm-fuse-products has allowed it.
/// That follows differentiation, which would give their product a sum of its
/// own.
void regroupScales(mlir::func::FuncOp function);

} // namespace normc

#endif // NORMC_COMPILER_NORM_DIFFERENTIATE_H
