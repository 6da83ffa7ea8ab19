// An entry is "normc-cache 1 CHECKSUM BODY", where the checksum covers the key
// and the body. An artifact's body is a line of JSON, its plan, and then the
// code.

#include "runtime/Jit/DiskCache.h"

#include "runtime/Devices/Warnings.h"
#include "support/Error.h"
#include "support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

#include <atomic>
#include <fcntl.h>
#include <sys/stat.h>

namespace fs = std::filesystem;
using llvm::StringRef;

namespace normc {
namespace {

constexpr llvm::StringLiteral magic = "normc-cache 1 ";
constexpr llvm::StringLiteral suffix = ".normc-cache";

std::string checksum(const std::string &key, StringRef body) {
  return llvm::utohexstr(llvm::xxh3_64bits(body) ^ llvm::xxh3_64bits(key));
}

uint64_t findCapacity() {
  const char *text = std::getenv("NORMC_CACHE_MB");
  if (!text || !*text)
    return DiskCache::usualCapacity;
  if (uint32_t megabytes = 0; !StringRef(text).getAsInteger(10, megabytes))
    return uint64_t{megabytes} << 20;
  static std::atomic_flag warned;
  if (!warned.test_and_set())
    warn(std::string("NORMC_CACHE_MB must be a whole number, so '") + text +
         "' is ignored");
  return DiskCache::usualCapacity;
}

bool isTrusted(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
         (status.st_uid == geteuid() || status.st_uid == 0) &&
         !(status.st_mode & (S_IWGRP | S_IWOTH));
}

struct File {
  fs::path path;
  uint64_t bytes;
  fs::file_time_type used;
  /// As opposed to what a writer has yet to rename, or left when it was killed.
  bool isEntry;
};

/// Those that normc wrote.
std::vector<File> listFiles(const fs::path &folder) {
  std::vector<File> files;
  if (folder.empty() || !fs::exists(folder))
    return files;
  for (const fs::directory_entry &file : fs::directory_iterator(folder)) {
    std::string name = file.path().filename();
    StringRef rest = StringRef(name).drop_while(llvm::isHexDigit);
    if (rest.size() == name.size() || !rest.consume_front(suffix) ||
        (!rest.empty() && !rest.starts_with(".")))
      continue;
    std::error_code vanished;
    uintmax_t bytes = file.file_size(vanished);
    if (!vanished)
      files.push_back(
          {file.path(), bytes, file.last_write_time(vanished), rest.empty()});
  }
  return files;
}

DiskCache::Usage addUp(const fs::path &folder, bool remove) try {
  DiskCache::Usage usage;
  for (const File &file : listFiles(folder)) {
    usage.entries += file.isEntry;
    usage.bytes += file.bytes;
    if (remove)
      fs::remove(file.path);
  }
  return usage;
} catch (const fs::filesystem_error &error) {
  throw Failure(ErrorKind::File, "cannot use the cache folder " +
                                     folder.string() + ": " +
                                     error.code().message());
}

} // namespace

DiskCache DiskCache::fromEnvironment() {
  return DiskCache(findInEnvironment({{"NORMC_CACHE_DIR", ""},
                                      {"XDG_CACHE_HOME", "normc"},
                                      {"HOME", ".cache/normc"}}),
                   findCapacity());
}

std::string DiskCache::read(const std::string &key) const {
  if (folder.empty())
    return {};
  std::string path = folder / (key + suffix.str());
  Descriptor entry(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!isTrusted(entry.number))
    return {};
  futimens(entry.number, nullptr); // For evict().
  // Read, not mapped: a mapping would fault if someone truncated the file.
  auto file =
      llvm::MemoryBuffer::getOpenFile(entry.number, path, /*FileSize=*/-1,
                                      /*RequiresNullTerminator=*/true,
                                      /*IsVolatile=*/true);
  StringRef text = file ? (*file)->getBuffer() : "";
  if (!text.consume_front(magic))
    return {};
  auto [sum, body] = text.split(' ');
  return sum == checksum(key, body) ? body.str() : "";
}

std::optional<Artifact> DiskCache::load(const std::string &key) const try {
  std::string body = read(key);
  if (body.empty())
    return std::nullopt;
  auto [plan, code] = StringRef(body).split('\n');
  return Artifact{Plan::fromJson(plan), code.str()};
} catch (const Failure &) {
  return std::nullopt;
}

void DiskCache::store(const std::string &key, const Artifact &artifact) const {
  write(key, artifact.plan.toJson() + "\n" + artifact.code);
}

void DiskCache::write(const std::string &key, const std::string &body) const {
  std::string problem =
      "none of NORMC_CACHE_DIR, XDG_CACHE_HOME and HOME is set";
  if (!folder.empty()) {
    std::string text = magic.str() + checksum(key, body) + " " + body;
    std::error_code error = llvm::sys::fs::create_directories(
        folder.string(), /*IgnoreExisting=*/true, llvm::sys::fs::owner_all);
    try {
      if (!error)
        StagedFile(folder / (key + suffix.str()))
            .write({text}, FileKind::Cache)
            .commit();
    } catch (const std::system_error &failure) {
      error = failure.code();
    }
    // A listing is slow, and processes share no count. So the key's hash picks
    // about one write for each 128th of the capacity.
    if (llvm::xxh3_64bits(key) % (capacity / 128 + 1) < text.size())
      evict();
    if (!error)
      return;
    problem = folder.string() + ": " + error.message();
  }
  static std::atomic_flag warned;
  if (!warned.test_and_set())
    warn("normc cannot write its cache (" + problem +
         "), so each process compiles again; set NORMC_CACHE_DIR to a "
         "writable folder");
}

/// A reader that has opened a file can finish, and a later one has a miss. The
/// last eighth is left for what is written until the next time.
void DiskCache::evict() const {
  std::vector<File> files;
  try {
    files = listFiles(folder);
  } catch (const fs::filesystem_error &) {
    return;
  }
  std::ranges::sort(files, std::greater(), &File::used);
  uint64_t kept = 0;
  auto recently = fs::file_time_type::clock::now() - std::chrono::minutes(1);
  std::error_code ignored;
  for (const File &file : files) {
    kept += file.bytes;
    if (kept > capacity / 8 * 7 && (file.isEntry || file.used < recently))
      fs::remove(file.path, ignored);
  }
}

DiskCache::Usage DiskCache::measure() const {
  return addUp(folder, /*remove=*/false);
}
DiskCache::Usage DiskCache::clear() const {
  return addUp(folder, /*remove=*/true);
}

} // namespace normc
