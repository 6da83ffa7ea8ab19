#include "runtime/Jit/Race.h"

#include <chrono>
#include <cmath>
#include <numeric>

namespace normc {

double timeLaunches(Kernel &kernel, const normc_call &call, int count) {
  BoundCall bound(kernel, call, Purpose::Launch);
  auto whenIdle = [&] {
    if (const Gpu *gpu = bound.getRequest().place->gpu.get()) {
      Gpu::Scope scope(*gpu);
      gpu->driver.check(gpu->driver.synchronize(call.stream), "run the kernel");
    }
    return std::chrono::steady_clock::now();
  };
  auto start = whenIdle();
  for (int i = 0; i < count; ++i)
    bound.launch();
  return std::chrono::duration<double, std::micro>(whenIdle() - start).count() /
         count;
}

std::vector<double> race(size_t count,
                         const std::function<double(size_t)> &time) {
  constexpr size_t finalists = 5;
  constexpr int rounds = 5;
  std::vector<double> least(count);
  // Another process that uses the device can only add time.
  auto repeat = [&](size_t i) {
    if (std::isfinite(least[i]))
      least[i] = std::min(least[i], time(i));
  };
  for (size_t i = 0; i < count; ++i) {
    least[i] = time(i);
    repeat(i);
  }
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return i ? least[i] : 0; });
  order.resize(std::min(count, finalists));
  for (int round = 0; round < rounds; ++round)
    std::ranges::for_each(order, repeat);
  return least;
}

} // namespace normc
