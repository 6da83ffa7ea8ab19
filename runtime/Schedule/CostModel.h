// How to deal out the rows of a kernel that carries sums across them.
//
// The sums leave an SM room for few warps, so no rule of thumb serves every
// width. A model of one iteration's time picks among the ways that fit.

#ifndef NORMC_RUNTIME_SCHEDULE_COSTMODEL_H
#define NORMC_RUNTIME_SCHEDULE_COSTMODEL_H

#include "compiler/Targets/TargetInfo.h"
#include "compiler/Tile/Analysis/Facts.h"
#include "support/Schedule.h"

#include <optional>

namespace normc {

/// Fewer would each take several of a peeled row's edges.
inline constexpr int64_t fewestPeeledThreads = 8;

/// To a power of two within a warp, or to whole warps.
int64_t roundUpThreads(int64_t threads, const TargetInfo &target);

/// The vectors of a row, apart from a peeled one's head and tail.
int64_t countVectors(const TileFacts &facts, int64_t vectorWidth);

/// The elements of a peeled row's head and tail together.
int64_t countEdges(const TileFacts &facts, int64_t vectorWidth);

/// That each of a row's threads holds, idle ones too. One of an edge costs
/// about twice as much, and counts so.
int64_t countElements(const TileFacts &facts, int64_t vectorWidth,
                      int64_t threads);

/// Whether a thread has the registers for its share of a row. The schedule
/// needs its threads, rows, blocks and vector width.
bool holdsRow(const TileFacts &facts, const TargetInfo &target,
              const Schedule &schedule, bool loadsAhead);

/// Whether loads that are an iteration early still leave memory idle.
bool starves(const TileFacts &facts, const TargetInfo &target,
             const Schedule &schedule);

/// Those four fields, with between `fewestBlocks` and `mostBlocks` blocks a
/// row. Nothing if the row does not fit in their registers.
std::optional<Schedule> pickPersistentRows(const TileFacts &facts,
                                           const TargetInfo &target,
                                           int64_t vectorWidth,
                                           int64_t fewestBlocks,
                                           int64_t mostBlocks);

} // namespace normc

#endif // NORMC_RUNTIME_SCHEDULE_COSTMODEL_H
