// How floats are held in registers, and converted.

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

} // namespace normc

#endif // NORMC_COMPILER_LOWERING_NUMERICS_H
