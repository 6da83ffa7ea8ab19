// The results of a row function: those that the caller gave with `out=`, and
// those allocated in the library of the inputs.

#ifndef NORMC_PYTHON_NATIVE_RESULTS_H
#define NORMC_PYTHON_NATIVE_RESULTS_H

#include "python/native/Tensor.h"

#include <memory_resource>
#include <optional>
#include <vector>

namespace normc::python {

class Results {
public:
  /// `out` is null or the caller's argument. `given` are the tensors in it.
  /// `isObserved` says that a dispatch mode must see each allocation.
  Results(nb::handle out, std::span<const Tensor> given,
          std::span<const Tensor> inputs, bool isObserved,
          std::pmr::memory_resource &memory);

  /// One for each entry of `out`, null where that is None.
  std::span<const DLTensor *const> getGivenViews() const { return views; }

  /// Makes a contiguous tensor, whose view lives as long as this object.
  const DLTensor &allocate(normc_result result);

  /// PyTorch reuses freed memory in stream order, so it may go with this
  /// object.
  void *allocateScratch(DLDevice device, size_t bytes);

  /// If not empty, each result's dtype in place of the one that is asked for.
  std::span<const DLDataType> dtypes;

  /// In the order of their allocation.
  std::span<const Tensor> getAllocated() const { return allocated; }

  /// What the call returns.
  nb::object pack() const;

private:
  nb::object create(const normc_result &result) const;

  std::span<const Tensor> inputs;
  bool isObserved;
  bool inTuple = false;
  std::pmr::vector<nb::handle> objects;
  std::pmr::vector<const DLTensor *> views;
  std::pmr::vector<Tensor> allocated;
  std::optional<Tensor> scratch;
};

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_RESULTS_H
