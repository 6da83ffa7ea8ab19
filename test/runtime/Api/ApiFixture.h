// Launches the built-in rms_norm through the C API, with an empty cache.

#ifndef NORMC_TEST_UNIT_API_APIFIXTURE_H
#define NORMC_TEST_UNIT_API_APIFIXTURE_H

#include "normc/normc.h"

#include <array>
#include <cmath>
#include <filesystem>
#include <gmock/gmock.h>

/// The message, or nothing for a success.
inline std::string take(normc_error *error) {
  std::unique_ptr<normc_error, decltype(&normc_error_free)> owned(
      error, normc_error_free);
  return error ? normc_error_message(error) : "";
}

struct Matrix {
  Matrix(int64_t rows, int64_t width)
      : shape{rows, width}, values(rows * width, NAN) {}

  std::array<int64_t, 2> shape;
  std::vector<float> values;
  DLTensor tensor{
      values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data()};
};

class ApiFixture : public testing::Test {
protected:
  void SetUp() override {
    setenv("NORMC_CACHE_DIR", cache.c_str(), 1);
    normc_module *library = nullptr;
    ASSERT_EQ(take(normc_module_builtin(&library)), "");
    ASSERT_EQ(take(normc_module_get_kernel(library, "rms_norm", &kernel)), "");
    normc_module_free(library);
  }
  void TearDown() override {
    normc_kernel_free(kernel);
    std::filesystem::remove_all(cache);
  }

  std::string launch(const Matrix &x, const Matrix &y, normc_call call) {
    normc_value argument{NORMC_VALUE_TENSOR, {.tensor = &x.tensor}};
    const DLTensor *result = &y.tensor;
    call.size = sizeof(call);
    call.args = &argument;
    call.results = &result;
    call.arg_count = call.result_count = 1;
    return take(normc_launch(kernel, &call));
  }

  std::string cache =
      testing::TempDir() + "normc-api-" + std::to_string(getpid());
  normc_kernel *kernel = nullptr;
};

#endif // NORMC_TEST_UNIT_API_APIFIXTURE_H
