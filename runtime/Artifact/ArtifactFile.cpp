// The container: a header, the index, the code, and a checksum of all of them.

#include "runtime/Artifact/ArtifactFile.h"

#include "runtime/Artifact/Index.h"
#include "support/Error.h"

#include <boost/crc.hpp>

namespace normc {
namespace {

/// As PNG's, it shows a transfer that has changed line ends or high bits.
constexpr std::string_view magic = "\x89NORMC\r\n";

static_assert(std::endian::native == std::endian::little);

/// Every later format starts with the same magic and version.
struct Header {
  std::array<char, magic.size()> start;
  uint32_t version;
  uint32_t indexBytes;
  uint64_t fileBytes;
};

uint32_t checksum(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

template <typename T>
void append(std::string &bytes, const T &value) {
  bytes.append(reinterpret_cast<const char *>(&value), sizeof(T));
}

template <typename T>
T readFrom(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char *>(&value), sizeof(T));
  return value;
}

} // namespace

bool ArtifactFile::isOne(std::string_view bytes) {
  return bytes.starts_with(magic.substr(0, magic.find('\r')));
}

std::string ArtifactFile::serialise() const {
  auto [index, code] = writeIndex(*this);
  Header header{readFrom<decltype(header.start)>(magic), formatVersion,
                static_cast<uint32_t>(index.size()),
                sizeof(Header) + index.size() + code.size() + sizeof(uint32_t)};
  std::string bytes;
  append(bytes, header);
  bytes += index + code;
  append(bytes, checksum(bytes));
  return bytes;
}

ArtifactFile ArtifactFile::parse(std::string_view bytes,
                                 const std::string &name) {
  auto refuse = [&](const std::string &problem) {
    throw Failure(ErrorKind::File, name + " " + problem);
  };
  constexpr size_t frameBytes = sizeof(Header) + sizeof(uint32_t);
  auto header = readFrom<Header>(bytes);
  if (!magic.starts_with(bytes.substr(0, magic.size())))
    refuse(
        isOne(bytes)
            ? "is damaged: it was copied as text, which changed its line ends"
            : "is not a normc artifact; `normc build` makes one");
  if (bytes.size() < frameBytes)
    refuse("is truncated: it has only " + std::to_string(bytes.size()) +
           " bytes");
  if (header.version > formatVersion)
    refuse("has artifact format " + std::to_string(header.version) +
           ", and this normc reads up to " + std::to_string(formatVersion) +
           "; install a newer normc, or build it again with this one");
  if (header.fileBytes != bytes.size())
    refuse((header.fileBytes > bytes.size() ? "is truncated: it has "
                                            : "is damaged: it has ") +
           std::to_string(bytes.size()) + " bytes, and should have " +
           std::to_string(header.fileBytes));
  std::string_view body = bytes.substr(0, bytes.size() - sizeof(uint32_t));
  if (checksum(body) != readFrom<uint32_t>(bytes.substr(body.size())) ||
      header.version == 0 || header.indexBytes > bytes.size() - frameBytes)
    refuse("is damaged: its checksum is wrong");

  body.remove_prefix(sizeof(Header));
  return readIndex(body.substr(0, header.indexBytes),
                   body.substr(header.indexBytes), header.version, name);
}

void ArtifactFile::forEachInstance(
    const std::function<void(const StoredInstance &)> &visit) const {
  auto visitAll = [&](const StoredInstances &instances) {
    std::ranges::for_each(instances, visit);
  };
  for (const StoredFunction &function : functions) {
    visitAll(function.instances);
    for (const StoredDerivative &derivative : function.derivatives) {
      visitAll(derivative.forward);
      visitAll(derivative.backward);
    }
  }
}

} // namespace normc
