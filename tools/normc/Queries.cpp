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

static std::string describe(const NamedKernel &kernel) {
  auto doc = boost::trim_copy<std::string>(normc_kernel_doc(kernel.get()));
  return concat(printable(normc_kernel_signature(kernel.get())), "\n    ",
                std::array{"Pointer-level kernel.", "Row function.",
                           "Tensor function."}[kernel.getForm()],
                doc.empty() ? "" : " ",
                printable(boost::trim_copy(doc.substr(0, doc.find('\n')))),
                "\n");
}

void printKernels(const std::optional<std::string> &path) {
  Module module = openModule(path);
  std::vector<std::string> names = listKernels(module);
  if (path && names.empty())
    throw Error("'", *path,
                "' defines no kernels; mark a function with @normc.rowwise "
                "or @normc.jit");
  for (const std::string &name : names) {
    try {
      std::cout << describe({module, name});
    } catch (const normc::Error &error) {
      if (error.kind != NORMC_ERROR_SOURCE)
        throw;
      std::cout << printable(name) << "\n    Refused: see the error.\n";
      std::cerr << error.what() << "\n";
    }
  }
}

void printArtifact(const std::string &path) {
  std::cout << fetch(normc_artifact_describe, Module::loadArtifact(path).get());
}

void printPrefix() {
  std::cout << std::filesystem::canonical("/proc/self/exe")
                   .parent_path()
                   .parent_path()
                   .string()
            << "\n";
}

void printDevices() {
  auto devices = nlohmann::json::parse(fetch(normc_list_devices));
  size_t width = 0;
  for (const auto &device : devices)
    width = std::max(width, device.at("target").get<std::string>().size());
  for (const auto &device : devices)
    std::cout << std::left << std::setw(width + 2)
              << device.at("target").get<std::string>()
              << (device.at("available") == true ? "" : "not available: ")
              << device.at("description").get<std::string>() << "\n";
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
  uint64_t entries = 0, bytes = 0;
  std::string path = fetch(normc_cache_measure, /*clears=*/0, &entries, &bytes);
  std::cout << "directory: "
            << (path.empty() ? "none; set NORMC_CACHE_DIR" : path)
            << "\nentries:   " << entries
            << "\nsize:      " << describeSize(bytes) << "\n";
}

void clearCache() {
  uint64_t entries = 0, bytes = 0;
  fetch(normc_cache_measure, /*clears=*/1, &entries, &bytes);
  std::cout << "removed " << entries << (entries == 1 ? " entry" : " entries")
            << " (" << describeSize(bytes) << ")\n";
}

} // namespace normc::cli
