// Gives a row function the axes of one call, so that it can be planned as any
// tensor function is.

#ifndef NORMC_COMPILER_NORM_ROWAXES_H
#define NORMC_COMPILER_NORM_ROWAXES_H

#include "compiler/Norm/Sizes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

/// Whether a row function is small enough for that, and has no groups.
bool canBindRowAxes(mlir::func::FuncOp function);

/// The example's operands broadcast together. A result that lacks an axis is
/// summed over it.
void bindRowAxes(mlir::func::FuncOp function, Sizes &sizes);

} // namespace normc

#endif // NORMC_COMPILER_NORM_ROWAXES_H
