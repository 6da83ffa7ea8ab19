// Loaded code, which the kernels that mean the same have in common.

#ifndef NORMC_RUNTIME_LAUNCH_SHAREDCODE_H
#define NORMC_RUNTIME_LAUNCH_SHAREDCODE_H

#include "runtime/Devices/LoadedKernel.h"

#include <functional>

namespace normc {

struct Place;

/// The host's code is freed with its last owner. A GPU's stays for good, since
/// a captured graph may launch it at any time.
using SharedCode = std::shared_ptr<const LoadedKernel>;

/// Calls `load`, unless code of this name is loaded there.
SharedCode
shareCode(const Place &place, std::string_view name,
          const std::function<std::unique_ptr<LoadedKernel>()> &load);

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_SHAREDCODE_H
