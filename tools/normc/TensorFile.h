// Tensor files of either format: which format a name means, and what it holds.

#ifndef NORMC_TOOLS_NORMC_TENSORFILE_H
#define NORMC_TOOLS_NORMC_TENSORFILE_H

#include "tools/normc/OutputFile.h"
#include "tools/normc/Tensor.h"

#include <optional>

namespace normc::cli {

/// `FILE.npy`, `FILE.safetensors` or `FILE.safetensors:KEY`.
struct TensorSource {
  std::string path;
  std::optional<std::string> key;

  /// Nothing if `text` has none of those forms.
  static std::optional<TensorSource> parse(const std::string &text);
  /// `parameter` picks among several tensors where there is no key.
  Tensor read(const std::string &parameter, Contents contents) const;
};

/// An output file and the tensors that are to go into it. A stream with no
/// extension gets .npy where that can hold them, else .safetensors.
class TensorSink {
public:
  explicit TensorSink(OutputFile file);

  /// Throws if the format cannot hold the tensor. Its elements are not read
  /// until `encode`, so this can come before the work that computes them.
  void add(const std::string &name, const Tensor &tensor);
  Output encode();

private:
  OutputFile file;
  std::vector<NamedTensor> tensors;
};

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_TENSORFILE_H
