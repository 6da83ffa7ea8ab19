#include "runtime/Artifact/Matching.h"

#include "runtime/Devices/Host.h"
#include "support/Error.h"
#include "support/Processor.h"

#include <algorithm>
#include <set>

namespace normc {
namespace {

/// Zero if code for the target cannot run there, and more for a closer one.
long rankTarget(const std::string &target, const Place &place) {
  if (!place.gpu) {
    const PortableTarget *portable = findPortableTarget(target);
    return place.isCpu && portable && portable->isOfHostFamily() &&
                   portable->level <= getHostLevel()
               ? portable->level
               : 0;
  }
  // PTX also runs on every later architecture, unless it is tied to its own.
  if (long capability = capabilityOf(target)) {
    long own = capabilityOf(place.gpu->architecture);
    return capability == own || (capability < own && !target.ends_with('a'))
               ? capability
               : 0;
  }
  // AMD's code needs its own processor, and each feature that it names.
  std::string own = ":" + place.gpu->architecture + ":",
              wanted = ":" + target + ":";
  long parts = 0;
  for (size_t start = 0, end = 0;
       (end = wanted.find(':', start + 1)) != std::string::npos;
       start = end, ++parts)
    if (own.find(wanted.substr(start, end + 1 - start)) == std::string::npos)
      return 0;
  return parts;
}

/// That of the step which the fewest GPUs run.
std::string getArchitecture(const StoredVariant &variant) {
  std::string narrowest;
  for (const Step<StoredCode> &step : variant.program.steps)
    narrowest = std::max(narrowest, step.code.artifact.getArchitecture());
  return narrowest;
}

bool hasRoomFor(const Plan &plan, const Place &place) {
  return !place.gpu || plan.schedule.blocksPerRow <= place.gpu->clusterBlocks;
}

/// In the order in which they explain a refusal best.
enum class Misfit : uint8_t {
  Width,
  Fusion,
  Schedule,
  Axes,
  Overlap,
  Value,
  Divisor,
  None
};

/// Of the variant's parameter `index`, wherever the request has that one.
Misfit compare(const StoredVariant &variant, size_t index,
               const VariantRequest &request) {
  std::span layout = variant.getLayout();
  auto found = std::ranges::find(request.layout, layout[index]);
  if (found == request.layout.end())
    return Misfit::Axes;
  const Assumption &assumed = variant.getPlan().parameters[index],
                   &known = request.assumptions[found - request.layout.begin()];
  auto agree = [&](int32_t own, int32_t other) {
    return own < 0 ? other < 0
                   : other >= 0 && layout[own] == request.layout[other];
  };
  if (!agree(assumed.sameAs, known.sameAs) ||
      assumed.aliasGroup != known.aliasGroup)
    return Misfit::Overlap;
  if (assumed.equals >= 0 && !agree(assumed.equals, known.equals))
    return Misfit::Axes;
  if (assumed.value && assumed.value != known.value)
    return Misfit::Value;
  return known.value.value_or(known.divisor) % assumed.divisor ? Misfit::Divisor
                                                               : Misfit::None;
}

/// With the parameter at fault, if one is.
std::pair<Misfit, size_t> compare(const StoredVariant &variant,
                                  const VariantRequest &request) {
  if (variant.length != request.length)
    return {Misfit::Width, 0};
  if (variant.fusesProducts && !request.fusesProducts)
    return {Misfit::Fusion, 0};
  if (request.schedule.empty()
          ? variant.pinned.margin && !request.looped &&
                std::ranges::count(variant.getLayout(), Slot::Sharers,
                                   &Slot::kind) > 0
          : Schedule::parse(request.schedule) != variant.pinned)
    return {Misfit::Schedule, 0};
  if (variant.getLayout().size() != request.layout.size())
    return {Misfit::Axes, 0};
  std::pair<Misfit, size_t> worst{Misfit::None, 0};
  for (size_t i = 0; i < request.layout.size(); ++i)
    worst = std::min(worst, {compare(variant, i, request), i});
  return worst;
}

int countAssumed(const StoredVariant &variant) {
  int count = 0;
  for (const Assumption &parameter : variant.getPlan().parameters)
    count += std::countr_zero<uint64_t>(parameter.value ? 2 * maxAlignment
                                                        : parameter.divisor) +
             (parameter.equals >= 0);
  return count;
}

template <typename T>
std::string join(const std::set<T> &items) {
  std::string text;
  for (const T &item : items) {
    text += text.empty() ? "" : ", ";
    if constexpr (std::is_arithmetic_v<T>)
      text += std::to_string(item);
    else
      text += item;
  }
  return text;
}

std::string explain(Misfit misfit, size_t slot, const StoredVariant &variant,
                    const BoundCall &call) {
  if (misfit == Misfit::Fusion)
    return "was not compiled with enable_fp_fusion=False";
  if (misfit == Misfit::Schedule && call.getRequest().schedule.empty())
    return "has a margin, so a call must pin its schedule, " +
           variant.pinned.str();
  if (misfit == Misfit::Schedule)
    return "was not compiled for the schedule " +
           std::string(call.getRequest().schedule);
  if (misfit == Misfit::Axes)
    return "was not compiled for these tensors' leading axes, with their "
           "strides and broadcasting; "
           "make them contiguous, or add a signature like theirs";
  const Assumption &assumed = variant.getPlan().parameters[slot];
  Slot own = variant.getLayout()[slot];
  bool isAddress = own.kind <= Slot::Written;
  std::string name = "'" + std::string(call.nameOperand(own.operand)) + "'",
              multiple = "a multiple of " + std::to_string(assumed.divisor);
  if (misfit == Misfit::Overlap)
    return assumed.sameAs >= 0 || assumed.aliasGroup >= 0
               ? "was compiled for " + name +
                     " to be the same tensor as another; pass that one for it "
                     "too"
               : "was not compiled for " + name +
                     " to share memory with another tensor; add a signature "
                     "that has @NAME for it";
  if (!call.getDeclaration().hasResults())
    return "needs " + (isAddress ? "the address of " + name : name) +
           " to be " +
           (assumed.value ? std::to_string(*assumed.value) : multiple);
  if (misfit == Misfit::Divisor)
    return "needs each row of " + name + " to start at " + multiple +
           (isAddress ? " bytes" : " elements");
  return assumed.value == 0 ? "needs " + name +
                                  " to be the same for every row; if there is "
                                  "just one row, give it a leading axis of 1"
                            : "needs the last stride of " + name + " to be 1";
}

} // namespace

long capabilityOf(const std::string &architecture) {
  return architecture.starts_with("sm_")
             ? std::strtol(architecture.c_str() + 3, nullptr, 10)
             : 0;
}

bool serves(const StoredVariant &variant, const VariantRequest &request) {
  return compare(variant, request).first == Misfit::None;
}

const StoredVariant *findVariant(Candidates variants,
                                 const VariantRequest &request) {
  const StoredVariant *best = nullptr;
  std::tuple<bool, long, int, int64_t> bestRank;
  Schedule pinned = Schedule::parse(request.schedule);
  for (const StoredVariant *variant : variants) {
    const Plan &plan = variant->getPlan();
    long target = rankTarget(getArchitecture(*variant), *request.place);
    std::tuple rank(variant->pinned == pinned, target, countAssumed(*variant),
                    plan.schedule.countBlocksPerRow());
    if (target > 0 && rank > bestRank && hasRoomFor(plan, *request.place) &&
        serves(*variant, request))
      best = variant, bestRank = rank;
  }
  return best;
}

const StoredVariant *findProgram(Candidates programs, BoundCall &call) {
  Schedule pinned = Schedule::parse(call.getRequest().schedule);
  const StoredVariant *best = nullptr;
  long closest = 0;
  for (const StoredVariant *program : programs)
    if (long rank = rankVariant(*program, call.getPlace());
        rank > closest && (pinned == Schedule() || pinned == program->pinned) &&
        call.meets(program->program.formulas, nullptr))
      best = program, closest = rank;
  return best;
}

std::string explainHost(Candidates variants, const Place &place) {
  if (place.isSimulated())
    return ", and only source can be simulated";
  std::string own = nameOf(hostFamily);
  for (const StoredVariant *variant : variants)
    if (const PortableTarget *portable =
            findPortableTarget(getArchitecture(*variant));
        place.isCpu && portable && !portable->isOfHostFamily())
      return "; its CPU code is for " + std::string(nameOf(portable->family)) +
             " and this processor is " + own +
             ", so compile it again with the " + own + " build of normc";
  return "";
}

std::string explainMismatch(Candidates variants, const BoundCall &call) {
  VariantRequest request = call.getRequest();
  const Place &place = *request.place;
  std::set<std::string> targets;
  std::set<int64_t> widths;
  const StoredVariant *closest = nullptr;
  std::pair<Misfit, size_t> least;
  for (const StoredVariant *variant : variants) {
    targets.insert(getArchitecture(*variant));
    if (rankTarget(getArchitecture(*variant), place) <= 0)
      continue;
    widths.insert(variant->length);
    if (auto misfit = compare(*variant, request); !closest || misfit > least)
      closest = variant, least = misfit;
  }
  if (!closest)
    return "has no code for " + place.name +
           (place.gpu ? " (" + place.gpu->architecture + ")" : "") +
           "; it was compiled for " + join(targets) +
           explainHost(variants, place);
  if (least.first == Misfit::None)
    return "needs a cluster of " +
           std::to_string(closest->getPlan().schedule.blocksPerRow) +
           " blocks, which " + place.name +
           " cannot run with this driver and this context's SMs; "
           "build it again, with no blocks_per_row";
  if (least.first == Misfit::Width)
    return "has no code for rows of " + std::to_string(request.length) +
           "; it was compiled for " + join(widths);
  return explain(least.first, least.second, *closest, call);
}

long rankVariant(const StoredVariant &variant, const Place &place) {
  for (const Step<StoredCode> &step : variant.program.steps)
    if (!hasRoomFor(step.code.artifact.plan, place))
      return 0;
  return rankTarget(getArchitecture(variant), place);
}

} // namespace normc
