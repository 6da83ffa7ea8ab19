#include "runtime/Devices/Host.h"

#include "runtime/Devices/HostThreads.h"

#include <algorithm>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace normc {
namespace {

#ifdef __x86_64__
/// A core of Intel's Skylake servers writes more slowly past its cache.
bool gainsByBypassingCache() {
  return !__builtin_cpu_is("skylake-avx512") &&
         !__builtin_cpu_is("cascadelake") && !__builtin_cpu_is("cooperlake");
}

/// Stores that bypass the cache are not ordered without this.
void orderBypassingStores() { _mm_sfence(); }
#else
/// Arm's server cores detect a stream of stores by themselves.
bool gainsByBypassingCache() { return false; }
void orderBypassingStores() {}
#endif

class HostKernel : public LoadedKernel {
public:
  using Entry = void (*)(const uint64_t *slots, int64_t first, int64_t last,
                         int64_t y, int64_t z, void *privateMemory,
                         int64_t exceedsCache);

  HostKernel(const Plan &plan, HostCode code)
      : LoadedKernel(plan.schedule), code(std::move(code)),
        privateBytes(plan.privateBytes * plan.schedule.rowsPerBlock),
        programBytes(plan.programBytes) {}

  /// Not the number of threads, which would then decide the order of a sum.
  int64_t countResidentBlocks() const override { return 32; }

  void launch(const Launch &launch) const override {
    int64_t total =
        launch.programs(0) * launch.programs(1) * launch.programs(2);
    int64_t programsPerThread = std::max<int64_t>(
        1, getLeastBytesPerThread() / (programBytes + 1) / launch.iterations);
    int64_t threads = std::max<int64_t>(1, total / programsPerThread);
    if (threads > 1)
      threads = std::min<int64_t>(threads, countHostThreads());
    std::vector<std::byte> privateMemory(privateBytes * threads);

    bool exceedsCache =
        total > uncachedBytes / (programBytes + 1) / launch.iterations &&
        gainsByBypassingCache();

    auto runShare = [&](int64_t thread, int64_t count) {
      auto startOf = [&](int64_t share) {
        return total / count * share + std::min(share, total % count);
      };
      run(launch, startOf(thread), startOf(thread + 1),
          privateMemory.data() + privateBytes * thread, exceedsCache);
      if (exceedsCache)
        orderBypassingStores();
    };
    if (threads == 1)
      return runShare(0, 1);
    runOnHostThreads(
        static_cast<int>(threads),
        [](void *share, int thread, int count) {
          (*static_cast<decltype(runShare) *>(share))(thread, count);
        },
        &runShare);
  }

private:
  /// A launch that moves more leaves little of use in the cache. What the
  /// system reports is no guide: it may add up caches that this process never
  /// sees.
  static constexpr int64_t uncachedBytes = 96 << 20;

  /// Programs are numbered along axis 0 first.
  void run(const Launch &launch, int64_t first, int64_t last,
           void *privateMemory, bool exceedsCache) const {
    auto entry = reinterpret_cast<Entry>(code.get());
    int64_t length = launch.programs(0);
    for (int64_t line = first / length; line * length < last; ++line)
      entry(launch.slots.data(), std::max<int64_t>(0, first - line * length),
            std::min(length, last - line * length), line % launch.programs(1),
            line / launch.programs(1), privateMemory, exceedsCache);
  }

  HostCode code;
  int64_t privateBytes;
  int64_t programBytes;
};

} // namespace

std::unique_ptr<LoadedKernel> makeHostKernel(const Plan &plan, HostCode code) {
  // This opens OpenMP, which a fork must not interrupt. A fork waits for the
  // loading of a kernel, but not for its launch.
  countHostThreads();
  return std::make_unique<HostKernel>(plan, std::move(code));
}

} // namespace normc
