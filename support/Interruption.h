// Lets the host end a long wait for the compiler, as at Ctrl-C.

#ifndef NORMC_SUPPORT_INTERRUPTION_H
#define NORMC_SUPPORT_INTERRUPTION_H

#include <atomic>
#include <chrono>
#include <exception>

namespace normc {

/// It is no Failure, so that nothing tries another way after it.
class Interrupted : public std::exception {
public:
  const char *what() const noexcept override { return "interrupted"; }
};

/// What normc_set_interrupt_check has set.
inline std::atomic<int (*)()> interruptCheck = nullptr;

/// Calls `waitFor`, with a time limit, until it succeeds. Throws Interrupted.
template <typename WaitFor>
void waitInterruptibly(WaitFor waitFor) {
  while (!waitFor(std::chrono::milliseconds(50)))
    if (int (*check)() = interruptCheck; check && check())
      throw Interrupted();
}

/// Of a thread that compiles for another: whether that one has stopped waiting.
inline thread_local const std::atomic<bool> *abandonment = nullptr;

/// If so, nobody reads the result, and the compiler skips what work it can.
inline bool isAbandoned() { return abandonment && *abandonment; }

} // namespace normc

#endif // NORMC_SUPPORT_INTERRUPTION_H
