// What the runtime learns about a kernel. Plain data, with no MLIR.

#ifndef NORMC_COMPILER_TILE_ANALYSIS_FACTS_H
#define NORMC_COMPILER_TILE_ANALYSIS_FACTS_H

#include "support/Schedule.h"

namespace normc {

/// What the scheduler needs to know about a specialised kernel.
struct TileFacts {
  /// Of the longest tile. Zero if there is none.
  int64_t length = 0;
  /// Elements that fill a 16-byte access to what is reduced or stored, or as
  /// many of them as alignment allows.
  int64_t vectorWidth = 1;
  /// The same if the rows are peeled, or zero if they cannot be or need not.
  int64_t peeledWidth = 0;
  /// Bytes that are loaded, for each element of that tile, to be reduced.
  int64_t bytesPerElement = 0;
  /// The same for the other loads and for the stores, and the most that one of
  /// those that decide the vector width takes.
  int64_t bytesLoadedLater = 0, bytesStored = 0, widestElement = 1;
  /// Bytes that one program reads and writes of its own, and that it reads of
  /// what all programs, or all its iterations, share.
  int64_t bytesRead = 0;
  int64_t bytesWritten = 0;
  int64_t bytesShared = 0;
  int64_t reductions = 0;
  /// For each element: roughly the instructions, and those of them that go to
  /// the special-function units.
  int64_t operations = 0, specialFunctions = 0;
  /// The most neighbours that an op mixes. They must lie in one warp, and in
  /// one chunk of a stream.
  int64_t groupSize = 1;
  /// Whether some access to a tile has no long runs of neighbours or of
  /// repeats.
  bool scatters = false;
  /// Whether it loads or stores tiles of bfloat16.
  bool movesBFloat16 = false;
  /// Whether a program runs a grid-stride loop over many rows.
  bool isPersistent = false;
  /// Bytes of the sums across rows that it carries through that loop.
  int64_t bytesAccumulated = 0;
  /// Whether it accesses tiles in a loop of its own, and the bytes of the tiles
  /// that it holds from round to round.
  bool hasLoops = false;
  int64_t bytesCarried = 0;
  /// Whether it has no control flow and no atomics.
  bool isStraightLine = false;
  /// Whether programs may take different paths to where their threads meet.
  bool mayDiverge = false;
  /// Whether its threads wait for each other's accesses.
  bool hasBarriers = false;
  /// Whether they exchange elements through a tile.scratch.
  bool hasScratch = false;
  /// The greatest number that divides the rows of every 2-D tile, or zero.
  int64_t rows = 0;
  /// Once those rows have been split: how many of them a block holds.
  int64_t splitRows = 0;

  KernelForm getForm() const {
    if (isPersistent)
      return KernelForm::Persistent;
    return hasLoops ? KernelForm::Looping : KernelForm::Plain;
  }
};

/// On a GPU, vectors that are wider than alignment allows ask for peeling,
/// unless the rows are streamed.
inline bool peelsAt(const TileFacts &facts, int64_t vectorWidth) {
  return vectorWidth > facts.vectorWidth && vectorWidth <= facts.peeledWidth;
}

} // namespace normc

#endif // NORMC_COMPILER_TILE_ANALYSIS_FACTS_H
