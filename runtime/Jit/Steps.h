// Decides which kernels a call takes.

#ifndef NORMC_RUNTIME_JIT_STEPS_H
#define NORMC_RUNTIME_JIT_STEPS_H

#include "runtime/Jit/Variants.h"

namespace normc {

/// The call's own kernel for `request`, and a second-stage reduction if it sums
/// over rows. Throws Failure.
Program<KernelRequest> listSteps(const BoundCall &call,
                                 const VariantRequest &request);

} // namespace normc

#endif // NORMC_RUNTIME_JIT_STEPS_H
