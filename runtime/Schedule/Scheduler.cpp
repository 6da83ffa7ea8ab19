#include "runtime/Schedule/Scheduler.h"

#include "runtime/Schedule/CostModel.h"
#include "runtime/Schedule/ScheduleDraft.h"
#include "runtime/Schedule/Search.h"

#include "llvm/Support/MathExtras.h"

namespace normc {
namespace {

constexpr int64_t maxVectorWidth = 16;
/// Accesses of one tile in straight-line code. More would compile slowly.
constexpr int64_t maxAccesses = 64;

class Picker : ScheduleDraft {
public:
  explicit Picker(const ScheduleDraft &draft) : ScheduleDraft(draft) {}

  void run(int64_t numWarpsHint) {
    int64_t widest = target.kind == TargetInfo::Host ? 32 : maxVectorWidth;
    require(!s.vectorWidth ||
                (s.vectorWidth <= widest && llvm::isPowerOf2_64(s.vectorWidth)),
            "vector_width must be 1, 2, 4, 8 or 16, or on a CPU 32");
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
    constexpr int64_t accumulators = 4, mostJammedVectors = 64,
                      fewOperations = 24;
    int64_t vector = s.vectorWidth
                         ? s.vectorWidth
                         : std::min(lanes, floorPowerOfTwo(2 * length - 1));
    int64_t vectors = ceilDiv(length, std::min(vector, lanes));
    int64_t step = std::max(
        {accumulators * std::min(vector, lanes), vector, facts.groupSize});
    // A whole vector of bfloat16 converts fastest.
    if (!s.vectorWidth && facts.movesBFloat16 && length > lanes)
      vector = 2 * lanes;
    s = {.blockSize = std::min(roundUp(length, vector), step),
         .numWarps = 1,
         .threadsPerRow = 1,
         .rowsPerBlock = 1,
         .vectorWidth = vector};
    because("on a CPU one thread runs a row, {0} lanes at a time", vector);
    // Each row has its own copy of the code, which a last, short step doubles.
    // A long function has enough to do while it waits. So has a scattered
    // access, with its code for each lane.
    bool isLight = facts.operations <= fewOperations;
    if (vectors <= (isLight ? mostJammedVectors : accumulators) &&
        facts.isStraightLine && facts.reductions && !facts.splitRows &&
        !facts.scatters) {
      bool isShort = vectors <= 2 * accumulators && length % vector == 0;
      s.rowsPerBlock = isLight && isShort ? 8 : 4;
      because("{0} rows are unrolled and jammed, to overlap their reductions",
              s.rowsPerBlock);
    }
    if (length > step)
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
    int64_t blockThreads =
        s.numWarps ? s.numWarps * lanes : profile.maxRowThreads;
    int64_t threads = s.threadsPerRow ? s.threadsPerRow
                                      : ceilDiv(length, 2 * usualVectorWidth);
    s.rowsPerBlock = floorPowerOfTwo(
        std::min(blockThreads / threads, facts.rows & -facts.rows));
  }

