// Finds the means and variances that one pass can take together.

#include "compiler/Norm/Differentiate.h"
#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Norm/Norm.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using normc::norm::ReduceOp;
using normc::norm::Reduction;

namespace normc {

#define GEN_PASS_DEF_COMBINEREDUCTIONS
#include "compiler/Norm/Passes.h.inc"

namespace {

bool isSubtractedFrom(Value mean, Value x) {
  return llvm::any_of(mean.getUsers(), [&](Operation *user) {
    if (isa<norm::DetachOp>(user))
      return isSubtractedFrom(user->getResult(0), x);
    return isa<ReduceOp>(user)
               ? cast<ReduceOp>(user).getMean() == mean
               : isa<arith::SubFOp>(user) && user->getOperand(0) == x;
  });
}

LogicalResult simplifyMean(ReduceOp mean, PatternRewriter &rewriter) {
  if (mean.getKind() != Reduction::Mean ||
      isSubtractedFrom(mean, mean.getValue()))
    return failure();
  Builder b(mean.getLoc(), rewriter);
  Value sum = ReduceOp::create(b, Reduction::Sum, mean.getValue(), Value(),
                               mean.getAxes(), IntegerAttr());
  Value count = arith::SIToFPOp::create(
      b, mean.getType(), norm::ExtentOp::create(b, mean.getAxes()));
  rewriter.replaceOpWithNewOp<arith::DivFOp>(mean, sum, count);
  return success();
}

LogicalResult joinSquares(ReduceOp sum, PatternRewriter &rewriter) {
  auto square = sum.getValue().getDefiningOp<arith::MulFOp>();
  if (sum.getKind() != Reduction::Sum || !square ||
      square.getLhs() != square.getRhs())
    return failure();
  auto distance = square.getLhs().getDefiningOp<arith::SubFOp>();
  auto mean = distance ? distance.getRhs().getDefiningOp<ReduceOp>() : nullptr;
  if (!mean || mean.getKind() != Reduction::Mean ||
      mean.getValue() != distance.getLhs() ||
      setOf(mean.getAxes()) != setOf(sum.getAxes()))
    return failure();
  rewriter.replaceOpWithNewOp<ReduceOp>(sum, Reduction::Squares,
                                        mean.getValue(), mean, mean.getAxes(),
                                        IntegerAttr());
  return success();
}

struct CombineReductions : impl::CombineReductionsBase<CombineReductions> {
  void runOnOperation() override {
    applyOnce(getOperation(), simplifyMean);
    applyOnce(getOperation(), joinSquares);
  }
};

} // namespace
} // namespace normc
