#include "tools/normc/Tensor.h"

#include "tools/normc/Error.h"

#include <algorithm>
#include <sys/mman.h>
#include <sys/sysinfo.h>

namespace normc::cli {

std::string TensorType::str() const {
  std::string text = concat(infoOf(dtype).shortName, "[");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += axis == 0 ? "" : ",";
    text += shape[axis] == anyExtent ? "?" : std::to_string(shape[axis]);
  }
  return text + "]";
}

bool TensorType::hasAnyExtent() const {
  return std::ranges::count(shape, anyExtent) != 0;
}

size_t TensorType::byteSize() const {
  constexpr size_t maxRank = 64;
  if (shape.size() > maxRank)
    throw Error("the shape has ", shape.size(), " axes; the limit is ",
                maxRank);
  int64_t size = bytesOf(dtype);
  for (int64_t extent : shape)
    if (__builtin_mul_overflow(size, std::max<int64_t>(extent, 1), &size))
      throw Error("the size of ", str(), " overflows 64 bits");
  return std::ranges::count(shape, 0) != 0 ? 0 : static_cast<size_t>(size);
}

Tensor::Tensor(TensorType tensorType, Contents contents)
    : type(std::move(tensorType)), bytes(allocate(contents)),
      view(bytes.data(), toDLPack(type.dtype), type.shape, cpu, type.strides) {}

/// An overcommitting system grants more than this, and then kills the process.
static bool fitsInMemory(size_t size) {
  struct sysinfo info = {};
  return sysinfo(&info) != 0 ||
         size / info.mem_unit <= info.totalram + info.totalswap;
}

/// The elements end where inaccessible pages begin, so that a pointer-level
/// kernel which runs a row too far faults at once, before any file is written.
std::span<char> Tensor::allocate(Contents contents) {
  size_t size = type.byteSize();
  if (contents == Contents::TypeOnly)
    return {};
  constexpr size_t alignment = 16, guard = 1 << 20;
  size_t usable = (size + guard - 1) / guard * guard;
  size_t total = usable + 2 * guard;
  void *start = fitsInMemory(size) ? mmap(nullptr, total, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                   : MAP_FAILED;
  if (start != MAP_FAILED)
    memory = {start, [total](void *pages) { munmap(pages, total); }};
  char *first = static_cast<char *>(start) + guard;
  if (!memory || mprotect(first, usable, PROT_READ | PROT_WRITE) != 0)
    throw Error("not enough memory for ", type.str(), " (", size, " bytes)");
  return {first + (usable - size) / alignment * alignment, size};
}

} // namespace normc::cli
