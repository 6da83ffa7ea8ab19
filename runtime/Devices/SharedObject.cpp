// Loads a CPU kernel that was compiled ahead of time.

#include "runtime/Devices/Host.h"
#include "support/Error.h"

#include <atomic>
#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

namespace normc {

int getHostLevel() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt"))
    return 1;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    return 2;
  return __builtin_cpu_supports("avx512bw") &&
                 __builtin_cpu_supports("avx512cd") &&
                 __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl")
             ? 4
             : 3;
#else
  return 1;
#endif
}

/// The loader would take a path that it has seen for the same file, and
/// descriptors are reused. So each path spells a count in "/" and "./".
static std::string newPathTo(int descriptor) {
  static std::atomic<uint64_t> loads;
  while (true) {
    std::string path = "/proc/self/fd/";
    for (uint64_t count = ++loads; count; count /= 2)
      path += count % 2 ? "./" : "/";
    path += std::to_string(descriptor);
    // Another copy of normc in the process counts for itself.
    void *taken = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
    if (!taken)
      return path;
    dlclose(taken);
  }
}

HostCode loadSharedObject(const Artifact &artifact) {
  // The code calls these for what its level of processor lacks.
  for (const char *library : {"libm.so.6", "libgcc_s.so.1"})
    dlopen(library, RTLD_NOW | RTLD_GLOBAL);

  const std::string &code = artifact.code;
  int file = memfd_create("normc", MFD_CLOEXEC);
  std::string problem;
  std::shared_ptr<void> library;
  void *entry = nullptr;
  if (file < 0 || write(file, code.data(), code.size()) != std::ssize(code)) {
    problem = std::strerror(errno);
  } else {
    if (void *handle = dlopen(newPathTo(file).c_str(), RTLD_NOW | RTLD_LOCAL)) {
      library = {handle, dlclose};
      entry = dlsym(handle, artifact.plan.entry.c_str());
    }
    problem = entry ? "" : dlerror();
  }
  close(file);
  if (!entry)
    throw Failure(ErrorKind::Device,
                  "cannot load the kernel's CPU code: " + problem);
  return {library, entry};
}

} // namespace normc
