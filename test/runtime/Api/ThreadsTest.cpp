// Many threads compile and launch at once. `tools/dev test threads` runs this
// under the thread sanitizer.

#include "normc/normc.hpp"
#include "test/runtime/Api/ApiFixture.h"

#include <barrier>
#include <numeric>
#include <random>
#include <sys/wait.h>
#include <thread>

namespace {

constexpr int threadCount = 16;

constexpr const char *source = R"(
import normc
import normc.language as nl

@normc.rowwise
def project(x, weight):
    return x * nl.sum(x * weight)

@normc.jit
def copy(x, y, N):
    columns = nl.arange(0, 64)
    nl.store(y + columns, nl.load(x + columns, columns < N), columns < N)
)";

/// Small enough for a launch to stay on its caller's thread: the sanitizer
/// cannot see into OpenMP.
struct Problem {
  static constexpr int64_t rows = 3;

  Problem(int64_t width, unsigned seed) : width(width) {
    std::mt19937 random(seed);
    for (std::vector<double> *values : {&x, &weight})
      for (double &value : *values)
        value = std::normal_distribution<double>()(random);
  }

  normc::Tensor view(std::vector<double> &values) const {
    return std::ssize(values) == width
               ? normc::Tensor(values.data(), {width})
               : normc::Tensor(values.data(), {rows, width});
  }

  void project(const normc::Kernel &kernel, const char *target) {
    kernel({view(x), view(weight)}, {view(y)}, {.target = target});
    for (int64_t i = 0; i < rows * width; ++i)
      ASSERT_NEAR(y[i], x[i] * dot(i / width, weight.data()), 1e-9);
  }

  /// The incoming gradient is x itself.
  void train(const normc::Kernel &kernel, const char *target) {
    std::vector<double> gradient(width, NAN);
    kernel.differentiate({view(x), view(weight)}, {0, 1})
        .backward({view(x), view(weight)}, {nullptr}, {view(x)},
                  {nullptr, view(gradient)}, {.target = target});
    for (int64_t i = 0; i < width; ++i) {
      double total = 0;
      for (int64_t row = 0; row < rows; ++row)
        total += x[row * width + i] * dot(row, &x[row * width]);
      ASSERT_NEAR(gradient[i], total, 1e-9);
    }
  }

  void copy(const normc::Kernel &kernel, const char *target) {
    kernel.launch({1}, {view(x), view(y), width}, {.target = target});
    ASSERT_TRUE(std::equal(y.begin(), y.begin() + width, x.begin()));
  }

  double dot(int64_t row, const double *other) const {
    const double *start = &x[row * width];
    return std::inner_product(start, start + width, other, 0.0);
  }

  int64_t width;
  std::vector<double> x = std::vector<double>(rows * width);
  std::vector<double> weight = std::vector<double>(width);
  std::vector<double> y = std::vector<double>(rows * width, NAN);
};

class Threads : public ApiFixture {
protected:
  /// Returns the number of compiles.
  template <typename Work>
  static uint64_t runTogether(Work work) {
    uint64_t before = normc_stats_compiles();
    std::barrier start(threadCount);
    std::vector<std::jthread> threads(threadCount);
    for (int i = 0; i < threadCount; ++i)
      threads[i] = std::jthread([&, i] {
        start.arrive_and_wait();
        EXPECT_NO_THROW(work(i));
      });
    threads.clear();
    return normc_stats_compiles() - before;
  }
};

} // namespace

TEST_F(Threads, ThoseThatShareAKernelCompileEachVariantOnce) {
  normc::Kernel project = normc::Module::parse(source)["project"];
  constexpr int variants = 8;
  auto work = [&](int thread) {
    for (int i = thread; i < thread + 5 * variants; ++i)
      Problem(8 + 8 * (i % variants), i).project(project, "cpu");
  };
  EXPECT_EQ(runTogether(work), variants);
}

TEST_F(Threads, ThoseThatEachParseAKernelCompileEachVariantOnce) {
  auto work = [&](int thread) {
    normc::Module module = normc::Module::parse(source);
    Problem(100 + thread % 2, thread).project(module["project"], "cpu");
    Problem(48, thread).copy(module["copy"], "cpu");
  };
  EXPECT_EQ(runTogether(work), 3U);
}

TEST_F(Threads, ABackwardAndItsSecondStageCompileOnce) {
  normc::Kernel project = normc::Module::parse(source)["project"];
  auto work = [&](int thread) { Problem(24, thread).train(project, "cpu"); };
  // Another test may have compiled the second stage.
  EXPECT_THAT(runTogether(work), testing::AnyOf(1U, 2U));
}

TEST_F(Threads, EveryBackEndCompilesAtOnce) {
  normc::Module module = normc::Module::parse(source);
  std::array targets{"cpu", "sim:sm_90", "sim:gfx942", "sim:gfx1100"};
  auto work = [&](int thread) {
    Problem(200 + thread / 8, thread)
        .project(module["project"], targets[thread % targets.size()]);
  };
  EXPECT_EQ(runTogether(work), 2 * targets.size());
}

TEST_F(Threads, EachGetsItsOwnError) {
  normc::Kernel project = normc::Module::parse(source)["project"];
  auto work = [&](int thread) {
    std::string target = "nowhere" + std::to_string(thread);
    EXPECT_THAT([&] { Problem(8, 1).project(project, target.c_str()); },
                testing::ThrowsMessage<normc::Error>(
                    testing::HasSubstr("'" + target + "'")));
  };
  EXPECT_EQ(runTogether(work), 0U);
}

TEST_F(Threads, AChildThatIsForkedDuringACompileCanLaunchThatVariant) {
  normc::Kernel project = normc::Module::parse(source)["project"];
  std::atomic<int64_t> width = 300;
  std::jthread compiler([&](const std::stop_token &stop) {
    for (; !stop.stop_requested(); ++width) {
      Problem(width, 1).project(project, "cpu");
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
  for (int i = 0; i < 5; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    int64_t underWay = width;
    pid_t child = fork();
    if (child == 0) {
      alarm(120);
      Problem(underWay, 1).project(project, "cpu");
      _exit(HasFailure());
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}
