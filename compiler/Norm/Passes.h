// The passes on the norm dialect. Passes.td describes them.

#ifndef NORMC_COMPILER_NORM_PASSES_H
#define NORMC_COMPILER_NORM_PASSES_H

#include "dialects/Norm/Norm.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace normc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Norm/Passes.h.inc"

/// Multiplies the small factors first, where norm-fuse-products has allowed it.
/// That follows differentiation, which would give their product a sum of its
/// own.
void regroupScales(mlir::func::FuncOp function);

} // namespace normc

#endif // NORMC_COMPILER_NORM_PASSES_H
