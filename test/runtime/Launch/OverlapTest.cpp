#include "runtime/Launch/Overlap.h"
#include "test/runtime/Launch/Views.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <random>
#include <set>

using namespace normc;

static std::multiset<uint64_t> bytesOf(const View &view) {
  std::multiset<uint64_t> bytes;
  for (int64_t i = 0; i < view.shape[0]; ++i)
    for (int64_t j = 0; j < view.shape[1]; ++j)
      for (int64_t k = 0; k < view.elementBytes(); ++k)
        bytes.insert(view.address + k +
                     (i * view.strides[0] + j * view.strides[1]) *
                         view.elementBytes());
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  auto anyView = [&] {
    return viewAt(between(0, 20), {between(0, 4), between(1, 4)},
                  {between(-12, 12), between(-4, 4)},
                  between(0, 1) ? DType::Float16 : DType::Float32);
  };
  for (int trial = 0; trial < 20'000; ++trial) {
    View a = anyView(), b = anyView();
    std::multiset<uint64_t> first = bytesOf(a), second = bytesOf(b);
    bool shares = std::ranges::any_of(
        first, [&](uint64_t byte) { return second.contains(byte); });
    ASSERT_EQ(mayOverlap(a, b), shares) << trial;
    bool repeats = std::ranges::adjacent_find(first) != first.end();
    ASSERT_TRUE(!repeats || mayOverlapItself(a)) << trial;
  }
}

TEST(Overlap, SlicesOfALargeFusedBufferAreApart) {
  View q = viewAt(0, {100'000, 32, 128}, {6144, 128, 1});
  View k = viewAt(4096, {100'000, 8, 128}, {6144, 128, 1});
  EXPECT_FALSE(mayOverlap(q, k));
  EXPECT_FALSE(mayOverlapItself(q));
  EXPECT_TRUE(mayOverlap(q, viewAt(4095, {100'000, 8, 128}, {6144, 128, 1})));
}
