// Derivatives, allocators and errors, through the C++ header.

#include "normc/normc.hpp"
#include "test/runtime/Api/ApiFixture.h"

#include <random>

using testing::Each;
using testing::HasSubstr;

namespace {

constexpr const char *source = R"(
import normc
import normc.language as nl

@normc.rowwise
def project(x, residual, weight, scale=2.0):
    s = x + residual
    return s * nl.sum(s * weight) * scale, s

@normc.jit
def fill(y, value, flag: nl.constexpr):
    nl.store(y + nl.program_id(0), value if flag else -value)
)";

struct Array {
  explicit Array(const normc::Tensor::Extents &shape, unsigned seed = 0)
      : values(shape.front() * (shape.size() > 1 ? shape.back() : 1), NAN),
        tensor(values.data(), shape) {
    std::mt19937 random(seed);
    for (double &value : values)
      value = seed ? std::normal_distribution<double>()(random) : value;
  }

  std::vector<double> values;
  normc::Tensor tensor;
};

template <typename Action>
std::string messageOf(Action action) {
  try {
    action();
  } catch (const std::exception &error) {
    return error.what();
  }
  return "";
}

class Backward : public ApiFixture {
protected:
  static constexpr int64_t rows = 5, width = 7;

  void backward(const Array &gradient, normc::Slot ofWeight,
                const normc::Options &options = {}) {
    // The backward reads the sum, so neither addend needs its memory.
    normc::Tensor gone(nullptr, normc::float64, {rows, width});
    derivative.backward(
        {gone, gone, weight.tensor}, {nullptr, s.tensor, saved.tensor},
        {gradient.tensor, nullptr}, {dx.tensor, nullptr, ofWeight}, options);
  }

  void forward() {
    derivative.forward({x.tensor, residual.tensor, weight.tensor},
                       {y.tensor, s.tensor, saved.tensor});
  }

  Array x{{rows, width}, 1}, residual{{rows, width}, 2}, weight{{width}, 3},
      dy{{rows, width}, 4};
  Array y{{rows, width}}, s{{rows, width}}, saved{{rows, 1}}, dx{{rows, width}},
      dweight{{width}};
  // It keeps the kernel alive, which has outlived its module.
  normc::Derivative derivative =
      normc::Module::parse(source)["project"].differentiate(
          {x.tensor, residual.tensor, weight.tensor});
};

} // namespace

TEST_F(Backward, ItSaysWhatItReadsAndGivesRightGradients) {
  EXPECT_EQ(derivative.resultCount(), 2U);
  ASSERT_EQ(derivative.savedCount(), 1U);
  EXPECT_TRUE(!derivative.readsArgument(0) && derivative.readsArgument(2) &&
              derivative.readsResult(1));
  EXPECT_EQ(normc_derivative_same_gradient(derivative.get(), 1), 0U);
  forward();
  backward(dy, dweight.tensor);

  std::vector<double> total(width);
  for (int64_t start = 0; start < rows * width; start += width) {
    auto sum = [&](int64_t i) {
      return x.values[start + i] + residual.values[start + i];
    };
    double dot = 0, back = 0;
    for (int64_t i = 0; i < width; ++i)
      dot += sum(i) * weight.values[i], back += sum(i) * dy.values[start + i];
    for (int64_t i = 0; i < width; ++i) {
      EXPECT_NEAR(dx.values[start + i],
                  2 * (dy.values[start + i] * dot + back * weight.values[i]),
                  1e-12);
      total[i] += 2 * back * sum(i);
    }
  }
  EXPECT_THAT(dweight.values,
              testing::Pointwise(testing::DoubleNear(1e-12), total));
}

