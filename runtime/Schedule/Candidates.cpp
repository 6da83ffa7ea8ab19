// The schedules that `normc tune` times, as a user would pin them.

#include "runtime/Schedule/CostModel.h"
#include "runtime/Schedule/Scheduler.h"
#include "support/Arithmetic.h"
#include "support/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <set>

namespace normc {
namespace {

class Lister {
public:
  Lister(const TileFacts &facts, const TargetInfo &target)
      : facts(facts), target(target) {}

  std::vector<Schedule> run() {
    if (target.kind == TargetInfo::Host) {
      for (int64_t vector : {4, 8, 16})
        add({.vectorWidth = vector});
      return schedules;
    }
    Schedule plain = pickSchedule(facts, target, {}, 0).schedule;
    int64_t usual = plain.countBlocksPerRow();
    // The default, with the other choice of whether to prefetch.
    if (target.prefetches && (!facts.isPersistent || plain.stages > 1)) {
      int64_t without = facts.isPersistent ? 2 : 1;
      plain.stages = plain.stages > without ? without : without + 1;
      add(plain);
    }
    for (int64_t vector : std::set{
             facts.vectorWidth, std::max(facts.vectorWidth, facts.peeledWidth)})
      for (int64_t blocks :
           std::set{std::max<int64_t>(usual / 2, 1), usual, 2 * usual})
        for (int64_t accesses : {1, 2, 3, 4, 6, 8})
          addThreads(vector, blocks,
                     accesses * std::max<int64_t>(4 / vector, 1));
    return schedules;
  }

private:
  void addThreads(int64_t vector, int64_t blocks, int64_t accesses) {
    constexpr int64_t fewestThreads = 4, mostThreads = 1024;
    int64_t threads = roundUpThreads(
        ceilDiv(countVectors(facts, vector), accesses * blocks), target);
    // A large cluster of small persistent blocks can win when timed alone, and
    // then take a third longer behind a forward.
    int64_t fewestWarps = facts.isPersistent && blocks > 2 ? 5 : 4;
    if (blocks > 1 && threads < fewestWarps * target.lanes)
      return;
    threads = std::clamp(threads, fewestThreads, mostThreads);
    for (int64_t warps : {4, 8}) {
      Schedule s{.threadsPerRow = threads * blocks,
                 .rowsPerBlock =
                     blocks > 1
                         ? 1
                         : std::max<int64_t>(warps * target.lanes / threads, 1),
                 .vectorWidth = vector,
                 .blocksPerRow = blocks > 1 ? blocks : 0};
      if (facts.isPersistent)
        addPersistent(s);
      else
        add(s);
    }
  }

  void addPersistent(Schedule s) {
    for (int64_t stages = 1; stages <= 2 + target.prefetches; ++stages) {
      s.stages = stages;
      s.blocksPerSm = 0;
      LatencyHiding hiding = s.getLatencyHiding(KernelForm::Persistent);
      if (!holdsRow(facts, target, s, hiding.loadsAhead) || !add(s) ||
          hiding.prefetchIterations)
        continue;
      s.blocksPerSm = schedules.back().blocksPerSm + 1;
      add(s);
    }
  }

  /// Says whether it is new, and can run.
  bool add(const Schedule &pinned) try {
    Schedule whole = pickSchedule(facts, target, pinned, 0).schedule;
    if (llvm::is_contained(schedules, whole))
      return false;
    schedules.push_back(whole);
    return true;
  } catch (const Failure &) {
    return false;
  }

  const TileFacts &facts;
  const TargetInfo &target;
  std::vector<Schedule> schedules;
};

} // namespace

std::vector<Schedule> listSchedules(const TileFacts &facts,
                                    const TargetInfo &target) {
  return Lister(facts, target).run();
}

} // namespace normc
