#include "runtime/Jit/Scheduler.h"

#include "runtime/Jit/ScheduleDraft.h"
#include "runtime/Jit/TurnModel.h"

#include "llvm/Support/MathExtras.h"

namespace normc {
namespace {

constexpr int64_t maxVectorWidth = 16;
/// Of a row, in a thread's registers. More would spill.
constexpr int64_t maxHeldBytes = 128;
/// The same, with what a loop carries.
constexpr int64_t maxLoopBytes = 512;
/// On a multiprocessor.
constexpr int64_t maxResidentThreads = 2048;
/// Accesses of one tile in straight-line code. More would compile slowly.
constexpr int64_t maxAccesses = 64;

class Picker : ScheduleDraft {
public:
  explicit Picker(const ScheduleDraft &draft) : ScheduleDraft(draft) {}

  void run(int64_t numWarpsHint) {
    require(!s.vectorWidth || (s.vectorWidth <= maxVectorWidth &&
                               llvm::isPowerOf2_64(s.vectorWidth)),
            "vector_width must be 1, 2, 4, 8 or 16");
    if (pinned != Schedule())
      because("the caller pinned {0}", pinned.str());
    if (target.kind == TargetInfo::Host)
      forHost();
    else if (facts.rows)
      forRowsOnGpu();
    else
      forGpu(numWarpsHint);
  }

private:
  void forHost() {
    constexpr int64_t accumulators = 4;
    int64_t vector = s.vectorWidth
                         ? s.vectorWidth
                         : std::min(lanes, floorPowerOfTwo(2 * length - 1));
    bool fits = length <= 2 * accumulators * vector;
    s = {.blockSize = fits ? roundUp(length, vector)
                           : std::max(accumulators * vector, facts.groupSize),
         .numWarps = 1,
         .threadsPerRow = 1,
         .rowsPerBlock = 1,
         .vectorWidth = vector};
    because("on a CPU one thread runs a row, {0} lanes at a time", vector);
    if (fits && facts.isStraightLine && facts.reductions && !facts.splitRows) {
      // Half the registers, of which a CPU with narrower vectors has 16.
      int64_t held = lanes < 16 ? 8 : 16;
      s.rowsPerBlock = std::clamp<int64_t>(
          floorPowerOfTwo(held / ceilDiv(length, vector)), 2, 8);
      because("{0} rows run in step, to overlap their reductions",
              s.rowsPerBlock);
    }
    if (!fits)
      because("{0} vectors a step keep that many sums in flight", accumulators);
  }

  /// As many rows of 2-D tiles as give each thread of a large block two
  /// vectors.
  void forRowsOnGpu() {
    constexpr int64_t usualVectorWidth = 8;
    require(!s.rowsPerBlock || facts.rows % s.rowsPerBlock == 0,
            "rows_per_block must divide the rows of every 2-D tile");
    if (s.rowsPerBlock)
      return;
    int64_t blockThreads = s.numWarps ? s.numWarps * lanes : maxRowThreads;
    int64_t threads = s.threadsPerRow ? s.threadsPerRow
                                      : ceilDiv(length, 2 * usualVectorWidth);
    s.rowsPerBlock = floorPowerOfTwo(
        std::min(blockThreads / threads, facts.rows & -facts.rows));
  }

  /// Zero if the rows are better not peeled.
  int64_t pickPeeledWidth() const {
    // The edges of a short row cost more than narrower accesses do.
    constexpr int64_t fewVectors = 12;
    int64_t whole = facts.peeledWidth, half = whole / 2;
    if (facts.vectorWidth > 1 && length < fewVectors * whole)
      return 0;
    // A weight is not shifted in narrower vectors. More of them would be given
    // more threads.
    constexpr int64_t narrowest = 4, mostVectors = 4 * fewestPeeledThreads;
    // With several reductions, a short row is bound by its instructions.
    bool isBetterHalved = facts.reductions > 1 && !facts.isPersistent &&
                          half >= narrowest && peelsAt(facts, half) &&
                          countVectors(facts, half) <= mostVectors &&
                          countElements(facts, half, fewestPeeledThreads) <
                              countElements(facts, whole, fewestPeeledThreads);
    return isBetterHalved ? half : whole;
  }