TEST_F(Backward, ScratchComesFromTheCallersAllocatorAndGoesBack) {
  struct Pool {
    alignas(16) std::array<char, 4096> memory;
    size_t offset = 0;
    int taken = 0, returned = 0;
  } pool{};
  normc_allocator scratch{
      [](void *context, DLDevice, size_t, void *) -> void * {
        auto &own = *static_cast<Pool *>(context);
        ++own.taken;
        return &own.memory[own.offset];
      },
      [](void *context, DLDevice, void *, void *) {
        ++static_cast<Pool *>(context)->returned;
      },
      &pool};
  forward();
  backward(dy, nullptr, {.scratch = &scratch});
  EXPECT_EQ(pool.taken, 0);
  backward(dy, dweight.tensor, {.scratch = &scratch});
  EXPECT_THAT(pool.memory, testing::Not(Each(0)));
  pool.offset = 8;
  EXPECT_THAT(
      messageOf([&] { backward(dy, dweight.tensor, {.scratch = &scratch}); }),
      HasSubstr("scratch memory, aligned to 16"));
  EXPECT_TRUE(pool.taken == 2 && pool.returned == 2);
}

TEST_F(Backward, ASumOverNoRowsIsZero) {
  Array none({0, width}), scalars({0, 1});
  derivative.backward({none.tensor, none.tensor, weight.tensor},
                      {nullptr, none.tensor, scalars.tensor},
                      {none.tensor, nullptr},
                      {none.tensor, nullptr, dweight.tensor});
  EXPECT_THAT(dweight.values, Each(0));
}

TEST_F(Backward, MistakesAreNamed) {
  EXPECT_THAT(messageOf([&] { backward(weight, nullptr); }),
              HasSubstr("gradient of result 0 must have the shape [5, 7]"));
  EXPECT_THAT(messageOf([&] { backward(dy, y.tensor); }),
              HasSubstr("gradient of 'weight' must have the shape [7]"));
  EXPECT_THAT(messageOf([&] {
                derivative.backward({x.tensor, x.tensor, weight.tensor}, {},
                                    {dy.tensor, nullptr},
                                    {dx.tensor, nullptr, nullptr});
              }),
              HasSubstr("needs result 1 of its forward"));
  normc::Derivative ofNorm =
      normc::Module::builtin()["rms_norm"].differentiate({x.tensor});
  EXPECT_THAT(
      messageOf([&] { ofNorm.forward({x.tensor}, {x.tensor, saved.tensor}); }),
      HasSubstr("cannot overwrite 'x'"));
}

TEST_F(Backward, AnAllocatorMakesResultsAndItsExceptionComesBack) {
  normc::Options options{.allocate = [&](const normc_result &result) {
    return result.index == 1 ? s.tensor : saved.tensor;
  }};
  derivative.forward({x.tensor, residual.tensor, weight.tensor},
                     {y.tensor, nullptr, nullptr}, options);
  EXPECT_EQ(s.values.back(), x.values.back() + residual.values.back());
  options.allocate = [](const normc_result &) -> normc::Tensor {
    throw std::length_error("mine");
  };
  EXPECT_THROW(derivative.forward({x.tensor, residual.tensor, weight.tensor},
                                  {}, options),
               std::length_error);
}

TEST_F(Backward, AnAllocatorsResultsMayNotOverlapEither) {
  normc::Options options;
  options.allocate = [&](const normc_result &) { return y.tensor; };
  normc::Kernel project = normc::Module::parse(source)["project"];
  EXPECT_THAT(messageOf([&] {
                project({x.tensor, residual.tensor, weight.tensor}, {},
                        options);
              }),
              HasSubstr("'out[1]' of shape [5, 7] overlaps 'out[0]'"));

  Array one{{1, width}, 5}, scalar{{1, 1}};
  options.allocate = [&](const normc_result &result) {
    return result.index == 2
               ? scalar.tensor
               : normc::Tensor((result.index ? s : weight).values.data(),
                               {1, width});
  };
  EXPECT_THAT(messageOf([&] {
                derivative.forward({one.tensor, one.tensor, weight.tensor}, {},
                                   options);
              }),
              HasSubstr("cannot overwrite 'weight'"));
}

