// Kernels to compile ahead of time into one output, from a manifest or from the
// command line.

#ifndef NORMC_TOOLS_NORMC_DEPLOYMENT_H
#define NORMC_TOOLS_NORMC_DEPLOYMENT_H

#include "tools/normc/Commands.h"
#include "tools/normc/OutputFile.h"

namespace normc::cli {

struct Deployment {
  struct Entry {
    /// With one target.
    CallOptions call;
    /// In the output. Empty for the kernel's own.
    std::string name;
    /// The parameters whose gradients are wanted. Empty for all.
    std::vector<std::string> gradients;
    /// For errors: "model.json: kernels[2]". It may be empty.
    std::string place;
  };

  /// Compiles it all, and returns an artifact for `output`; or, with `asC`, a
  /// source file and its header. Throws first if one of those, or the depfile,
  /// would replace an input or another.
  std::vector<Output> compile(const OutputFile &output, bool asC,
                              const BuildOptions &options) const;
  /// The files that it is made from, each once.
  std::vector<std::string> listInputs() const;

  std::vector<Entry> entries;
  bool withCubins = false;
  std::optional<std::string> manifest;
};

/// Throws if the manifest is wrong, and says where.
Deployment readManifest(const std::string &path);

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_DEPLOYMENT_H
