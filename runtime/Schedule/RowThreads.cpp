// How many threads, and how many blocks of a cluster, share a row.

#include "runtime/Schedule/CostModel.h"
#include "runtime/Schedule/ScheduleDraft.h"

#include "llvm/Support/MathExtras.h"

namespace normc {
namespace {

class ThreadPicker : ScheduleDraft {
public:
  explicit ThreadPicker(const ScheduleDraft &draft) : ScheduleDraft(draft) {}

  void run() {
    checkCluster();
    bool isFree = !s.threadsPerRow && !s.numWarps;
    if (isFree && facts.bytesAccumulated)
      pickThreadsForSums();
    else if (isFree)
      pickCluster();
    if (s.blocksPerRow > 1) {
      s.rowsPerBlock = 1;
      because("a cluster of {0} blocks shares a row", s.blocksPerRow);
    }
    if (!s.threadsPerRow && !s.numWarps && (facts.hasLoops || facts.splitRows))
      pickThreadsForFewPrograms();

    if (!s.threadsPerRow)
      pickThreads();
    require(s.blocksPerRow <= 1 ||
                s.threadsPerRow % (s.blocksPerRow * lanes) == 0,
            "threads_per_row must give each of a row's blocks whole warps");
    if (facts.mayDiverge && !facts.splitRows)
      keepApart();
    require(lanes % s.threadsPerRow == 0 || s.threadsPerRow % lanes == 0,
            "threads_per_row must divide the warp's " + std::to_string(lanes) +
                " lanes, or be a multiple of them");
  }

private:
  /// Why the kernel cannot use a cluster, or nothing.
  std::string refuseCluster() const {
    if (target.clusterBlocks < 2)
      return "this GPU has no clusters, so blocks_per_row must be 1";
    if (facts.hasBarriers || facts.mayDiverge || facts.hasLoops ||
        facts.splitRows)
      return "blocks_per_row is not for kernels with loops, 2-D tiles, "
             "branches around a reduction, or accesses that overlap";
    return pinned.rowsPerBlock > 1 ? "a cluster works on one row at a time"
                                   : "";
  }

  void checkCluster() const {
    if (s.blocksPerRow <= 1)
      return;
    require(refuseCluster().empty(), refuseCluster());
    require(llvm::isPowerOf2_64(s.blocksPerRow) &&
                s.blocksPerRow <= target.clusterBlocks,
            "blocks_per_row must be a power of two up to " +
                std::to_string(target.clusterBlocks));
  }

  /// The most blocks that a row may be given.
  int64_t countUsableBlocks() const {
    // A cluster might not fit beside a margin.
    bool isAllowed = refuseCluster().empty() && !s.margin && !s.blockSize;
    return s.blocksPerRow
               ? s.blocksPerRow
               : floorPowerOfTwo(isAllowed ? target.clusterBlocks : 1);
  }

  void pickCluster() {
    bool isPeeled = peelsAt(facts, s.vectorWidth);
    // Peeling takes registers, and keeps no bits from one width to the next.
    // But each reduction is a long wait for the other blocks.
    int64_t twelfths = facts.reductions > 1 ? 13 : 16;
    auto countBlocks = [&](int64_t elementBytes) {
      int64_t bytes =
          elementBytes * (isPeeled ? length * twelfths / 12 : lengthClass);
      return std::min(
          floorPowerOfTwo(2 * ceilDiv(bytes, profile.usualBlockBytes) - 1),
          countUsableBlocks());
    };
    int64_t blocks = countBlocks(facts.bytesPerElement);
    // What is only needed afterwards is on its way while a cluster waits.
    if (blocks > 1)
      blocks = std::max(blocks, countBlocks(facts.bytesRead / length));
    if (!s.blocksPerRow && blocks > 1)
      s.blocksPerRow = blocks;
  }

  /// Four vectors a thread outweigh the cost of its reductions and edges.
  int64_t countThreadsForCostlyRows(int64_t vectors) const {
    int64_t threads = ceilDiv(vectors, 4);
    if (facts.reductions <= 1)
      threads = std::max(
          threads, std::min(ceilDiv(vectors, 2), profile.usualRowThreads));
    // Where two rows' worth is written, the edges are better stored in one go.
    if (peelsAt(facts, s.vectorWidth) &&
        facts.bytesWritten >= 2 * length * maxAccessBytes / facts.peeledWidth)
      threads = std::max(threads, countEdges(facts, s.vectorWidth));
    return roundUpThreads(std::clamp(threads,
                                     std::min(vectors, fewestPeeledThreads),
                                     profile.maxRowThreads),
                          target);
  }

