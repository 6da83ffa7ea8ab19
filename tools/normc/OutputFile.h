// Writes a command's output files, all of them or none.

#ifndef NORMC_TOOLS_NORMC_OUTPUTFILE_H
#define NORMC_TOOLS_NORMC_OUTPUTFILE_H

#include "tools/normc/FileImage.h"

#include <filesystem>
#include <optional>

namespace normc::cli {

/// Where an `-o` leads.
class OutputFile {
public:
  /// Creates nothing, but throws now if writing later is bound to fail. The
  /// name "-" is standard output.
  explicit OutputFile(std::string name);

  /// As the user spelled it.
  const std::string &getName() const { return name; }
  /// With links followed, so that a rename replaces the file and not a link.
  const std::filesystem::path &getPath() const { return path; }
  /// A device, a pipe or an open descriptor: written in place, never replaced.
  bool isStream() const { return stream; }
  /// The descriptor that a name like /dev/stdout stands for.
  std::optional<int> getDescriptor() const { return descriptor; }
  /// Whether both lead to one place, by links or by a descriptor.
  bool isAliasOf(const OutputFile &other) const {
    return descriptor ? descriptor == other.descriptor : path == other.path;
  }

private:
  void resolve();
  void checkWritable();

  std::string name;
  std::filesystem::path path;
  std::optional<int> descriptor;
  bool stream = false;
};

/// Throws if an output is, under any name, an input or another output.
void requireSeparate(const std::vector<OutputFile> &outputs,
                     const std::vector<std::string> &inputs);

struct Output {
  OutputFile file;
  FileImage image;
};

/// Writes each file beside its destination, then the streams, then renames the
/// files into place. After a failure or an interrupt every file is as it was.
void writeOutputs(const std::vector<Output> &outputs);

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_OUTPUTFILE_H
