// The source of the norm library, which the build embeds from kernels/.

#ifndef NORMC_RUNTIME_JIT_LIBRARY_H
#define NORMC_RUNTIME_JIT_LIBRARY_H

#include <string_view>
#include <vector>

namespace normc {

struct LibraryFile {
  std::string_view name;
  std::string_view text;
};

std::vector<LibraryFile> getLibraryFiles();

} // namespace normc

#endif // NORMC_RUNTIME_JIT_LIBRARY_H
