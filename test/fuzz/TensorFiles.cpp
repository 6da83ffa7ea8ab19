// Tensor files. What is read must survive being written and read again.

#include "test/fuzz/MemoryFile.h"
#include "tools/normc/Error.h"
#include "tools/normc/Formats.h"

#include <algorithm>
#include <utility>

namespace normc::fuzz {

using cli::Contents;
using cli::InputFile;
using cli::Tensor;

template <typename Read, typename Encode>
static bool readTwice(std::string_view input, Read read, Encode encode) {
  auto load = [&](std::string_view bytes) {
    InputFile file(MemoryFile(bytes).getPath());
    return read(file);
  };
  std::optional<Tensor> first;
  try {
    first.emplace(load(input));
  } catch (const cli::Error &) {
    return false;
  }
  std::string_view elements = std::as_const(*first).getBytes();
  Tensor second = load(encode(*first).append(elements));
  require(second.getType().str() == first->getType().str() &&
              std::ranges::equal(second.getBytes(), first->getBytes()),
          "a tensor changes when it is written and read");
  return true;
}

bool readNpy(std::string_view input) {
  return readTwice(
      input,
      [](InputFile &file) { return cli::readNpy(file, Contents::Elements); },
      [](const Tensor &tensor) {
        return cli::encodeNpyHeader(tensor.getType());
      });
}

bool readSafetensors(std::string_view input) {
  // For bare JSON the length is supplied, as few mutations would keep it right.
  std::string framed;
  if (input.starts_with("{\"")) {
    uint64_t length = input.rfind('}') + 1;
    framed.assign(reinterpret_cast<const char *>(&length), sizeof length);
  }
  return readTwice(
      framed.append(input),
      [](InputFile &file) {
        return cli::readSafetensors(file, std::nullopt, "x",
                                    Contents::Elements);
      },
      [](const Tensor &tensor) {
        std::vector<cli::NamedTensor> tensors{{"x", &tensor}};
        return cli::encodeSafetensorsHeader(tensors);
      });
}

} // namespace normc::fuzz
