#include "compiler/Tile/Analysis/Flow.h"
#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_SIMPLIFYLOOPS
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

/// A variable of a loop to which each round adds a term.
struct Sum {
  static std::optional<Sum> of(const Link &link) {
    Value argument = link.targets.front();
    Operation *add = link.sources.back()->get().getDefiningOp();
    if (!isa_and_present<arith::AddFOp, arith::AddIOp>(add) ||
        add->getBlock() != argument.getParentBlock() ||
        llvm::count(add->getOperands(), argument) != 1)
      return std::nullopt;
    return Sum{*link.sources.front(),
               *link.sources.back(),
               argument,
               link.targets.back(),
               add,
               add->getOperand(add->getOperand(0) == argument ? 1 : 0)};
  }

  /// Whether the loop itself never looks at it.
  bool isOnlyAddedTo() const {
    return argument.hasOneUse() && add->hasOneUse();
  }

  /// Makes it a sum of other terms, which may have another shape.
  void carry(Value start, Value otherTerm) {
    initial.set(start);
    argument.setType(start.getType());
    result.setType(start.getType());
    OpBuilder end(yielded.getOwner());
    yielded.set(tile::combine(end, add->getLoc(), tile::ReduceKind::Sum,
                              argument, otherTerm));
    if (add->use_empty())
      add->erase();
  }

  OpOperand &initial, &yielded;
  Value argument, result;
  Operation *add;
  Value term;
};

/// Carries the distance from `initial`, which `restore` adds to each use.
void carryFromZero(Sum &sum, Value term,
                   function_ref<Value(OpBuilder &, Value)> restore) {
  Value initial = sum.initial.get();
  OpBuilder b(sum.initial.getOwner());
  Value zero = arith::ConstantOp::create(b, initial.getLoc(),
                                         b.getZeroAttr(term.getType()));
  for (Value value : {sum.argument, sum.result}) {
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(value.getUses()));
    value.setType(term.getType());
    b.setInsertionPointAfterValue(value);
    Value whole = tile::combine(b, initial.getLoc(), tile::ReduceKind::Sum,
                                initial, restore(b, value));
    for (OpOperand *use : uses)
      use->set(whole);
  }
  sum.carry(zero, term);
}

/// `offsets += step` keeps the shape of the offsets where analyses can see it.
void carryScalar(Sum &sum) {
  Type type = sum.result.getType();
  OpBuilder b(sum.add);
  if (Value step =
          isa<arith::AddIOp>(sum.add) ? getSplatScalar(b, sum.term) : Value())
    carryFromZero(sum, step, [&](OpBuilder &at, Value distance) {
      return tile::splatLike(at, distance.getLoc(), distance, type);
    });
}

void carryTotal(Sum &sum, tile::ReduceRowsOp total) {
  auto reduce = [&](Operation *before, Value tile) -> Value {
    OpBuilder b(before);
    return tile::ReduceRowsOp::create(b, total.getLoc(), tile::ReduceKind::Sum,
                                      tile);
  };
  sum.carry(reduce(sum.initial.getOwner(), sum.initial.get()),
            reduce(sum.add, sum.term));
  replace(total, sum.result);
}

void simplify(Sum &sum) {
  auto total = sum.result.hasOneUse()
                   ? dyn_cast<tile::ReduceRowsOp>(*sum.result.user_begin())
                   : nullptr;
  auto meeting = sum.term.getDefiningOp<tile::BlockReduceOp>();
  if (total && total.getKind() == tile::ReduceKind::Sum && sum.isOnlyAddedTo())
    carryTotal(sum, total);
  else if (meeting && meeting.getKind() == tile::ReduceKind::Sum &&
           meeting->hasOneUse() && sum.isOnlyAddedTo())
    carryFromZero(sum, meeting.getValue(),
                  [](OpBuilder &at, Value own) -> Value {
                    return tile::BlockReduceOp::create(
                        at, own.getLoc(), tile::ReduceKind::Sum, own);
                  });
  else if (tile::isTile(sum.result))
    carryScalar(sum);
}

struct SimplifyLoops : impl::SimplifyLoopsBase<SimplifyLoops> {
  void runOnOperation() override {
    SmallVector<scf::ForOp> loops;
    getOperation().walk([&](scf::ForOp loop) { loops.push_back(loop); });
    for (scf::ForOp loop : loops)
      for (const Link &link : getLinks(loop))
        if (std::optional<Sum> sum = Sum::of(link))
          simplify(*sum);
  }
};

} // namespace
} // namespace normc
