// Loads a stored variant's code onto a device.

#include "runtime/Artifact/ArtifactFile.h"

#include "runtime/Artifact/Matching.h"
#include "runtime/Devices/Host.h"
#include "support/Error.h"

namespace normc {

static std::unique_ptr<LoadedKernel> load(const StoredCode &code,
                                          const Place &place) {
  const Plan &plan = code.artifact.plan;
  if (!place.gpu)
    return makeHostKernel(plan, loadSharedObject(code.artifact));
  if (code.cubin.empty() || capabilityOf(plan.target) / 10 !=
                                capabilityOf(place.gpu->architecture) / 10)
    return place.gpu->load(code.artifact);
  try {
    return place.gpu->load({plan, code.cubin});
  } catch (const Failure &) {
    // A driver that is older than the assembler can still read the PTX.
    return place.gpu->load(code.artifact);
  }
}

LoadedProgram loadStored(const StoredVariant &variant, const Place &place) {
  return variant.program.map([&](const StoredCode &code) {
    // An artifact that is opened again finds its code loaded.
    return shareCode(place, code.artifact.plan.toJson() + code.artifact.code,
                     [&] { return load(code, place); });
  });
}

} // namespace normc
