#include "compiler/Norm/SavePlanner.h"

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace normc {

using Values = llvm::SetVector<Value>;

Values reach(ArrayRef<Value> roots, function_ref<bool(Value)> isGiven) {
  Values values(roots.begin(), roots.end());
  for (size_t next = 0; next < values.size(); ++next)
    if (Operation *op = values[next].getDefiningOp();
        op && !isGiven(values[next]))
      values.insert_range(op->getOperands());
  return values;
}

bool isTensor(BlockArgument argument) {
  auto function = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return tile::isTile(argument) ||
         function.getArgAttr(argument.getArgNumber(), tile::perRowAttrName);
}

namespace {

/// The sum of which `result` is a rounded copy, if the copy's dtype can hold
/// every input that goes into it. Else null.
Value findRoundedSum(Value result) {
  auto rounding = result.getDefiningOp<arith::TruncFOp>();
  if (!rounding || !tile::isTile(result) ||
      !isa_and_present<arith::AddFOp, arith::SubFOp>(
          rounding.getIn().getDefiningOp()))
    return {};
  Type kept = getElementTypeOrSelf(result);
  for (Value source : reach(result, [](Value) { return false; }))
    if (auto input = dyn_cast<BlockArgument>(source);
        input && isTensor(input)) {
      Type own = getElementTypeOrSelf(input);
      if (isa<FloatType>(own) && own != kept &&
          tile::elementBytes(own) >= tile::elementBytes(kept))
        return {};
    }
  return rounding.getIn();
}

/// Whether `op` takes a row from a scalar of its own, or the other way round.
bool centres(Operation *op) {
  return isa<arith::SubFOp>(op) &&
         llvm::any_of(op->getOperands(), [](Value side) {
           auto splat = side.getDefiningOp<tile::SplatOp>();
           return splat &&
                  !splat.getScalar().getDefiningOp<arith::ConstantOp>();
         });
}

/// Whether `needed` only adds and multiplies what it has from `sum`. A
/// comparison, an exponential or the loss of a large mean would turn a rounding
/// into a large error.
bool toleratesRounding(Value sum, const Values &needed,
                       function_ref<bool(Value)> isGiven) {
  Values affected;
  affected.insert(sum);
  for (size_t next = 0; next < affected.size(); ++next)
    for (OpOperand &use : affected[next].getUses()) {
      Operation *op = use.getOwner();
      if (!op->getNumResults() || !needed.contains(op->getResult(0)) ||
          isGiven(op->getResult(0)))
        continue;
      if (centres(op))
        return false;
      auto reduce = dyn_cast<tile::ReduceOp>(op);
      if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp,
               arith::ExtFOp, arith::TruncFOp, arith::SelectOp, tile::SplatOp,
               tile::SwapOp>(op) &&
          !(isa<arith::DivFOp>(op) && use.getOperandNumber() == 0) &&
          !(reduce && reduce.getKind() == tile::ReduceKind::Sum))
        return false;
      affected.insert(op->getResult(0));
    }
  return true;
}

class SavePlanner {
public:
  SavePlanner(Block &body, ArrayRef<Value> gradients, ArrayRef<unsigned> shared)
      : body(body), gradients(gradients), shared(shared) {
    for (Operation &op : body.without_terminator())
      if (isa<tile::ReduceOp>(op) || usesAny(op, followsReduction))
        followsReduction.insert(op.getResult(0));
    for (Value result : body.getTerminator()->getOperands())
      if (Value sum = findRoundedSum(result))
        sums[result] = sum;
    for (auto [result, sum] : llvm::to_vector(sums)) {
      Values saved;
      saved.insert(result);
      addScalars(saved);
      if (!toleratesRounding(sum, needs(saved), [&](Value value) {
            return saved.contains(value);
          }))
        sums.erase(result);
    }
  }

  SavePlan plan() const {
    Values saved = choose();
    return {saved, needs(saved), sums};
  }

private:
  /// The returned rows and the per-row scalars that cost the fewest bytes.
  Values choose() const {
    constexpr size_t maxCandidates = 8;
    Values rows;
    for (Value result : body.getTerminator()->getOperands())
      if (tile::isTile(result) && result.getDefiningOp() &&
          rows.size() < maxCandidates)
        rows.insert(result);
    Values best;
    std::pair<int64_t, int64_t> least{INT64_MAX, 0};
    for (unsigned subset = 0; subset < 1U << rows.size(); ++subset) {
      Values saved;
      for (auto [i, row] : llvm::enumerate(rows))
        if (subset >> i & 1)
          saved.insert(row);
      addScalars(saved);
      if (auto price = cost(saved); price < least) {
        least = price;
        best = saved;
      }
    }
    return best;
  }

  Values needs(const Values &saved) const {
    return reach(gradients,
                 [&](Value value) { return standsIn(saved, value); });
  }

  static bool usesAny(Operation &op, const DenseSet<Value> &values) {
    return llvm::any_of(op.getOperands(),
                        [&](Value v) { return values.contains(v); });
  }
  bool standsIn(const Values &saved, Value value) const {
    return llvm::any_of(
        saved, [&](Value v) { return v == value || sums.lookup(v) == value; });
  }

  /// No reduction is repeated: each scalar that follows one is saved, unless it
  /// can be computed from those saved before it.
  void addScalars(Values &saved) const {
    Values needed = reach(gradients, [&](Value value) {
      return standsIn(saved, value) ||
             (!tile::isTile(value) && followsReduction.contains(value));
    });
    DenseSet<Value> lost;
    for (Operation &op : body.without_terminator()) {
      Value value = op.getResult(0);
      if (tile::isTile(value) ||
          !(isa<tile::ReduceOp>(op) || usesAny(op, lost)))
        continue;
      if (needed.contains(value))
        saved.insert(value);
      else
        lost.insert(value);
    }
  }

  /// Bytes for each element of a row, then tensors. Only rows count, and not
  /// shared ones.
  std::pair<int64_t, int64_t> cost(const Values &saved) const {
    SmallVector<Value> rows(llvm::make_filter_range(saved, tile::isTile));
    Values needed = needs(saved);
    for (BlockArgument row : body.getArguments())
      if (tile::isTile(row) && needed.contains(row) &&
          !llvm::is_contained(shared, row.getArgNumber()))
        rows.push_back(row);
    int64_t bytes = 0;
    for (Value row : rows)
      bytes += tile::elementBytes(row.getType());
    return {bytes, rows.size()};
  }

  Block &body;
  ArrayRef<Value> gradients;
  ArrayRef<unsigned> shared;
  DenseSet<Value> followsReduction;
  llvm::MapVector<Value, Value> sums;
};

} // namespace

SavePlan planSaves(Block &body, ArrayRef<Value> gradients,
                   ArrayRef<unsigned> shared) {
  return SavePlanner(body, gradients, shared).plan();
}

} // namespace normc