  void forGpu(int64_t numWarpsHint) {
    if (!s.vectorWidth)
      s.vectorWidth = std::max(
          {facts.vectorWidth, pickPeeledWidth(), facts.groupSize / lanes});
    require(s.vectorWidth * lanes >= facts.groupSize,
            "a warp must hold a group of " + std::to_string(facts.groupSize) +
                " at once; raise vector_width");
    if (peelsAt(facts, s.vectorWidth))
      because("the rows are misaligned alike, so a head is peeled off each, "
              "and the rest takes {0} elements an access",
              s.vectorWidth);
    else if (!pinned.vectorWidth)
      because("alignment, strides and masks allow {0} element(s) an access",
              s.vectorWidth);
    if (facts.splitRows) {
      s.rowsPerBlock = facts.splitRows;
      because("a block works on {0} row(s) of the 2-D tiles at a time",
              s.rowsPerBlock);
    }
    require(facts.isPersistent || !s.margin, "sm_margin is for row functions");
    pickRowThreads(*this);
    if (facts.isPersistent)
      pickPersistence();

    if (!s.rowsPerBlock)
      pickRows(numWarpsHint);
    int64_t threads = s.blockThreads();
    require(threads % lanes == 0 && threads <= maxBlockThreads &&
                (!s.numWarps || s.numWarps * lanes == threads),
            "threads_per_row times rows_per_block, over blocks_per_row, must "
            "be num_warps whole warps of " +
                std::to_string(lanes) + " lanes, and at most 1024 threads");
    s.numWarps = threads / lanes;
    pickBlockSize();
    if (s.blockSize < length)
      s.blockSize = roundUp(s.blockSize, facts.groupSize);
    if (!facts.isPersistent)
      hideLatency();
    require(!facts.bytesAccumulated || s.blockSize >= length ||
                s.rowsPerBlock == 1,
            "a streamed sum across rows needs one row a block");
  }

  bool holds(int64_t stages) const {
    Schedule trial = s;
    trial.stages = stages;
    trial.rowsPerBlock = std::max<int64_t>(s.rowsPerBlock, 1);
    return holdsRow(facts, target, trial);
  }

  void pickPersistence() {
    int64_t span = s.threadsPerRow * s.vectorWidth;
    if (!s.blockSize && facts.bytesAccumulated)
      s.blockSize = holds(1) ? roundUp(length, span) : span * minAccesses();
    bool isStreamed = s.blockSize && s.blockSize < length;
    // Small blocks fit a multiprocessor closely, whatever registers they take.
    int64_t blockThreads = s.margin ? maxRowThreads : usualRowThreads;
    if (!s.rowsPerBlock && !s.numWarps) {
      s.rowsPerBlock =
          isStreamed ? 1 : std::max<int64_t>(blockThreads / s.threadsPerRow, 1);
      while (s.rowsPerBlock > 1 && s.threadsPerRow >= lanes && !holds(1))
        --s.rowsPerBlock;
    }
    if (!s.rowsPerBlock)
      pickRows(/*numWarpsHint=*/0);
    if (!s.stages) {
      s.stages = holds(2) ? 2 : 1;
      if (s.stages == 2 && target.prefetches && starves(facts, target, s))
        s.stages = 3;
    }
    // More than one block on each would spread over the margin too.
    if (!s.blocksPerMultiprocessor)
      s.blocksPerMultiprocessor =
          s.margin ? 1
                   : std::max<int64_t>(residentThreads / s.blockThreads(), 1);
    because("blocks are persistent, at most {0} a multiprocessor{1}",
            s.blocksPerMultiprocessor,
            s.stages > 1 ? ", and load each row a turn early" : "");
    if (s.stages != 2 && target.prefetches && !isStreamed)
      because("memory would idle, so a later row is prefetched into the cache");
  }

  void hideLatency() {
    constexpr int64_t manyReductions = 3, fewElements = 16;
    int64_t elements = s.blockSize / s.threadsPerRow;
    if (s.blockSize < length)
      return;
    // In a shorter row, the addresses cost more than the prefetch gains.
    constexpr int64_t leastPrefetched = 128;
    // Other kernels have enough blocks to a multiprocessor without it.
    bool hasFewBlocks =
        peelsAt(facts, s.vectorWidth) || s.blocksPerRow > 1 ||
        (facts.reductions > 1 && s.threadsPerRow > usualRowThreads);
    if (!s.stages && target.hasLargeCache && facts.isStraightLine &&
        hasFewBlocks && !facts.splitRows && length >= leastPrefetched) {
      s.stages = 2;
      because("a program prefetches the rows of a later one into the cache");
    }
    if (facts.hasLoops && !s.stages) {
      s.stages = 2;
      if (target.prefetches)
        because("a loop prefetches its next round into the cache");
    } else if (!facts.hasLoops && !s.blocksPerMultiprocessor &&
               facts.reductions >= manyReductions && elements <= fewElements &&
               2 * elements * facts.bytesPerElement <= maxHeldBytes) {
      s.blocksPerMultiprocessor = residentThreads / (s.numWarps * lanes);
      because("registers are rationed, so that other blocks run while one "
              "waits for its many reductions");
    }
  }

