// Shortens the chain of reductions in a derived backward.
//
// A layer norm's has `k = sum(p)` and then `sum(a + k * b)`. As
// `sum(a) + k * sum(b)`, all three sums are taken at once.

#ifndef NORMC_COMPILER_NORM_SPLITSUMS_H
#define NORMC_COMPILER_NORM_SPLITSUMS_H

#include "mlir/IR/Block.h"

namespace normc {

/// Of a row function. It also turns divisions by the width into products. Both
/// change the roundings.
void splitSums(mlir::Block &body);

} // namespace normc

#endif // NORMC_COMPILER_NORM_SPLITSUMS_H
