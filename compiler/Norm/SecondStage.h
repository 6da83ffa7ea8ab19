// The kernel that adds up the partial sums of a row function's persistent
// kernel. One launch serves all its sums, whatever their shapes.

#ifndef NORMC_COMPILER_NORM_SECONDSTAGE_H
#define NORMC_COMPILER_NORM_SECONDSTAGE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace normc {

/// Its parameters are those of RowLayout::visitSecondStage. A program takes
/// `span` columns. With several it adds their partials in turn, in float64 if
/// it `widens`. With one, its threads share the partials out.
mlir::OwningOpRef<mlir::ModuleOp>
createSecondStage(llvm::ArrayRef<mlir::Type> totals, int64_t span, bool widens);

} // namespace normc

#endif // NORMC_COMPILER_NORM_SECONDSTAGE_H
