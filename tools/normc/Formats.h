// The two formats of a tensor file. Each is a header, then the elements.

#ifndef NORMC_TOOLS_NORMC_FORMATS_H
#define NORMC_TOOLS_NORMC_FORMATS_H

#include "tools/normc/InputFile.h"
#include "tools/normc/Tensor.h"

#include <nlohmann/json_fwd.hpp>

namespace normc::cli {

inline constexpr std::string_view npyMagic = "\x93NUMPY";

/// NumPy has no bfloat16 and no float8.
constexpr bool npyCanHold(DType dtype) {
  return dtype != DType::BFloat16 && !isFloat8(dtype);
}

/// Reads versions 1 to 3. The tensor is row-major and little-endian whatever
/// the file is, since pointer-level kernels see its memory.
Tensor readNpy(InputFile &file, Contents contents);
std::string encodeNpyHeader(const TensorType &type);

/// Validates the whole header and reads one tensor: the one named `key`, or
/// without a key the only one, else the one named `parameter`.
Tensor readSafetensors(InputFile &file, const std::optional<std::string> &key,
                       const std::string &parameter, Contents contents);
/// Also sorts the tensors into the order in which their elements must follow.
std::string encodeSafetensorsHeader(std::vector<NamedTensor> &tensors);

/// A header's list of extents or offsets.
std::vector<int64_t> parseCounts(const nlohmann::json &fields, const char *key);

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_FORMATS_H
