#include "tools/normc/Library.h"

#include "tools/normc/Error.h"
#include "tools/normc/Text.h"

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace normc::cli {

Module openModule(const std::optional<std::string> &path) {
  if (!path)
    return Module::builtin();
  return path->ends_with(".normc") ? Module::loadArtifact(*path)
                                   : Module::load(*path);
}

std::vector<std::string> listKernels(const Module &module) {
  std::vector<std::string> names(normc_module_kernel_count(module.get()));
  for (size_t i = 0; i < names.size(); ++i)
    names[i] = normc_module_kernel_name(module.get(), i);
  return names;
}

NamedKernel::NamedKernel(const Module &module, const std::string &name)
    : Kernel(module[name]), name(name) {
  for (size_t i = 0; i < normc_kernel_parameter_count(get()); ++i)
    parameters.emplace_back(normc_kernel_parameter_name(get(), i));
}

NamedKernel NamedKernel::find(const std::string &reference) {
  if (isIdentifier(reference))
    return {Module::builtin(), reference};

  // A path may hold colons but a name may not, so the last one separates them.
  size_t colon = reference.rfind(':');
  std::string name =
      colon == std::string::npos ? "" : reference.substr(colon + 1);
  if (isIdentifier(name))
    return {openModule(reference.substr(0, colon)), name};

  if (access(reference.c_str(), F_OK) != 0)
    throw Error("'", reference,
                "' is not a kernel; write FILE:NAME, or a NAME that `normc "
                "list` shows, before the arguments");
  std::vector<std::string> names = listKernels(openModule(reference));
  if (names.empty())
    throw Error("'", reference, "' defines no kernels");
  throw Error("name a kernel, as in '", reference, ":", names.front(),
              "'; the file defines ", listOf(names));
}

std::optional<size_t> NamedKernel::indexOf(std::string_view parameter) const {
  auto found = std::ranges::find(parameters, parameter);
  if (found == parameters.end())
    return std::nullopt;
  return found - parameters.begin();
}

std::string defaultTarget() {
  const char *fromEnvironment = std::getenv("NORMC_TARGET");
  if (fromEnvironment != nullptr && *fromEnvironment != '\0')
    return fromEnvironment;
  for (const auto &device : nlohmann::json::parse(fetch(normc_list_devices)))
    if (std::string target = device.at("target");
        device.at("available") == true &&
        (target.starts_with("cuda") || target.starts_with("hip")))
      return target;
  return "cpu";
}

} // namespace normc::cli