  /// Zero if the rows are better not peeled.
  int64_t pickPeeledWidth() const {
    int64_t whole = facts.peeledWidth, half = whole / 2;
    if (facts.vectorWidth > 1 && length < profile.minPeeledVectors * whole)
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

  /// Fills in the rows, the stages and the blocks on an SM, if anything fits.
  bool searchPersistence(int64_t stages) {
    Schedule given = s;
    given.stages = stages;
    // More than one block on each SM would spread over the margin too.
    given.blocksPerSm = s.margin ? 1 : 0;
    std::optional<Schedule> best =
        Search{facts, target, given}.pickPersistent();
    if (!best)
      return false;
    s.rowsPerBlock = best->rowsPerBlock;
    s.stages = s.stages ? s.stages : best->stages;
    s.blocksPerSm = s.blocksPerSm ? s.blocksPerSm : best->blocksPerSm;
    return true;
  }

  void pickPersistence() {
    constexpr int64_t mostStages = 16;
    require(s.stages <= mostStages,
            "pin fewer stages: a persistent kernel has at most " +
                std::to_string(mostStages));
    int64_t span = s.threadsPerRow * s.vectorWidth;
    if (!s.rowsPerBlock && s.numWarps)
      pickRows(/*numWarpsHint=*/0);
    bool isStreamed = s.blockSize && s.blockSize < length;
    bool fits =
        !isStreamed && (searchPersistence(s.stages) || searchPersistence(1));
    // With more than two operands, one vector of each is enough in flight.
    int64_t chunk = span * minAccesses();
    if (length <= chunk || facts.bytesRead / length > 2 * facts.widestElement)
      chunk /= 2;
    // A streamed sum needs a block to itself.
    if (!s.blockSize && facts.bytesAccumulated)
      s.blockSize = fits || s.rowsPerBlock > 1 ? roundUp(length, span) : chunk;
    isStreamed = s.blockSize && s.blockSize < length;
    if (!s.rowsPerBlock)
      s.rowsPerBlock =
          isStreamed ? 1 : std::max<int64_t>(lanes / s.threadsPerRow, 1);
    if (!s.stages)
      s.stages = 1;
    if (!s.blocksPerSm)
      s.blocksPerSm =
          s.margin ? 1
                   : std::max<int64_t>(residentThreads / s.blockThreads(), 1);
    LatencyHiding hiding = s.getLatencyHiding(facts.getForm());
    // Registers are rationed for so many, so they must fit.
    if (hiding.loadsAhead)
      s.blocksPerSm = std::clamp<int64_t>(
          CostModel(facts, target, s).countFittingBlocks(), 1, s.blocksPerSm);
    because("blocks are persistent, at most {0} an SM", s.blocksPerSm);
    if (hiding.stagedRows && profile.stagingBytes && !isStreamed)
      because("{0} row(s) ahead are copied into shared memory, which keeps "
              "memory busy and takes no registers",
              hiding.stagedRows);
    else if (hiding.loadsAhead)
      because("each row is loaded an iteration early");
    if (hiding.prefetchIterations && target.prefetches && !isStreamed)
      because("memory would idle, so a later row is prefetched into the cache");
  }

  void hideLatency() {
    constexpr int64_t manyReductions = 3, fewElements = 16, forAddresses = 20;
    int64_t elements = s.blockSize / s.threadsPerRow;
    if (s.blockSize < length)
      return;
    LatencyHiding hiding;
    // Where much more is read than written, it pays only if few blocks fit.
    bool writesAsMuch = 3 * facts.bytesWritten > 2 * facts.bytesRead;
    constexpr int64_t longWork = 768;
    bool hasFewBlocks =
        (facts.groupSize > 1 && elements * facts.operations >= longWork) ||
        peelsAt(facts, s.vectorWidth) || s.blocksPerRow > 1 ||
        (facts.reductions > 1 && s.threadsPerRow > profile.usualRowThreads);
    if (!pinned.stages && target.prefetches && profile.hasLargeCache() &&
        facts.isStraightLine && (hasFewBlocks || writesAsMuch) &&
        !facts.splitRows && length >= profile.minPrefetchedLength) {
      hiding.prefetchesRows = true;
      because("a program prefetches the rows of a later one into the cache");
    }
    if (facts.hasLoops && !pinned.stages) {
      hiding.prefetchRounds = 1;
      if (target.prefetches)
        because("a loop prefetches its next round into the cache");
    } else if (!facts.hasLoops && !pinned.blocksPerSm &&
               facts.reductions >= manyReductions && elements <= fewElements &&
               2 * elements * facts.bytesPerElement <= profile.maxHeldBytes &&
               // With more arithmetic, it would spill.
               s.vectorWidth * facts.operations / 4 <=
                   profile.usualRegisters - forAddresses) {
      hiding.minBlocksPerSm = residentThreads / (s.numWarps * lanes);
      because("registers are rationed, so that other blocks run while one "
              "waits for its many reductions");
    }
    s.complete(hiding);
  }

  void pickRows(int64_t numWarpsHint) {
    int64_t wanted = countBlockThreads(facts, target, s.threadsPerRow);
    if (s.threadsPerRow < minBlockThreads)
      wanted = std::clamp(numWarpsHint * lanes, wanted, profile.maxRowThreads);
    s.rowsPerBlock =
        ceilDiv(s.numWarps ? s.numWarps * lanes : wanted, s.threadsPerRow);
    if (s.rowsPerBlock > 1)
      because("{0} rows share a block, because small blocks cannot fill an SM",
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
    if ((held <= profile.maxHeldBytes &&
         held + carried <= profile.maxLoopBytes) ||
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

  int64_t residentThreads = std::min(profile.registers / profile.usualRegisters,
                                     profile.maxResidentThreads);
};

/// A peeled row cannot be streamed.
bool canPeel(const TileFacts &facts, const TargetInfo &target,
             const Schedule &s) {
  return s.blockSize >= facts.length &&
         canAddUpPeeledRows(facts, target.profile, s.rowsPerBlock);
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
  ScheduleChoice choice = pickSchedule(facts, target, order, numWarpsHint);
  choice.reasons.front() = "a row is summed in the order that it has in a "
                           "batch in which only the weights are shared";
  return choice;
}

} // namespace normc
