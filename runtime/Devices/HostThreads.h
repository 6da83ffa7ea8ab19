// The threads that CPU kernels run on. They are GNU OpenMP's, so that normc
// shares them with PyTorch.

#ifndef NORMC_RUNTIME_DEVICES_HOSTTHREADS_H
#define NORMC_RUNTIME_DEVICES_HOSTTHREADS_H

#include <cstdint>

namespace normc {

/// The most threads that a launch from this thread would use.
int countHostThreads();

/// With less work than this, waking a thread costs more than it saves.
int64_t getLeastBytesPerThread();

using HostTask = void (*)(void *context, int thread, int count);

/// Calls `task` on each of up to `threads` threads, and waits for all.
void runOnHostThreads(int threads, HostTask task, void *context);

} // namespace normc

#endif // NORMC_RUNTIME_DEVICES_HOSTTHREADS_H
