// Picks a schedule from a kernel's facts and the target, with no timing run.

#ifndef NORMC_RUNTIME_SCHEDULE_SCHEDULER_H
#define NORMC_RUNTIME_SCHEDULE_SCHEDULER_H

#include "compiler/Targets/TargetInfo.h"
#include "compiler/Tile/Analysis/Facts.h"
#include "support/Schedule.h"

#include <vector>

namespace normc {

struct ScheduleChoice {
  Schedule schedule;
  /// For people, a sentence each.
  std::vector<std::string> reasons;
};

/// Throws Failure if what is pinned cannot run. The hint may be zero.
ScheduleChoice pickSchedule(const TileFacts &facts, const TargetInfo &target,
                            const Schedule &pinned, int64_t numWarpsHint);

/// Whole schedules that are worth timing, for a row function.
std::vector<Schedule> listSchedules(const TileFacts &facts,
                                    const TargetInfo &target);

/// For a backward. A row's sums get the order that they have with the `usual`
/// facts, even in a call whose few rows leave no gradient to sum.
ScheduleChoice pickForAnyBatch(const TileFacts &facts, const TileFacts &usual,
                               const TargetInfo &target, const Schedule &pinned,
                               int64_t numWarpsHint);

} // namespace normc

#endif // NORMC_RUNTIME_SCHEDULE_SCHEDULER_H
