#include "runtime/Launch/Signature.h"
#include "support/Error.h"
#include "test/runtime/Launch/Views.h"

#include <gtest/gtest.h>

using namespace normc;

namespace {

struct Packed {
  Parameters parameters;
  unsigned rank;
};

} // namespace

static Packed pack(const View &x, const View &weight) {
  std::array inputs{Operand{&x}, Operand{&weight}};
  Broadcast broadcast(std::array{x, weight});
  Signature signature(inputs, broadcast);
  View y = viewAt(1 << 28, broadcast.shapeOf({ArgumentType::Row}));
  signature.addResult(y, {ArgumentType::Row, y.dtype},
                      Signature::Memory::Given);
  signature.arrange(/*wantsPersistence=*/false);
  signature.policy = {.isConstant = true, .wantsAlignment = true};
  Packed packed{.rank = static_cast<unsigned>(signature.getLayout().rank)};
  signature.listParameters(packed.parameters);
  return packed;
}

TEST(Signature, TheNumberOfRowsNeverChangesTheVariant) {
  for (int64_t width : {64, 66, 4099}) {
    View weight = viewAt(-8192, {width});
    Packed batch = pack(viewAt(0, {7, width}), weight);
    for (const Extents &shape :
         {Extents{1, width}, {16, width}, {2, 3, width}, {1, 1, width}})
      EXPECT_TRUE(pack(viewAt(0, shape), weight).parameters.assumptions ==
                  batch.parameters.assumptions)
          << toString(shape);
  }
}

TEST(Signature, AxesMergeOnlyWhereEveryOperandAllows) {
  View x = viewAt(0, {2, 3, 4, 64});
  EXPECT_EQ(pack(x, viewAt(-8192, {64})).rank, 1U);
  EXPECT_EQ(pack(x, viewAt(-8192, {4, 64})).rank, 2U);
  EXPECT_EQ(pack(x, viewAt(-8192, {3, 1, 64})).rank, 3U);
}

TEST(Signature, AlignmentCoversTheAddressTheStrideAndTheWidth) {
  auto alignment = [](const View &x) {
    return pack(x, viewAt(-8192, {x.shape.back()}))
        .parameters.assumptions[0]
        .divisor;
  };
  EXPECT_EQ(alignment(viewAt(0, {4, 64})), 16);
  EXPECT_EQ(alignment(viewAt(1, {4, 64})), 2);
  EXPECT_EQ(alignment(viewAt(0, {4, 64}, {66, 1})), 4);
  EXPECT_EQ(alignment(viewAt(0, {4, 60}, {64, 1})), 8);
}

TEST(Signature, ASymbolBroadcastsWithOneAndMustEqualAnyOtherExtent) {
  auto described = [](Extents shape) {
    return View{.shape = std::move(shape)};
  };
  Broadcast broadcast(
      std::array{described({-1, -2, -3, 8}), described({1, 5, -4, 1})});
  EXPECT_EQ(toString(broadcast.shapeOf({ArgumentType::Row})), "[-1, 5, -3, 8]");
  EXPECT_EQ(broadcast.equalities,
            (std::vector<std::pair<int64_t, int64_t>>{{-4, -3}, {5, -2}}));
}

TEST(Signature, RefusesAShapeThatOverflows) {
  EXPECT_THROW(viewAt(0, {1LL << 40, 1LL << 40}), Failure);
  EXPECT_THROW(viewAt(0, {4, 4}, {INT64_MAX, 1}), Failure);
  EXPECT_THROW(pack(viewAt(0, {1LL << 40, 1, 8}, {0, 0, 1}),
                    viewAt(0, {1LL << 40, 8}, {0, 1})),
               Failure);
}
