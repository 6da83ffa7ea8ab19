#include "compiler/Tile/Transforms/Passes.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_SPECIALISE
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

struct Specialise : impl::SpecialiseBase<Specialise> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    OpBuilder builder(kernel.getBody());
    // Backwards, so that an argument's twin is substituted after it.
    for (BlockArgument argument : llvm::reverse(kernel.getArguments())) {
      tile::AssumeAttr assumed = tile::getAssumptions(argument);
      if (std::optional<int64_t> value = assumed.getValue())
        argument.replaceAllUsesWith(arith::ConstantIntOp::create(
            builder, argument.getLoc(), *value, 64));
      else if (std::optional<unsigned> twin = assumed.getSameAs())
        argument.replaceAllUsesWith(kernel.getArgument(*twin));
    }
  }
};

} // namespace
} // namespace normc
