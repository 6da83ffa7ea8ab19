// A call that can be timed, made from one whose tensors only describe.

#ifndef NORMC_RUNTIME_JIT_TRIAL_H
#define NORMC_RUNTIME_JIT_TRIAL_H

#include "runtime/Devices/Buffer.h"
#include "runtime/Jit/CallCopy.h"
#include "runtime/Launch/BoundCall.h"

#include <deque>

namespace normc {

/// All functions throw Failure.
class Trial {
public:
  /// No extent of `described` may be open. The inputs get random values.
  Trial(Kernel &kernel, const normc_call &described, const Place &place);
  Trial(const Trial &) = delete;
  Trial &operator=(const Trial &) = delete;

  /// Microseconds a launch.
  double time(const std::string &schedule);

private:
  void *allocate(size_t bytes);
  void realise(DLTensor &tensor);
  void fill(const View &view) const;

  Kernel &kernel;
  const Gpu *gpu;
  DLDevice device{kDLCPU, 0};
  std::deque<Buffer> allocations;
  /// Of the results that the call leaves to its allocator.
  std::map<size_t, TensorCopy> wanted;
  void *scratch = nullptr;
  size_t scratchBytes = 0;
  normc_allocator scratchAllocator;
  CallCopy call;
};

} // namespace normc

#endif // NORMC_RUNTIME_JIT_TRIAL_H
