#include "runtime/Schedule/CostModel.h"

#include "support/Arithmetic.h"

#include <algorithm>
#include <cmath>

namespace normc {
namespace {

double real(int64_t number) { return static_cast<double>(number); }

class Model {
public:
  Model(const TileFacts &facts, const TargetInfo &target, const Schedule &s,
        bool loadsAhead)
      : facts(facts), target(target), s(s), loadsAhead(loadsAhead),
        isPeeled(peelsAt(facts, s.vectorWidth)),
        elements(countElements(facts, s.vectorWidth, s.threadsPerRow)) {}

  int64_t countRegisters() const {
    int64_t bytes = facts.bytesRead * (loadsAhead ? 2 : 1) + facts.bytesShared +
                    facts.bytesAccumulated;
    // An element that is alone in its vector takes a whole register.
    return elements * (bytes / facts.length) / (s.vectorWidth == 1 ? 2 : 4) +
           profile.addressRegisters + (isPeeled ? 3 * facts.operations / 2 : 0);
  }

  bool fits() const {
    int64_t slots = ceilDiv(countWarps(), profile.schedulers) *
                    profile.schedulers * target.lanes;
    return countRegisters() + countWorkingRegisters() <=
           std::min(profile.registers / slots / profile.registerGranule *
                        profile.registerGranule,
                    profile.maxThreadRegisters);
  }

  bool isCompact() const {
    int64_t mostOperations = s.rowsPerBlock > 1
                                 ? profile.maxOperationsInSharedBlock
                                 : profile.maxOperations;
    return elements * facts.operations <= mostOperations ||
           elements < 3 * s.vectorWidth;
  }

  /// The time of an iteration, over the time that its bytes need.
  double estimate() const {
    int64_t blocks = countResidentBlocks();
    double memory =
        real(blocks * s.rowsPerBlock * (facts.bytesRead + facts.bytesWritten)) /
        real(s.countBlocksPerRow()) / profile.bytesPerCycle;
    double work =
        real(elements * facts.operations) * profile.cyclesPerOperation +
        real(facts.reductions + (isPeeled ? 2 : 0)) *
            profile.cyclesPerReduction;
    double issue =
        real(ceilDiv(blocks * countWarps(), profile.schedulers)) * work;
    double latency =
        s.threadsPerRow > target.lanes
            ? real(ceilDiv(countWarps(), profile.schedulers)) * work +
                  profile.barrierCycles
            : work;
    // The longest of the three, and more where they are close.
    return std::cbrt(1 + std::pow(issue / memory, 3) +
                     std::pow(latency / memory, 3)) +
           real(blocks) * profile.costOfPartial;
  }

  /// The longer a row's threads wait for each other, the more bytes must be on
  /// their way. Where there are enough, a prefetch costs up to 13%.
  bool starves() const {
    auto [forWarp, forBlock, forPair, forCluster] = profile.bytesInFlight;
    int64_t blocks = s.countBlocksPerRow();
    int64_t fewBytes = blocks > 2                       ? forCluster
                       : blocks > 1                     ? forPair
                       : s.threadsPerRow > target.lanes ? forBlock
                                                        : forWarp;
    return countResidentBlocks() * s.rowsPerBlock * facts.bytesRead / blocks <
           fewBytes;
  }

  /// Small blocks fit an SM closely, but each leaves a partial.
  int64_t pickRows() const {
    bool sharesBarriers =
        facts.reductions > 1 && s.threadsPerRow > target.lanes;
    int64_t threads =
        (countRegisters() > profile.manyRegisters ? 4 : 8) * target.lanes;
    if (s.blocksPerRow > 1 || sharesBarriers ||
        (s.threadsPerRow > target.lanes && threads <= 4 * target.lanes))
      return 1;
    return std::max<int64_t>(threads / s.threadsPerRow, 1);
  }

  /// Two such blocks would fill an SM, and each leave long partials.
  bool isBetterDoubled() const {
    return s.blocksPerRow <= 1 &&
           s.threadsPerRow == profile.schedulers * target.lanes &&
           facts.bytesAccumulated > 4 * facts.length && !isPeeled &&
           countRegisters() > profile.halfTheRegisters;
  }

private:
  int64_t countWarps() const { return ceilDiv(s.blockThreads(), target.lanes); }

