// Joins a place to the compiler's target for it. All functions throw Failure.

#ifndef NORMC_RUNTIME_JIT_TARGETS_H
#define NORMC_RUNTIME_JIT_TARGETS_H

#include "compiler/Targets/TargetInfo.h"
#include "runtime/Launch/Place.h"

namespace normc {

TargetInfo targetFor(const Place &place);

/// Takes what the compiler has made for that target.
std::unique_ptr<LoadedKernel> loadCompiled(const Place &place,
                                           const Artifact &artifact);

/// The JSON of normc_list_devices.
std::string listDevices();

/// A GPU's model, or the CPU's.
std::string nameDevice(const Place &place);

/// Throws Failure.
HostCode linkIntoProcess(const Artifact &artifact);

} // namespace normc

#endif // NORMC_RUNTIME_JIT_TARGETS_H
