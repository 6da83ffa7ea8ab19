// PTX's mbarrier, as it lies in a simulated block's shared memory.

#ifndef NORMC_RUNTIME_DEVICES_SIMULATEDBARRIER_H
#define NORMC_RUNTIME_DEVICES_SIMULATEDBARRIER_H

#include "runtime/Devices/SimulatedBlock.h"

namespace normc {

/// A phase ends when all its arrivals and all the bytes that they expect have
/// come, in any order.
class SimulatedBarrier {
public:
  void initialise(uint8_t count) {
    bytes = 0;
    arrivals = missing = count;
    parity = 0;
  }

  void arrive(int32_t expectedBytes) { update(1, expectedBytes); }
  void complete(int32_t storedBytes) { update(0, -storedBytes); }

  /// Whether the phase of this parity has ended. If not, lets other threads
  /// run.
  bool tryWait(uint32_t phase) const {
    if (!check() || parity != phase)
      return true;
    SimulatedBlock::current().pause();
    return false;
  }

private:
  /// Shared memory starts with all its bits set.
  bool check() const {
    if (parity > 1)
      SimulatedBlock::current().recordFault(
          "an mbarrier is used before it is initialised");
    return parity <= 1;
  }

  void update(uint8_t arriving, int32_t moreBytes) {
    if (!check())
      return;
    missing -= arriving;
    bytes += moreBytes;
    if (missing || bytes)
      return;
    missing = arrivals;
    parity ^= 1;
  }

  int32_t bytes;
  uint8_t arrivals, missing, parity;
};

static_assert(sizeof(SimulatedBarrier) == sizeof(uint64_t));

} // namespace normc

#endif // NORMC_RUNTIME_DEVICES_SIMULATEDBARRIER_H
