// A call of a derivative's backward, made up from a call of the function whose
// tensors only describe.

#ifndef NORMC_RUNTIME_JIT_BACKWARDEXAMPLE_H
#define NORMC_RUNTIME_JIT_BACKWARDEXAMPLE_H

#include "runtime/Jit/CallCopy.h"
#include "runtime/Launch/Tape.h"

#include <deque>

namespace normc {

class BackwardExample {
public:
  struct Options {
    /// Otherwise only the first result of floats has a gradient.
    bool allComeIn = true;
    /// Otherwise a gradient that equals an earlier one is left out.
    bool repeatsGradients = false;
    /// Otherwise a 16-bit operand that rows share gets a 16-bit gradient.
    bool widensSums = false;
    /// Otherwise a gradient comes in in the memory format of its result.
    bool isContiguous = false;
  };

  /// Throws Failure.
  BackwardExample(const Derivative &derivative, const normc_call &forward,
                  Options options);

  const normc_call &getCall() const { return backward->call; }

private:
  const DLTensor *describe(DType dtype, Extents shape, Extents strides);

  const Tape tape;
  std::deque<TensorCopy> tensors;
  std::unique_ptr<BackwardCall> backward;
};

} // namespace normc

#endif // NORMC_RUNTIME_JIT_BACKWARDEXAMPLE_H
