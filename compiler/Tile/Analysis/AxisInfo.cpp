#include "compiler/Tile/Analysis/AxisInfo.h"

#include "support/Schedule.h"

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

/// Whether it is a range, or a quotient or a remainder of one.
bool isFromRange(Value value) {
  while (isa_and_present<arith::DivUIOp, arith::RemUIOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value.getDefiningOp<tile::RangeOp>();
}

/// Whether `op` is an `Unsigned`, or a `Signed` of what cannot be negative.
template <typename Unsigned, typename Signed>
bool actsAs(Operation *op) {
  return isa<Unsigned>(op) ||
         (isa<Signed>(op) && isFromRange(op->getOperand(0)));
}

int64_t findCommonConstancy(ArrayRef<const Lattice *> operands) {
  int64_t constancy = AxisInfo::longestRun;
  for (const Lattice *operand : operands)
    constancy = std::min(constancy, operand->getValue().constancy);
  return constancy;
}

AxisInfo inferElementwise(Operation *op, ArrayRef<const Lattice *> operands) {
  AxisInfo lhs = operands.front()->getValue(),
           rhs = operands.back()->getValue();
  AxisInfo result{1, 1, findCommonConstancy(operands)};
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
  } else if (actsAs<arith::RemUIOp, arith::RemSIOp>(op)) {
    result.contiguity = result.divisibility = findUncutRun(lhs, rhs);
  } else if (actsAs<arith::DivUIOp, arith::DivSIOp>(op)) {
    result.constancy = std::max(result.constancy, findUncutRun(lhs, rhs));
  } else if (APInt divisor;
             isa<arith::DivSIOp>(op) &&
             matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) &&
             divisor.isPowerOf2() && divisor.ule(divisorOf(lhs))) {
    result.divisibility = divisorOf(lhs) >> divisor.logBase2();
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
  explicit Propagation(DataFlowSolver &solver,
                       const AxisInfoAnalysis *all = nullptr, int64_t step = 1)
      : SparseForwardDataFlowAnalysis(solver), all(all), step(step) {}

  /// Of every `step`-th element. `own` follows from those of the operands.
  AxisInfo sample(Operation *op, AxisInfo own) const {
    if (!all)
      return own;
    own.constancy =
        std::max(own.constancy, all->get(op->getResult(0)).constancy / step);
    APInt divisor;
    bool divides = actsAs<arith::DivUIOp, arith::DivSIOp>(op);
    if (!(divides || isa<arith::RemUIOp>(op)) ||
        !matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) ||
        divisor != static_cast<uint64_t>(step))
      return own;
    AxisInfo counting = all->get(op->getOperand(0));
    int64_t run = std::min(counting.contiguity, counting.divisibility) / step;
    if (!run)
      return own;
    return divides ? AxisInfo{run, run, 1}
                   : AxisInfo{1, 1, AxisInfo::longestRun};
  }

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
      update(results[0],
             all ? AxisInfo{1, step, 1} : AxisInfo{longest, longest, 1});
    else if (isa<tile::SplatOp, tile::AddressOp, tile::PointerAtOp>(op))
      update(results[0], operands[0]->getValue());
    else if (isa<tile::ScratchOp>(op))
      update(results[0], {1, maxAccessBytes, longest});
    else if (isa<tile::CastPointerOp>(op))
      update(results[0],
             AxisInfo::join(operands[0]->getValue(), operands[1]->getValue()));
    else if (auto load = dyn_cast<tile::LoadOp>(op); load && !load.getFresh())
      update(results[0], {1, 1, findCommonConstancy(operands)});
    else if (op->hasTrait<OpTrait::Elementwise>() && results.size() == 1)
      update(results[0], sample(op, inferElementwise(op, operands)));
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

  const AxisInfoAnalysis *all;
  int64_t step;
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

AxisInfoAnalysis::AxisInfoAnalysis(Operation *function,
                                   const AxisInfoAnalysis &all, int64_t step)
    : step(step) {
  dataflow::loadBaselineAnalyses(solver);
  solver.load<Propagation>(&all, step);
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
  return std::min({limit, offsets.contiguity, offsets.divisibility,
                   std::max<int64_t>(
                       powerOfTwoIn(tile::lengthOf(access.offsets)) / step, 1),
                   std::max<int64_t>(std::max(powerOfTwoIn(access.alignment()),
                                              get(access.base).divisibility) /
                                         access.elementBytes(),
                                     1),
                   access.mask ? get(access.mask).constancy : limit});
}

} // namespace normc
