#include "runtime/Artifact/Loading.h"

#include "runtime/Artifact/Matching.h"
#include "runtime/Devices/Host.h"
#include "support/Error.h"

namespace normc {

static std::unique_ptr<LoadedKernel> load(const StoredVariant &variant,
                                          const Place &place) {
  const Plan &plan = variant.artifact.plan;
  if (!place.gpu)
    return makeHostKernel(plan, loadSharedObject(variant.artifact));
  // Stored code may release dependents before its stores, and its cubin too.
  constexpr std::string_view release = "griddepcontrol.launch_dependents;";
  if (size_t at = variant.artifact.code.find(release); at != std::string::npos)
    return place.gpu->load(
        {plan, std::string(variant.artifact.code).erase(at, release.size())});
  if (variant.cubin.empty() || capabilityOf(plan.target) / 10 !=
                                   capabilityOf(place.gpu->architecture) / 10)
    return place.gpu->load(variant.artifact);
  try {
    return place.gpu->load({plan, variant.cubin});
  } catch (const Failure &) {
    // A driver that is older than the assembler can still read the PTX.
    return place.gpu->load(variant.artifact);
  }
}

SharedCode loadStored(const StoredVariant &variant, const Place &place) {
  // An artifact that is opened again finds its code loaded.
  return shareCode(place,
                   variant.artifact.plan.toJson() + variant.artifact.code,
                   [&] { return load(variant, place); });
}

} // namespace normc
