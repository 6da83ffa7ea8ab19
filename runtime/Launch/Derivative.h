// The derivative of a row or a tensor function, as two more of its kind.

#ifndef NORMC_RUNTIME_LAUNCH_DERIVATIVE_H
#define NORMC_RUNTIME_LAUNCH_DERIVATIVE_H

#include "runtime/Launch/BoundCall.h"

namespace normc {

struct DerivativeFacts {
  /// The backward's arguments are, in order:
  /// - the function's own, with None for each tensor that is not read, or for a
  ///   tensor function one at unreadOffset;
  /// - one for each of the forward's results, None unless it is read;
  /// - one for each of the function's results: its gradient, or None;
  /// - one for each parameter: the dtype of its gradient, or None;
  /// - the width of the rows, which none of those tensors may have.
  Declaration nameBackward(const Declaration &function) const;
  /// The first parameter whose gradient is this one's, given one shape.
  size_t firstEqual(size_t parameter) const;

  // One of each for each parameter.
  std::vector<ArgumentType> types;
  std::vector<uint8_t> wanted;
  std::vector<uint8_t> savesParameter;
  /// An earlier parameter with the same gradient, or -1.
  std::vector<int32_t> sameGradient;

  /// The function's own results, then the per-row scalars that the forward
  /// adds.
  std::vector<ArgumentType> results;
  std::vector<uint8_t> savesResult;
  size_t ownResults = 0;
  bool returnsTuple = false;
};

struct Derivative : DerivativeFacts {
  /// `wanted` has a flag for each of the call's arguments. Null means every
  /// tensor of floats. Throws Failure.
  static const Derivative &find(const BoundArguments &call,
                                const uint8_t *wanted);

  /// Throws Failure unless they are those that it was derived for.
  void requireTypes(Types given) const;
  /// Refuses a result that would overwrite what the backward reads. `visit`
  /// sees the call first.
  void
  launchForward(const normc_call &call,
                const std::function<void(const BoundCall &)> &visit = {}) const;

  std::unique_ptr<Kernel> forward, backward;
};

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_DERIVATIVE_H
