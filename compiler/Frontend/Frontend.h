// Turns a parsed function and the types of its arguments into the tile dialect,
// or the norm dialect.

#ifndef NORMC_COMPILER_FRONTEND_FRONTEND_H
#define NORMC_COMPILER_FRONTEND_FRONTEND_H

#include "compiler/Frontend/Module.h"
#include "compiler/Norm/Sizes.h"
#include "support/Typing.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace normc::frontend {

struct EmittedKernel {
  /// Holds one function, with an argument for each that is not Known.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// All but the roles.
  Typing typing;
  /// Those of the kernel and of its helpers.
  SourceFiles files;
};

/// The context must have the norm, tile, func, math and scf dialects loaded.
/// Only a tensor function needs an `example`.
llvm::Expected<EmittedKernel> emitKernel(mlir::MLIRContext &context,
                                         const FunctionRef &kernel,
                                         llvm::ArrayRef<ArgumentType> types,
                                         const Example &example);

class Emitter;
/// The part of that which fills in a tensor function's body and signature.
llvm::Error emitTensorFunction(Emitter &e, mlir::func::FuncOp function,
                               const FunctionRef &kernel,
                               llvm::ArrayRef<ArgumentType> types,
                               Example example, Typing &typing);

/// The value of a parameter's default expression.
llvm::Expected<Constant> evaluateDefault(mlir::MLIRContext &context,
                                         const FunctionRef &kernel,
                                         const Expr &value);

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_FRONTEND_H
