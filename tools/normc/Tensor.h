// A row-major tensor in host memory, or only the description of one.

#ifndef NORMC_TOOLS_NORMC_TENSOR_H
#define NORMC_TOOLS_NORMC_TENSOR_H

#include "normc/normc.hpp"
#include "support/DType.h"

#include <span>

namespace normc::cli {

/// The `?` of a signature.
inline constexpr int64_t anyExtent = -1;

struct TensorType {
  DType dtype = DType::Float32;
  std::vector<int64_t> shape;
  /// In elements. Only a description has them; empty means row-major.
  std::vector<int64_t> strides;

  /// As a signature: "bf16[?,4096]".
  std::string str() const;
  bool hasAnyExtent() const;
  /// Counts `anyExtent` as 1. Throws if the size, or a stride of an empty
  /// tensor, overflows, or if there are more axes than NumPy allows.
  size_t byteSize() const;
};

/// Whether a command needs the elements of its tensors or only their types.
enum class Contents : uint8_t { Elements, TypeOnly };

class Tensor {
public:
  /// The elements start as zeros, aligned for the widest vector access.
  Tensor(TensorType type, Contents contents);

  const TensorType &getType() const { return type; }
  /// Empty for `Contents::TypeOnly`.
  std::span<char> getBytes() { return bytes; }
  std::string_view getBytes() const { return {bytes.data(), bytes.size()}; }
  const normc::Tensor &getView() const { return view; }

private:
  std::span<char> allocate(Contents contents);

  TensorType type;
  std::shared_ptr<void> memory;
  std::span<char> bytes;
  normc::Tensor view;
};

/// A tensor to be written, with its name in a file format that has names.
struct NamedTensor {
  std::string name;
  const Tensor *tensor;
};

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_TENSOR_H
