// Reverse mode over the ops of a function, and the tidying of its result.

#ifndef NORMC_COMPILER_NORM_ADJOINTS_H
#define NORMC_COMPILER_NORM_ADJOINTS_H

#include "mlir/IR/Builders.h"

namespace normc {

/// Emits the gradient of each `wanted` argument of `forward`, given one for
/// each of its results, or null. The ops use the forward's own values.
/// Gradients are float32, or float64 for float64 values. Fails on an op that
/// has no rule.
mlir::FailureOr<llvm::SmallVector<mlir::Value>>
emitAdjoints(mlir::OpBuilder &builder, mlir::Block &forward,
             llvm::ArrayRef<unsigned> wanted,
             llvm::ArrayRef<mlir::Value> incoming);

/// For a function that will be differentiated no more.
void removeDetaches(mlir::Operation *function);

/// Takes once the sums that differ only in their scalar factors.
void mergeSums(mlir::Block &body, bool isRowwise);

/// Of a row function. It also turns divisions by the width into products. Both
/// change the roundings.
void splitSums(mlir::Block &body);

} // namespace normc

#endif // NORMC_COMPILER_NORM_ADJOINTS_H
