// Writes a command's output files, all of them or none.

#ifndef NORMC_TOOLS_NORMC_OUTPUTFILE_H
#define NORMC_TOOLS_NORMC_OUTPUTFILE_H

#include <filesystem>
#include <optional>
#include <vector>

namespace normc::cli {

/// Where an `-o` leads.
struct OutputFile {
  /// Creates nothing, but throws now if writing later is bound to fail. The
  /// name "-" is standard output.
  explicit OutputFile(std::string fileName);

  /// As the user spelled it.
  std::string name;
  /// With links followed, so that a rename replaces the file and not a link.
  std::filesystem::path path;
  /// The descriptor that a name like /dev/stdout stands for.
  std::optional<int> descriptor;
  /// A device, a pipe or an open descriptor: written in place, never replaced.
  bool isStream = false;
};

/// Throws if an output is, under any name, an input or another output.
void requireSeparate(const std::vector<OutputFile> &outputs,
                     const std::vector<std::string> &inputs);

struct Output {
  OutputFile file;
  std::string bytes;
  /// Follows `bytes`. Borrowed, so that no tensor is copied.
  std::vector<std::string_view> tail;
};

/// Writes each file beside its destination, then the streams, then renames the
/// files into place. After a failure or an interrupt every file is as it was.
/// It is a command's last step: from the first rename on, signals are ignored.
void writeOutputs(const std::vector<Output> &outputs);

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_OUTPUTFILE_H
