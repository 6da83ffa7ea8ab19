#include "compiler/Tile/Analysis/AxisInfo.h"

#include "mlir/Analysis/DataFlow/SparseAnalysis.h"
#include "mlir/Analysis/DataFlow/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace normc {
namespace {

using Lattice = dataflow::Lattice<AxisInfo>;

/// Small enough to divide the wrap-around of every integer type but i1.
constexpr int64_t maxDivisor = 256;

int64_t powerOfTwoIn(uint64_t number) {
  return int64_t{1} << llvm::countr_zero(number | maxDivisor);
}

/// What holds of `value` whatever it is computed from.
AxisInfo findGiven(Value value) {
  return {1, powerOfTwoIn(tile::getAssumptions(value).getDivisor()),
          tile::isTile(value) ? 1 : AxisInfo::longestRun};
}

/// The runs of `counting` that no multiple of `limit` cuts in two.
int64_t findUncutRun(const AxisInfo &counting, const AxisInfo &limit) {
  return std::min({counting.contiguity, counting.divisibility, limit.constancy,
                   limit.divisibility});
}

AxisInfo inferElementwise(Operation *op, ArrayRef<const Lattice *> operands) {
  AxisInfo lhs = operands.front()->getValue(),
           rhs = operands.back()->getValue();
  AxisInfo result{1, 1, AxisInfo::longestRun};
  for (const Lattice *operand : operands)
    result.constancy =
        std::min(result.constancy, operand->getValue().constancy);
  auto divisorOf = [&](const AxisInfo &operand) {
    return operand.divisorOfRuns(result.contiguity);
  };
  if (isa<arith::AddIOp, arith::SubIOp>(op)) {
    if (isa<arith::AddIOp>(op) && rhs.contiguity > 1)
      std::swap(lhs, rhs);
    result.contiguity = std::min(lhs.contiguity, rhs.constancy);
    result.divisibility = std::min(divisorOf(lhs), divisorOf(rhs));
  } else if (isa<arith::MulIOp>(op)) {
    result.divisibility = std::min(divisorOf(lhs) * divisorOf(rhs), maxDivisor);
  } else if (isa<arith::RemUIOp>(op)) {
    result.contiguity = result.divisibility = findUncutRun(lhs, rhs);
  } else if (isa<arith::DivUIOp>(op)) {
    result.constancy = std::max(result.constancy, findUncutRun(lhs, rhs));
  } else if (isa<arith::MinSIOp, arith::MaxSIOp>(op)) {
    result.divisibility = std::min(divisorOf(lhs), divisorOf(rhs));
  } else if (isa<arith::SelectOp>(op)) {
    AxisInfo either = AxisInfo::join(operands[1]->getValue(), rhs);
    result.contiguity = std::min(either.contiguity, lhs.constancy);
    result.divisibility = divisorOf(either);
  } else if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op) &&
             tile::elementBytes(op->getOperand(0).getType()) > 1 &&
             tile::elementBytes(op->getResult(0).getType()) > 1) {
    // An aligned run of wide integers cannot wrap in its middle.
    result.contiguity = std::min(lhs.contiguity, lhs.divisibility);
    result.divisibility = divisorOf(lhs);
  } else if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    using P = arith::CmpIPredicate;
    if (llvm::is_contained({P::sgt, P::sle, P::ugt, P::ule},
                           compare.getPredicate()))
      std::swap(lhs, rhs);
    if (!llvm::is_contained({P::eq, P::ne}, compare.getPredicate()))
      result.constancy = std::max(result.constancy, findUncutRun(lhs, rhs));
  }
  return result;
}

struct Propagation : dataflow::SparseForwardDataFlowAnalysis<Lattice> {
  using SparseForwardDataFlowAnalysis::SparseForwardDataFlowAnalysis;

  void update(Lattice *lattice, const AxisInfo &info) {
    propagateIfChanged(lattice, lattice->join(info));
  }

  void setToEntryState(Lattice *lattice) override {
    update(lattice, findGiven(lattice->getAnchor()));
  }

  LogicalResult visitOperation(Operation *op,
                               ArrayRef<const Lattice *> operands,
                               ArrayRef<Lattice *> results) override {
    if (llvm::any_of(operands, [](const Lattice *operand) {
          return operand->getValue() == AxisInfo();
        }))
      return success();
    constexpr int64_t longest = AxisInfo::longestRun;
    if (APInt number; matchPattern(op, m_ConstantInt(&number)))
      update(results[0], {1, powerOfTwoIn(number.getZExtValue()), longest});
    else if (isa<tile::RangeOp>(op))
      update(results[0], {longest, longest, 1});
    else if (isa<tile::SplatOp>(op))
      update(results[0], operands[0]->getValue());
    else if (op->hasTrait<OpTrait::Elementwise>() && results.size() == 1)
      update(results[0], inferElementwise(op, operands));
    else
      setAllToEntryStates(results);
    return success();
  }

  void visitNonControlFlowArguments(Operation *op, const RegionSuccessor &,
                                    ArrayRef<Lattice *> arguments,
                                    unsigned) override {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop)
      return setAllToEntryStates(arguments);
    for (Value part : {loop.getLowerBound(), loop.getStep()})
      update(getLatticeElement(loop.getInductionVar()),
             getLatticeElementFor(getProgramPointBefore(loop.getBody()), part)
                 ->getValue());
  }
};

} // namespace

AxisInfo AxisInfo::join(const AxisInfo &lhs, const AxisInfo &rhs) {
  if (lhs == AxisInfo() || rhs == AxisInfo())
    return lhs == AxisInfo() ? rhs : lhs;
  int64_t run = std::min(lhs.contiguity, rhs.contiguity);
  return {run, std::min(lhs.divisorOfRuns(run), rhs.divisorOfRuns(run)),
          std::min(lhs.constancy, rhs.constancy)};
}

void AxisInfo::print(raw_ostream &stream) const {
  stream << "contiguity " << contiguity << ", divisibility " << divisibility
         << ", constancy " << constancy;
}

AxisInfoAnalysis::AxisInfoAnalysis(Operation *function) {
  dataflow::loadBaselineAnalyses(solver);
  solver.load<Propagation>();
  if (failed(solver.initializeAndRun(function)))
    solver.eraseAllStates();
}

AxisInfo AxisInfoAnalysis::get(Value value) const {
  const auto *lattice = solver.lookupState<Lattice>(value);
  return lattice && lattice->getValue() != AxisInfo() ? lattice->getValue()
                                                      : findGiven(value);
}

int64_t AxisInfoAnalysis::alignedWidth(const Access &access,
                                       int64_t limit) const {
  AxisInfo offsets = get(access.offsets);
  return std::min(
      {limit, offsets.contiguity, offsets.divisibility,
       powerOfTwoIn(tile::lengthOf(access.offsets)),
       std::max<int64_t>(
           powerOfTwoIn(access.alignment()) / access.elementBytes(), 1),
       access.mask ? get(access.mask).constancy : limit});
}

} // namespace normc
