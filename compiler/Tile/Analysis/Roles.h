// What each argument of a pointer-level kernel is used for.

#ifndef NORMC_COMPILER_TILE_ANALYSIS_ROLES_H
#define NORMC_COMPILER_TILE_ANALYSIS_ROLES_H

#include "support/Typing.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

std::vector<ArgumentRole> findArgumentRoles(mlir::func::FuncOp kernel);

} // namespace normc

#endif // NORMC_COMPILER_TILE_ANALYSIS_ROLES_H
