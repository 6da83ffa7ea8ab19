#include "runtime/Jit/Race.h"

#include "runtime/Launch/Scratch.h"

#include <chrono>
#include <cmath>
#include <numeric>

namespace normc {

static auto recordEvent(const GpuDriver &driver, void *stream) {
  GpuDriver::Handle event = nullptr;
  driver.check(driver.createEvent(&event, 0), "create an event");
  std::unique_ptr<void, decltype(driver.destroyEvent)> owner(
      event, driver.destroyEvent);
  driver.check(driver.recordEvent(event, stream), "record an event");
  return owner;
}

double timeLaunches(Kernel &kernel, const normc_call &call, int count) {
  BoundCall bound(kernel, call, Purpose::Launch);
  auto launch = [&] {
    for (int i = 0; i < count; ++i)
      bound.launch();
  };
  const Place &place = *bound.getRequest().place;
  if (!place.gpu) {
    auto start = std::chrono::steady_clock::now();
    launch();
    return std::chrono::duration<double, std::micro>(
               std::chrono::steady_clock::now() - start)
               .count() /
           count;
  }
  const GpuDriver &driver = place.gpu->driver;
  Gpu::Scope scope(*place.gpu);
  // This empties the cache, and keeps the GPU busy while a launch is queued.
  size_t bytes = 4 * std::max<int64_t>(place.gpu->cacheBytes, 16 << 20);
  place.gpu->clear(Scratch(call, place.device, bytes).getAddress(), bytes,
                   call.stream);
  auto start = recordEvent(driver, call.stream);
  launch();
  auto end = recordEvent(driver, call.stream);
  driver.check(driver.synchronize(call.stream), "run the kernel");
  float milliseconds = 0;
  driver.check(driver.measureEvents(&milliseconds, start.get(), end.get()),
               "time the kernel");
  return 1000.0 * milliseconds / count;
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
