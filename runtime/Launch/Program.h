// A variant: buffers, and steps that read and write them and the call's
// tensors. The JIT's, an artifact's and generated C's all run here.

#ifndef NORMC_RUNTIME_LAUNCH_PROGRAM_H
#define NORMC_RUNTIME_LAUNCH_PROGRAM_H

#include "normc/normc.h"
#include "runtime/Launch/SharedCode.h"
#include "runtime/Launch/Signature.h"
#include "support/Formulas.h"

namespace normc {

/// One launch. `Code` is its kernel: to be compiled, stored, or loaded.
template <typename Code>
struct Step {
  std::vector<Slot> parameters;
  Grid grid = gridOfCall;
  Code code;
};

template <typename Code>
struct Program {
  /// The first step's. It reads the rows, and its schedule shares them out.
  const Code &getMain() const { return steps.front().code; }

  /// The same program, with `convert` applied to each step's code.
  template <typename Convert>
  auto map(Convert convert) const {
    Program<decltype(convert(getMain()))> other{buffers, {}, formulas};
    for (const Step<Code> &step : steps)
      other.steps.push_back({step.parameters, step.grid, convert(step.code)});
    return other;
  }

  /// For each: the operand, a result, whose partial sums it holds. In a planned
  /// program: the formula of its bytes.
  std::vector<int32_t> buffers;
  std::vector<Step<Code>> steps;
  /// Of a planned program: those that follow its instance's.
  Formulas formulas;
};

using LoadedProgram = Program<SharedCode>;

/// Queues the steps in order, with buffers from the call's scratch memory on
/// `device`. Throws Failure.
void run(const LoadedProgram &program, const Signature &signature,
         const normc_call &call, const Place &place, DLDevice device);
/// The same for a planned program, whose formulas have these values.
void run(const LoadedProgram &program, std::span<const Operand> operands,
         std::span<const int64_t> sizes, const normc_call &call,
         const Place &place, DLDevice device);

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_PROGRAM_H
