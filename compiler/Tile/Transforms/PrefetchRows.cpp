#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Successor.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_PREFETCHROWS
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

struct PrefetchRows : impl::PrefetchRowsBase<PrefetchRows> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (kernel.isExternal())
      return;
    // A program's own loads go first.
    auto reductions = kernel.getOps<tile::ReduceOp>();
    OpBuilder b(reductions.empty() ? kernel.front().getTerminator()
                                   : *reductions.begin());
    std::vector<Access> rows = Successor::listRows(kernel);
    Successor successor(kernel, distance, /*staysInGrid=*/true);
    DenseSet<std::pair<Value, Value>> asked;
    for (const Access &row : rows) {
      Value start = row.isStore ? Value() : successor.findStart(row.offsets);
      if (!start || !asked.insert({row.base, start}).second)
        continue;
      if (first)
        b.setInsertionPointAfterValue(start);
      tile::PrefetchOp::create(b, row.op->getLoc(), row.base, start,
                               tile::lengthOf(row.value));
    }
  }
};

} // namespace
} // namespace normc
