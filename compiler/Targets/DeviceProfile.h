// Every figure of a GPU that the scheduler and the compiler go by. Plain data.

#ifndef NORMC_COMPILER_TARGETS_DEVICEPROFILE_H
#define NORMC_COMPILER_TARGETS_DEVICEPROFILE_H

#include "compiler/Norm/FrameProfile.h"

#include <cstdint>

namespace normc {

/// The defaults are an H100's. Another card lists what is known to differ.
struct DeviceProfile {
  // The hardware. An SM is a compute unit on CDNA, and a workgroup processor on
  // RDNA.

  /// In an SM, counting each lane's 32 bits as one.
  int64_t registers = 64 << 10;
  int64_t maxThreadRegisters = 255;
  /// A thread is given a multiple of this.
  int64_t registerGranule = 8;
  /// The warp schedulers, or SIMDs, of an SM.
  int64_t schedulers = 4;
  int64_t maxResidentThreads = 2048;
  /// The most that a block may have.
  int64_t sharedBytes = 48 << 10;
  /// For a thread. A driver reserves them for all that the GPU can hold.
  int64_t maxPrivateBytes = 64 << 10;
  /// Of the L2 cache, and what that fetches from memory for one request.
  int64_t cacheBytes = 50 << 20;
  int64_t cacheRequestBytes = 64;

  // What has been measured to run well.

  /// For a thread, where they are rationed.
  int64_t usualRegisters = 64;
  /// Of a row in a thread's registers, and with what a loop carries. More would
  /// spill.
  int64_t maxHeldBytes = 128;
  int64_t maxLoopBytes = 512;
  /// Up to this, a thread issues all its loads at once, to overlap their
  /// latency.
  int64_t earlyBytes = 128;
  /// Larger blocks wait longer at the barrier, so they are for long rows only.
  int64_t usualRowThreads = 256;
  int64_t maxRowThreads = 512;
  /// Of a row, in a block. With more, too few blocks would share an SM.
  int64_t usualBlockBytes = 32 << 10;
  /// The edges of a shorter row cost more than narrower accesses do.
  int64_t minPeeledVectors = 12;
  /// How far ahead rows are prefetched: twice what is on its way from memory at
  /// any time. At four times this, they leave the cache before they are used.
  int64_t leadBytes = 4 << 20;
  /// In a shorter row, the addresses cost more than a prefetch gains.
  int64_t minPrefetchedLength = 128;
  /// Under PDL, later blocks start when there is nothing left to wait for.
  int64_t earlyBlocks = 512;
  /// Partial sums that are added at once: one from each SM, in whole threads.
  int64_t secondStageChunk = 144;

  // The cost model of a persistent kernel. It was fitted to some 2000 timings
  // of the library's backward kernels, at widths from 64 to 32768.

  /// An SM's share of the memory's bandwidth.
  double bytesPerCycle = 13;
  double cyclesPerOperation = 0.8;
  double cyclesPerReduction = 25;
  double barrierCycles = 600;
  /// For each block of an SM, as a share of an iteration's time.
  double costOfPartial = 0.01;
  /// What an SM must have on its way from memory, by what shares a row.
  struct {
    int64_t warp = 22 << 10, block = 29 << 10, pair = 34 << 10,
            cluster = 44 << 10;
  } bytesInFlight;
  int64_t maxPersistentThreads = 640;
  int64_t maxPersistentWarpsPerScheduler = 8;
  /// Of a thread: for its addresses, too many for a large block, and about
  /// half.
  int64_t addressRegisters = 20;
  int64_t manyRegisters = 76;
  int64_t halfTheRegisters = 160;
  /// Past this much arithmetic in an iteration, an assembler runs out of
  /// registers. Rows that share a block keep their addresses in each thread.
  int64_t maxOperations = 1000;
  int64_t maxOperationsInSharedBlock = 800;
  /// Whether an SM holds enough other blocks to hide one's barriers.
  bool hidesBarriers = false;

  FrameProfile frames;

  /// Whether there is room for prefetched rows. A slice of a GPU may lack it.
  constexpr bool hasLargeCache() const { return cacheBytes >= 6 * leadBytes; }
};

inline constexpr DeviceProfile h100Profile{};
inline constexpr DeviceProfile cdnaProfile{
    .registers = 128 << 10, .sharedBytes = 64 << 10, .hidesBarriers = true};
inline constexpr DeviceProfile cdna4Profile{
    .registers = 128 << 10, .sharedBytes = 160 << 10, .hidesBarriers = true};
inline constexpr DeviceProfile rdnaProfile{
    .registers = 192 << 10, .sharedBytes = 64 << 10, .hidesBarriers = true};

} // namespace normc

#endif // NORMC_COMPILER_TARGETS_DEVICEPROFILE_H
