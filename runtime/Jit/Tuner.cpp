// Times the schedules of a row or a tensor function on a device, and keeps the
// best.

#include "runtime/Jit/Inspect.h"

#include "runtime/Devices/Warnings.h"
#include "runtime/Jit/BackwardExample.h"
#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Race.h"
#include "runtime/Jit/Targets.h"
#include "runtime/Jit/Trial.h"
#include "runtime/Jit/TuningTable.h"
#include "runtime/Jit/Variants.h"
#include "support/Files.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ThreadPool.h"

#include <cmath>

namespace normc {
namespace {

constexpr auto inspect = Purpose::Inspect;

/// Makes the first open axis long enough that no cache holds the call's rows.
void closeAxes(CallCopy &call, int64_t bytes) {
  // Axes are matched from the last, and the outermost open one grows.
  int64_t depth = 0, bytesPerStep = 0;
  for (const normc_value &argument : std::span(call.args, call.arg_count)) {
    if (!holdsTensor(argument))
      continue;
    std::span shape(argument.as.tensor->shape, argument.as.tensor->ndim);
    if (int64_t fromEnd = shape.end() - std::ranges::find(shape, anyExtent)) {
      View view = View::standIn(*argument.as.tensor, "a tensor", 0);
      auto size = static_cast<int64_t>(view.end - view.begin);
      bytesPerStep = std::max(bytesPerStep, size / standInExtent);
      depth = std::max(depth, fromEnd);
    }
  }
  if (!bytesPerStep)
    refuseArgument("a schedule serves any number of rows, so it is timed on "
                   "many; write their number as ?, as in 'x=bf16[?,4096]'");
  int64_t extent = std::max<int64_t>(bytes / bytesPerStep, 2);
  for (auto &[original, tensor] : call.tensors)
    for (int32_t axis = 0; axis < tensor.ndim; ++axis)
      if (tensor.shape[axis] == anyExtent)
        tensor.shape[axis] =
            tensor.ndim - axis == depth ? extent : standInExtent;
}

struct Candidate {
  std::string schedule;
  double microseconds = INFINITY;
  /// Keeps it loaded until it is timed.
  SharedCode code;
  bool isUsable = true;
};

/// The first is the default. All are loaded, on every core.
std::vector<Candidate> listCandidates(const BoundCall &call) {
  const JitInstance &instance = JitInstance::of(call);
  VariantRequest request = call.getRequest();
  request.place = &request.place->forStream(nullptr);
  Compiled usual = compileVariant(instance.typed, request, Stage::Tile);
  std::vector<Candidate> candidates{{call.getSignature().isTransposed()
                                         ? "default"
                                         : usual.artifact.plan.schedule.str()}};
  for (const Schedule &schedule :
       listSchedules(usual.facts, targetFor(*request.place)))
    if (schedule != usual.artifact.plan.schedule)
      candidates.push_back({schedule.str()});

  llvm::DefaultThreadPool pool;
  for (Candidate &candidate : llvm::drop_begin(candidates))
    pool.async([&, own = request]() mutable {
      own.schedule = candidate.schedule;
      try {
        candidate.code = loadVariant(instance.typed, own);
        candidate.isUsable = candidate.code->countResidentBlocks() > 0;
      } catch (const std::exception &) {
        candidate.isUsable = false;
      }
      deliverWarnings();
    });
  pool.wait();
  std::erase_if(candidates,
                [](const Candidate &each) { return !each.isUsable; });
  return candidates;
}

/// For a tensor function. What is pinned holds for all its large steps.
std::vector<Candidate> listPins(const BoundCall &call) {
  std::vector<Schedule> pins{{}};
  for (int64_t vector = 4; call.getPlace().isCpu && vector <= 16; vector *= 2)
    pins.push_back({.vectorWidth = vector});
  for (int64_t threads = 8; !call.getPlace().isCpu && threads <= 512;
       threads *= 2)
    for (int64_t block = std::max<int64_t>(threads, 128); block <= 512;
         block *= 2)
      pins.push_back(
          {.threadsPerRow = threads, .rowsPerBlock = block / threads});
  std::vector<Candidate> candidates;
  for (const Schedule &pin : pins) {
    try {
      loadProgram(planCall(call, pin.str()).program);
      candidates.push_back({pin.str()});
    } catch (const Failure &failure) {
      if (failure.kind != ErrorKind::Argument || candidates.empty())
        throw;
    }
  }
  // An empty one would leave the call to an earlier entry of the table.
  candidates.front().schedule = "default";
  return candidates;
}

std::string tuneCall(Kernel &kernel, const normc_call &call,
                     const std::filesystem::path &file) {
  // Less may be noise.
  constexpr double leastGain = 1.01;
  BoundCall bound(kernel, call, inspect);
  const Place &place = *bound.getRequest().place;
  std::optional<TuningTable::Subject> subject = TuningTable::Subject::of(bound);
  if (!subject)
    refuseArgument("there is nothing to time in rows of no elements");
  // An entry serves the whole GPU, whatever part of it the caller has.
  std::optional<Gpu::Scope> primaryContext;
  if (place.gpu)
    primaryContext.emplace(*place.gpu);
  std::vector<Candidate> candidates =
      kernel.declaration.form == FunctionForm::Tensors ? listPins(bound)
                                                       : listCandidates(bound);
  size_t count = candidates.size();
  {
    // Tuners that share a table compile at once, but time by turns.
    FolderLock turn(file);
    Trial trial(kernel, call, place);
    for (auto [candidate, time] :
         llvm::zip(candidates, race(count, [&](size_t i) {
                     return trial.time(candidates[i].schedule);
                   })))
      candidate.microseconds = std::round(10 * time) / 10;
  }

  const Candidate &usual = candidates.front();
  const Candidate &other =
      *std::ranges::min_element(candidates, {}, &Candidate::microseconds);
  bool gains = other.microseconds * leastGain < usual.microseconds;
  const Candidate &best = gains ? other : usual;
  TuningTable::update(
      file, bound,
      {gains ? best.schedule : "", best.microseconds, usual.microseconds});
  std::string report =
      llvm::formatv("{0} at {1} on {2}: {3} schedule(s) timed\n"
                    "  default {4,9:F1} us  {5}\n",
                    kernel.declaration.name,
                    kernel.declaration.form == FunctionForm::Tensors
                        ? toString(bound.getViews().front().shape)
                        : "width " + std::to_string(subject->width),
                    subject->device, count, usual.microseconds, usual.schedule);
  report += gains ? llvm::formatv("  best    {0,9:F1} us  {1}\n",
                                  best.microseconds, best.schedule)
                        .str()
                  : "  none is faster by 1%, so the default stays\n";
  return report + "saved in " + file.string() + "\n";
}

} // namespace

std::string tune(Kernel &kernel, const normc_call &call, bool backward) {
  if (!kernel.declaration.hasResults())
    refuseArgument(kernel.declaration.name +
                   " is a pointer-level kernel, which cannot be run on made-up "
                   "data; tune it with normc.autotune");
  const Place &place = Place::named(call.target);
  if (!place.isReal())
    refuseArgument("cannot time kernels on '" + place.name +
                   "'; the target must be cpu, cuda or hip");
  std::filesystem::path file = TuningTable::findFile();
  if (file.empty())
    throw Failure(ErrorKind::File, "there is nowhere to keep the tuning table; "
                                   "set NORMC_TUNING_FILE");
  // So that a mistake shows before the work.
  TuningTable::read(file);
  BoundCall bound(kernel, call, inspect);

  CallCopy large(call);
  if (kernel.declaration.form == FunctionForm::Rows)
    closeAxes(large, (place.gpu ? 128 : 32) << 20);
  else if (std::ranges::any_of(bound.getViews(), &View::openDims))
    refuseArgument("a tensor function is tuned for one shape, so give every "
                   "extent as a number");
  if (!backward)
    return tuneCall(kernel, large, file);
  const Derivative &derivative =
      Derivative::find({kernel, large, inspect}, nullptr);
  BackwardExample example(derivative, large, {});
  return tuneCall(*derivative.backward, example.getCall(), file);
}

} // namespace normc
