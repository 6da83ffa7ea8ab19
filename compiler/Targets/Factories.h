// What each folder under Targets/ offers.

#ifndef NORMC_COMPILER_TARGETS_FACTORIES_H
#define NORMC_COMPILER_TARGETS_FACTORIES_H

#include "compiler/Lowering/Target.h"
#include "support/Processor.h"

namespace normc {

std::unique_ptr<Target> createHostTarget();
std::unique_ptr<Target> createPortableHostTarget(const PortableTarget &target);

struct NvidiaArchitecture {
  /// 90 for sm_90.
  int capability;
  DeviceProfile profile;
};

std::unique_ptr<Target>
createNVVMTarget(const NvidiaArchitecture &architecture);

struct AmdArchitecture {
  llvm::StringLiteral name;
  int64_t lanes;
  DeviceProfile profile;
  /// As opposed to RDNA. Its target IDs have the features sramecc and xnack.
  bool isCdna = false;
  /// The formats of its instructions for float8.
  enum class Float8 : uint8_t { None, Fnuz, Ocp } float8 = Float8::None;
  bool roundsToBFloat16 = false, roundsToFloat4 = false;
};

/// `name` is a target ID, such as "gfx942" or "gfx942:sramecc+:xnack-".
std::unique_ptr<Target> createROCDLTarget(const AmdArchitecture &architecture,
                                          std::string name);

} // namespace normc

#endif // NORMC_COMPILER_TARGETS_FACTORIES_H
