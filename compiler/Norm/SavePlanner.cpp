#include "compiler/Norm/SavePlanner.h"

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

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
  return function.getArgAttr(argument.getArgNumber(), norm::dimsAttrName) !=
         nullptr;
}

namespace {

/// The sum of which `result` is a rounded copy, if the copy's dtype can hold
/// every input that goes into it. Else null.
Value findRoundedSum(Value result) {
  auto rounding = result.getDefiningOp<arith::TruncFOp>();
  if (!rounding || !isa_and_present<arith::AddFOp, arith::SubFOp>(
                       rounding.getIn().getDefiningOp()))
    return {};
  Type kept = result.getType();
  for (Value source : reach(result, [](Value) { return false; }))
    if (auto input = dyn_cast<BlockArgument>(source);
        input && isTensor(input)) {
      Type own = input.getType();
      if (isa<FloatType>(own) && own != kept &&
          tile::elementBytes(own) >= tile::elementBytes(kept))
        return {};
    }
  return rounding.getIn();
}

class SavePlanner {
public:
  SavePlanner(func::FuncOp function, const Statistics &statistics,
              ArrayRef<Value> gradients, ArrayRef<unsigned> shared)
      : body(function.front()), statistics(statistics), gradients(gradients),
        shared(shared) {
    // PyTorch's code may change a result in place before the backward.
    if (!norm::isRowwise(function))
      return;
    constexpr size_t maxCandidates = 8;
    for (Value result : body.getTerminator()->getOperands())
      if (isRow(result) && result.getDefiningOp() &&
          candidates.size() < maxCandidates)
        candidates.insert(result);
    for (Value result : candidates)
      if (Value sum = findRoundedSum(result)) {
        sums[result] = sum;
        if (!toleratesRounding(result))
          sums.erase(result);
      }
  }

  /// Picks the returned rows that cost the fewest bytes.
  SavePlan plan() {
    Values best;
    std::pair<int64_t, int64_t> least{INT64_MAX, 0};
    for (unsigned subset = 0; subset < 1U << candidates.size(); ++subset) {
      Values saved;
      for (auto [i, row] : llvm::enumerate(candidates))
        if (subset >> i & 1)
          saved.insert(row);
      addStatistics(saved);
      if (auto price = cost(saved); price < least) {
        least = price;
        best = saved;
      }
    }
    return {best, needs(best), sums};
  }

private:
  bool isRow(Value value) { return axes.variesAlong(value, norm::columnAxis); }

  /// Whether `op` takes a row from a scalar of its own, or the other way round.
  bool centres(Operation *op) {
    return isa<arith::SubFOp>(op) && isRow(op->getResult(0)) &&
           llvm::any_of(op->getOperands(), [&](Value side) {
             return !isRow(side) && !side.getDefiningOp<arith::ConstantOp>();
           });
  }

  /// Whether the backward would only add and multiply what it has from the sum
  /// that `result` stands in for. A comparison, an exponential or the loss of a
  /// large mean would turn a rounding into a large error.
  bool toleratesRounding(Value result) {
    Values saved, affected;
    saved.insert(result);
    addStatistics(saved);
    Values needed = needs(saved);
    affected.insert(sums[result]);
    for (size_t next = 0; next < affected.size(); ++next)
      for (OpOperand &use : affected[next].getUses()) {
        Operation *op = use.getOwner();
        if (!op->getNumResults() || !needed.contains(op->getResult(0)) ||
            saved.contains(op->getResult(0)))
          continue;
        if (centres(op))
          return false;
        auto reduce = dyn_cast<norm::ReduceOp>(op);
        if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp,
                 arith::ExtFOp, arith::TruncFOp, arith::SelectOp, norm::SwapOp>(
                op) &&
            !(isa<arith::DivFOp>(op) && use.getOperandNumber() == 0) &&
            !(reduce && reduce.getKind() == norm::Reduction::Sum))
          return false;
        affected.insert(op->getResult(0));
      }
    return true;
  }

  Values needs(const Values &saved) const {
    return reach(gradients,
                 [&](Value value) { return standsIn(saved, value); });
  }

  bool standsIn(const Values &saved, Value value) const {
    return saved.contains(value) || llvm::any_of(sums, [&](const auto &each) {
             return each.second == value && saved.contains(each.first);
           });
  }

  /// No reduction is repeated: each statistic is saved, unless it can be
  /// computed from those saved before it.
  void addStatistics(Values &saved) const {
    Values needed = reach(gradients, [&](Value value) {
      return standsIn(saved, value) || statistics.contains(value);
    });
    DenseSet<Value> lost;
    for (Operation &op : body.without_terminator()) {
      Value value = op.getResult(0);
      if (!isa<norm::ReduceOp>(op) &&
          llvm::none_of(op.getOperands(),
                        [&](Value operand) { return lost.contains(operand); }))
        continue;
      if (statistics.contains(value) && needed.contains(value))
        saved.insert(value);
      else
        lost.insert(value);
    }
  }

  /// Bytes for each element of a row, then tensors. Only rows count, and not
  /// shared ones.
  std::pair<int64_t, int64_t> cost(const Values &saved) {
    SmallVector<Value> read(saved.getArrayRef());
    Values needed = needs(saved);
    for (BlockArgument argument : body.getArguments())
      if (needed.contains(argument) &&
          !llvm::is_contained(shared, argument.getArgNumber()))
        read.push_back(argument);
    llvm::erase_if(read, [&](Value value) { return !isRow(value); });
    int64_t bytes = 0;
    for (Value row : read)
      bytes += tile::elementBytes(row.getType());
    return {bytes, read.size()};
  }

  Block &body;
  const Statistics &statistics;
  ArrayRef<Value> gradients;
  ArrayRef<unsigned> shared;
  norm::AxisAnalysis axes;
  Values candidates;
  llvm::MapVector<Value, Value> sums;
};

} // namespace

SavePlan planSaves(func::FuncOp function, const Statistics &statistics,
                   ArrayRef<Value> gradients, ArrayRef<unsigned> shared) {
  return SavePlanner(function, statistics, gradients, shared).plan();
}

} // namespace normc
