// The constants were fitted on an H100, to some 2000 timings of the library's
// backward kernels at widths from 64 to 32768.

#include "runtime/Jit/TurnModel.h"

#include "support/Arithmetic.h"

#include <algorithm>
#include <cmath>

namespace normc {
namespace {

constexpr int64_t schedulers = 4;
constexpr int64_t maxThreadRegisters = 255;
constexpr int64_t maxBlockThreads = 640;

double real(int64_t number) { return static_cast<double>(number); }

class Model {
public:
  Model(const TileFacts &facts, const TargetInfo &target, const Schedule &s)
      : facts(facts), target(target), s(s),
        isPeeled(peelsAt(facts, s.vectorWidth)),
        elements(countElements(facts, s.vectorWidth, s.threadsPerRow)) {}

  int64_t countRegisters() const {
    constexpr int64_t forAddresses = 20;
    int64_t bytes = facts.bytesRead * std::min<int64_t>(s.stages, 2) +
                    facts.bytesShared + facts.bytesAccumulated;
    // An element that is alone in its vector takes a whole register.
    return elements * (bytes / facts.length) / (s.vectorWidth == 1 ? 2 : 4) +
           forAddresses + (isPeeled ? 3 * facts.operations / 2 : 0);
  }

  bool fits() const {
    int64_t slots =
        ceilDiv(countWarps(), schedulers) * schedulers * target.lanes;
    return countRegisters() + countWorkingRegisters() <=
           std::min(target.registers / slots / 8 * 8, maxThreadRegisters);
  }

  /// Past this much arithmetic in a turn, an assembler runs out of registers.
  bool isCompact() const {
    // Rows that share a block keep their addresses in each thread.
    int64_t mostOperations = s.rowsPerBlock > 1 ? 800 : 1000;
    return elements * facts.operations <= mostOperations ||
           elements < 3 * s.vectorWidth;
  }

  /// The time of a turn, over the time that its bytes need.
  double estimate() const {
    constexpr double bytesPerCycle = 13, cyclesPerOperation = 0.8,
                     cyclesPerReduction = 25, barrierCycles = 600,
                     costOfPartial = 0.01;
    int64_t blocks = countResidentBlocks();
    double memory =
        real(blocks * s.rowsPerBlock * (facts.bytesRead + facts.bytesWritten)) /
        real(s.countBlocksPerRow()) / bytesPerCycle;
    double work =
        real(elements * facts.operations) * cyclesPerOperation +
        real(facts.reductions + (isPeeled ? 2 : 0)) * cyclesPerReduction;
    double issue = real(ceilDiv(blocks * countWarps(), schedulers)) * work;
    double latency =
        s.threadsPerRow > target.lanes
            ? real(ceilDiv(countWarps(), schedulers)) * work + barrierCycles
            : work;
    // The longest of the three, and more where they are close.
    return std::cbrt(1 + std::pow(issue / memory, 3) +
                     std::pow(latency / memory, 3)) +
           real(blocks) * costOfPartial;
  }

  /// The longer a row's threads wait for each other, the more bytes must be on
  /// their way. Where there are enough, a prefetch costs up to 13%.
  bool starves() const {
    constexpr int64_t forWarp = 22 << 10, forBlock = 29 << 10,
                      forPair = 34 << 10, forCluster = 44 << 10;
    int64_t blocks = s.countBlocksPerRow();
    int64_t fewBytes = blocks > 2                       ? forCluster
                       : blocks > 1                     ? forPair
                       : s.threadsPerRow > target.lanes ? forBlock
                                                        : forWarp;
    return countResidentBlocks() * s.rowsPerBlock * facts.bytesRead / blocks <
           fewBytes;
  }

  /// Small blocks fit a multiprocessor closely, but each leaves a partial.
  int64_t pickRows() const {
    constexpr int64_t manyRegisters = 76;
    bool sharesBarriers =
        facts.reductions > 1 && s.threadsPerRow > target.lanes;
    int64_t threads = (countRegisters() > manyRegisters ? 4 : 8) * target.lanes;
    if (s.blocksPerRow > 1 || sharesBarriers ||
        (s.threadsPerRow > target.lanes && threads <= 4 * target.lanes))
      return 1;
    return std::max<int64_t>(threads / s.threadsPerRow, 1);
  }

  /// Two such blocks would fill a multiprocessor, and each leave long partials.
  bool isBetterDoubled() const {
    constexpr int64_t halfTheRegisters = 160;
    return s.blocksPerRow <= 1 &&
           s.threadsPerRow == schedulers * target.lanes &&
           facts.bytesAccumulated > 4 * facts.length && !isPeeled &&
           countRegisters() > halfTheRegisters;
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
    int64_t warpsEach = target.registers / (schedulers * target.lanes) /
                        std::min(registers, maxThreadRegisters);
    return std::max<int64_t>(
        std::min<int64_t>(warpsEach, 8) * schedulers / countWarps(), 1);
  }

  const TileFacts &facts;
  const TargetInfo &target;
  const Schedule &s;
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
              const Schedule &schedule) {
  return !facts.length || Model(facts, target, schedule).fits();
}

bool starves(const TileFacts &facts, const TargetInfo &target,
             const Schedule &schedule) {
  return facts.length && facts.bytesAccumulated &&
         Model(facts, target, schedule).starves();
}

std::optional<Schedule> pickTurns(const TileFacts &facts,
                                  const TargetInfo &target, int64_t vectorWidth,
                                  int64_t fewestBlocks, int64_t mostBlocks) {
  int64_t fewestThreads = peelsAt(facts, vectorWidth) ? fewestPeeledThreads : 4;
  int64_t vectors = countVectors(facts, vectorWidth);
  int64_t step = std::max<int64_t>(4 / vectorWidth, 1);
  std::optional<Schedule> best;
  double least = INFINITY;
  auto consider = [&](int64_t stages, int64_t blocks, int64_t accesses) {
    int64_t threads = roundUpThreads(
        std::max(ceilDiv(vectors, accesses * blocks),
                 blocks > 1 ? target.lanes : std::min(vectors, fewestThreads)),
        target);
    Schedule s{.threadsPerRow = threads * blocks,
               .vectorWidth = vectorWidth,
               .stages = stages,
               .blocksPerRow = blocks > 1 ? blocks : 0};
    Model model(facts, target, s);
    s.rowsPerBlock = model.pickRows();
    double time = model.estimate();
    // One more access is worth its registers in a short row or a cluster. So it
    // is if it spares the barriers, unless enough other blocks hide them.
    constexpr int64_t fewRegisters = 64 << 10;
    bool isUsual =
        accesses <= 4 * step || blocks > 1 || threads < target.lanes ||
        (threads == target.lanes && target.registers <= fewRegisters);
    if (isUsual && threads <= maxBlockThreads && model.fits() &&
        model.isCompact() && time < least) {
      least = time;
      best = s;
      best->rowsPerBlock *= model.isBetterDoubled() ? 2 : 1;
    }
  };
  for (int64_t stages = 2; stages > 0 && !best && facts.length; --stages)
    for (int64_t blocks = fewestBlocks; blocks <= mostBlocks && !best;
         blocks *= 2)
      for (int64_t accesses = step; accesses <= 5 * step; accesses += step)
        consider(stages, blocks, accesses);
  return best;
}

} // namespace normc
