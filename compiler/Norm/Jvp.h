// The derivative of a function in forward mode. It is reverse mode applied to
// its own output, which is linear in the gradients that come in. So each op
// needs only the one rule.

#ifndef NORMC_COMPILER_NORM_JVP_H
#define NORMC_COMPILER_NORM_JVP_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

/// `tangents` has a type or null for each argument, and each type adds an
/// argument. The function then returns the tangent of each float among its
/// first `count` results.
mlir::LogicalResult turnIntoTangent(mlir::func::FuncOp function,
                                    llvm::ArrayRef<mlir::Type> tangents,
                                    size_t count);

} // namespace normc

#endif // NORMC_COMPILER_NORM_JVP_H
