// Runs kernels on the CPU's cores.

#ifndef NORMC_RUNTIME_DEVICES_HOST_H
#define NORMC_RUNTIME_DEVICES_HOST_H

#include "runtime/Devices/LoadedKernel.h"

#include <memory>

namespace normc {

std::unique_ptr<LoadedKernel> makeHostKernel(const Plan &plan, HostCode code);

/// Throws Failure.
HostCode loadSharedObject(const Artifact &artifact);
/// This processor's `PortableTarget::level`: 3 for one of x86-64-v3.
int getHostLevel();

} // namespace normc

#endif // NORMC_RUNTIME_DEVICES_HOST_H
