// Copies of a call and of its tensors, for those who must change them.

#ifndef NORMC_RUNTIME_JIT_CALLCOPY_H
#define NORMC_RUNTIME_JIT_CALLCOPY_H

#include "runtime/Launch/Values.h"

#include <map>
#include <vector>

namespace normc {

/// It has a shape and strides of its own.
struct TensorCopy : DLTensor {
  explicit TensorCopy(const DLTensor &original)
      : DLTensor(original), extents(shape, shape + ndim) {
    shape = extents.data();
    if (strides) {
      steps.assign(strides, strides + ndim);
      strides = steps.data();
    }
  }
  TensorCopy(const TensorCopy &) = delete;

  Extents extents, steps;
};

/// A tensor that is given twice stays one tensor.
class CallCopy : public normc_call {
public:
  explicit CallCopy(const normc_call &original)
      : normc_call(original), ownArguments(args, args + arg_count),
        ownResults(results, results + result_count) {
    auto copy = [&](const DLTensor *&tensor) {
      if (tensor)
        tensor = &tensors.try_emplace(tensor, *tensor).first->second;
    };
    for (normc_value &argument : ownArguments)
      if (holdsTensor(argument))
        copy(argument.as.tensor);
    for (const DLTensor *&result : ownResults)
      copy(result);
    args = ownArguments.data();
    results = ownResults.data();
  }

  /// By their originals.
  std::map<const DLTensor *, TensorCopy> tensors;

private:
  std::vector<normc_value> ownArguments;
  std::vector<const DLTensor *> ownResults;
};

} // namespace normc

#endif // NORMC_RUNTIME_JIT_CALLCOPY_H
