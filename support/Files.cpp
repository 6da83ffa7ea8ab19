#include "support/Files.h"

#include "support/Error.h"

#include <array>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <random>
#include <sys/file.h>
#include <sys/stat.h>

namespace fs = std::filesystem;

namespace normc {

fs::path findInEnvironment(std::initializer_list<PathVariable> choices) {
  for (auto [name, below] : choices)
    if (const char *value = std::getenv(name); value && *value)
      return *below ? fs::path(value) / below : value;
  return {};
}

std::string readFile(const std::string &path, size_t limit) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 14> piece{};
  while (file && bytes.size() <= limit)
    bytes.append(piece.data(), file.read(piece.data(), piece.size()).gcount());
  if (!file && !file.eof())
    throw Failure(ErrorKind::File,
                  "cannot read " + path + ": " + std::strerror(errno));
  return bytes;
}

static int openFolderOf(const fs::path &file) {
  std::error_code ignored;
  fs::path folder =
      fs::weakly_canonical(fs::absolute(file), ignored).parent_path();
  fs::create_directories(folder, ignored);
  return open(folder.c_str(), O_RDONLY | O_CLOEXEC);
}

FolderLock::FolderLock(const fs::path &file) : Descriptor(openFolderOf(file)) {
  flock(number, LOCK_EX);
}

ssize_t checkErrno(ssize_t result) {
  if (result < 0)
    throw std::system_error(errno, std::generic_category());
  return result;
}

void writeAll(int descriptor, const std::vector<std::string_view> &pieces) {
  for (std::string_view rest : pieces)
    while (!rest.empty())
      rest.remove_prefix(
          checkErrno(write(descriptor, rest.data(), rest.size())));
}

/// In the same folder, since a rename cannot leave a file system.
static fs::path nameBeside(const fs::path &path) {
  constexpr size_t maxStem = 200; // A name has at most 255 bytes.
  std::random_device random;
  return path.parent_path() /
         (path.filename().string().substr(0, maxStem) + "." +
          std::to_string(uint64_t{random()} << 32 | random()));
}

StagedFile::StagedFile(const fs::path &path)
    : path(path), temporary(nameBeside(path)) {}

StagedFile &StagedFile::write(const std::vector<std::string_view> &pieces,
                              FileKind kind) {
  bool isUsers = kind == FileKind::User;
  Descriptor file(checkErrno(open(temporary.c_str(),
                                  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                  isUsers ? 0666 : 0600)));
  // Not every file system has modes to set.
  if (struct stat old = {}; isUsers && stat(path.c_str(), &old) == 0)
    fchmod(file.number, old.st_mode & ACCESSPERMS);
  writeAll(file.number, pieces);
  // Some file systems report a full disk only now.
  if (isUsers && fsync(file.number) != 0 && errno != EINVAL)
    checkErrno(-1);
  return *this;
}

} // namespace normc
