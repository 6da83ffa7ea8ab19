// Runs GPU kernels on the host, a block at a time and each thread as a fibre.

#ifndef NORMC_RUNTIME_DEVICES_SIMULATOR_H
#define NORMC_RUNTIME_DEVICES_SIMULATOR_H

#include "runtime/Devices/LoadedKernel.h"

#include <memory>

namespace normc {

struct HostSymbol {
  const char *name;
  void *address;
};

/// What simulated code must be linked against.
std::vector<HostSymbol> getSimulatorSymbols();

std::unique_ptr<LoadedKernel> makeSimulatedKernel(const Plan &plan,
                                                  HostCode code,
                                                  size_t codeBytes,
                                                  int64_t warpSize);

} // namespace normc

#endif // NORMC_RUNTIME_DEVICES_SIMULATOR_H
