#include "compiler/Tile/Analysis/Access.h"
#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_SPLITROWS
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

/// Leaves a write that has no rows to the first, which hands what an atomic
/// found to the others.
void leaveToFirstRow(const Access &write) {
  Builder b(write.op->getLoc(), write.op);
  Value row = tile::RowIdOp::create(b);
  Value isFirst = isEqual(b, row, index(b, 0));
  restrictAccess(
      write.op, tile::splatLike(b, b.getLoc(), isFirst, write.value.getType()));
  if (write.op->use_empty())
    return;
  b.setInsertionPointAfter(write.op);
  Value found = write.op->getResult(0);
  auto shared = tile::BlockReduceOp::create(b, tile::ReduceKind::Sum, found);
  found.replaceAllUsesExcept(shared, shared);
}

/// Rewrites an op whose tiles have lost their first axis.
void adapt(Operation *op) {
  Builder b(op->getLoc(), op);
  if (isa<tile::RangeOp>(op) && !tile::isTile(op->getResult(0)))
    return replace(op, tile::RowIdOp::create(b));
  if (auto reduce = dyn_cast<tile::ReduceRowsOp>(op))
    return replace(op, tile::BlockReduceOp::create(b, reduce.getKind(),
                                                   op->getOperand(0)));
  if (!isa<tile::BroadcastOp, tile::SplatOp>(op))
    return;
  Value input = op->getOperand(0);
  Type type = op->getResult(0).getType();
  if (input.getType() == type)
    replace(op, input);
  else if (isa<tile::BroadcastOp>(op))
    replace(op, tile::SplatOp::create(b, type, input));
}

struct SplitRows : impl::SplitRowsBase<SplitRows> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    for (const Access &access : Access::collect(kernel))
      if (access.isStore && !tile::hasRows(access.offsets))
        leaveToFirstRow(access);
    forEachTile(kernel, [](Value tile) {
      if (tile::hasRows(tile))
        retype(tile, tile::shapeOf(tile).drop_front(
                         tile::shapeOf(tile)[1] > 1 ? 1 : 2));
    });
    for (Operation *op : listOps(kernel))
      adapt(op);
    kernel->setAttr(tile::splitAttrName, UnitAttr::get(&getContext()));
  }
};

} // namespace
} // namespace normc
