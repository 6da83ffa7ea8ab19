// The backward pass of one call of a row function.

#ifndef NORMC_PYTHON_NATIVE_BACKWARD_H
#define NORMC_PYTHON_NATIVE_BACKWARD_H

#include "normc/tooling.h"
#include "python/native/Definition.h"
#include "python/native/Results.h"

#include <optional>
#include <vector>

namespace normc::python {

/// Holds no PyTorch tensor: autograd keeps those, so that its version checks
/// and saved-tensor hooks apply. Immutable, so it can run any number of times.
class Backward {
public:
  /// One for each parameter: the dtype of its gradient, if that is wanted.
  using Wanted = std::span<const std::optional<DLDataType>>;

  /// `inputs` are the tensors among the call's arguments. `schedule` is the
  /// text of the backward's schedule, or null.
  Backward(const Definition &definition, const normc_call &call,
           std::span<const Tensor> inputs, Wanted wanted, nb::object schedule);

  const normc_derivative *getDerivative() const { return derivative; }
  size_t countResults() const {
    return normc_derivative_result_count(derivative);
  }
  nb::object getName() const { return name; }

  /// Picks what `launch` needs from the call's tensors and from the forward's
  /// results, in which None stands for one that the caller does not have.
  nb::tuple selectSaved(std::span<const Tensor> inputs,
                        const nb::tuple &results) const;

  /// For each wanted gradient, the first one that is the very same tensor.
  nb::tuple findTwins() const;

  /// Takes a gradient or None for each result. Returns the wanted gradients in
  /// parameter order, which are None if none has come in.
  nb::tuple launch(const nb::tuple &saved, const nb::tuple &incoming) const;

private:
  /// One of the function's own arguments, as the backward kernel gets it.
  struct Argument {
    enum class Source : uint8_t {
      /// `value`.
      Constant,
      /// None, for a tensor that the backward does not read.
      Unread,
      /// The next of the saved tensors.
      Saved,
      /// `owner`, a tensor that autograd cannot save.
      Foreign
    };
    Source source;
    normc_value value;
    nb::object owner;
  };

  struct Gradient {
    size_t parameter;
    DLDataType dtype;
    std::vector<int64_t> shape;
    /// The earlier gradient that serves as this one, if any.
    std::optional<size_t> twin;
  };

  size_t countForwardResults() const {
    return countResults() + normc_derivative_saved_count(derivative);
  }
  void keepConstant(normc_value value);
  void keepTensor(const Tensor &tensor, bool isRead);
  void addGradient(size_t parameter, const Tensor &operand, DLDataType dtype);

  /// The backward kernel's arguments, which point into `tensors`.
  void bind(const nb::tuple &saved, const nb::tuple &incoming,
            std::pmr::vector<Tensor> &tensors,
            std::pmr::vector<normc_value> &values) const;
  /// Returns the wanted gradients, and adds the distinct ones to `views`.
  nb::tuple allocateGradients(DLDevice device, Results &results,
                              std::pmr::vector<const DLTensor *> &views) const;

  nb::object name;
  /// Owns the kernel, and with it `derivative`. The `Kernel` object would not
  /// do: it moves on to a new kernel when a name that it captured is rebound.
  nb::object handle;
  normc_kernel *kernel;
  const normc_derivative *derivative = nullptr;
  nb::object schedule;
  uint32_t launchFlags;
  std::vector<Argument> arguments;
  std::vector<Gradient> gradients;
  int64_t width = 1;
};

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_BACKWARD_H
