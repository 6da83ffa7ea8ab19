// Runs the compiler so that its caller can be interrupted. One pass of LLVM can
// take a minute and cannot be stopped, so the work gets a thread of its own.

#ifndef NORMC_RUNTIME_JIT_INTERRUPTIBLE_H
#define NORMC_RUNTIME_JIT_INTERRUPTIBLE_H

#include <functional>
#include <memory>
#include <optional>

namespace normc {

/// Throws what `work` throws, or Interrupted. After that `work` may run on for
/// a while, so it must own all that it uses.
void runInterruptibly(std::function<void()> work);

/// The same, for work that has a result.
template <typename Work>
auto computeInterruptibly(Work work) {
  auto result = std::make_shared<std::optional<decltype(work())>>();
  runInterruptibly([result, work = std::move(work)] { *result = work(); });
  return std::move(**result);
}

} // namespace normc

#endif // NORMC_RUNTIME_JIT_INTERRUPTIBLE_H
