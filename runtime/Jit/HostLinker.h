// Links object files into this process with ORC.

#ifndef NORMC_RUNTIME_JIT_HOSTLINKER_H
#define NORMC_RUNTIME_JIT_HOSTLINKER_H

#include "runtime/Devices/LoadedKernel.h"

namespace normc {

/// Throws Failure.
HostCode linkIntoProcess(const Artifact &artifact);

} // namespace normc

#endif // NORMC_RUNTIME_JIT_HOSTLINKER_H
