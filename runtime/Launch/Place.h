// Where a call runs, or what it is compiled for.

#ifndef NORMC_RUNTIME_LAUNCH_PLACE_H
#define NORMC_RUNTIME_LAUNCH_PLACE_H

#include "runtime/Devices/Gpu.h"
#include "runtime/Launch/Memo.h"

namespace normc {

/// Places live for good. All functions throw Failure.
struct Place {
  /// `hostTarget` is normc_call's `target`, and may be null.
  static const Place &forLaunch(DLDevice tensors, const char *hostTarget);
  /// Also takes an architecture, which can be compiled for but not run. Only
  /// the compiler knows whether there is such a one.
  static const Place &named(const char *target);
  static const Place &onGpu(const GpuVendor &vendor, int ordinal);

  /// The same GPU in the context of `stream`, which for a default stream is the
  /// current one. Each context has code and SMs of its own.
  const Place &forStream(void *stream) const;
  /// The same GPU and context, for code whose clusters have fewer blocks.
  const Place &withClustersBelow(int64_t blocks) const;

  bool isReal() const { return gpu || name == "cpu"; }
  bool isSimulated() const { return name.starts_with("sim:"); }

  void launch(const LoadedKernel &kernel, const Launch &launch,
              DLDevice tensors) const {
    if (gpu && tensors.device_type == kDLCPU)
      launchStaged(*gpu, kernel, launch);
    else
      kernel.launch(launch);
  }

  /// "cpu", "cuda:0", "sim:sm_90", or an architecture.
  std::string name;
  /// Whether its code is a CPU's. A simulator's is a GPU's.
  bool isCpu = false;
  /// Null unless this is a real GPU.
  std::unique_ptr<Gpu> gpu;
  /// Where its tensors are.
  DLDevice device{kDLCPU, 0};
  /// What forStream and withClustersBelow have returned.
  mutable Memo<Place> inContexts, withSmallerClusters;
};

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_PLACE_H
