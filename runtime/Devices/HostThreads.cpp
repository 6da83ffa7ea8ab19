#include "runtime/Devices/HostThreads.h"

#include "runtime/Devices/Warnings.h"

#include <atomic>
#include <condition_variable>
#include <dlfcn.h>
#include <fstream>
#include <mutex>
#include <pthread.h>
#include <sstream>
#include <thread>
#include <unistd.h>
#include <utility>

namespace normc {
namespace {

constexpr const char *openMPLibrary = "libgomp.so.1";

/// Opened at first use, so that it is the copy which PyTorch has loaded.
struct OpenMP {
  void (*parallel)(void (*)(void *), void *, unsigned, unsigned) = nullptr;
  int (*maxThreads)() = nullptr;
  int (*threadCount)() = nullptr;
  int (*threadNumber)() = nullptr;

  static const OpenMP &get() {
    static const OpenMP instance;
    return instance;
  }

private:
  OpenMP() {
    void *library = dlopen(openMPLibrary, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
      warn(std::string("CPU kernels run on one thread, because ") +
           openMPLibrary +
           " is not installed or cannot be loaded: " + dlerror());
      return;
    }
    auto find = [&]<typename Function>(Function &function, const char *name) {
      function = reinterpret_cast<Function>(dlsym(library, name));
    };
    find(parallel, "GOMP_parallel");
    find(maxThreads, "omp_get_max_threads");
    find(threadCount, "omp_get_num_threads");
    find(threadNumber, "omp_get_thread_num");
  }
};

/// OpenMP keeps a count for each thread, and PyTorch hands its own to a new one
/// only when it is asked. Zero if the process has no PyTorch.
int askPyTorchForThreads() {
  static std::atomic<int (*)()> getNumThreads = nullptr;
  // A search that fails reads the disk, so a thread makes only one.
  thread_local bool hasSearched = false;
  if (!getNumThreads && !std::exchange(hasSearched, true))
    if (void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD))
      getNumThreads = reinterpret_cast<int (*)()>(
          dlsym(library, "_ZN2at15get_num_threadsEv"));
  int (*found)() = getNumThreads;
  return found ? found() : 0;
}

struct Region {
  int threads;
  HostTask task;
  void *context;

  void run() {
    OpenMP::get().parallel(
        [](void *self) {
          const Region &region = *static_cast<Region *>(self);
          const OpenMP &omp = OpenMP::get();
          region.task(region.context, omp.threadNumber(), omp.threadCount());
        },
        this, threads, 0);
  }
};

/// OpenMP keeps a team for each thread that starts regions. The thread that
/// comes out of a fork has the record of its team but not the threads, and
/// would wait for them for ever. This one starts its regions, with a new team.
class Deputy {
public:
  Deputy() { std::thread(&Deputy::serve, this).detach(); }

  void run(Region &region) {
    std::unique_lock lock(mutex);
    pending = &region;
    changed.notify_one();
    changed.wait(lock, [&] { return !pending; });
  }

private:
  void serve() {
    for (std::unique_lock lock(mutex);; changed.notify_one()) {
      changed.wait(lock, [&] { return pending; });
      std::exchange(pending, nullptr)->run();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  Region *pending = nullptr;
};

bool isOpenMPLoaded() {
  return dlopen(openMPLibrary, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

/// Whether this process has run no new program since its fork: PF_FORKNOEXEC,
/// in the ninth field of proc_pid_stat(5). It is true if that is not known.
bool mayBeForked() {
  constexpr unsigned forkedFlag = 0x40;
  std::string line, skipped;
  std::getline(std::ifstream("/proc/self/stat"), line, '\0');
  // The second field is a name in brackets, which may hold anything.
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  for (int field = 3; field < 9; ++field)
    fields >> skipped;
  unsigned flags = 0;
  return !(fields >> flags) || (flags & forkedFlag);
}

/// The fork may also have come before normc was loaded.
bool mayHaveLostTeam = isOpenMPLoaded() && mayBeForked();
/// Never destroyed, as its thread never ends.
Deputy *deputy = nullptr;

[[maybe_unused]] const int forkHandler = pthread_atfork(nullptr, nullptr, [] {
  mayHaveLostTeam = isOpenMPLoaded();
  deputy = nullptr;
});

bool needsDeputy() { return mayHaveLostTeam && gettid() == getpid(); }

} // namespace

int countHostThreads() {
  if (!OpenMP::get().parallel)
    return 1;
  int pyTorchs = askPyTorchForThreads();
  return pyTorchs ? pyTorchs : OpenMP::get().maxThreads();
}

int64_t getLeastBytesPerThread() {
  // A team spins while it waits for work, but the deputy sleeps.
  return mayHaveLostTeam ? 1 << 20 : 64 << 10;
}

void runOnHostThreads(int threads, HostTask task, void *context) {
  Region region{threads, task, context};
  if (!needsDeputy())
    return region.run();
  if (!deputy)
    deputy = new Deputy;
  deputy->run(region);
}

} // namespace normc