  void pickRows(int64_t numWarpsHint) {
    int64_t wanted = minBlockThreads;
    if (s.threadsPerRow < minBlockThreads)
      wanted = std::clamp(numWarpsHint * lanes, minBlockThreads, maxRowThreads);
    s.rowsPerBlock =
        ceilDiv(s.numWarps ? s.numWarps * lanes : wanted, s.threadsPerRow);
    if (s.rowsPerBlock > 1)
      because("{0} rows share a block, because small blocks cannot fill a "
              "multiprocessor",
              s.rowsPerBlock);
  }

  void pickBlockSize() {
    int64_t span = s.threadsPerRow * s.vectorWidth;
    if (s.blockSize) {
      s.blockSize = roundUp(std::min(s.blockSize, length), span);
      require(s.blockSize / span <= maxAccesses,
              "a thread would hold more than " + std::to_string(maxAccesses) +
                  " vectors; lower BLOCK_SIZE_N or raise threads_per_row");
      return;
    }
    // A vector takes at least one 4-byte register.
    int64_t held =
        ceilDiv(peelsAt(facts, s.vectorWidth) ? length - s.vectorWidth
                                              : lengthClass,
                span) *
        std::max<int64_t>(4, s.vectorWidth * facts.bytesPerElement);
    int64_t chunk = span * std::max<int64_t>(minAccesses(), 4);
    int64_t carried = facts.bytesCarried / s.threadsPerRow;
    if ((held <= maxHeldBytes && held + carried <= maxLoopBytes) ||
        lengthClass <= chunk) {
      s.blockSize = roundUp(length, span);
      because("the row fits in registers, so it is read once");
    } else {
      s.blockSize = chunk;
      because("holding the row would take {0} bytes a thread, more than "
              "registers allow, so it is streamed",
              held + carried);
    }
  }

  /// Those that fit a multiprocessor with 64 registers each.
  int64_t residentThreads = std::min(target.registers / 64, maxResidentThreads);
};

/// A peeled row cannot be streamed, and a block adds up the sums of its rows in
/// shared memory, whole.
bool canPeel(const TileFacts &facts, const TargetInfo &target,
             const Schedule &s) {
  constexpr int64_t otherSharedBytes = 17 << 10;
  int64_t sumBytes = std::max<int64_t>(maxAccessBytes / facts.peeledWidth, 4);
  return s.blockSize >= facts.length &&
         (!facts.bytesAccumulated || s.rowsPerBlock == 1 ||
          s.rowsPerBlock * facts.length * sumBytes + otherSharedBytes <=
              target.sharedBytes);
}

} // namespace

ScheduleChoice pickSchedule(const TileFacts &facts, const TargetInfo &target,
                            const Schedule &pinned, int64_t numWarpsHint) {
  ScheduleChoice choice{pinned};
  Picker({facts, target, pinned, choice}).run(numWarpsHint);
  if (target.kind == TargetInfo::Host || facts.rows || pinned.vectorWidth ||
      !facts.peeledWidth || canPeel(facts, target, choice.schedule))
    return choice;
  TileFacts plain = facts;
  plain.peeledWidth = 0;
  return pickSchedule(plain, target, pinned, numWarpsHint);
}

ScheduleChoice pickForAnyBatch(const TileFacts &facts, const TileFacts &usual,
                               const TargetInfo &target, const Schedule &pinned,
                               int64_t numWarpsHint) {
  ScheduleChoice own = pickSchedule(facts, target, pinned, numWarpsHint);
  Schedule butMargin = pinned;
  butMargin.margin = 0;
  if (target.kind == TargetInfo::Host || !usual.reductions ||
      butMargin != Schedule())
    return own;
  TileFacts common = usual;
  common.isPersistent |= pinned.margin > 0;
  ScheduleChoice batch = pickSchedule(common, target, pinned, numWarpsHint);
  auto orderOf = [](const Schedule &s) {
    return Schedule{.blockSize = s.blockSize,
                    .threadsPerRow = s.threadsPerRow,
                    .vectorWidth = s.vectorWidth,
                    .margin = s.margin,
                    .blocksPerRow = s.countBlocksPerRow()};
  };
  Schedule order = orderOf(batch.schedule);
  if (order == orderOf(own.schedule))
    return own;
  if (facts.isPersistent && usual.bytesAccumulated >= facts.bytesAccumulated)
    return batch;
  ScheduleChoice choice = pickSchedule(facts, target, order, numWarpsHint);
  choice.reasons.front() = "a row is summed in the order that it has in a "
                           "batch in which only the weights are shared";
  return choice;
}

} // namespace normc
