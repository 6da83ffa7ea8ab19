#include "tools/normc/OutputFile.h"

#include "tools/normc/Descriptor.h"
#include "tools/normc/Error.h"
#include "tools/normc/Text.h"

#include <array>
#include <csignal>
#include <fcntl.h>
#include <list>
#include <random>
#include <sys/stat.h>

namespace fs = std::filesystem;

namespace normc::cli {

/// Runs `action`, and puts the file's name on whatever goes wrong.
template <typename Action>
static void writing(const OutputFile &file, Action action) {
  try {
    action();
  } catch (const Error &error) {
    throw Error("cannot write '", file.getName(), "': ", error.what());
  } catch (const fs::filesystem_error &error) {
    throw Error("cannot write '", file.getName(),
                "': ", error.code().message());
  }
}

namespace {
/// While it lives, signals that would end the process fail the write in
/// progress, so that destructors remove the temporary files first.
class DeferredSignals {
public:
  DeferredSignals() {
    for (size_t i = 0; i < numbers.size(); ++i) {
      sigaction(numbers[i], nullptr, &previous[i]);
      // No SA_RESTART: a write that is blocked on a pipe has to return.
      struct sigaction action = {};
      action.sa_handler = [](int number) { pending = number; };
      if (previous[i].sa_handler != SIG_IGN)
        sigaction(numbers[i], &action, nullptr);
    }
  }
  DeferredSignals(const DeferredSignals &) = delete;
  DeferredSignals &operator=(const DeferredSignals &) = delete;
  ~DeferredSignals() {
    for (size_t i = 0; i < numbers.size(); ++i)
      sigaction(numbers[i], &previous[i], nullptr);
    if (pending != 0)
      std::raise(pending);
  }

