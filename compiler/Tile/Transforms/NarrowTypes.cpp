#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_NARROWTYPES
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

/// `range == index`, where the index was widened from 32 bits.
LogicalResult narrowComparison(arith::CmpIOp compare, PatternRewriter &b) {
  using Predicate = arith::CmpIPredicate;
  if (!llvm::is_contained({Predicate::eq, Predicate::ne},
                          compare.getPredicate()))
    return failure();
  for (unsigned side : {0, 1}) {
    Value range = compare->getOperand(side);
    auto splat = compare->getOperand(1 - side).getDefiningOp<tile::SplatOp>();
    auto widened =
        splat ? splat.getScalar().getDefiningOp<arith::ExtSIOp>() : nullptr;
    if (!widened || !widened.getIn().getType().isInteger(32) ||
        !range.getDefiningOp<tile::RangeOp>() ||
        tile::lengthOf(range) > INT32_MAX)
      continue;
    Location loc = compare.getLoc();
    Type type = tile::withElementType(range.getType(), b.getI32Type());
    b.modifyOpInPlace(compare, [&] {
      compare->setOperand(side, arith::TruncIOp::create(b, loc, type, range));
      compare->setOperand(1 - side,
                          tile::SplatOp::create(b, loc, type, widened.getIn()));
    });
    return success();
  }
  return failure();
}

/// Selecting first would take a 16-bit value out of its pair and put it back.
LogicalResult widenBeforeSelecting(arith::ExtFOp widen, PatternRewriter &b) {
  auto select = widen.getIn().getDefiningOp<arith::SelectOp>();
  if (!select || !tile::isTile(select) ||
      tile::elementBytes(select.getType()) != 2)
    return failure();
  auto wide = [&](Value value) {
    return b.createOrFold<arith::ExtFOp>(widen.getLoc(), widen.getType(),
                                         value);
  };
  Value yes = wide(select.getTrueValue()), no = wide(select.getFalseValue());
  b.replaceOpWithNewOp<arith::SelectOp>(widen, select.getCondition(), yes, no);
  return success();
}

struct NarrowTypes : impl::NarrowTypesBase<NarrowTypes> {
  void runOnOperation() override {
    applyOnce(getOperation(), narrowComparison, widenBeforeSelecting);
  }
};

} // namespace
} // namespace normc
