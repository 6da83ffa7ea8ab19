// The commands, with their options as plain data. Each throws on failure.

#ifndef NORMC_TOOLS_NORMC_COMMANDS_H
#define NORMC_TOOLS_NORMC_COMMANDS_H

#include <optional>
#include <string>
#include <vector>

namespace normc::cli {

/// What `run`, `compile`, `explain` and `tune` share: one call of one kernel.
struct CallOptions {
  std::string kernel;
  std::vector<std::string> arguments;
  std::optional<std::string> target;
  std::optional<std::string> schedule;
  std::optional<std::string> grid;
  /// Not for `run`.
  bool backward = false;
};

struct RunOptions {
  std::vector<std::string> outputs;
  bool quiet = false;
};

struct CompileOptions {
  std::optional<std::string> form;
  std::optional<std::string> output;
  std::vector<std::string> targets;
  bool withCubins = false;
};

struct BuildOptions {
  std::string manifest;
  std::optional<std::string> output;
  std::optional<std::string> depfile;
  /// Zero for one a core.
  unsigned jobs = 0;
  bool quiet = false;
};

void run(const CallOptions &callOptions, const RunOptions &options);
void compile(const CallOptions &given, const CompileOptions &options);
void explain(const CallOptions &options);
void tune(const CallOptions &options);
void build(const BuildOptions &options);

/// With no path, those of the built-in library.
void printKernels(const std::optional<std::string> &path);
void printArtifact(const std::string &path);
void printDevices();
void printPrefix();
void printCacheInfo();
void clearCache();

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_COMMANDS_H
