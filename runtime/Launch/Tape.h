// What a forward leaves for its backward, and the call of that backward.

#ifndef NORMC_RUNTIME_LAUNCH_TAPE_H
#define NORMC_RUNTIME_LAUNCH_TAPE_H

#include "runtime/Launch/Derivative.h"

#include <forward_list>

namespace normc {

/// It has the call's constants and shapes, and owns no tensor's memory.
class Tape {
public:
  /// `forward` is a call of `derivative.forward`.
  Tape(const Derivative &derivative, const BoundArguments &forward);
  Tape(const Tape &) = delete;
  Tape &operator=(const Tape &) = delete;

  struct Argument {
    normc_value value;
    /// Null unless it is a tensor.
    const View *view = nullptr;
    /// Its place among the distinct gradients, if one is wanted.
    size_t gradient = SIZE_MAX;
    /// The results of a tensor function whose gradients do not reach it.
    std::vector<size_t> unrelated;
  };

  /// Notes where the forward has left its results.
  void keep(std::span<const View> results);

  /// Those that a gradient should have. None means contiguous.
  Extents findGradientStrides(const View &operand) const;
  Extents shapeOf(size_t result) const {
    return isOfTensors() ? shapes[result]
                         : broadcast.shapeOf(derivative.results[result]);
  }
  bool isOfTensors() const {
    return derivative.forward->declaration.form == FunctionForm::Tensors;
  }

  const Derivative &derivative;
  const Broadcast broadcast;
  /// One for each parameter.
  SmallList<Argument, 12> arguments;
  /// For each distinct gradient, the first argument that has it.
  SmallList<size_t> gradients;
  /// The arguments and then the results that the backward reads.
  SmallList<View, 4> kept;

private:
  SmallList<View, 4> views;
  std::forward_list<std::string> strings;
  std::forward_list<std::pair<Integers, normc_integers>> tuples;
  /// Of a tensor function's results.
  std::vector<Extents> shapes;
};

/// A call of `Derivative::backward`. All functions throw Failure.
class BackwardCall {
public:
  using Tensors = const DLTensor *const *;

  /// `kept` is as in the tape, or null for the tape's own. `incoming` is for
  /// each of the function's own results, and `outgoing` for each parameter. The
  /// stream and the like are those of `options`.
  BackwardCall(const Tape &tape, Tensors kept, Tensors incoming,
               Tensors outgoing, const normc_call &options);
  BackwardCall(const BackwardCall &) = delete;
  BackwardCall &operator=(const BackwardCall &) = delete;

  void launch() const;

  normc_call call;

private:
  void addTensor(const DLTensor *tensor);
  void addResult(const DLTensor *tensor, size_t index, const char *role);
  void addGradient(const DLTensor *tensor, size_t parameter);

  const Tape &tape;
  SmallList<normc_value, 32> arguments;
  SmallList<const DLTensor *> gradients;
  SmallList<DLTensor> recorded;
};

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_TAPE_H