  static void check() {
    if (pending != 0)
      throw Error("interrupted");
  }

private:
  static constexpr std::array numbers{SIGHUP, SIGINT, SIGPIPE, SIGTERM};
  static inline volatile std::sig_atomic_t pending = 0;
  std::array<struct sigaction, numbers.size()> previous{};
};
} // namespace

static void writeBytes(const Descriptor &file, std::span<const char> bytes) {
  // In pieces, because a signal does not cut short a write to a disk.
  constexpr size_t maxPiece = size_t{16} << 20;
  while (!bytes.empty()) {
    DeferredSignals::check();
    ssize_t count =
        write(file.get(), bytes.data(), std::min(bytes.size(), maxPiece));
    if (count < 0)
      throw Error(describeErrno());
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

static void writeImage(const Descriptor &file, const FileImage &image) {
  writeBytes(file, image.head);
  for (std::span<const char> bytes : image.body)
    writeBytes(file, bytes);
}

static void writeStream(const Output &output) {
  // Opening /dev/stdout anew would lose the shell's position in the file.
  std::optional<int> inherited = output.file.getDescriptor();
  Descriptor stream(
      inherited ? dup(*inherited)
                : open(output.file.getPath().c_str(), O_WRONLY | O_CLOEXEC));
  if (!stream.isOpen())
    throw Error(describeErrno());
  writeImage(stream, output.image);
}

/// A fresh name in the same folder, since a rename cannot leave a file system.
static fs::path nameBeside(const fs::path &path) {
  std::random_device random;
  return path.parent_path() / concat(".normc-", std::hex, random(), random());
}

namespace {
/// The replacement of one file, which is undone unless it is kept.
class Replacement {
public:
  explicit Replacement(const Output &output) : output(output) {}
  Replacement(const Replacement &) = delete;
  Replacement &operator=(const Replacement &) = delete;
  ~Replacement() {
    std::error_code error;
    const fs::path &path = getFile().getPath();
    if (!kept && !backup.empty())
      fs::rename(backup, path, error);
    else if (!kept && installed)
      fs::remove(path, error);
    // If the old file could not be put back, the backup is its last copy.
    if (!error)
      fs::remove(backup, error);
    fs::remove(temporary, error);
  }

  const OutputFile &getFile() const { return output.file; }

  void stage() {
    fs::path name = nameBeside(getFile().getPath());
    Descriptor file(
        open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file.isOpen())
      throw Error(describeErrno());
    temporary = name;
    // A private file stays private. Not every file system has modes to set.
    if (struct stat old = {}; stat(getFile().getPath().c_str(), &old) == 0)
      fchmod(file.get(), old.st_mode & ACCESSPERMS);
    writeImage(file, output.image);
    // Some file systems report a full disk only now.
    if (fsync(file.get()) != 0 && errno != EINVAL)
      throw Error(describeErrno());
  }

  /// Holds on to the old file, for when a later rename fails.
  void backUp() {
    const fs::path &path = getFile().getPath();
    if (!fs::is_regular_file(path))
      return;
    fs::path name = nameBeside(path);
    // A link leaves the old file in place, but not every file system has them.
    if (link(path.c_str(), name.c_str()) != 0)
      fs::rename(path, name);
    backup = name;
  }

  void install() {
    fs::rename(temporary, getFile().getPath());
    installed = true;
  }

  void keep() { kept = true; }

private:
  const Output &output;
  fs::path temporary;
  fs::path backup;
  bool installed = false;
  bool kept = false;
};
} // namespace

OutputFile::OutputFile(std::string fileName) : name(std::move(fileName)) {
  if (name.empty())
    throw Error("-o needs a file name");
  writing(*this, [&] {
    if (name == "-")
      descriptor = STDOUT_FILENO;
    else
      resolve();
    checkWritable();
  });
}

void OutputFile::resolve() {
  // Links are followed one at a time: the last may dangle, and one in
  // /proc/self/fd stands for a descriptor, not for the file behind it.
  constexpr int maxLinks = 40;
  path = fs::absolute(name);
  for (int links = 0; links < maxLinks; ++links) {
    fs::path folder = path.parent_path();
    if (!fs::is_directory(folder))
      throw Error("there is no folder '", folder.string(), "'");
    folder = fs::canonical(folder);
    path = folder / path.filename();
    std::error_code noProc;
    if (folder == fs::canonical("/proc/self/fd", noProc))
      descriptor = parseNumber<int>(path.filename().string());
    if (descriptor || !fs::is_symlink(path))
      return;
    path = folder / fs::read_symlink(path);
  }
  throw Error("too many levels of symbolic links");
}

void OutputFile::checkWritable() {
  if (descriptor) {
    stream = true;
    if (fcntl(*descriptor, F_GETFD) < 0)
      throw Error(describeErrno());
    return;
  }
  fs::file_status status = fs::status(path);
  if (fs::is_directory(status))
    throw Error("it is a folder");
  stream = fs::is_other(status);
  // A rename would replace a read-only file without complaint.
  if (fs::exists(status) && access(path.c_str(), W_OK) != 0)
    throw Error(describeErrno());
  if (!stream && access(path.parent_path().c_str(), W_OK) != 0)
    throw Error(describeErrno());
}

using FileId = std::pair<dev_t, ino_t>;

/// Nothing for a file that does not exist. Nor for a terminal or /dev/null,
/// which lose nothing by being shared.
static std::optional<FileId> identify(const fs::path &path,
                                      std::optional<int> descriptor = {}) {
  struct stat status = {};
  if ((descriptor ? fstat(*descriptor, &status)
                  : stat(path.c_str(), &status)) != 0 ||
      S_ISCHR(status.st_mode))
    return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

static std::optional<FileId> identify(const OutputFile &file) {
  return identify(file.getPath(), file.getDescriptor());
}

void requireSeparate(const std::vector<OutputFile> &outputs,
                     const std::vector<std::string> &inputs) {
  for (const OutputFile &output : outputs) {
    std::optional<FileId> id = identify(output);
    for (const std::string &input : inputs)
      if (id && id == identify(input))
        throw Error("the output '", output.getName(),
                    "' would overwrite an input, '", input, "'");
    for (const OutputFile &earlier : std::span(outputs.data(), &output))
      if (id ? id == identify(earlier)
             : !output.isStream() && output.isAliasOf(earlier))
        throw Error("the outputs '", earlier.getName(), "' and '",
                    output.getName(), "' are one file");
  }
}

void writeOutputs(const std::vector<Output> &outputs) {
  DeferredSignals signals;
  std::list<Replacement> replacements;
  for (const Output &output : outputs)
    if (!output.file.isStream())
      writing(output.file, [&] { replacements.emplace_back(output).stage(); });
  // A stream cannot be taken back, so only the renames come after it.
  for (const Output &output : outputs)
    if (output.file.isStream())
      writing(output.file, [&] { writeStream(output); });
  DeferredSignals::check();
  for (Replacement &replacement : replacements)
    writing(replacement.getFile(), [&] {
      if (&replacement != &replacements.back())
        replacement.backUp();
      replacement.install();
    });
  for (Replacement &replacement : replacements)
    replacement.keep();
}

} // namespace normc::cli
