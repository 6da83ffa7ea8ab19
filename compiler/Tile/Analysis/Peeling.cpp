#include "compiler/Tile/Analysis/Peeling.h"

#include "compiler/Tile/Analysis/Bounds.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace normc {
namespace {

/// Of offsets that are `range + start`. Null for any others.
Value findStart(Value offsets) {
  auto sum = offsets.getDefiningOp<arith::AddIOp>();
  for (unsigned side = 0; sum && side < 2; ++side)
    if (auto start = sum->getOperand(side).getDefiningOp<tile::SplatOp>();
        start && sum->getOperand(1 - side).getDefiningOp<tile::RangeOp>())
      return start.getScalar();
  return {};
}

/// Whether, where `bound` holds, `mask` is the same all along the row.
bool isUniformWithin(Value mask, Value bound) {
  llvm::SmallSetVector<Value, 4> parts;
  if (mask)
    parts.insert(mask);
  for (size_t next = 0; next < parts.size(); ++next)
    if (auto both = parts[next].getDefiningOp<arith::AndIOp>())
      parts.insert_range(both.getOperands());
    else if (parts[next] != bound &&
             !parts[next].getDefiningOp<tile::SplatOp>())
      return false;
  return true;
}

/// The scalars that need no iteration, no load and no control flow.
DenseSet<Value> findEarlyValues(func::FuncOp kernel) {
  DenseSet<Value> early(llvm::from_range, kernel.getArguments());
  for (Operation &op : kernel.front())
    if (isMemoryEffectFree(&op) && !op.getNumRegions() &&
        !isa<tile::IterationOp>(op) &&
        llvm::none_of(op.getResults(), tile::isTile) &&
        llvm::all_of(op.getOperands(),
                     [&](Value operand) { return early.contains(operand); }))
      early.insert_range(op.getResults());
  return early;
}

/// A run-time bound past which no tile of this length has any effect.
Value findBound(func::FuncOp kernel, int64_t length,
                const DenseSet<Value> &early) {
  SmallVector<Operation *> sinks;
  kernel.walk([&](Operation *op) {
    if (isa<tile::ReduceOp, tile::StoreOp, tile::AtomicOp>(op) &&
        tile::lengthOf(op->getOperand(0)) == length)
      sinks.push_back(op);
  });
  for (Value mask : kernel.getOps<arith::CmpIOp>())
    if (std::optional<Bound> bound = Bound::of(mask);
        bound && early.contains(bound->value) &&
        tile::lengthOf(mask) == length &&
        llvm::all_of(sinks, [&](Operation *sink) {
          return doesNothingUnless(mask, sink);
        }))
      return mask;
  return {};
}

struct Expander {
  /// Adds `term` times `value`, unless that is a multiple of a vector. False if
  /// it cannot be computed early.
  bool add(Value value, Peeling::Term term, int64_t divisor) {
    if (divisor * axes.get(value).divisibility >= vector)
      return true;
    if (early.contains(value)) {
      term.factors.push_back(value);
      terms.push_back(std::move(term));
      return true;
    }
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ||
        --budget < 0)
      return false;
    Value lhs = op->getOperand(0), rhs = op->getOperand(1);
    if (isa<arith::MulIOp>(op)) {
      if (early.contains(lhs))
        std::swap(lhs, rhs);
      term.factors.push_back(rhs);
      return early.contains(rhs) &&
             add(lhs, term, divisor * axes.get(rhs).divisibility);
    }
    Peeling::Term second{term.isNegative != isa<arith::SubIOp>(op),
                         term.factors};
    return add(lhs, term, divisor) && add(rhs, second, divisor);
  }

  const AxisInfoAnalysis &axes;
  const DenseSet<Value> &early;
  int64_t vector;
  SmallVectorImpl<Peeling::Term> &terms;
  int budget = 32;
};

} // namespace

std::optional<Peeling> Peeling::find(func::FuncOp kernel, int64_t length,
                                     int64_t vector,
                                     const AxisInfoAnalysis &axes) {
  if (length < 2 * vector || kernel->hasAttr(tile::splitAttrName))
    return std::nullopt;
  DenseSet<Value> early = findEarlyValues(kernel);
  Peeling peeling{.bound = findBound(kernel, length, early)};

  llvm::MapVector<Value, SmallVector<Operation *>> byStart;
  for (const Access &access : Access::collect(kernel)) {
    auto store = dyn_cast<tile::StoreOp>(access.op);
    if (Value start = findStart(access.offsets);
        start && tile::lengthOf(access.offsets) == length &&
        (store ? !store.getAccumulate() : !access.isStore) &&
        access.alignment() % (vector * access.elementBytes()) == 0 &&
        isUniformWithin(access.mask, peeling.bound))
      byStart[start].push_back(access.op);
  }
  auto *most = llvm::max_element(byStart, [](const auto &a, const auto &b) {
    return a.second.size() < b.second.size();
  });
  if (most == byStart.end() ||
      !Expander{axes, early, vector, peeling.start}.add(most->first, {}, 1))
    return std::nullopt;
  // A store by elements would touch each sector of memory several times over.
  for (const Access &access : Access::collect(kernel))
    if (auto store = dyn_cast<tile::StoreOp>(access.op);
        store && !store.getAccumulate() &&
        tile::lengthOf(access.offsets) == length &&
        !llvm::is_contained(most->second, access.op))
      return std::nullopt;
  peeling.accesses = most->second;
  peeling.headDivisor = std::min(axes.get(most->first).divisibility, vector);
  return peeling;
}

} // namespace normc
