#include "compiler/Tile/Analysis/Access.h"
#include "compiler/Tile/Analysis/GatherFacts.h"
#include "compiler/Tile/Transforms/Passes.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_INSERTBARRIERS
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

/// An access that no barrier has completed yet.
struct Pending {
  Access access;
  /// It is from an earlier round of a loop, whose offsets may have been others.
  bool isStale = false;
};

bool commute(const Access &first, const Access &second) {
  auto isFresh = [](const Access &access) {
    auto load = dyn_cast<tile::LoadOp>(access.op);
    return load && load.getFresh();
  };
  auto isDistinct = [](const Access &access) {
    auto store = dyn_cast<tile::StoreOp>(access.op);
    return store && store.getDistinct();
  };
  if (isFresh(first) || isFresh(second) ||
      (isDistinct(first) && isDistinct(second)))
    return true;
  auto lhs = dyn_cast<tile::AtomicOp>(first.op),
       rhs = dyn_cast<tile::AtomicOp>(second.op);
  return lhs && rhs && lhs.getKind() && lhs.getKind() == rhs.getKind() &&
         !lhs.getOrdered();
}

struct InsertBarriers : impl::InsertBarriersBase<InsertBarriers> {
  void runOnOperation() override {
    hasRows = measureTiles(getOperation()).rows > 0;
    SmallVector<Pending> pending;
    for (Block &body : getOperation())
      visit(body, pending);
  }

  void visit(Block &block, SmallVector<Pending> &pending) const {
    for (Operation &op : block) {
      if (isa<tile::BarrierOp>(op))
        pending.clear();
      if (op.getNumRegions())
        visitRegions(op, pending);
      std::optional<Access> access = Access::of(&op);
      if (!access)
        continue;
      if (llvm::any_of(pending, [&](const Pending &earlier) {
            return earlier.access.conflictsWith(*access) &&
                   !commute(earlier.access, *access) &&
                   !staysInOneThread(earlier, *access);
          })) {
        OpBuilder builder(&op);
        tile::BarrierOp::create(builder, op.getLoc());
        pending.clear();
      }
      pending.push_back({*access});
    }
  }

  /// A region may not run at all, and that of a loop may follow itself.
  void visitRegions(Operation &op, SmallVector<Pending> &pending) const {
    std::vector<Access> inside = Access::collect(&op);
    SmallVector<Pending> before = pending;
    for (const Access &access : inside)
      pending.push_back({access, isDefinedIn(op, access.offsets) ||
                                     isDefinedIn(op, access.base)});
    for (Region &region : op.getRegions())
      for (Block &block : region) {
        SmallVector<Pending> own =
            isa<LoopLikeOpInterface>(op) ? pending : before;
        visit(block, own);
      }
  }

  static bool isDefinedIn(Operation &op, Value value) {
    return op.isAncestor(value.getParentRegion()->getParentOp());
  }

  /// All the threads that hold an element load it, but only the first stores
  /// it.
  bool staysInOneThread(const Pending &earlier, const Access &later) const {
    const Access &first = earlier.access;
    bool bothStore = first.isStore && later.isStore;
    if (!tile::isTile(first.offsets) && !tile::isTile(later.offsets))
      return bothStore && !isa<tile::AtomicOp>(first.op) &&
             !isa<tile::AtomicOp>(later.op);
    ArrayRef<int64_t> shape = tile::shapeOf(later.offsets);
    bool hasOneHolder = !hasRows || (shape.size() == 2 && shape.back() > 1);
    return !earlier.isStale && first.matches(later) &&
           (bothStore || hasOneHolder);
  }

  bool hasRows = false;
};

} // namespace
} // namespace normc
