// Bounds-checked reads from a tensor file. Sizes that the file claims are
// compared with its real size before anything is allocated for them. Errors
// give the cause, and leave naming the file to the caller.

#ifndef NORMC_TOOLS_NORMC_INPUTFILE_H
#define NORMC_TOOLS_NORMC_INPUTFILE_H

#include "tools/normc/Error.h"

#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <span>

namespace normc::cli {

static_assert(std::endian::native == std::endian::little,
              "tensor files are read and written without conversion");

class InputFile {
public:
  explicit InputFile(const std::string &path) {
    // First, because opening a pipe would wait for its writer.
    if (!std::filesystem::is_regular_file(path))
      throw Error("it is not a regular file");
    if (!file.open(path, std::ios::in | std::ios::binary))
      throw Error(std::strerror(errno));
    fileSize = std::filesystem::file_size(path);
    if (fileSize == 0)
      throw Error("the file is empty");
  }

  /// Whether the header goes on with `text`.
  bool startsWith(std::string_view text) {
    std::string start(std::min<size_t>(text.size(), fileSize - headerEnd), 0);
    readData(0, start);
    return start == text;
  }

  /// Reads the next `size` bytes of the header.
  std::string readHeader(uint64_t size) {
    if (size > fileSize - headerEnd)
      throw Error("the file is truncated: it ends inside its header, after ",
                  countOf(fileSize, "byte"));
    std::string bytes(size, '\0');
    readData(0, bytes);
    headerEnd += size;
    return bytes;
  }

  /// The same, as a little-endian integer.
  uint64_t readInteger(size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, readHeader(size).data(), size);
    return value;
  }

  /// Throws unless exactly `size` bytes follow the header.
  void expectData(uint64_t size) const {
    if (uint64_t present = fileSize - headerEnd; present != size)
      throw Error(present < size ? "the file is truncated"
                                 : "the file has trailing bytes",
                  ": its header describes ", countOf(size, "byte"),
                  " of data, but it holds ", present);
  }

  /// `offset` counts from the end of the header.
  void readData(uint64_t offset, std::span<char> bytes) {
    file.pubseekpos(headerEnd + offset);
    if (file.sgetn(bytes.data(), std::ssize(bytes)) != std::ssize(bytes))
      throw Error("the file was truncated while it was being read");
  }

private:
  std::filebuf file;
  uint64_t fileSize = 0;
  uint64_t headerEnd = 0;
};

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_INPUTFILE_H
