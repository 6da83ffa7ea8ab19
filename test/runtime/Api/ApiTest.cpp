#include "test/runtime/Api/ApiFixture.h"

#include <malloc.h>
#include <random>

using testing::HasSubstr;

namespace {

class Api : public ApiFixture {
protected:
  void expectRightValues(int64_t width, const char *target) {
    Matrix x(3, width), y(3, width);
    std::mt19937 random(width);
    for (float &value : x.values)
      value = std::normal_distribution<float>()(random);
    ASSERT_EQ(launch(x, y, {.target = target}), "");
    for (int64_t start = 0; start < 3 * width; start += width) {
      double squares = 0;
      for (int64_t i = start; i < start + width; ++i)
        squares += double{x.values[i]} * x.values[i];
      for (int64_t i = start; i < start + width; ++i)
        ASSERT_NEAR(y.values[i],
                    x.values[i] / std::sqrt(squares / width + 1e-6), 2e-6);
    }
  }
};

} // namespace

TEST_F(Api, AKernelOutlivesItsModuleAndRunsOnEachHostTarget) {
  expectRightValues(1000, "cpu");
  expectRightValues(1000, "sim:sm_90");
  expectRightValues(1000, "sim:gfx942");
}

TEST_F(Api, MalformedCallsAreErrors) {
  EXPECT_THAT(take(normc_launch(kernel, nullptr)), HasSubstr("'call' is NULL"));
  normc_call call{};
  EXPECT_THAT(take(normc_launch(kernel, &call)),
              HasSubstr("sizeof(normc_call)"));
  call.size = sizeof(call);
  call.flags = 8;
  EXPECT_THAT(take(normc_launch(kernel, &call)), HasSubstr("zero the struct"));
  call.flags = 0;
  EXPECT_THAT(take(normc_launch(kernel, &call)),
              HasSubstr("missing the argument 'x'"));
  call.arg_count = 1;
  EXPECT_THAT(take(normc_launch(kernel, &call)), HasSubstr("'args' is NULL"));

  Matrix x(2, 4);
  normc_value argument{NORMC_VALUE_TENSOR, {.tensor = &x.tensor}};
  call.args = &argument;
  EXPECT_THAT(take(normc_launch(kernel, &call)),
              HasSubstr("no memory was given for 'out'"));
  x.tensor.data = nullptr;
  EXPECT_THAT(take(normc_launch(kernel, &call)),
              HasSubstr("'x' has no memory"));
}

TEST_F(Api, AnErrorSaysItsKind) {
  auto kindOf = [](normc_error *error) {
    normc_error_kind kind = normc_error_get_kind(error);
    normc_error_free(error);
    return kind;
  };
  normc_module *module = nullptr;
  EXPECT_EQ(kindOf(normc_module_load("/no/such/file.py", &module)),
            NORMC_ERROR_FILE);
  EXPECT_EQ(kindOf(normc_module_parse("(", 1, "k.py", &module)),
            NORMC_ERROR_SOURCE);
  EXPECT_EQ(module, nullptr);
}

TEST_F(Api, AMillionLaunchesLeakNothing) {
  Matrix x(1, 8), y(1, 8), wrong(1, 9);
  auto bytesAfter = [&](int launches) {
    for (int i = 0; i < launches; ++i)
      if (launch(x, i % 100 ? y : wrong, {}).empty() != (i % 100 != 0))
        ADD_FAILURE() << i;
    return mallinfo2().uordblks;
  };
  size_t settled = bytesAfter(1000);
  EXPECT_LE(bytesAfter(1'000'000), settled + 4096);
}
