// How accurate an elementary function has to be, for the results that it feeds.

#ifndef NORMC_COMPILER_NORM_ACCURACY_H
#define NORMC_COMPILER_NORM_ACCURACY_H

#include "mlir/IR/Operation.h"

namespace normc {

/// Each keeps the absolute error of a float32 near 1. They differ where the
/// function is near zero.
enum class Accuracy : uint8_t {
  /// A few units in the last place.
  Full,
  /// A relative error of 2^-14. An op says so with the flag `afn`.
  Narrow,
  /// Any relative error, as a constant is added. It has `nsz` too.
  Absolute
};

Accuracy getAccuracy(mlir::Operation *op);
/// Does nothing unless the op has a cheaper form.
void setAccuracy(mlir::Operation *op, Accuracy accuracy);

} // namespace normc

#endif // NORMC_COMPILER_NORM_ACCURACY_H
