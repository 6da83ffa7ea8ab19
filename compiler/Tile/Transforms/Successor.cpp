#include "compiler/Tile/Transforms/Successor.h"

#include "compiler/Tile/Analysis/AxisInfo.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace normc {

Successor::Successor(func::FuncOp kernel, int64_t distance, bool staysInGrid)
    : distance(distance), staysInGrid(staysInGrid),
      b(Builder::atBlockBegin(kernel.getLoc(), &kernel.front())) {
  auto iterations = kernel.getOps<tile::IterationOp>();
  if (iterations.empty())
    return;
  tile::IterationOp iteration = *iterations.begin();
  b.setInsertionPointAfter(iteration);
  Value later = increment(iteration);
  if (staysInGrid)
    later = arith::MinSIOp::create(
        b, later, arith::SubIOp::create(b, iteration.getCount(), index(b, 1)));
  known[iteration] = {later, true};
  isPersistent = true;
}

std::vector<Access> Successor::listRows(func::FuncOp kernel) {
  AxisInfoAnalysis axes(kernel);
  std::vector<Access> accesses = Access::collect(kernel);
  std::erase_if(accesses, [&](const Access &access) {
    // A base that is chosen at run time may not be known in an earlier loop.
    return access.op->getBlock() != &kernel.front() ||
           !isa<BlockArgument>(access.base) || !tile::isTile(access.value) ||
           axes.get(access.offsets).contiguity < AxisInfo::longestRun;
  });
  return accesses;
}

Value Successor::findStart(Value offsets) {
  First first = find(offsets);
  return first.moves ? first.value : Value();
}

Value Successor::findLaterProgram() {
  Value own = tile::ProgramIdOp::create(b, 0U), later = increment(own);
  if (!staysInGrid)
    return later;
  Value exists = isBelow(b, later, tile::NumProgramsOp::create(b, 0U));
  return arith::SelectOp::create(b, exists, later, own);
}

Value Successor::increment(Value value) {
  return arith::AddIOp::create(
      b, value, arith::ConstantIntOp::create(b, value.getType(), distance));
}

Successor::First Successor::find(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  // A longer chain is no address arithmetic, and would exhaust the stack.
  constexpr int maxDepth = 100;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  First first = depth > maxDepth ? First() : derive(value);
  return known[value] = first;
}

Successor::First Successor::derive(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return {value};
  if (isa<tile::RangeOp>(op))
    return {index(b, 0)};
  if (auto splat = dyn_cast<tile::SplatOp>(op))
    return find(splat.getScalar());
  if (auto id = dyn_cast<tile::ProgramIdOp>(op);
      id && id.getAxis() == 0 && !isPersistent)
    return {findLaterProgram(), true};
  if (isa<tile::ProgramIdOp, tile::NumProgramsOp, arith::ConstantOp>(op))
    return {tile::isTile(value) ? getSplatScalar(b, value)
                                : b.clone(*op)->getResult(0)};
  // It may be that no program has these operands, so nothing may trap. This
  // program divides by an argument anyway.
  bool dividesByArgument = isa<arith::DivUIOp, arith::RemUIOp>(op) &&
                           isa<BlockArgument>(op->getOperand(1));
  if (!op->hasTrait<OpTrait::Elementwise>() ||
      !(dividesByArgument || isPure(op)))
    return {};
  SmallVector<Value> operands;
  bool moves = false;
  for (Value operand : op->getOperands()) {
    First first = find(operand);
    if (!first.value)
      return {};
    operands.push_back(first.value);
    moves |= first.moves;
  }
  // Many neighbours share what a quotient picks, such as a sample's weight.
  // Their requests for its lines would queue up.
  return {cloneElementwise(b, op, operands),
          moves && !isa<arith::DivUIOp, arith::ShRUIOp>(op)};
}

} // namespace normc
