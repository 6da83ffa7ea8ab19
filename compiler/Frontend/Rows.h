// The axes of a row function's values while it is being read.
//
// Its builtins are those of pointer-level kernels, and build tiles. A row is a
// tile of unknown length, whose axis is kept here. At the end, the tiles become
// values of the norm dialect.

#ifndef NORMC_COMPILER_FRONTEND_ROWS_H
#define NORMC_COMPILER_FRONTEND_ROWS_H

#include "compiler/Frontend/Torch/Tensors.h"

namespace normc::frontend {

class Rows {
public:
  Rows(Tensors &t, mlir::Block &body, bool maySlice)
      : maySlice(maySlice), t(t), body(body) {}

  /// One axis, or none for a row of one element, which broadcasts.
  Axes axesOf(mlir::Value row);
  /// A scalar or a row, as a row along these axes.
  mlir::Value spread(mlir::Value value, const Axes &axes);
  /// The row 0, 1, 2, ...
  mlir::Value number(const Axes &axes);
  llvm::Expected<Object> slice(Tensor row, const Slice &slice);
  /// Lets the bounds of slices use this integer argument.
  void addInteger(mlir::BlockArgument argument);

  /// Fails if rows of different lengths have met, or there are too many.
  llvm::Error check();
  /// Leaves no tile in the body.
  void convert();

  /// Whether it is typed for the shapes of one call, as slices need.
  const bool maySlice;

private:
  /// Finds the axes of the ops that are new.
  void follow();
  Axes meet(const Axes &first, const Axes &second);
  std::optional<Size> findSize(mlir::Value integer, int depth);

  Tensors &t;
  mlir::Block &body;
  /// A splat has none, as it takes that of the row beside it.
  llvm::DenseMap<mlir::Value, Axes> known;
  llvm::DenseMap<mlir::Value, Size> sizes;
  mlir::Operation *last = nullptr;
  size_t ops = 0;
  std::string mismatch;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_ROWS_H
