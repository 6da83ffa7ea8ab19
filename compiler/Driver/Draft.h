// A typed function that is being turned into another.

#ifndef NORMC_COMPILER_DRIVER_DRAFT_H
#define NORMC_COMPILER_DRIVER_DRAFT_H

#include "compiler/Driver/Compiler.h"
#include "compiler/Driver/Session.h"
#include "compiler/Frontend/Emitter.h"
#include "dialects/Norm/Norm.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

/// Fails if a derivative in these operands would be lost in a changed argument.
llvm::Error checkKeepsGradients(const Typing &typing,
                                llvm::ArrayRef<unsigned> wanted);

class Draft {
public:
  llvm::Error open(const TypedKernel &typed);
  /// Describes those of the first `count` results that `typing` lacks.
  llvm::Expected<TypedKernel> finish(Typing typing, size_t count);
  /// The same, where the results depend on other arguments than before.
  llvm::Expected<TypedKernel> finishWithSources(Typing typing, size_t count);

  /// Adds guards: from the `first` argument on, each is as long as its axes.
  llvm::Error requireExtents(size_t first, const Example &example,
                             Typing &typing);
  /// For each axis.
  std::vector<FormulaId> getExtents() const;
  void setExtents(llvm::ArrayRef<FormulaId> extents);

  mlir::Type typeOf(DType dtype) { return types.typeOf(dtype); }
  /// Null for each that is missing.
  llvm::SmallVector<mlir::Type>
  convert(llvm::ArrayRef<std::optional<DType>> dtypes);

  Session session;
  mlir::func::FuncOp function;

private:
  void describeShape(const norm::Dims &dims, Typing &typing);

  frontend::Emitter types{&session.context};
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

} // namespace normc

#endif // NORMC_COMPILER_DRIVER_DRAFT_H
