// What the passes on the norm dialect need to know of floats and reductions.

#ifndef NORMC_COMPILER_NORM_ARITHMETIC_H
#define NORMC_COMPILER_NORM_ARITHMETIC_H

#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Norm/Norm.h"
#include "dialects/Tile/Tile.h"

namespace normc {

/// Widens or rounds a float scalar or tile.
mlir::Value convertFloat(mlir::OpBuilder &builder, mlir::Value value,
                         mlir::Type element);
/// A result as a float32 or a float64, from before its rounding if it has one.
/// So a sum of such results is rounded after it is taken.
mlir::Value toAccumulator(mlir::OpBuilder &builder, mlir::Value result);

mlir::Value isFinite(Builder &b, mlir::Value x);
/// How many points these axes have, as a float.
mlir::Value countPoints(Builder &b, mlir::Type type, llvm::ArrayRef<Axis> axes);
/// The axes that `count` has such a number of. Null for any other value.
norm::ExtentOp findCounted(mlir::Value count);
mlir::Value sumOver(Builder &b, llvm::ArrayRef<Axis> axes, mlir::Value x);

/// The mean of parts that have these means, and these shares of the elements.
/// `sum` adds over the parts.
mlir::Value joinParts(Builder &b, mlir::Value means, mlir::Value shares,
                      llvm::function_ref<mlir::Value(mlir::Value)> sum);
/// A part's squares about the whole `mean`, given those about its `own`.
mlir::Value addDistances(Builder &b, mlir::Value squares, mlir::Value count,
                         mlir::Value own, mlir::Value mean);

/// Whether widening has left the bits free that so many equal terms take up.
bool sumsExactly(mlir::Value value, int64_t length);
/// Whether norm-fuse-products has marked it so. Any other product may need its
/// factors' order to stay in range.
bool mayRegroup(mlir::Operation *op);

/// A mean and its squares are made of sums.
tile::ReduceKind toTileKind(norm::Reduction kind, mlir::Type element);

} // namespace normc

#endif // NORMC_COMPILER_NORM_ARITHMETIC_H
