#include "compiler/Tile/Analysis/Access.h"
#include "compiler/Tile/Analysis/Origins.h"
#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Norm/Norm.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_KEEPPACKED
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

/// What a tile can be computed from again.
struct Recipe {
  static constexpr size_t maxSteps = 6;

  /// What comes from outside this block is held in any case.
  Block *block;
  /// The ops to repeat, operands first.
  llvm::SetVector<Operation *> steps;
  /// The loaded tiles that they start from.
  llvm::SetVector<Value> loads;

  /// False if that would take too much.
  bool add(Value value, size_t depth = 0) {
    Operation *op = value.getDefiningOp();
    if (!tile::isTile(value) || value.getParentBlock() != block ||
        getElementTypeOrSelf(value).isInteger(1) ||
        isa_and_present<tile::SplatOp, arith::ConstantOp>(op))
      return true;
    if (isa_and_present<tile::LoadOp, tile::OptBarrierOp>(op)) {
      loads.insert(value);
      return true;
    }
    if (depth == maxSteps ||
        !isa_and_present<arith::ExtFOp, arith::AddFOp, arith::SubFOp,
                         arith::MulFOp, arith::NegFOp, arith::SelectOp>(op) ||
        !llvm::all_of(op->getOperands(),
                      [&](Value operand) { return add(operand, depth + 1); }))
      return false;
    steps.insert(op);
    return steps.size() <= maxSteps;
  }

  bool isSmallerThan(Value value, const DenseSet<Value> &resident) const {
    int64_t bytes = 0;
    for (Value load : loads)
      if (!resident.contains(load))
        bytes += tile::elementBytes(load.getType());
    return !loads.empty() && bytes < tile::elementBytes(value.getType());
  }
};

void recomputeAfterReductions(Block &body) {
  // A persistent program holds a weight through its loop in any case.
  DenseSet<Value> resident;
  if (!body.getOps<tile::IterationOp>().empty())
    for (auto load : body.getOps<tile::LoadOp>())
      if (load.getOffsets().getDefiningOp<tile::RangeOp>())
        resident.insert(load);
  Operation *reduction = nullptr;
  // The stand-ins for earlier tiles since that reduction.
  IRMapping fresh;
  for (Operation &op : body) {
    OpBuilder builder(&op);
    for (OpOperand &use : op.getOpOperands()) {
      Operation *source = use.get().getDefiningOp();
      Recipe recipe{&body};
      if (!reduction || !source || source->getBlock() != &body ||
          !source->isBeforeInBlock(reduction) || !recipe.add(use.get()) ||
          !recipe.isSmallerThan(use.get(), resident))
        continue;
      for (Value load : recipe.loads)
        if (!fresh.contains(load))
          fresh.map(load,
                    tile::OptBarrierOp::create(builder, load.getLoc(), load));
      for (Operation *step : recipe.steps)
        if (!fresh.contains(step->getResult(0)))
          builder.clone(*step, fresh);
      use.set(fresh.lookup(use.get()));
    }
    if (isa<tile::ReduceOp>(op) && !isa<tile::ReduceOp>(op.getNextNode())) {
      reduction = &op;
      fresh.clear();
    }
  }
}

/// Moves a load past the reductions that come before its first use, if any do.
bool delay(const Access &load) {
  Operation *destination = nullptr;
  for (Operation *op = load.op->getNextNode();
       op && !llvm::is_contained(op->getOperands(), load.value) &&
       !isa<tile::BarrierOp>(op) && !op->getNumRegions();
       op = op->getNextNode()) {
    if (std::optional<Access> other = Access::of(op);
        other && other->conflictsWith(load))
      break;
    if (isa<tile::ReduceOp>(op) && !isa<tile::ReduceOp>(op->getNextNode()))
      destination = op;
  }
  if (destination)
    load.op->moveAfter(destination);
  return destination;
}

/// What all programs share is in a cache, so it need not be loaded all at once.
/// It goes last, behind what must come from memory.
void delayAll(ArrayRef<Access> loads, func::FuncOp kernel, bool pipelines) {
  DenseMap<Value, Origin> origins = findOrigins(kernel);
  auto isPipelined = [&](const Access &load) {
    return pipelines && origins.lookup(load.offsets).isSameInAllPrograms();
  };
  for (const Access &load : llvm::reverse(loads))
    if (isPipelined(load) && delay(load))
      cast<tile::LoadOp>(load.op).setPipelined(true);
  for (const Access &load : llvm::reverse(loads))
    if (!isPipelined(load))
      delay(load);
}

/// A row that needs no reduction is stored before the first, and not held
/// across it.
void storeEarly(Block &body) {
  auto reductions = body.getOps<tile::ReduceOp>();
  if (reductions.empty())
    return;
  Operation *first = *reductions.begin();
  SmallVector<Access> passed;
  for (Operation &op : llvm::make_early_inc_range(
           llvm::make_range(first->getIterator(), body.end()))) {
    if (isa<tile::BarrierOp>(op) || op.getNumRegions())
      return;
    std::optional<Access> access = Access::of(&op);
    if (!access)
      continue;
    if (isa<tile::StoreOp>(op) && tile::isTile(access->value) &&
        llvm::none_of(passed,
                      [&](const Access &other) {
                        return other.conflictsWith(*access);
                      }) &&
        hoistOperands(&op, first))
      op.moveBefore(first);
    else
      passed.push_back(*access);
  }
}

SmallVector<Access> listTileLoads(Block &block) {
  SmallVector<Access> loads;
  for (auto load : block.getOps<tile::LoadOp>())
    if (std::optional<Access> access = Access::of(load);
        access && tile::isTile(load))
      loads.push_back(*access);
  return loads;
}

int64_t countLoadedBytes(Block &block) {
  int64_t bytes = 0;
  for (const Access &load : listTileLoads(block))
    bytes += tile::lengthOf(load.value) * load.elementBytes();
  return bytes;
}

struct KeepPacked : impl::KeepPackedBase<KeepPacked> {
  using Base::Base;

  void runOnOperation() override {
    for (Block &body : getOperation()) {
      SmallVector<Access> loads = listTileLoads(body);
      if (!body.getOps<tile::IterationOp>().empty())
        storeEarly(body);
      else if (countLoadedBytes(body) > earlyBytes)
        delayAll(loads, getOperation(), pipeline);
    }
    // A loop has few programs to hide its instructions behind, so it spends
    // them only on long rows. But a step's `while` runs once, as a rule.
    getOperation().walk([&](Block *block) {
      bool isInLoop =
          block->getParent()->getParentOfType<LoopLikeOpInterface>();
      if (!isInLoop || countLoadedBytes(*block) >= earlyBytes ||
          (isa<scf::WhileOp>(block->getParentOp()) &&
           getOperation()->hasAttr(norm::stepAttrName)))
        recomputeAfterReductions(*block);
    });
  }
};

} // namespace
} // namespace normc
