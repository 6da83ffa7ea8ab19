// `normc list`, `inspect`, `devices` and the other commands that call no
// kernel.

#include "tools/normc/Commands.h"
#include "tools/normc/Error.h"
#include "tools/normc/Library.h"
#include "tools/normc/Text.h"

#include <filesystem>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace normc::cli {

void printKernels(const std::optional<std::string> &path) {
  Module module(path);
  std::vector<std::string> names = module.getKernelNames();
  if (path && names.empty())
    throw Error("'", *path,
                "' defines no kernels; mark a function with @normc.rowwise "
                "or @normc.jit");
  std::string list;
  for (const std::string &name : names) {
    std::optional<Kernel> found;
    try {
      found = module.getKernel(name);
    } catch (const SourceError &error) {
      list += concat(printable(name), "\n    Refused: see the error.\n");
      std::cerr << error.what() << "\n";
      continue;
    }
    const Kernel &kernel = *found;
    std::string_view doc = trim(normc_kernel_doc(kernel.get()));
    list +=
        concat(printable(normc_kernel_signature(kernel.get())), "\n    ",
               kernel.isRowwise() ? "Row function." : "Pointer-level kernel.",
               doc.empty() ? "" : " ",
               printable(trim(doc.substr(0, doc.find('\n')))), "\n");
  }
  std::cout << list;
}

void printArtifact(const std::string &path) {
  normc_module *module = nullptr;
  check(normc_artifact_load(path.c_str(), &module));
  Owned<normc_module> owner(module);
  std::cout << fetch(normc_artifact_describe, module);
}

void printPrefix() {
  std::cout << std::filesystem::canonical("/proc/self/exe")
                   .parent_path()
                   .parent_path()
                   .string()
            << "\n";
}

void printDevices() {
  std::vector<Device> devices = listDevices();
  size_t width = 0;
  for (const Device &device : devices)
    width = std::max(width, device.target.size());
  for (const Device &device : devices)
    std::cout << device.target
              << std::string(width - device.target.size() + 2, ' ')
              << (device.available ? "" : "not available: ")
              << device.description << "\n";
}

static std::string describeSize(uint64_t bytes) {
  constexpr uint64_t kibibyte = 1024;
  if (bytes < kibibyte)
    return countOf(bytes, "byte");
  bool large = bytes >= kibibyte * kibibyte;
  double amount =
      static_cast<double>(bytes) / kibibyte / (large ? kibibyte : 1);
  return concat(std::fixed, std::setprecision(1), amount,
                large ? " MiB" : " KiB");
}

void printCacheInfo() {
  auto info = nlohmann::json::parse(fetch(normc_cache_info));
  const auto &directory = info.at("directory");
  std::cout << "directory: "
            << (directory.is_null() ? "none; set NORMC_CACHE_DIR"
                                    : directory.get<std::string>())
            << "\nentries:   " << info.at("entries").get<uint64_t>()
            << "\nsize:      " << describeSize(info.at("bytes").get<uint64_t>())
            << "\n";
}

void clearCache() {
  auto removed = nlohmann::json::parse(fetch(normc_cache_clear));
  auto entries = removed.at("entries").get<uint64_t>();
  std::cout << "removed " << entries << (entries == 1 ? " entry" : " entries")
            << " (" << describeSize(removed.at("bytes").get<uint64_t>())
            << ")\n";
}

} // namespace normc::cli