  void pickThreads() {
    int64_t blockThreads = s.numWarps * lanes;
    if (s.numWarps && s.rowsPerBlock) {
      s.threadsPerRow = std::max<int64_t>(blockThreads / s.rowsPerBlock, 1) *
                        s.countBlocksPerRow();
      return;
    }
    bool isPeeled = peelsAt(facts, s.vectorWidth);
    int64_t vectors = ceilDiv(isPeeled ? countVectors(facts, s.vectorWidth)
                                       : ceilDiv(lengthClass, s.vectorWidth),
                              s.countBlocksPerRow());
    int64_t usualAccesses = s.vectorWidth == 1 ? 32 : 2 * minAccesses();
    int64_t accessBytes = s.vectorWidth * facts.bytesPerElement;
    int64_t operands = std::max<int64_t>(accessBytes / maxAccessBytes, 1);
    int64_t most =
        std::min(vectors / minAccesses(),
                 vectors * operands > usualAccesses * profile.usualRowThreads
                     ? profile.maxRowThreads
                     : profile.usualRowThreads);
    // With no barrier to wait at, more threads are better than more accesses.
    if (vectors <= lanes && accessBytes >= maxAccessBytes)
      most = vectors;
    if (s.rowsPerBlock)
      most = std::min(most, maxBlockThreads / s.rowsPerBlock);
    int64_t best = most < lanes ? floorPowerOfTwo(most) : most / lanes * lanes;
    for (int64_t fewer = best - lanes, least = best / 2;
         fewer >= least && fewer > 0 && most < profile.maxRowThreads;
         fewer -= lanes)
      if (roundUp(vectors, fewer) < roundUp(vectors, best) &&
          ceilDiv(vectors, fewer) * accessBytes <= profile.maxHeldBytes)
        best = fewer;
    if (pinned.rowsPerBlock <= 1 &&
        (isPeeled ||
         (facts.reductions > 1 && vectors > 4 * profile.usualRowThreads)))
      best = countThreadsForCostlyRows(vectors);
    while (s.rowsPerBlock * best % lanes)
      best *= 2;
    if (s.numWarps && (blockThreads % best || best >= minBlockThreads))
      best = blockThreads;
    s.threadsPerRow = best * s.countBlocksPerRow();
    because(
        "{0} thread(s) a row keep several loads in flight in each, with few "
        "lanes idle",
        s.threadsPerRow);
  }

  /// A program with a loop or with 2-D tiles is one of few, so it gets as many
  /// threads as it can use.
  void pickThreadsForFewPrograms() {
    s.rowsPerBlock = std::max<int64_t>(s.rowsPerBlock, 1);
    int64_t vectors = ceilDiv(lengthClass, s.vectorWidth);
    int64_t most = std::max<int64_t>(profile.maxRowThreads / s.rowsPerBlock, 1);
    // Each thread pays for every reduction, whatever it holds.
    if (facts.reductions >= 4 && vectors > minBlockThreads &&
        vectors <= profile.usualRowThreads)
      most = std::min(most, ceilDiv(vectors, 2));
    int64_t threads = ceilDiv(vectors, ceilDiv(vectors, most));
    s.threadsPerRow = roundUpThreads(threads, target);
    while (s.rowsPerBlock * s.threadsPerRow % lanes)
      s.threadsPerRow *= 2;
    because("{0} thread(s) a row load as much at once as they can",
            s.threadsPerRow);
  }

  /// Programs that may take different paths must not wait for each other.
  void keepApart() {
    if (!pinned.threadsPerRow && !pinned.numWarps)
      s.threadsPerRow = std::max(s.threadsPerRow, lanes);
    if (!pinned.rowsPerBlock && s.threadsPerRow > lanes)
      s.rowsPerBlock = 1;
    if (!pinned.threadsPerRow && pinned.numWarps && !pinned.rowsPerBlock)
      s.threadsPerRow = s.threadsPerRow > lanes ? s.numWarps * lanes : lanes;
    require(s.threadsPerRow == lanes ||
                (s.threadsPerRow > lanes && s.rowsPerBlock == 1),
            "its programs may take different paths, so each needs one warp or "
            "a whole block");
    if (!pinned.vectorWidth)
      s.vectorWidth = std::min(
          s.vectorWidth, floorPowerOfTwo(2 * ceilDiv(lengthClass, lanes) - 1));
    because("programs may take different paths, so each has a warp or a block");
  }

  /// What does not fit is streamed by a large block, or by a cluster of them.
  void pickThreadsForSums() {
    std::optional<Schedule> best =
        pickPersistentRows(facts, target, s.vectorWidth, s.countBlocksPerRow(),
                           countUsableBlocks());
    s.blocksPerRow = best ? best->blocksPerRow : countUsableBlocks();
    s.threadsPerRow =
        best ? best->threadsPerRow : profile.maxRowThreads * s.blocksPerRow;
    if (!facts.length)
      s.threadsPerRow = 1, s.blocksPerRow = 0;
    if (pinned.rowsPerBlock > 1)
      s.threadsPerRow = std::min(
          s.threadsPerRow, floorPowerOfTwo(maxBlockThreads / s.rowsPerBlock));
    if (s.blockSize && s.blockSize < length && !s.rowsPerBlock)
      s.rowsPerBlock = 1; // A streamed sum has a block to itself.
    while (s.rowsPerBlock * s.threadsPerRow % lanes)
      s.threadsPerRow *= 2;
    if (best && !s.rowsPerBlock && !s.margin && !s.blockSize)
      s.rowsPerBlock = best->rowsPerBlock;
    because("{0} thread(s) a row leave room in each for the sums across rows",
            s.threadsPerRow);
  }
};

} // namespace

void pickRowThreads(const ScheduleDraft &draft) { ThreadPicker(draft).run(); }

} // namespace normc
