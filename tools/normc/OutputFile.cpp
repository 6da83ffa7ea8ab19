#include "tools/normc/OutputFile.h"

#include "support/Files.h"
#include "tools/normc/Error.h"
#include "tools/normc/Text.h"

#include <csignal>
#include <deque>
#include <fcntl.h>
#include <span>
#include <sys/stat.h>

namespace fs = std::filesystem;

namespace normc::cli {

static void writing(const OutputFile &file, auto action) {
  inContext(concat("cannot write '", file.name, "'"), action);
}

static const fs::path descriptors = "/proc/self/fd";

/// One at a time: the last may dangle, and one among the `descriptors` stands
/// for a descriptor, not for the file behind it.
static fs::path followLinks(fs::path path) {
  constexpr int maxLinks = 40;
  for (int links = 0; links < maxLinks; ++links) {
    if (!fs::is_directory(path.parent_path()))
      throw Error("there is no folder '", path.parent_path().string(), "'");
    fs::path folder = fs::canonical(path.parent_path());
    if (std::error_code noProc; folder == fs::canonical(descriptors, noProc))
      return descriptors / path.filename();
    if (!fs::is_symlink(path))
      return folder / path.filename();
    path = folder / fs::read_symlink(path);
  }
  throw Error("too many levels of symbolic links");
}

OutputFile::OutputFile(std::string fileName) : name(std::move(fileName)) {
  if (name.empty())
    throw Error("-o needs a file name");
  writing(*this, [&] {
    path = name == "-" ? descriptors / "1" : followLinks(fs::absolute(name));
    if (path.parent_path() == descriptors)
      descriptor = parseNumber<int>(path.filename().string());
    isStream = descriptor || fs::is_other(path);
    if (descriptor)
      checkErrno(fcntl(*descriptor, F_GETFD));
    else if (fs::is_directory(path))
      throw Error("it is a folder");
    else if (fs::exists(path)) // A rename would replace a read-only file.
      checkErrno(access(path.c_str(), W_OK));
    if (!isStream)
      checkErrno(access(path.parent_path().c_str(), W_OK));
  });
}

/// A terminal or /dev/null loses nothing by being shared, so it does not count.
static bool isOneFile(const fs::path &left, const fs::path &right) {
  struct stat one = {}, other = {};
  if (stat(left.c_str(), &one) != 0 || stat(right.c_str(), &other) != 0)
    return left == right;
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino &&
         !S_ISCHR(one.st_mode);
}

void requireSeparate(const std::vector<OutputFile> &outputs,
                     const std::vector<std::string> &inputs) {
  for (const OutputFile &output : outputs) {
    for (const std::string &input : inputs)
      if (isOneFile(output.path, input))
        throw Error("the output '", output.name,
                    "' would overwrite an input, '", input, "'");
    for (const OutputFile &earlier : std::span(outputs.data(), &output))
      if (isOneFile(output.path, earlier.path))
        throw Error("the outputs '", earlier.name, "' and '", output.name,
                    "' are one file");
  }
}

/// Those that end a process. One that is ignored, as under nohup, stays so.
static void handleSignals(void (*handler)(int)) {
  for (int number : {SIGHUP, SIGINT, SIGPIPE, SIGTERM})
    if (std::signal(number, handler) == SIG_IGN)
      std::signal(number, SIG_IGN);
}

namespace {
/// A temporary file for each output but the streams. A signal removes them.
struct Staging {
  explicit Staging(const std::vector<Output> &outputs) {
    for (const Output &output : outputs)
      if (!output.file.isStream)
        files.emplace_back(&output, output.file.path);
    current = this;
    handleSignals([](int number) {
      for (const auto &[output, file] : current->files)
        unlink(file.temporary.c_str());
      std::signal(number, SIG_DFL);
      std::raise(number);
    });
  }
  ~Staging() { handleSignals(SIG_DFL); }

  /// Renames those from `first` on, and takes each back if a later one fails.
  void commit(size_t first = 0) const {
    if (first == files.size())
      return;
    const auto &[output, file] = files[first];
    const char *path = file.path.c_str();
    std::string backup = file.temporary.string() + ".old";
    bool existed = access(path, F_OK) == 0;
    try {
      writing(output->file, [&] {
        // A link leaves the old file in place, but not every disk has links.
        if (first + 1 < files.size() && fs::is_regular_file(path) &&
            link(path, backup.c_str()) != 0)
          fs::rename(path, backup);
        file.commit();
      });
      commit(first + 1);
    } catch (...) {
      // If the old file cannot be put back, the backup is its last copy.
      if (!existed)
        unlink(path);
      else if (std::rename(backup.c_str(), path) == 0)
        unlink(backup.c_str());
      throw;
    }
    unlink(backup.c_str());
  }

  std::deque<std::pair<const Output *, StagedFile>> files;
  static inline const Staging *current = nullptr;
};
} // namespace

static std::vector<std::string_view> piecesOf(const Output &output) {
  std::vector<std::string_view> pieces = output.tail;
  pieces.insert(pieces.begin(), output.bytes);
  return pieces;
}

static void writeStream(const Output &output) {
  // Opening /dev/stdout anew would lose the shell's position in the file.
  std::optional<int> inherited = output.file.descriptor;
  Descriptor stream(checkErrno(
      inherited ? dup(*inherited)
                : open(output.file.path.c_str(), O_WRONLY | O_CLOEXEC)));
  writeAll(stream.number, piecesOf(output));
}

void writeOutputs(const std::vector<Output> &outputs) {
  Staging staging(outputs);
  for (auto &[output, file] : staging.files)
    writing(output->file,
            [&] { file.write(piecesOf(*output), FileKind::User); });
  // A stream cannot be taken back, so only the renames come after it.
  for (const Output &output : outputs)
    if (output.file.isStream)
      writing(output.file, [&] { writeStream(output); });
  handleSignals(SIG_IGN);
  staging.commit();
}

} // namespace normc::cli
