// What the command needs of the C API beyond normc.hpp.

#ifndef NORMC_TOOLS_NORMC_LIBRARY_H
#define NORMC_TOOLS_NORMC_LIBRARY_H

#include "normc/normc.hpp"
#include "normc/tooling.h"

#include <optional>

namespace normc::cli {

/// Frees the buffer.
inline std::string takeBytes(normc_buffer *buffer) {
  std::shared_ptr<normc_buffer> owner(buffer, normc_buffer_free);
  return {normc_buffer_data(buffer), normc_buffer_size(buffer)};
}

/// Calls a function whose last parameter receives a buffer; returns the bytes.
std::string fetch(auto function, auto... args) {
  normc_buffer *buffer = nullptr;
  check(function(args..., &buffer));
  return takeBytes(buffer);
}

/// A source file or an artifact. With no path, the built-in library.
Module openModule(const std::optional<std::string> &path);
std::vector<std::string> listKernels(const Module &module);

struct NamedKernel : Kernel {
  NamedKernel(const Module &module, const std::string &name);
  /// `reference` is FILE:NAME, or the NAME of a built-in kernel.
  static NamedKernel find(const std::string &reference);

  std::optional<size_t> indexOf(std::string_view parameter) const;
  normc_form getForm() const { return normc_kernel_form(get()); }
  bool hasResults() const { return getForm() != NORMC_FORM_POINTERS; }

  std::string name;
  std::vector<std::string> parameters;
};

/// $NORMC_TARGET, else a GPU if there is one, else the CPU.
std::string defaultTarget();

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_LIBRARY_H
