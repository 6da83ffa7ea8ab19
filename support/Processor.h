// The two families of host processor, and their ahead-of-time targets.

#ifndef NORMC_SUPPORT_PROCESSOR_H
#define NORMC_SUPPORT_PROCESSOR_H

#include <array>
#include <cstdint>
#include <string_view>

namespace normc {

enum class Family : uint8_t { X86, Arm };

#if defined(__x86_64__)
constexpr Family hostFamily = Family::X86;
#elif defined(__aarch64__)
constexpr Family hostFamily = Family::Arm;
#else
#error "normc runs on x86-64 and aarch64"
#endif

constexpr const char *nameOf(Family family) {
  return family == Family::X86 ? "x86-64" : "aarch64";
}

/// Its code runs on every processor of the family that has at least its level.
struct PortableTarget {
  constexpr bool isOfHostFamily() const { return family == hostFamily; }

  std::string_view name;
  Family family;
  int level;
  /// Of a vector of float32.
  int64_t lanes;
};

inline constexpr std::array<PortableTarget, 4> portableTargets{{
    {"x86-64-v2", Family::X86, 2, 4},
    {"x86-64-v3", Family::X86, 3, 8},
    {"x86-64-v4", Family::X86, 4, 16},
    {"armv8-a", Family::Arm, 1, 4},
}};

/// Null if there is none of that name.
constexpr const PortableTarget *findPortableTarget(std::string_view name) {
  for (const PortableTarget &target : portableTargets)
    if (target.name == name)
      return &target;
  return nullptr;
}

} // namespace normc

#endif // NORMC_SUPPORT_PROCESSOR_H
