#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_BATCHREDUCTIONS
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

struct BatchReductions : impl::BatchReductionsBase<BatchReductions> {
  void runOnOperation() override {
    getOperation().walk([](Block *block) {
      Operation *first = nullptr, *last = nullptr;
      for (auto reduce : llvm::to_vector(block->getOps<tile::ReduceOp>())) {
        if (first && hoistOperands(reduce, first))
          reduce->moveAfter(last);
        else
          first = reduce;
        last = reduce;
      }
    });
  }
};

} // namespace
} // namespace normc
