// What the scheduler and the cache know about a target. Plain data.

#ifndef NORMC_COMPILER_TARGETS_TARGETINFO_H
#define NORMC_COMPILER_TARGETS_TARGETINFO_H

#include "compiler/Targets/DeviceProfile.h"

#include <string>

namespace normc {

struct TargetInfo {
  enum Kind : uint8_t { Host, Gpu, SimulatedGpu };

  Kind kind = Host;
  /// As users write it: "cpu", "sm_90", "sim:sm_90".
  std::string name;
  /// What else the code depends on: the host's processor and its features.
  std::string processor;
  /// Threads in a warp, or float32 lanes in one of the host's vectors.
  int64_t lanes = 1;
  /// What the code is: "obj", "ptx" or "hsaco".
  std::string_view codeForm = "obj";
  /// Whether it can be asked to bring an address into its cache.
  bool prefetches = false;

  // Of a GPU.

  DeviceProfile profile;
  /// The most threads along the grid's first axis.
  int64_t gridThreads = INT64_MAX;
  /// The most blocks that can share a row.
  int64_t clusterBlocks = 1;
  /// Programmatic dependent launch: a kernel can start while the one ahead
  /// runs.
  bool hasPdl = false;
  /// Whether a fence for a cluster can cover shared memory alone. On sm_90 that
  /// depends on the driver, so code for an unknown one does without.
  bool fencesShared = false;
};

} // namespace normc

#endif // NORMC_COMPILER_TARGETS_TARGETINFO_H
