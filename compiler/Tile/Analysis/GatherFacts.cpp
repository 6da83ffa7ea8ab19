#include "compiler/Tile/Analysis/GatherFacts.h"

#include "compiler/Tile/Analysis/Flow.h"
#include "compiler/Tile/Analysis/Origins.h"
#include "compiler/Tile/Analysis/Peeling.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;

namespace normc {
namespace {

/// The tiles that reductions take, and those that they are computed from.
llvm::SetVector<Value> findReducedTiles(func::FuncOp kernel) {
  llvm::SetVector<Value> tiles;
  kernel.walk([&](tile::ReduceOp reduce) { tiles.insert(reduce.getTile()); });
  if (tiles.empty())
    kernel.walk(
        [&](tile::GroupReduceOp reduce) { tiles.insert(reduce.getTile()); });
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
  return isa<tile::ReduceOp, tile::BarrierOp>(op) || tile::groupSizeOf(op);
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
  return tile::getArgumentAttr(base, tile::weightAttrName) != nullptr;
}

/// How an access counts in a batch.
struct Traffic {
  Access access;
  int64_t elementBytes;
  bool isShared, accumulates;
};

/// A gradient before it is converted for its store, or masked for its sum.
Value findGradient(Value stored, bool accumulates) {
  if (auto masked = stored.getDefiningOp<arith::SelectOp>();
      masked && accumulates && !tile::isTile(masked.getCondition()))
    stored = masked.getTrueValue();
  Operation *op = stored.getDefiningOp();
  return isa_and_present<arith::TruncFOp, arith::ExtFOp>(op) ? op->getOperand(0)
                                                             : stored;
}

std::vector<Traffic> listActualTraffic(ArrayRef<Access> accesses,
                                       const DenseMap<Value, Origin> &origins,
                                       bool isPersistent) {
  std::vector<Traffic> list;
  for (const Access &access : accesses) {
    if (access.isToScratch())
      continue;
    auto store = dyn_cast<tile::StoreOp>(access.op);
    Origin origin = origins.lookup(access.offsets);
    list.push_back({access, access.elementBytes(),
                    isPersistent ? !origin.hasIteration && !origin.hasLoad
                                 : origin.isSameInAllPrograms(),
                    store && store.getAccumulate()});
  }
  return list;
}

/// Nothing here may depend on which operands the call at hand broadcasts. That
/// decides the dtype of a store, and whether two equal gradients share one.
std::vector<Traffic> listUsualTraffic(ArrayRef<Access> accesses) {
  const Access *model = llvm::find_if(accesses, [](const Access &access) {
    return access.isStore && !isWeight(access.base) &&
           !cast<tile::StoreOp>(access.op).getAccumulate();
  });
  std::vector<Traffic> list;
  DenseSet<Value> gradients;
  for (const Access &access : accesses) {
    auto store = dyn_cast<tile::StoreOp>(access.op);
    if (store &&
        !gradients.insert(findGradient(access.value, store.getAccumulate()))
             .second)
      continue;
    bool isShared = isWeight(access.base);
    bool followsModel = access.isStore && !isShared && model != accesses.end();
    list.push_back({access, (followsModel ? *model : access).elementBytes(),
                    isShared, access.isStore && isShared});
  }
  return list;
}

/// What an op takes of a GPU, for one element.
struct Cost {
  int64_t instructions = 1, specialFunctions = 0;
};

Cost estimateCost(Operation *op) {
  return llvm::TypeSwitch<Operation *, Cost>(op)
      .Case<math::RsqrtOp, math::Exp2Op, math::Log2Op>(
          [](auto) { return Cost{2, 1}; })
      .Case<math::ExpOp, math::LogOp>([](auto) { return Cost{3, 1}; })
      .Case<tile::SigmoidOp>([](auto) { return Cost{4, 2}; })
      .Case<math::SqrtOp, tile::DivRnOp>([](auto) { return Cost{6, 1}; })
      .Case<math::TanhOp, math::PowFOp>([](auto) { return Cost{10, 2}; })
      .Case<math::ErfOp, math::ExpM1Op, math::Log1pOp>(
          [](auto) { return Cost{11, 1}; })
      .Case<math::SinOp, math::CosOp>([](auto) { return Cost{16, 0}; })
      .Case([](arith::TruncFOp rounding) {
        return Cost{isa<Float4E2M1FNType>(getElementTypeOrSelf(rounding)) ? 7
                                                                          : 1};
      })
      .Case([](arith::DivFOp quotient) {
        // A scalar's reciprocal is taken once.
        return quotient.getRhs().getDefiningOp<tile::SplatOp>() ? Cost{}
                                                                : Cost{3, 1};
      })
      .Default(Cost{});
}

/// For each element of the longest tiles.
void countOperations(func::FuncOp kernel, ArrayRef<Traffic> traffic,
                     Batch batch, TileFacts &facts) {
  auto counts = [&](Value operand) {
    return tile::lengthOf(operand) == facts.length &&
           isa<FloatType>(getElementTypeOrSelf(operand));
  };
  int64_t &count = facts.operations;
  // A sum is an addition. In the usual batch, any other narrow gradient is a
  // rounding.
  for (const Traffic &each : traffic)
    count +=
        each.access.isStore && counts(each.access.value) &&
        (each.accumulates || (batch == Batch::Usual && each.elementBytes < 4));
  kernel.walk([&](Operation *op) {
    if (!op->getNumOperands() || !counts(op->getOperand(0)) ||
        isa<tile::StoreOp>(op) ||
        (batch == Batch::Usual && isa<arith::TruncFOp, arith::ExtFOp>(op) &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<tile::StoreOp>)))
      return;
    Cost cost = estimateCost(op);
    count += cost.instructions;
    facts.specialFunctions += cost.specialFunctions;
  });
}

} // namespace

