// The figures by which a tensor function is cut into steps and programs. Plain
// data. The defaults are a GPU's.

#ifndef NORMC_COMPILER_NORM_FRAMEPROFILE_H
#define NORMC_COMPILER_NORM_FRAMEPROFILE_H

#include <cstdint>

namespace normc {

struct FrameProfile {
  /// One thread runs each program, with vectors of so many float32. Zero on a
  /// GPU.
  int64_t hostLanes = 0;
  /// The work on so many elements takes about as long as one more launch.
  int64_t launchElements = 1 << 21;

  // Where threads lie along the reduced axes.

  /// The most that one program takes of a reduction that is not split, and the
  /// most of one that all its tensors walk as a single run.
  int64_t wholeBytes = 256 << 10, runBytes = 512 << 10;
  /// Both are this on a GPU that has no clusters.
  int64_t blockBytes = 128 << 10;
  /// What it takes of one that is split, or of pointwise work, and its threads.
  int64_t chunkBytes = 16 << 10, chunkThreads = 256;
  /// Programs that hold their chunks and wait for each other: what each holds,
  /// its threads, and how many of them an SM should have.
  int64_t heldBytes = 32 << 10, holdingThreads = 256, holdingBlocks = 4;
  /// The most that wait for each other, which is half of those that fit the
  /// GPU, or zero for none. They prefetch further ahead than a row
  /// does, as they start in bursts.
  int64_t mostSharers = 256, leadBytes = 6 << 20;
  /// The fewest neighbouring elements that are worth programs of their own.
  int64_t longRun = 1024;
  /// Threads lie along a reduced run of this length, and across shorter ones.
  int64_t shortRun = 64;
  /// More samples than this have few partial results each of their own sums,
  /// and would leave much of a single wave of blocks idle.
  int64_t fewSamples = 32;

  // Where threads lie along kept axes, and a reduction runs down the rows.

  struct Block {
    /// The columns that a thread takes, and the rows that it loads at once.
    int64_t columns, rows;
    /// In the block, and the fewest and the most along a row.
    int64_t threads, fewestRowThreads, mostRowThreads;
  };
  /// For reductions that are not split: of one tensor, with a mean, whose
  /// exchanges cost more, and of several tensors, as in a backward, with one
  /// sum or more.
  Block whole{8, 8, 256, 8, 128}, wholeMean{4, 32, 128, 8, 64},
      wholeHeavy{8, 8, 256, 4, 64}, wholeHeavySums{8, 12, 128, 4, 64};
  /// For the others, and for pointwise work. Each column's statistics take
  /// registers.
  Block split{4, 8, 256, 8, 16}, splitHeavy{4, 4, 256, 8, 16};
  /// The most rows of a reduction that is not split.
  int64_t wholeRows = 1024;
  /// Of one that is: the programs that each sample should get, the fewest rows
  /// that pay for a partial result, and the most that a thread adds in turn.
  int64_t programs = 512, chunkRows = 128, threadRows = 1024;
  /// A multiple of 32 up to this, or of 8 up to an eighth of it, is taken for a
  /// channel count.
  int64_t mostChannels = 4096;
};

constexpr FrameProfile makeHostFrameProfile(int64_t lanes) {
  return {.hostLanes = lanes,
          .launchElements = 0,
          .wholeBytes = 1 << 20,
          .runBytes = 1 << 20,
          .chunkBytes = 64 << 10,
          .mostSharers = 0,
          .longRun = 32,
          .shortRun = 16,
          .programs = 64,
          .chunkRows = 64};
}

} // namespace normc

#endif // NORMC_COMPILER_NORM_FRAMEPROFILE_H
