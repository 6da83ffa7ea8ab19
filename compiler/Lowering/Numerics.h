// Float conversions and elementary functions, with no library behind them.

#ifndef NORMC_COMPILER_LOWERING_NUMERICS_H
#define NORMC_COMPILER_LOWERING_NUMERICS_H

#include "compiler/Lowering/Target.h"

namespace normc {

/// The type of a lane. A narrow float is held as its bits, so that no back end
/// converts one unasked.
mlir::Type registerElement(mlir::Type element);
/// The same for an element of a scalar or a tile, as it is stored.
mlir::Type memoryElement(mlir::Type type);

/// Converts lanes that hold `from` to `to`, where at least one is a float.
/// Rounds once, to nearest even; or, to an integer, truncates. Integers and
/// float8 saturate.
mlir::Value convertLanes(Builder &b, const Target &target, mlir::Value value,
                         mlir::Type from, mlir::Type to, bool isSigned);

/// These take float32 or float64 and are good to a few ulp, subnormals too.
/// MLIR's own approximations are for float32 alone.
mlir::Value expandErf(Builder &b, mlir::Value x);
/// `fuses` lets the series use fused multiply-adds.
mlir::Value expandExp(Builder &b, mlir::Value x, bool fuses);
mlir::Value expandLog(Builder &b, mlir::Value x);
mlir::Value expandExp2(Builder &b, mlir::Value x);
mlir::Value expandExpm1(Builder &b, mlir::Value x);
mlir::Value expandLog2(Builder &b, mlir::Value x);
mlir::Value expandLog1p(Builder &b, mlir::Value x);
mlir::Value expandPow(Builder &b, mlir::Value x, mlir::Value y);
mlir::Value expandSine(Builder &b, mlir::Value x, bool isCosine);
mlir::Value expandTanh(Builder &b, mlir::Value x);

/// In float32, for |x| below smallTanhLimit.
mlir::Value expandSmallTanh(Builder &b, mlir::Value x);
inline constexpr double smallTanhLimit = 0.75;

} // namespace normc

#endif // NORMC_COMPILER_LOWERING_NUMERICS_H
