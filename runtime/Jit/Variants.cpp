#include "runtime/Jit/Variants.h"

#include "runtime/Jit/Digest.h"
#include "runtime/Jit/DiskCache.h"
#include "runtime/Jit/Targets.h"
#include "runtime/Jit/Unwrap.h"

namespace normc {
namespace {

std::string nameVariant(const TypedKernel &kernel,
                        const VariantRequest &request) {
  TargetInfo target = targetFor(*request.place);
  Key key;
  key.addText(getBuildId());
  key.addText(target.name);
  key.addText(target.processor);
  key.add(target.clusterBlocks);
  key.add(target.hasLargeCache);
  key.add(target.fencesShared);
  key.add(wantsEarlyStarts());
  // Only simulated code holds source locations, for its faults.
  key.addText(target.kind == TargetInfo::SimulatedGpu ? kernel.locatedIr
                                                      : kernel.ir);
  request.addTo(key);
  return digestOf(key.str());
}

std::unique_ptr<Artifact> readOrCompile(const std::string &digest,
                                        const TypedKernel &kernel,
                                        const VariantRequest &request) {
  DiskCache cache = DiskCache::fromEnvironment();
  auto &statistics = immortal<Statistics>();
  std::optional<Artifact> artifact = cache.load(digest);
  if (artifact) {
    ++statistics.diskHits;
  } else {
    artifact = compileVariant(kernel, request, Stage::Code).artifact;
    ++statistics.compiles;
    cache.store(digest, *artifact);
  }
  return std::make_unique<Artifact>(std::move(*artifact));
}

} // namespace

/// This copy of LLVM is normc's alone. What it held when it failed may leak.
void catchFatalErrors() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
      throw Failure(
          ErrorKind::Internal,
          std::string("LLVM failed on this kernel; please report this bug: ") +
              reason);
    });
    llvm::install_bad_alloc_error_handler(
        [](void *, const char *, bool) { throw std::bad_alloc(); });
  });
}

Compiled compileVariant(const TypedKernel &kernel,
                        const VariantRequest &request, Stage stage) {
  TargetInfo target = targetFor(*request.place);
  Schedule pinned = Schedule::parse(request.schedule);
  ForkGuard guard;
  Compiled compiled;
  auto scheduler = [&](const TileFacts &facts) -> llvm::Expected<Schedule> {
    try {
      ScheduleChoice choice =
          pickSchedule(facts, target, pinned, request.numWarpsHint);
      compiled.facts = facts;
      compiled.reasons = std::move(choice.reasons);
      return choice.schedule;
    } catch (const Failure &failure) {
      return makeError(failure.kind, failure.what());
    }
  };
  compiled.artifact =
      unwrap(compile(kernel,
                     {request.rank,
                      request.length,
                      request.looped,
                      {request.summed.begin(), request.summed.end()},
                      request.period,
                      {request.assumptions.begin(), request.assumptions.end()},
                      wantsEarlyStarts(),
                      target.fencesShared},
                     target.name, scheduler, stage));
  return compiled;
}

const LoadedKernel &loadVariant(const TypedKernel &kernel,
                                const VariantRequest &request) {
  std::string digest = nameVariant(kernel, request);
  Key key;
  key.add(request.place);
  key.addText(digest);
  return immortal<Memo<LoadedKernel>>().get(key.str(), [&] {
    // GPUs of one kind share the code, but each loads it.
    const Artifact &artifact = immortal<Memo<Artifact>>().get(
        digest, [&] { return readOrCompile(digest, kernel, request); });
    return loadCompiled(*request.place, artifact);
  });
}

} // namespace normc
