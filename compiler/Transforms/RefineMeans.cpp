// Makes `x - mean(x)` exact on a constant row, and accurate far from zero.

#include "compiler/Transforms/Passes.h"
#include "compiler/Transforms/Rewriting.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_REFINEMEANS
#include "compiler/Transforms/Passes.h.inc"

namespace {

/// A row's sum, times or over a scalar, that is subtracted from that row.
struct Mean {
  Operation *op;
  Value row, scale;
};

std::optional<Mean> matchMean(Operation *op) {
  unsigned places = isa<arith::MulFOp>(op) ? 2 : isa<arith::DivFOp>(op);
  for (unsigned i = 0; i < places; ++i) {
    auto sum = op->getOperand(i).getDefiningOp<tile::ReduceOp>();
    if (!sum || sum.getKind() != tile::ReduceKind::Sum)
      continue;
    for (Operation *splat : op->getUsers())
      for (Operation *user : splat->getUsers())
        if (isa<tile::SplatOp>(splat) && isa<arith::SubFOp>(user) &&
            llvm::is_contained(user->getOperands(), sum.getTile()))
          return Mean{op, sum.getTile(), op->getOperand(1 - i)};
  }
  return std::nullopt;
}

/// Whether widening has left the bits free that so many equal terms take up.
bool sumsExactly(Value row, int64_t length) {
  auto precisionOf = [](Value value) {
    return cast<FloatType>(getElementTypeOrSelf(value)).getFPMantissaWidth();
  };
  auto widened = row.getDefiningOp<arith::ExtFOp>();
  return widened && llvm::Log2_64_Ceil(length) <=
                        precisionOf(row) - precisionOf(widened.getIn());
}

void refine(const Mean &found) {
  Value mean = found.op->getResult(0), row = found.row;
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(mean.getUses()));
  ImplicitLocOpBuilder b(mean.getLoc(), found.op->getNextNode());
  auto number = [&](double value) -> Value {
    return arith::ConstantOp::create(b, b.getFloatAttr(mean.getType(), value));
  };
  auto areEqual = [&](Value lhs, Value rhs) -> Value {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, lhs, rhs);
  };
  Value width =
      arith::SIToFPOp::create(b, mean.getType(), tile::WidthOp::create(b));
  Value share = arith::DivFOp::create(b, number(1), width);
  Value differences = arith::SubFOp::create(
      b, row, tile::splatLike(b, b.getLoc(), mean, row.getType()));
  Value total = tile::ReduceOp::create(b, tile::ReduceKind::Sum, differences);
  Value error = arith::MulFOp::create(b, total, share);
  // Another multiple of the sum stays as it is, and so does an infinite mean.
  Value applies = arith::AndIOp::create(
      b, areEqual(found.scale, isa<arith::DivFOp>(found.op) ? width : share),
      areEqual(arith::SubFOp::create(b, error, error), number(0)));
  Value refined = arith::SelectOp::create(
      b, applies, arith::AddFOp::create(b, mean, error), mean);
  for (OpOperand *use : uses)
    use->set(refined);
}

struct RefineMeans : impl::RefineMeansBase<RefineMeans> {
  using Base::Base;

  void runOnOperation() override {
    for (Operation *op : listOps(getOperation()))
      if (std::optional<Mean> mean = matchMean(op);
          mean && (isa<arith::MulFOp>(op) || !sumsExactly(mean->row, length)))
        refine(*mean);
  }
};

} // namespace
} // namespace normc
