// Edits the arguments and the results of a function of the norm dialect.

#ifndef NORMC_COMPILER_NORM_FUNCTIONS_H
#define NORMC_COMPILER_NORM_FUNCTIONS_H

#include "compiler/Norm/Sizes.h"
#include "dialects/Norm/Norm.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

/// `dims` is null for a number.
mlir::Value addArgument(mlir::func::FuncOp function, mlir::Type type,
                        mlir::Attribute dims);
void setResults(mlir::func::FuncOp function, llvm::ArrayRef<mlir::Value> values,
                llvm::ArrayRef<mlir::Attribute> dims);
void eraseDeadOps(mlir::Block &body);
/// A dimension for each of its axes.
norm::Dims spreadOut(mlir::Value value, norm::AxisAnalysis &axes);
Size extentOf(mlir::func::FuncOp function, Sizes &sizes,
              llvm::ArrayRef<Axis> axes);
/// The arguments that the gradient of `result` reaches.
std::vector<int32_t> findSources(mlir::Value result);

} // namespace normc

#endif // NORMC_COMPILER_NORM_FUNCTIONS_H
