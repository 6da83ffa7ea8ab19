#include "compiler/Tile/Analysis/AxisInfo.h"
#include "compiler/Tile/Transforms/Passes.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_MARKOUTPUTS
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

/// A line that is written partly past the cache is written slowly.
bool writesWholeLines(const Access &access, Block &body) {
  auto store = dyn_cast<tile::StoreOp>(access.op);
  return store && !store.getAccumulate() && store->getBlock() == &body &&
         tile::isTile(access.value) &&
         tile::lengthOf(access.value) * access.elementBytes() % hostLineBytes ==
             0;
}

struct MarkOutputs : impl::MarkOutputsBase<MarkOutputs> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    std::vector<Access> accesses = Access::collect(kernel);
    AxisInfoAnalysis axes(kernel);
    for (const Access &access : accesses) {
      auto argument = dyn_cast<BlockArgument>(access.base);
      if (argument && writesWholeLines(access, kernel.front()) &&
          axes.get(access.offsets).contiguity == AxisInfo::longestRun &&
          llvm::none_of(accesses, [&](const Access &other) {
            return other.op != access.op && other.conflictsWith(access);
          }))
        kernel.setArgAttr(argument.getArgNumber(), tile::outputAttrName,
                          UnitAttr::get(&getContext()));
    }
  }
};

} // namespace
} // namespace normc
