// The arguments and results of a function of the norm dialect.

#ifndef NORMC_COMPILER_FRONTEND_TORCH_SIGNATURE_H
#define NORMC_COMPILER_FRONTEND_TORCH_SIGNATURE_H

#include "compiler/Frontend/Torch/Tensors.h"
#include "support/Typing.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc::frontend {

/// It has the example's shape.
Array addTensorArgument(Tensors &t, mlir::Block &body, DType dtype);

/// Adds its type and shape.
void describeResult(Tensors &t, const Array &array, Typing &typing);

/// Returns the results, and gives the axes their final numbers.
llvm::Error finishFunction(Tensors &t, mlir::func::FuncOp function,
                           llvm::ArrayRef<Array> inputs,
                           llvm::ArrayRef<Array> results);

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_TORCH_SIGNATURE_H
