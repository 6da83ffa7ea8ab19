// How early a kernel should start in a CUDA graph that is being captured.

#ifndef NORMC_RUNTIME_DEVICES_CUDACAPTURE_H
#define NORMC_RUNTIME_DEVICES_CUDACAPTURE_H

#include "runtime/Devices/DriverConstants.h"
#include "runtime/Devices/GpuDriver.h"

#include <map>
#include <mutex>
#include <optional>

namespace normc {

struct CudaCapture {
  using Result = GpuDriver::Result;
  using Handle = GpuDriver::Handle;

  enum class Start : uint8_t {
    /// When the kernel ahead says so, or has ended.
    WhenLet,
    /// When all blocks of the kernel ahead have started.
    Alongside,
    AfterItEnds,
  };
  struct Choice {
    Start start = Start::WhenLet;
    /// The node of the kernel ahead. Null if there is no graph, or no one such
    /// kernel.
    Handle ahead = nullptr;
  };

  /// Any error is left for the launch to find.
  Choice choose(void *stream, int64_t smCount) const;

  /// Says when the stream's next kernel may start. With Start::Alongside, that
  /// must be one that waits for the kernel ahead by itself.
  Result setStart(void *stream, Choice choice) const;

  /// Told of each of normc's kernels, as it is loaded.
  void noteOwn(Handle function, bool hasMargin) const;

  Result (*describe)(Handle, int *, uint64_t *, Handle *, const Handle **,
                     const cuda::Edge **, size_t *) = nullptr;
  Result (*setDependencies)(Handle, Handle *, const cuda::Edge *, size_t,
                            unsigned) = nullptr;
  Result (*getDependencies)(Handle, Handle *, cuda::Edge *, size_t *) = nullptr;
  Result (*getNodeType)(Handle, int *) = nullptr;
  Result (*describeKernel)(Handle, cuda::KernelNode *) = nullptr;

private:
  Handle findKernelAhead(void *stream) const;
  /// Of a kernel that is in the graph already.
  Choice findStart(Handle kernel) const;
  bool endsLongChain(Handle kernel, int64_t smCount) const;
  /// Nothing if the kernel is not normc's.
  std::optional<bool> hasMargin(Handle function) const;

  mutable std::mutex mutex;
  mutable std::map<Handle, bool> margins;
};

} // namespace normc

#endif // NORMC_RUNTIME_DEVICES_CUDACAPTURE_H
