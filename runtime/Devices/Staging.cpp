// Launches on a GPU with operands in host memory.

#include "runtime/Devices/Buffer.h"

#include <algorithm>
#include <list>

namespace normc {
namespace {

/// A copy on the GPU of a range of host memory, aligned as that is.
class Mirror {
public:
  Mirror(const Gpu &gpu, uint64_t begin, uint64_t end, bool isWritten)
      : driver(gpu.driver), begin(begin),
        origin(begin / Buffer::alignment * Buffer::alignment),
        memory(&gpu, end - origin + 1, "allocate an operand") {
    const auto *source = static_cast<const uint8_t *>(asPointer(begin));
    if (isWritten) {
      sent.assign(source, source + (end - begin));
      source = sent.data();
    }
    driver.check(driver.copyToDevice(translate(begin), source, end - begin),
                 "copy an operand to the GPU");
  }

  GpuDriver::Address translate(uint64_t host) const {
    return memory.getAddress() + (host - origin);
  }

  /// Stores only the bytes of a written region that the kernel has changed.
  /// Other threads may be writing the rest, and strides cannot tell which that
  /// is: a pointer-level kernel may skip elements, or write between them.
  void copyBack(const Region &region) const {
    constexpr uint64_t chunkBytes = 1 << 20;
    std::vector<uint8_t> chunk(std::min(chunkBytes, region.end - region.begin));
    for (uint64_t at = region.begin; at < region.end; at += chunkBytes) {
      size_t bytes = std::min(chunkBytes, region.end - at);
      driver.check(driver.copyToHost(chunk.data(), translate(at), bytes),
                   "copy a result from the GPU");
      const uint8_t *before = &sent[at - begin];
      // A branch on each byte would be mispredicted, so the others are stored
      // where they came from.
      std::array places{chunk.data(), static_cast<uint8_t *>(asPointer(at))};
      for (size_t i = 0; uint8_t byte : std::span(chunk).first(bytes)) {
        places[byte != before[i]][i] = byte;
        ++i;
      }
    }
  }

private:
  const GpuDriver &driver;
  uint64_t begin, origin;
  Buffer memory;
  /// What the GPU was given, if the kernel may write any of it.
  std::vector<uint8_t> sent;
};

} // namespace

void launchStaged(const Gpu &gpu, const LoadedKernel &kernel,
                  const Launch &launch) {
  Gpu::Scope scope(gpu);
  std::vector<Region> regions(launch.regions.begin(), launch.regions.end());
  std::ranges::sort(regions, {}, &Region::begin);

  // Operands that overlap share a mirror, so that they still do.
  std::list<Mirror> mirrors;
  std::vector<const Mirror *> mirrorOf;
  std::vector<uint64_t> slots(launch.slots.begin(), launch.slots.end());
  for (size_t first = 0, last = 0; first < regions.size(); first = last) {
    uint64_t end = regions[first].end;
    for (last = first + 1; last < regions.size() && regions[last].begin < end;
         ++last)
      end = std::max(end, regions[last].end);
    std::span sharers = std::span(regions).subspan(first, last - first);
    const Mirror &mirror =
        mirrors.emplace_back(gpu, regions[first].begin, end,
                             std::ranges::any_of(sharers, &Region::isWritten));
    for (const Region &region : sharers) {
      slots[region.slot] = mirror.translate(slots[region.slot]);
      mirrorOf.push_back(&mirror);
    }
  }

  kernel.launch({.slots = slots, .mayUsePdl = false});
  gpu.driver.check(gpu.driver.synchronize(nullptr), "run the kernel");
  for (size_t i = 0; i < regions.size(); ++i)
    if (regions[i].isWritten)
      mirrorOf[i]->copyBack(regions[i]);
}

} // namespace normc