  /// For the vector that is being worked on. A peeled row counts them already,
  /// but not what it takes to talk to a cluster.
  int64_t countWorkingRegisters() const {
    constexpr int64_t forSlots = 4;
    if (isPeeled)
      return s.blocksPerRow > 1 ? forSlots : 0;
    return s.vectorWidth * facts.operations / 4;
  }

  int64_t countResidentBlocks() const {
    // An assembler takes a fifth more registers than it must.
    int64_t registers = std::max(6 * countRegisters() / 5,
                                 countRegisters() + countWorkingRegisters());
    int64_t warpsEach = profile.registers /
                        (profile.schedulers * target.lanes) /
                        std::min(registers, profile.maxThreadRegisters);
    return std::max<int64_t>(
        std::min(warpsEach, profile.maxPersistentWarpsPerScheduler) *
            profile.schedulers / countWarps(),
        1);
  }

  const TileFacts &facts;
  const TargetInfo &target;
  const DeviceProfile &profile = target.profile;
  const Schedule &s;
  bool loadsAhead;
  bool isPeeled;
  int64_t elements;
};

} // namespace

int64_t roundUpThreads(int64_t threads, const TargetInfo &target) {
  return threads < target.lanes ? ceilPowerOfTwo(threads)
                                : roundUp(threads, target.lanes);
}

int64_t countVectors(const TileFacts &facts, int64_t vectorWidth) {
  return peelsAt(facts, vectorWidth)
             ? facts.length / vectorWidth - 1
             : ceilDiv(std::max<int64_t>(facts.length, 1), vectorWidth);
}

int64_t countEdges(const TileFacts &facts, int64_t vectorWidth) {
  return vectorWidth + facts.length % vectorWidth;
}

int64_t countElements(const TileFacts &facts, int64_t vectorWidth,
                      int64_t threads) {
  int64_t edges =
      peelsAt(facts, vectorWidth) ? countEdges(facts, vectorWidth) : 0;
  return ceilDiv(countVectors(facts, vectorWidth), threads) * vectorWidth +
         2 * ceilDiv(edges, threads);
}

bool holdsRow(const TileFacts &facts, const TargetInfo &target,
              const Schedule &schedule, bool loadsAhead) {
  return !facts.length || Model(facts, target, schedule, loadsAhead).fits();
}

bool starves(const TileFacts &facts, const TargetInfo &target,
             const Schedule &schedule) {
  return facts.length && facts.bytesAccumulated &&
         Model(facts, target, schedule, /*loadsAhead=*/true).starves();
}

std::optional<Schedule> pickPersistentRows(const TileFacts &facts,
                                           const TargetInfo &target,
                                           int64_t vectorWidth,
                                           int64_t fewestBlocks,
                                           int64_t mostBlocks) {
  int64_t fewestThreads = peelsAt(facts, vectorWidth) ? fewestPeeledThreads : 4;
  int64_t vectors = countVectors(facts, vectorWidth);
  int64_t step = std::max<int64_t>(4 / vectorWidth, 1);
  std::optional<Schedule> best;
  double least = INFINITY;
  auto consider = [&](bool loadsAhead, int64_t blocks, int64_t accesses) {
    int64_t threads = roundUpThreads(
        std::max(ceilDiv(vectors, accesses * blocks),
                 blocks > 1 ? target.lanes : std::min(vectors, fewestThreads)),
        target);
    Schedule s{.threadsPerRow = threads * blocks,
               .vectorWidth = vectorWidth,
               .blocksPerRow = blocks > 1 ? blocks : 0};
    Model model(facts, target, s, loadsAhead);
    s.rowsPerBlock = model.pickRows();
    double time = model.estimate();
    // One more access is worth its registers in a short row or a cluster. So it
    // is if it spares the barriers, unless enough other blocks hide them.
    bool isUsual = accesses <= 4 * step || blocks > 1 ||
                   threads < target.lanes ||
                   (threads == target.lanes && !target.profile.hidesBarriers);
    if (isUsual && threads <= target.profile.maxPersistentThreads &&
        model.fits() && model.isCompact() && time < least) {
      least = time;
      best = s;
      best->rowsPerBlock *= model.isBetterDoubled() ? 2 : 1;
    }
  };
  for (bool loadsAhead : {true, false})
    for (int64_t blocks = fewestBlocks;
         blocks <= mostBlocks && !best && facts.length; blocks *= 2)
      for (int64_t accesses = step; accesses <= 5 * step; accesses += step)
        consider(loadsAhead, blocks, accesses);
  return best;
}

} // namespace normc
