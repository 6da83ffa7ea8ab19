#include "compiler/Targets/Targets.h"

#include "compiler/Targets/Factories.h"
#include "compiler/Targets/Profiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/TargetSelect.h"

#include <map>

using namespace llvm;

namespace normc {
namespace {

constexpr StringLiteral simulatorPrefix = "sim:";

/// Orin and Thor, which are sm_87 and sm_110, borrow the nearest profile.
constexpr std::array<NvidiaArchitecture, 11> nvidiaArchitectures{{
    {75, profiles::turing},
    {80, profiles::ampere},
    {86, profiles::smallAmpere},
    {87, profiles::smallAmpere},
    {89, profiles::ada},
    {90, profiles::hopper},
    {100, profiles::blackwell},
    {103, profiles::blackwell},
    {110, profiles::smallBlackwell},
    {120, profiles::smallBlackwell},
    {121, profiles::smallBlackwell},
}};

using Float8 = AmdArchitecture::Float8;
constexpr std::array<AmdArchitecture, 5> amdArchitectures{{
    {"gfx90a", 64, profiles::cdna2, /*isCdna=*/true},
    {"gfx942", 64, profiles::cdna3, /*isCdna=*/true, Float8::Fnuz},
    {"gfx950", 64, profiles::cdna4, /*isCdna=*/true, Float8::Ocp,
     /*roundsToBFloat16=*/true, /*roundsToFloat4=*/true},
    {"gfx1100", 32, profiles::rdna},
    {"gfx1201", 32, profiles::rdna, /*isCdna=*/false, Float8::Ocp},
}};

using Registry = std::map<std::string, std::unique_ptr<Target>, std::less<>>;

const Registry &getRegistry() {
  // Never destroyed: another thread may still be compiling at exit.
  static const Registry *const registry = [] {
    auto *targets = new Registry;
    auto add = [&](std::unique_ptr<Target> target) {
      std::string name = target->getInfo().name;
      (*targets)[name] = std::move(target);
    };
    add(createHostTarget());
    for (const PortableTarget &portable : portableTargets)
      add(createPortableHostTarget(portable));
    for (const NvidiaArchitecture &nvidia : nvidiaArchitectures)
      add(createNVVMTarget(nvidia));
    // Code for a feature that is left out runs with it on or off.
    for (const AmdArchitecture &amd : amdArchitectures)
      for (StringRef ecc : {"", ":sramecc+", ":sramecc-"})
        for (StringRef xnack : {"", ":xnack+", ":xnack-"})
          if (amd.isCdna || (ecc.empty() && xnack.empty()))
            add(createROCDLTarget(amd, (amd.name + ecc + xnack).str()));
    return targets;
  }();
  return *registry;
}

std::string listAmdArchitectures() {
  return join(map_range(amdArchitectures,
                        [](const AmdArchitecture &amd) { return amd.name; }),
              ", ");
}

} // namespace

Expected<const Target *> findTarget(StringRef name) {
  const Registry &registry = getRegistry();
  StringRef real = name;
  bool isSimulated = real.consume_front(simulatorPrefix);
  if (auto found = registry.find(std::string_view(real));
      found != registry.end() &&
      !(isSimulated && found->second->getInfo().kind == TargetInfo::Host))
    return found->second.get();
  std::string known = "cpu";
  for (const PortableTarget &portable : portableTargets)
    if (portable.isOfHostFamily())
      known += ", " + std::string(portable.name);
  for (const NvidiaArchitecture &nvidia : nvidiaArchitectures)
    known += ", sm_" + std::to_string(nvidia.capability);
  return makeError(
      ErrorKind::Argument,
      "unknown target '" + name + "'; normc compiles for " + known + ", " +
          listAmdArchitectures() + ", and simulates each GPU, as in sim:sm_90" +
          (name.contains("gfx") ? "; only gfx9 has features, in this order: "
                                  "gfx942:sramecc+:xnack-"
                                : ""));
}

Expected<TargetInfo> describeTarget(StringRef name) {
  TargetInfo info = NORMC_TRY(findTarget(name))->getInfo();
  // The other family's kernels can be lowered, but LLVM's back end is left out.
  if (const PortableTarget *portable = findPortableTarget(name);
      portable && !portable->isOfHostFamily())
    return makeError(
        ErrorKind::Argument,
        "the target '" + name + "' needs the " + nameOf(portable->family) +
            " build of normc, and this one is for " + nameOf(hostFamily));
  if (name.starts_with(simulatorPrefix)) {
    info.kind = TargetInfo::SimulatedGpu;
    info.name = name;
    info.codeForm = "obj";
  }
  return info;
}

Expected<std::string> targetForGpu(StringRef architecture) {
  if (architecture.starts_with("gfx")) {
    // A feature that normc does not know is left open, with the others.
    for (StringRef name : {architecture, architecture.split(':').first})
      if (getRegistry().contains(std::string_view(name)))
        return name.str();
    return makeError(ErrorKind::Device,
                     "this GPU is " + architecture +
                         ", and of AMD's normc compiles for " +
                         listAmdArchitectures() +
                         "; use one of those, or move the tensors to the CPU");
  }
  StringRef digits = architecture;
  if (int own = 0; digits.consume_front("sm_") && !digits.getAsInteger(10, own))
    for (const NvidiaArchitecture &nvidia : reverse(nvidiaArchitectures))
      if (nvidia.capability <= own)
        return "sm_" + std::to_string(nvidia.capability);
  return makeError(ErrorKind::Device, "this GPU is " + architecture +
                                          ", and normc needs sm_75 or newer");
}

void initialiseHostBackEnd() {
  [[maybe_unused]] static const bool failed =
      InitializeNativeTarget() || InitializeNativeTargetAsmPrinter();
}

} // namespace normc
