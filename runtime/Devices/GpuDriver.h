// What CUDA's driver and HIP's runtime have in common. Both are opened at first
// use, and what normc needs of their headers is declared here and in
// DriverConstants.h, so that building needs neither.

#ifndef NORMC_RUNTIME_DEVICES_GPUDRIVER_H
#define NORMC_RUNTIME_DEVICES_GPUDRIVER_H

#include <cstddef>
#include <cstdint>
#include <string>

namespace normc {

/// X(member, CUDA's symbol, HIP's symbol, parameter types...)
#define NORMC_GPU_FUNCTIONS(X)                                                 \
  X(init, cuInit, hipInit, unsigned)                                           \
  X(getVersion, cuDriverGetVersion, hipRuntimeGetVersion, int *)               \
  X(getDeviceCount, cuDeviceGetCount, hipGetDeviceCount, int *)                \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode,                    \
    hipThreadExchangeStreamCaptureMode, int *)                                 \
  X(getFunction, cuModuleGetFunction, hipModuleGetFunction, Handle *, Handle,  \
    const char *)                                                              \
  X(unloadModule, cuModuleUnload, hipModuleUnload, Handle)                     \
  X(getOccupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor,                 \
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, int *, Handle, int,    \
    size_t)                                                                    \
  X(launchKernel, cuLaunchKernel, hipModuleLaunchKernel, Handle, unsigned,     \
    unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,        \
    void **, void **)                                                          \
  X(synchronize, cuStreamSynchronize, hipStreamSynchronize, Handle)            \
  X(createEvent, cuEventCreate, hipEventCreateWithFlags, Handle *, unsigned)   \
  X(recordEvent, cuEventRecord, hipEventRecord, Handle, Handle)                \
  X(measureEvents, cuEventElapsedTime, hipEventElapsedTime, float *, Handle,   \
    Handle)                                                                    \
  X(destroyEvent, cuEventDestroy_v2, hipEventDestroy, Handle)                  \
  X(allocate, cuMemAlloc_v2, hipMalloc, Address *, size_t)                     \
  X(free, cuMemFree_v2, hipFree, Address)                                      \
  X(allocateInOrder, cuMemAllocAsync, hipMallocAsync, Address *, size_t,       \
    Handle)                                                                    \
  X(freeInOrder, cuMemFreeAsync, hipFreeAsync, Address, Handle)                \
  X(fill, cuMemsetD8Async, hipMemsetD8Async, Address, unsigned char, size_t,   \
    Handle)                                                                    \
  X(copyToDevice, cuMemcpyHtoD_v2, hipMemcpyHtoD, Address, const void *,       \
    size_t)                                                                    \
  X(copyToHost, cuMemcpyDtoH_v2, hipMemcpyDtoH, void *, Address, size_t)

class GpuDriver {
public:
  using Result = int;
  using Handle = void *;
  using Address = uint64_t;

  virtual ~GpuDriver() = default;

  /// Throws Failure unless `result` is a success. `action` is "launch x".
  void check(Result result, const char *action) const {
    if (result != 0)
      fail(result, action);
  }
  [[noreturn]] void fail(Result result, const std::string &action) const;

  /// Such as "CUDA 13.0".
  virtual std::string describeVersion() const = 0;

#define NORMC_DECLARE(member, cuda, hip, ...)                                  \
  Result (*member)(__VA_ARGS__) = nullptr;
  NORMC_GPU_FUNCTIONS(NORMC_DECLARE)
#undef NORMC_DECLARE

  /// What ends the list of a launch's `extra` options.
  uintptr_t endOfOptions = 0;

protected:
  /// `name` is "the NVIDIA driver", and `library` is from dlopen.
  GpuDriver(const char *name, void *library) : name(name), library(library) {}

  template <typename Function>
  void bind(Function *&function, const char *symbol) const {
    function = reinterpret_cast<Function *>(find(symbol));
  }

  /// Its text and its number. Leaves no trace of the error in the driver.
  virtual std::string takeError(Result result) const = 0;

private:
  void *find(const char *symbol) const;

  std::string name;
  void *library;
};

/// The drivers take some integers in the place of pointers.
inline void *asPointer(uintptr_t value) {
  return reinterpret_cast<void *>(value);
}

} // namespace normc

#endif // NORMC_RUNTIME_DEVICES_GPUDRIVER_H
