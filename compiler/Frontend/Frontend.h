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
/// Only what is called as a tensor function needs an `example`.
llvm::Expected<EmittedKernel> emitKernel(mlir::MLIRContext &context,
                                         const FunctionRef &kernel,
                                         llvm::ArrayRef<ArgumentType> types,
                                         const Example &example);

class Emitter;
struct Object;
/// The parts of that which fill in a function's body and signature.
llvm::Error emitRowFunction(Emitter &e, mlir::func::FuncOp function,
                            const FunctionRef &kernel,
                            llvm::ArrayRef<ArgumentType> types, Example example,
                            Typing &typing);
llvm::Error emitTensorFunction(Emitter &e, mlir::func::FuncOp function,
                               const FunctionRef &kernel,
                               llvm::ArrayRef<ArgumentType> types,
                               Example example, Typing &typing);

/// For an argument that is not a tensor, by the rules of `normc.language`.
Object addNumberArgument(Emitter &emitter, mlir::Block &body,
                         const ArgumentType &type, const Parameter &parameter);

/// The function's own form. But a row function that has slices is called as a
/// tensor function is, since its typing depends on the widths.
FunctionForm findFormOfCalls(const FunctionRef &kernel);

/// The value of a parameter's default expression.
llvm::Expected<Constant> evaluateDefault(mlir::MLIRContext &context,
                                         const FunctionRef &kernel,
                                         const Expr &value);

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_FRONTEND_H