TEST_F(Backward, PartialSumsThatNoMemoryCouldHoldAreRefused) {
  constexpr int64_t many = int64_t{1} << 29;
  auto repeated = [](Array &array, const normc::Tensor::Extents &shape) {
    normc::Tensor::Extents strides(shape.size());
    strides.back() = 1;
    return normc::Tensor(array.values.data(), shape, normc::cpu, strides);
  };
  normc::Tensor all = repeated(s, {many, many, width});
  EXPECT_THAT(messageOf([&] {
                derivative.backward(
                    {all, all, weight.tensor},
                    {nullptr, all, repeated(saved, {many, many, 1})},
                    {all, nullptr}, {nullptr, nullptr, dweight.tensor});
              }),
              HasSubstr("more than 2**48 elements"));
}

TEST_F(Backward, APointerLevelKernelTakesAGridAndTypedValues) {
  normc::Kernel fill = normc::Module::parse(source)["fill"];
  fill.launch({width}, {dweight.tensor, 3, false});
  EXPECT_THAT(dweight.values, Each(-3));
  EXPECT_THAT(
      messageOf([&] { fill.differentiate({dweight.tensor, 3, false}); }),
      HasSubstr("only a row function"));
}

TEST(Handles, NullOnesAreHarmless) {
  EXPECT_EQ(normc_module_kernel_name(nullptr, 0), nullptr);
  EXPECT_EQ(normc_kernel_parameter_name(nullptr, 0), nullptr);
  EXPECT_EQ(normc_derivative_saved_count(nullptr), 0U);
  EXPECT_THAT(take(normc_launch_forward(nullptr, nullptr)),
              HasSubstr("is NULL"));
  EXPECT_THAT(take(normc_preload(nullptr)), HasSubstr("'module' is NULL"));
}

TEST_F(Backward, ATapeRemembersWhatItsForwardKept) {
  forward();
  backward(dy, dweight.tensor);
  Array sum{{rows, width}}, scalars{{rows, 1}}, shared{{rows, width}},
      own{{width}};
  normc::Tape tape = normc::Module::parse(source)["project"].record(
      {x.tensor, residual.tensor, weight.tensor},
      {y.tensor, sum.tensor, scalars.tensor});
  // Both addends have one gradient, and the scale has none.
  EXPECT_EQ(tape.gradientCount(), 2U);
  EXPECT_THAT((std::array{tape.gradientIndex(0), tape.gradientIndex(1),
                          tape.gradientIndex(2), tape.gradientIndex(3)}),
              testing::ElementsAre(0, 0, 1, SIZE_MAX));
  tape.backward({dy.tensor, nullptr}, {shared.tensor, own.tensor});
  EXPECT_EQ(shared.values, dx.values);
  EXPECT_EQ(own.values, dweight.values);

  // The backward reads the weight, the sum and the saved scalars, in this
  // order.
  std::array kept{&sum.tensor.get(), &weight.tensor.get(),
                  &scalars.tensor.get()};
  std::array<const DLTensor *, 2> incoming{&dy.tensor.get(), nullptr},
      outgoing{&shared.tensor.get(), &own.tensor.get()};
  normc_call call{
      .size = sizeof(call), .results = outgoing.data(), .result_count = 2};
  EXPECT_THAT(
      messageOf([&] {
        normc::check(normc_tape_backward(tape.get(), kept.data(),
                                         incoming.data(), &call));
      }),
      HasSubstr("the kept 'weight' must have the shape [7], not [5, 7]"));

  EXPECT_THAT(
      messageOf([&] { tape.backward({dy.tensor, nullptr}, {own.tensor}); }),
      HasSubstr("has 2 gradient(s), but was given 1"));
  EXPECT_THAT(messageOf([&] { tape.backward({dy.tensor, nullptr}, {}); }),
              HasSubstr("no memory was given for 'an outgoing gradient'"));
  EXPECT_THAT(messageOf([&] {
                tape.backward({nullptr, nullptr}, {shared.tensor, own.tensor});
              }),
              HasSubstr("needs a gradient to come in"));
}
