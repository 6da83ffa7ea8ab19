// Finds the fastest of some ways to run a kernel, for `normc tune` and for
// `autotune`.

#ifndef NORMC_RUNTIME_JIT_RACE_H
#define NORMC_RUNTIME_JIT_RACE_H

#include "runtime/Launch/BoundCall.h"

namespace normc {

/// Microseconds for each of `count` launches in a row, which on a GPU start
/// with an empty cache. That includes any compile. Throws Failure.
double timeLaunches(Kernel &kernel, const normc_call &call, int count);

/// Times every candidate twice, then the first and the few best by turns.
/// `time` gives infinity for one that cannot run, which then drops out. Returns
/// the least time of each.
std::vector<double> race(size_t count,
                         const std::function<double(size_t)> &time);

} // namespace normc

#endif // NORMC_RUNTIME_JIT_RACE_H
