#include "tools/normc/TensorFile.h"

#include "tools/normc/Error.h"
#include "tools/normc/Formats.h"
#include "tools/normc/Text.h"

#include <unistd.h>

namespace normc::cli {

static bool isNpy(std::string_view path) {
  return boost::iends_with(path, ".npy");
}

static bool isSafetensors(std::string_view path) {
  return boost::iends_with(path, ".safetensors");
}

std::optional<TensorSource> TensorSource::parse(const std::string &text) {
  // Paths and keys may both hold colons, so a file that exists decides.
  std::optional<TensorSource> reading;
  if (isNpy(text) || isSafetensors(text))
    reading = TensorSource{text, std::nullopt};
  for (size_t colon = text.find(':'); colon != std::string::npos;
       colon = text.find(':', colon + 1)) {
    if (reading && access(reading->path.c_str(), F_OK) == 0)
      break;
    if (isSafetensors(text.substr(0, colon)))
      reading = TensorSource{text.substr(0, colon), text.substr(colon + 1)};
  }
  return reading;
}

Tensor TensorSource::read(const std::string &parameter,
                          Contents contents) const {
  return inContext(concat("cannot read '", path, "'"), [&] {
    InputFile file(path);
    if (file.startsWith("PK\3\4"))
      throw Error("it is a zip archive, as numpy.savez and torch.save write; "
                  "use numpy.save or safetensors");
    if (isNpy(path))
      return readNpy(file, contents);
    if (file.startsWith(npyMagic))
      throw Error("it is a .npy file; rename it");
    return readSafetensors(file, key, parameter, contents);
  });
}

TensorSink::TensorSink(OutputFile outputFile) : file(std::move(outputFile)) {
  if (!isNpy(file.name) && !isSafetensors(file.name) && !file.isStream)
    throw Error("cannot write '", file.name,
                "': the name must end in .npy or .safetensors");
}

void TensorSink::add(const std::string &name, const Tensor &tensor) {
  if (std::ranges::count(tensors, name, &NamedTensor::name) != 0)
    throw Error("-o sends '", name, "' to '", file.name, "' twice");
  DType dtype = tensor.getType().dtype;
  if (isNpy(file.name) && !npyCanHold(dtype))
    throw Error("cannot write '", file.name, "': '", name, "' is ",
                nameOf(dtype),
                ", which a .npy file cannot name; use a .safetensors file");
  if (isNpy(file.name) && !tensors.empty())
    throw Error("cannot write '", file.name,
                "': a .npy file holds one tensor, not both '",
                tensors.front().name, "' and '", name,
                "'; give each its own -o, or use a .safetensors file");
  tensors.push_back({name, &tensor});
}

Output TensorSink::encode() {
  const TensorType &first = tensors.front().tensor->getType();
  bool asNpy = !isSafetensors(file.name) && tensors.size() == 1 &&
               npyCanHold(first.dtype);
  Output output{file, asNpy ? encodeNpyHeader(first)
                            : encodeSafetensorsHeader(tensors)};
  for (const auto &[name, tensor] : tensors)
    output.tail.push_back(tensor->getBytes());
  return output;
}

} // namespace normc::cli
