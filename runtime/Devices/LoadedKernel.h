// A compiled kernel that is ready to run on some device.

#ifndef NORMC_RUNTIME_DEVICES_LOADEDKERNEL_H
#define NORMC_RUNTIME_DEVICES_LOADEDKERNEL_H

#include "support/Plan.h"

#include <array>
#include <memory>
#include <span>

namespace normc {

/// The memory of one pointer parameter, from its lowest byte to its highest.
struct Region {
  std::string_view name;
  size_t slot;
  uint64_t begin;
  uint64_t end;
  bool isWritten;
};

struct Launch {
  /// The plan's parameters, then the grid's three extents, none of them zero.
  std::span<const uint64_t> slots;
  std::span<const Region> regions;
  void *stream = nullptr;
  /// How many times a persistent program repeats its work.
  int64_t iterations = 1;
  /// Whether it may be a programmatic dependent launch.
  bool mayUsePdl = true;

  int64_t programs(int axis) const {
    return static_cast<int64_t>(slots.last(3)[axis]);
  }
};

/// Points at a plan's entry function in this process, and keeps its code there.
using HostCode = std::shared_ptr<void>;

class LoadedKernel {
public:
  explicit LoadedKernel(const Schedule &schedule) : schedule(schedule) {}
  virtual ~LoadedKernel() = default;

  /// Safe to call from several threads. Throws Failure.
  virtual void launch(const Launch &launch) const = 0;
  /// The blocks that a persistent launch should have. It depends on nothing but
  /// the device and the kernel, so that sums come out the same in every run.
  /// A cluster counts as one. Zero if not even one fits.
  virtual int64_t countResidentBlocks() const = 0;

  const Schedule schedule;
};

/// The blocks that a GPU, real or simulated, runs on each axis. Throws Failure
/// if there are more than it can.
std::array<uint32_t, 3> countBlocks(const Launch &launch, const Plan &plan);

} // namespace normc

#endif // NORMC_RUNTIME_DEVICES_LOADEDKERNEL_H
