// An artifact, which is read, described and written again. No code is loaded.

#include "runtime/Aot/CSource.h"
#include "runtime/Artifact/ArtifactFile.h"
#include "support/Error.h"
#include "test/fuzz/Targets.h"

#include <boost/crc.hpp>

namespace normc::fuzz {

template <typename T>
static std::string bytesOf(T value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

/// Gives a file the size and the checksum that no mutation would. Any other
/// input is taken for the index of one.
static std::string seal(std::string_view input) {
  constexpr size_t sizeOffset = 16, headerBytes = 24, sumBytes = 4;
  std::string file(input);
  uint32_t version = input.find("\"finishers\"") == std::string_view::npos
                         ? ArtifactFile::formatVersion
                         : 1;
  if (!ArtifactFile::isOne(input))
    file = "\x89NORMC\r\n" + bytesOf(version) +
           bytesOf<uint32_t>(input.size()) + bytesOf<uint64_t>(0) + file +
           "some code" + bytesOf<uint32_t>(0);
  if (file.size() < headerBytes + sumBytes)
    return file;
  file.replace(sizeOffset, sizeof(uint64_t), bytesOf<uint64_t>(file.size()));
  file.resize(file.size() - sumBytes);
  boost::crc_32_type crc;
  crc.process_bytes(file.data(), file.size());
  return file + bytesOf<uint32_t>(crc.checksum());
}

bool readArtifact(std::string_view input) {
  ArtifactFile file;
  try {
    file = ArtifactFile::parse(seal(input), "the input");
  } catch (const Failure &) {
    return false;
  }
  file.version = ArtifactFile::formatVersion;
  require(describeArtifact(ArtifactFile::parse(file.serialise(), "its copy")) ==
              describeArtifact(file),
          "an artifact changes when it is written and read");
  return true;
}

} // namespace normc::fuzz