bool isStraightLine(Block &block) {
  return llvm::none_of(block, [](Operation &op) {
    return op.getNumRegions() || isa<tile::IterationOp, tile::AtomicOp,
                                     tile::PrivateOp, tile::ScratchOp>(op);
  });
}

TileFacts measureTiles(func::FuncOp kernel) {
  TileFacts facts;
  kernel.walk([&](Operation *op) {
    facts.reductions += isa<tile::ReduceOp>(op);
    facts.groupSize = std::max(facts.groupSize, tile::groupSizeOf(op));
    facts.hasBarriers |= isa<tile::BarrierOp>(op);
    facts.hasScratch |= isa<tile::ScratchOp>(op);
    facts.isPersistent |= isa<tile::IterationOp>(op);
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
  std::vector<Traffic> traffic =
      batch == Batch::Usual
          ? listUsualTraffic(accesses)
          : listActualTraffic(accesses, origins, facts.isPersistent);
  facts.isStraightLine = isStraightLine(kernel.front());
  if (batch == Batch::Usual) {
    facts.isPersistent =
        llvm::any_of(traffic, std::mem_fn(&Traffic::accumulates));
    facts.isStraightLine = !facts.isPersistent;
  }
  countOperations(kernel, traffic, batch, facts);
  AxisInfoAnalysis axes(kernel);
  constexpr int64_t longRun = 16;
  facts.scatters = llvm::any_of(accesses, [&](const Access &access) {
    AxisInfo offsets = axes.get(access.offsets);
    return std::max(offsets.contiguity, offsets.constancy) < longRun;
  });
  int64_t &widestElement = facts.widestElement;
  for (const auto &[access, elementBytes, isShared, accumulates] : traffic) {
    int64_t length = tile::lengthOf(access.offsets);
    facts.movesBFloat16 |=
        length && getElementTypeOrSelf(access.value).isBF16();
    if (auto store = dyn_cast<tile::StoreOp>(access.op))
      length /= static_cast<int64_t>(store.getGroup());
    int64_t &total = accumulates      ? facts.bytesAccumulated
                     : access.isStore ? facts.bytesWritten
                     : isShared       ? facts.bytesShared
                                      : facts.bytesRead;
    total += std::max<int64_t>(length, 1) *
             std::max<int64_t>(elementBytes, accumulates ? 4 : 1);
    if (length == facts.length && access.isStore && !accumulates)
      facts.bytesStored += elementBytes;
    else if (length == facts.length && !access.isStore && !reduced.empty() &&
             !reduced.contains(access.value))
      facts.bytesLoadedLater += elementBytes;
    if (length != facts.length || accumulates ||
        (facts.hasLoops &&
         !access.op->getParentOfType<LoopLikeOpInterface>()) ||
        !(access.isStore || reduced.empty() || reduced.contains(access.value)))
      continue;
    widestElement = std::max(widestElement, elementBytes);
    facts.vectorWidth =
        std::max(facts.vectorWidth, axes.alignedWidth(access, maxAccessBytes));
    facts.bytesPerElement += access.isStore ? 0 : elementBytes;
  }
  // Wider vectors would leave gaps between the lanes of the widest access.
  facts.vectorWidth =
      std::min(facts.vectorWidth, maxAccessBytes / widestElement);
  facts.bytesPerElement = std::max(facts.bytesPerElement, widestElement);
  if (int64_t full = maxAccessBytes / widestElement;
      facts.vectorWidth < full && facts.groupSize == 1 && !facts.hasScratch &&
      Peeling::find(kernel, facts.length, full, axes))
    facts.peeledWidth = full;
  return facts;
}

} // namespace normc
