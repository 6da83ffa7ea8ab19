// Turns a tensor function's products and sums into fused multiply-adds.

#include "compiler/Norm/Arithmetic.h"
#include "compiler/Norm/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_FUSEPRODUCTS
#include "compiler/Norm/Passes.h.inc"

namespace {

/// Where `op` is `(x * first) * second`, or adds to that, and the two factors
/// together vary along fewer axes than x.
struct Scaling {
  static std::optional<Scaling> of(Operation *op, norm::AxisAnalysis &axes) {
    for (unsigned side : {0, 1})
      for (unsigned own : {0, 1})
        if (auto inner = op->getOperand(side).getDefiningOp<arith::MulFOp>()) {
          Scaling found{inner, inner->getOperand(own),
                        inner->getOperand(1 - own), op->getOperand(1 - side)};
          AxisSet factors = axes.of(found.first) | axes.of(found.second);
          if (isSubset(factors, axes.of(found.x)) &&
              factors != axes.of(found.x))
            return found;
        }
    return std::nullopt;
  }

  arith::MulFOp inner;
  Value x, first, second;
};

struct FuseProducts : impl::FuseProductsBase<FuseProducts> {
  void runOnOperation() override {
    norm::AxisAnalysis axes;
    // An inverse root is within the root of the floats' range, so its product
    // with a weight is in range too.
    for (auto product : getOperation().getOps<arith::MulFOp>())
      if (std::optional<Scaling> found = Scaling::of(product, axes);
          found && found->first.getDefiningOp<math::RsqrtOp>())
        for (arith::MulFOp each : {product, found->inner})
          each.setFastmath(arith::FastMathFlags::reassoc);
    for (auto sum : getOperation().getOps<norm::ReduceOp>())
      if (auto product = sum.getValue().getDefiningOp<arith::MulFOp>();
          product && sum.getKind() == norm::Reduction::Sum)
        product.setFastmath(product.getFastmath() |
                            arith::FastMathFlags::contract);
    for (auto sum : llvm::to_vector(getOperation().getOps<arith::AddFOp>()))
      for (unsigned side : {0, 1}) {
        auto product = sum->getOperand(side).getDefiningOp<arith::MulFOp>();
        if (!product || !product->hasOneUse() ||
            axes.of(product) != axes.of(sum))
          continue;
        Builder b(sum.getLoc(), sum);
        sum.replaceAllUsesWith(
            math::FmaOp::create(b, product.getLhs(), product.getRhs(),
                                sum->getOperand(1 - side),
                                arith::FastMathFlags::contract |
                                    product.getFastmath())
                .getResult());
        break;
      }
  }
};

} // namespace

void regroupScales(func::FuncOp function) {
  norm::AxisAnalysis axes;
  for (Operation &op : function.front()) {
    std::optional<Scaling> found =
        mayRegroup(&op) ? Scaling::of(&op, axes) : std::nullopt;
    if (!found || !mayRegroup(found->inner))
      continue;
    Builder b(op.getLoc(), &op);
    op.setOperand(0, found->x);
    op.setOperand(1, arith::MulFOp::create(b, found->first, found->second));
  }
}

} // namespace normc
