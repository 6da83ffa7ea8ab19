#include "runtime/Jit/Interruptible.h"

#include "runtime/Launch/ForkGuard.h"
#include "support/Interruption.h"

#include <future>
#include <thread>
#include <unistd.h>

namespace normc {

void runInterruptibly(std::function<void()> work) {
  ForkGuard guard;
  // Signals are the main thread's to handle.
  if (!interruptCheck || gettid() != getpid())
    return work();

  struct Job {
    std::packaged_task<void()> task;
    std::atomic<bool> isAbandoned = false;
  };
  auto job = std::make_shared<Job>(std::packaged_task<void()>(std::move(work)));
  std::future<void> done = job->task.get_future();
  std::thread worker;
  try {
    worker = std::thread([job] {
      ForkGuard own;
      abandonment = &job->isAbandoned;
      job->task();
    });
  } catch (const std::system_error &) {
    // A process that is at its limit of threads can still compile.
    job->task();
    return done.get();
  }
  try {
    waitInterruptibly([&](auto limit) {
      return done.wait_for(limit) == std::future_status::ready;
    });
  } catch (const Interrupted &) {
    job->isAbandoned = true;
    worker.detach();
    throw;
  }
  worker.join();
  done.get();
}

} // namespace normc
