#include "compiler/Analysis/GatherFacts.h"

#include "compiler/Analysis/Flow.h"
#include "compiler/Analysis/Origins.h"
#include "compiler/Analysis/Peeling.h"
#include "support/Schedule.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

#include <numeric>

using namespace mlir;

namespace normc {
namespace {

/// The tiles that reductions take, and those that they are computed from.
llvm::SetVector<Value> findReducedTiles(func::FuncOp kernel) {
  llvm::SetVector<Value> tiles;
  kernel.walk([&](tile::ReduceOp reduce) { tiles.insert(reduce.getTile()); });
  for (size_t next = 0; next < tiles.size(); ++next)
    tiles.insert_range(
        llvm::make_filter_range(getSources(tiles[next]), tile::isTile));
  return tiles;
}

/// Whether programs may reach `op` a different number of times.
bool isDivergent(Operation *op, const DenseMap<Value, Origin> &origins) {
  while ((op = op->getParentOp()))
    for (Value control : getControls(op))
      if (!origins.lookup(control).isSameInAllPrograms())
        return true;
  return false;
}

/// Its threads meet there, or may come to once the barriers are in.
bool needsAllThreads(Operation *op, ArrayRef<Access> accesses) {
  if (std::optional<Access> access = Access::of(op))
    return llvm::any_of(accesses, [&](const Access &other) {
      return other.conflictsWith(*access);
    });
  return isa<tile::ReduceOp, tile::BarrierOp>(op);
}

/// The long float tiles that a loop carries, or takes from outside.
int64_t countCarriedBytes(Operation *loop) {
  llvm::SetVector<Value> held;
  for (const Link &link : getLinks(loop))
    held.insert(link.targets.front());
  loop->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp();
          source && op != loop && !loop->isAncestor(source) &&
          !isa<tile::SplatOp, arith::ConstantOp>(source))
        held.insert(operand);
  });
  int64_t bytes = 0;
  for (Value tile : held)
    if (isa<FloatType>(getElementTypeOrSelf(tile)))
      bytes += tile::lengthOf(tile) * tile::elementBytes(tile.getType());
  return bytes;
}

void addControlFlow(func::FuncOp kernel, ArrayRef<Access> accesses,
                    const DenseMap<Value, Origin> &origins, TileFacts &facts) {
  kernel.walk([&](Operation *op) {
    facts.mayDiverge |=
        isDivergent(op, origins) && needsAllThreads(op, accesses);
    if (isa<LoopLikeOpInterface>(op))
      facts.bytesCarried = std::max(facts.bytesCarried, countCarriedBytes(op));
  });
  facts.hasLoops = llvm::any_of(accesses, [](const Access &access) {
    return tile::isTile(access.offsets) &&
           access.op->getParentOfType<LoopLikeOpInterface>();
  });
}

bool isWeight(Value base) {
  return getArgumentFact(base, tile::weightAttrName).has_value();
}

bool isSummed(tile::StoreOp store, Batch batch) {
  return store.getAccumulate() ||
         (batch == Batch::Usual && isWeight(store.getBase()));
}

int64_t countOperations(func::FuncOp kernel, int64_t length, Batch batch) {
  constexpr int64_t ofFunction = 4;
  int64_t count = 0;
  kernel.walk([&](Operation *op) {
    Value operand = op->getNumOperands() ? op->getOperand(0) : Value();
    if (!operand || tile::lengthOf(operand) != length ||
        !isa<FloatType>(getElementTypeOrSelf(operand)))
      return;
    auto store = dyn_cast<tile::StoreOp>(op);
    // A sum is an addition, and its terms are not rounded.
    if (store)
      count +=
          store.getAccumulate() ||
          (isSummed(store, batch) && !operand.getDefiningOp<arith::TruncFOp>());
    else
      count +=
          isa<arith::ArithDialect>(op->getDialect()) || isa<tile::ReduceOp>(op)
              ? 1
              : ofFunction;
  });
  return count;
}

} // namespace

bool isStraightLine(Block &block) {
  return llvm::none_of(block, [](Operation &op) {
    return op.getNumRegions() ||
           isa<tile::TurnOp, tile::AtomicOp, tile::PrivateOp>(op);
  });
}

TileFacts measureTiles(func::FuncOp kernel) {
  TileFacts facts;
  kernel.walk([&](Operation *op) {
    facts.reductions += isa<tile::ReduceOp>(op);
    facts.groupSize = std::max(facts.groupSize, tile::groupSizeOf(op));
    facts.hasBarriers |= isa<tile::BarrierOp>(op);
    facts.isPersistent |= isa<tile::TurnOp>(op);
    for (Value tile : llvm::make_filter_range(op->getResults(), tile::isTile)) {
      facts.length = std::max(facts.length, tile::shapeOf(tile).back());
      if (tile::hasRows(tile))
        facts.rows = std::gcd(facts.rows, tile::lengthOf(tile));
    }
  });
  return facts;
}

TileFacts gatherTileFacts(func::FuncOp kernel, Batch batch) {
  TileFacts facts = measureTiles(kernel);
  DenseMap<Value, Origin> origins = findOrigins(kernel);
  std::vector<Access> accesses = Access::collect(kernel);
  llvm::SetVector<Value> reduced = findReducedTiles(kernel);
  addControlFlow(kernel, accesses, origins, facts);
  facts.isStraightLine = isStraightLine(kernel.front());
  facts.operations = countOperations(kernel, facts.length, batch);
  RunAnalysis runs(kernel);
  int64_t widestElement = 1;
  for (const Access &access : accesses) {
    int64_t length = tile::lengthOf(access.offsets);
    if (auto group = access.op->getAttrOfType<IntegerAttr>(tile::groupAttrName))
      length /= group.getInt();
    bool isShared = batch == Batch::Usual
                        ? isWeight(access.base)
                        : origins.lookup(access.offsets).isSameInAllPrograms();
    auto store = dyn_cast<tile::StoreOp>(access.op);
    bool accumulates = store && isSummed(store, batch);
    facts.isPersistent |= accumulates;
    int64_t &total = accumulates      ? facts.bytesAccumulated
                     : access.isStore ? facts.bytesWritten
                     : isShared       ? facts.bytesShared
                                      : facts.bytesRead;
    total += std::max<int64_t>(length, 1) *
             std::max<int64_t>(access.elementBytes(), accumulates ? 4 : 1);
    if (length != facts.length || accumulates ||
        (facts.hasLoops &&
         !access.op->getParentOfType<LoopLikeOpInterface>()) ||
        !(access.isStore || reduced.empty() || reduced.contains(access.value)))
      continue;
    widestElement = std::max(widestElement, access.elementBytes());
    facts.vectorWidth =
        std::max(facts.vectorWidth, runs.alignedWidth(access, maxAccessBytes));
    facts.bytesPerElement += access.isStore ? 0 : access.elementBytes();
  }
  // Wider vectors would leave gaps between the lanes of the widest access.
  facts.vectorWidth =
      std::min(facts.vectorWidth, maxAccessBytes / widestElement);
  facts.bytesPerElement = std::max(facts.bytesPerElement, widestElement);
  if (int64_t full = maxAccessBytes / widestElement;
      facts.vectorWidth < full && facts.groupSize == 1 &&
      Peeling::find(kernel, facts.length, full, runs))
    facts.peeledWidth = full;
  return facts;
}

} // namespace normc
