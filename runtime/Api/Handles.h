// What stands behind the C API's handles, and how failures cross it.

#ifndef NORMC_RUNTIME_API_HANDLES_H
#define NORMC_RUNTIME_API_HANDLES_H

#include "normc/tooling.h"
#include "runtime/Artifact/ArtifactFile.h"
#include "runtime/Devices/Warnings.h"

struct normc_error {
  normc::ErrorKind kind;
  std::string message;
};

struct normc_module {
  struct Entry {
    std::string name;
    std::function<std::unique_ptr<normc::Kernel>()> make;
  };

  std::string name;
  /// Null for source.
  std::shared_ptr<const normc::ArtifactFile> artifact;
  std::vector<Entry> kernels;
};

struct normc_buffer {
  std::string bytes;
};

namespace normc {

/// The exception that is being handled, as an error for the caller.
normc_error *captureException() noexcept;

/// Runs the body of a function of the C API.
template <typename Body>
normc_error *guard(Body body) noexcept {
  normc_error *error = nullptr;
  try {
    body();
  } catch (...) {
    error = captureException();
  }
  deliverWarnings();
  return error;
}

template <typename Make>
normc_error *returnBuffer(normc_buffer **buffer, Make make) {
  return guard([&] { *buffer = new normc_buffer{make()}; });
}

template <typename T>
T &required(T *pointer, const char *name) {
  if (!pointer)
    refuseArgument(std::string("'") + name + "' is NULL");
  return *pointer;
}

inline normc_kernel *toHandle(Kernel *kernel) {
  return reinterpret_cast<normc_kernel *>(kernel);
}
inline Kernel &fromHandle(normc_kernel *kernel) {
  return required(reinterpret_cast<Kernel *>(kernel), "kernel");
}
inline const Declaration &declarationOf(const normc_kernel *kernel) {
  return reinterpret_cast<const Kernel *>(kernel)->declaration;
}
inline const Derivative &fromHandle(const normc_derivative *derivative) {
  return required(reinterpret_cast<const Derivative *>(derivative),
                  "derivative");
}

std::unique_ptr<normc_module> openArtifact(const std::string &name,
                                           std::string_view bytes);

inline const std::shared_ptr<const ArtifactFile> &
requireArtifact(const normc_module *module) {
  if (!required(module, "module").artifact)
    refuseArgument(module->name +
                   " is not a normc artifact; `normc build` makes one");
  return module->artifact;
}

/// Checks the struct's size, and the pointers that go with its counts.
const normc_call &checkCall(const normc_call *call);

} // namespace normc

#endif // NORMC_RUNTIME_API_HANDLES_H
