// A file with given contents, for the parsers that take a path.

#ifndef NORMC_TEST_FUZZ_MEMORYFILE_H
#define NORMC_TEST_FUZZ_MEMORYFILE_H

#include "support/Files.h"
#include "test/fuzz/Targets.h"

#include <sys/mman.h>

namespace normc::fuzz {

class MemoryFile {
public:
  explicit MemoryFile(std::string_view contents)
      : descriptor(memfd_create("input", MFD_CLOEXEC)) {
    writeAll(descriptor.number, {contents});
  }

  std::string getPath() const {
    return "/proc/self/fd/" + std::to_string(descriptor.number);
  }

private:
  Descriptor descriptor;
};

} // namespace normc::fuzz

#endif // NORMC_TEST_FUZZ_MEMORYFILE_H
