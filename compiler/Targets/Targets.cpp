#include "compiler/Targets/Targets.h"

#include "compiler/Targets/Factories.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/TargetSelect.h"

#include <map>

using namespace llvm;

namespace normc {
namespace {

constexpr StringLiteral simulatorPrefix = "sim:";

/// Only the H100 has been measured, and the others borrow its profile.
constexpr std::array<NvidiaArchitecture, 11> nvidiaArchitectures{
    {{75}, {80}, {86}, {87}, {89}, {90}, {100}, {103}, {110}, {120}, {121}}};

constexpr std::array<AmdArchitecture, 5> amdArchitectures{{
    {"gfx90a", 64, cdnaProfile, /*isCdna=*/true},
    {"gfx942", 64, cdnaProfile, /*isCdna=*/true},
    {"gfx950", 64, cdna4Profile, /*isCdna=*/true,
     /*roundsToBFloat16=*/true},
    {"gfx1100", 32, rdnaProfile},
    {"gfx1201", 32, rdnaProfile},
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
    for (int level : {2, 3, 4})
      add(createPortableHostTarget(level));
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
  std::string known = "cpu, x86-64-v2 to x86-64-v4";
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
