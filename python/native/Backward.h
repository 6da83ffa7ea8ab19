// The backward pass of one call of a row function.

#ifndef NORMC_PYTHON_NATIVE_BACKWARD_H
#define NORMC_PYTHON_NATIVE_BACKWARD_H

#include "normc/tooling.h"
#include "python/native/Definition.h"
#include "python/native/Tensor.h"

#include <memory>
#include <vector>

namespace normc::python {

/// Holds no PyTorch tensor: autograd keeps those, so that its version checks
/// and saved-tensor hooks apply. Immutable, so it can run any number of times.
class Backward {
public:
  /// Takes over `tape`, which is of `call`. `inputs` are the tensors among its
  /// arguments. `schedule` is the text of the backward's schedule, or null.
  Backward(normc_tape *tape, const Definition &definition,
           const normc_call &call, std::span<const Tensor> inputs,
           nb::object schedule);

  const normc_derivative *getDerivative() const {
    return normc_tape_derivative(tape.get());
  }
  size_t countResults() const {
    return normc_derivative_result_count(getDerivative());
  }
  nb::object getName() const { return name; }
  /// By default a gradient has its operand's.
  void setDType(size_t parameter, DLDataType dtype);

  /// Picks what `launch` needs from the call's tensors and from the forward's
  /// results, in which None stands for one that the caller does not have.
  nb::tuple selectSaved(std::span<const Tensor> inputs,
                        const nb::tuple &results) const;

  /// For each result, the wanted gradients that it reaches. None if each
  /// reaches all.
  nb::object findReached() const;
  /// For each wanted gradient, the first one that is the very same tensor.
  nb::tuple findTwins() const;

  /// The forward's call, as `_native.pyi` has it.
  nb::tuple describeCall(const nb::tuple &saved) const;

  /// Takes a gradient or None for each result. Returns the wanted gradients in
  /// parameter order, which are None if none has come in.
  nb::tuple launch(const nb::tuple &saved, const nb::tuple &incoming) const;

private:
  /// An argument that the backward reads.
  struct Kept {
    size_t input;
    const char *name;
    /// Null if autograd saves it, as it does PyTorch's tensors.
    nb::object foreign;
  };

  nb::object name;
  /// Owns the kernel, which the tape needs. The `Kernel` object would not do:
  /// it moves on to a new kernel when a name that it captured is rebound.
  nb::object handle;
  nb::object fingerprint;
  std::unique_ptr<normc_tape, decltype(&normc_tape_free)> tape;
  nb::object schedule;
  uint32_t launchFlags;
  std::vector<Kept> kept;
  /// For each wanted argument, its gradient's place among the tape's.
  std::vector<size_t> gradients;
  /// Each is a result, and a wanted gradient that it does not reach.
  std::vector<std::pair<size_t, size_t>> unrelated;
  std::vector<DLDataType> dtypes;
};

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_BACKWARD_H
