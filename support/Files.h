// Finds, reads, locks and replaces files, for the runtime and the command.

#ifndef NORMC_SUPPORT_FILES_H
#define NORMC_SUPPORT_FILES_H

#include <filesystem>
#include <unistd.h>
#include <vector>

namespace normc {

struct PathVariable {
  const char *name;
  /// The path below its value, which may be empty.
  const char *below;
};

/// By the first variable that is set. It is empty if none is.
std::filesystem::path
findInEnvironment(std::initializer_list<PathVariable> choices);

/// Stops just past `limit`, so that an endless file can be refused too. Throws
/// Failure.
std::string readFile(const std::string &path, size_t limit = SIZE_MAX);

/// Owns the result of `open`, which may be a failure.
struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() { close(number); }

  const int number;
};

/// Waits until no other process holds the folder of `file`, which need not
/// exist. Where folders cannot be locked it does nothing.
struct FolderLock : Descriptor {
  explicit FolderLock(const std::filesystem::path &file);
};

// The rest throw std::system_error.

/// Passes on the result of a system call, unless it is a failure.
ssize_t checkErrno(ssize_t result);

void writeAll(int descriptor, const std::vector<std::string_view> &pieces);

/// A cache's file is for its owner alone. A user's keeps the permissions of
/// the one that it replaces, and is flushed to the disk.
enum class FileKind : uint8_t { Cache, User };

/// A temporary file beside `path`, which replaces that or is removed. LLVM's
/// TempFile would install signal handlers in the host's process.
struct StagedFile {
  /// Creates nothing.
  explicit StagedFile(const std::filesystem::path &path);
  StagedFile(const StagedFile &) = delete;
  StagedFile &operator=(const StagedFile &) = delete;
  ~StagedFile() { unlink(temporary.c_str()); }

  StagedFile &write(const std::vector<std::string_view> &pieces, FileKind kind);
  void commit() const { std::filesystem::rename(temporary, path); }

  const std::filesystem::path path, temporary;
};

} // namespace normc

#endif // NORMC_SUPPORT_FILES_H
