// Upstream's canonicaliser, for the ops whose patterns keep every rounding.

#include "compiler/Tile/Transforms/Passes.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_CANONICALIZE
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

struct Canonicalize : impl::CanonicalizeBase<Canonicalize> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet all(context);
    for (Dialect *dialect : context->getLoadedDialects())
      dialect->getCanonicalizationPatterns(all);
    for (RegisteredOperationName op : context->getRegisteredOperations())
      if (op.getTypeID() != TypeID::get<arith::TruncFOp>())
        op.getCanonicalizationPatterns(all, context);
    patterns = std::move(all);
    return success();
  }

  /// The IR is right even if it has not settled.
  void runOnOperation() override {
    std::ignore = applyPatternsGreedily(getOperation(), patterns);
  }

  FrozenRewritePatternSet patterns;
};

} // namespace
} // namespace normc
