// The extension `normc._native`, which `normc/_native.pyi` documents.

#include "python/native/Module.h"

#include "python/native/Errors.h"
#include "python/native/Kernel.h"

using namespace normc::python;

static nb::str readCache(const char *key) {
  return fetchText(normc_cache_read, key);
}

static void writeCache(const char *key, const char *text) {
  check(normc_cache_write(key, text));
  issueWarnings();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's signature.
NB_MODULE(_native, module) {
  // What Imports.h keeps until exit is no leak.
  nb::set_leak_warnings(false);
  collectWarnings();
  handleSignalsDuringCompiles();
  bindKernel(module);
  bindNorm(module);
  bindOperators(module);
  bindSources(module);
  module.def("version", normc_version);
  module.def("build_id", normc_build_id);
  module.def("read_cache", readCache);
  module.def("write_cache", writeCache);
  module.def("compiles", normc_stats_compiles);
  module.def("disk_hits", normc_stats_disk_hits);
}
