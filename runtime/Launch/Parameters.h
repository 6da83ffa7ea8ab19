// A call as a compiled kernel takes it.

#ifndef NORMC_RUNTIME_LAUNCH_PARAMETERS_H
#define NORMC_RUNTIME_LAUNCH_PARAMETERS_H

#include "normc/normc.h"
#include "runtime/Devices/LoadedKernel.h"
#include "runtime/Launch/View.h"

#include <bit>

namespace normc {

/// No access is wider, so no greater alignment is worth a variant.
inline constexpr int64_t maxAlignment = maxAccessBytes;

/// The largest power of two, up to maxAlignment, that divides `bits`.
inline int64_t alignmentOf(uint64_t bits) {
  return int64_t{1} << std::countr_zero(bits | maxAlignment);
}

/// A run-time argument: a tensor, or the bits of an int64 or a float64.
struct Operand {
  const View *tensor = nullptr;
  uint64_t bits = 0;
};

/// The values of a kernel's parameters, and what a variant may assume of them.
struct Parameters {
  void add(uint64_t bits, Assumption assumption = {}) {
    slots.push_back(bits);
    assumptions.push_back(assumption);
  }
  void addPointer(const View &view, bool isWritten, Assumption assumption) {
    regions.push_back(
        {view.name, slots.size(), view.begin, view.end, isWritten});
    add(view.address, assumption);
  }
  /// Ends the list.
  void addGrid(std::array<int64_t, 3> programs) {
    slots.insert(slots.end(), programs.begin(), programs.end());
  }

  Launch toLaunch(const normc_call &call) const {
    return {.slots = {slots.data(), slots.size()},
            .regions = {regions.data(), regions.size()},
            .stream = call.stream,
            .mayStartEarly = !(call.flags & NORMC_CALL_NO_PDL)};
  }

  SmallList<uint64_t, 40> slots;
  SmallList<Assumption, 40> assumptions;
  SmallList<Region> regions;
};

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_PARAMETERS_H
