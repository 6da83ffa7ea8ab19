// Finds the maxima that only keep an exponential in range.

#include "compiler/Norm/Arithmetic.h"
#include "compiler/Norm/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_DETACHSHIFTS
#include "compiler/Norm/Passes.h.inc"

namespace {

/// How a value changes if `d` is added to the maximum: it gains `shift * d`, or
/// is multiplied by `exp(growth * d)`.
struct Response {
  int shift = 0, growth = 0;

  bool isNone() const { return !shift && !growth; }
};

/// Nothing if it is of neither form.
std::optional<Response> respond(Operation *op, Response first, Response last,
                                const AxisSet &varying) {
  int sign = isa<arith::SubFOp, arith::DivFOp>(op) ? -1 : 1;
  if (isa<arith::ExtFOp>(op))
    return first;
  if (isa<arith::AddFOp, arith::SubFOp>(op) && !first.growth && !last.growth)
    return Response{.shift = first.shift + sign * last.shift};
  if (isa<math::ExpOp>(op) && !first.growth)
    return Response{.growth = first.shift};
  if (first.shift || last.shift)
    return std::nullopt;
  if (isa<arith::MulFOp, arith::DivFOp>(op))
    return Response{.growth = first.growth + sign * last.growth};
  if (isa<math::LogOp>(op))
    return Response{.shift = first.growth};
  auto sum = dyn_cast<norm::ReduceOp>(op);
  if (sum && sum.getKind() == norm::Reduction::Sum &&
      (setOf(sum.getAxes()) & varying).none())
    return first;
  return std::nullopt;
}

bool changesNoResult(norm::ReduceOp extreme, norm::AxisAnalysis &axes) {
  // So that a long chain of sums cannot overflow.
  constexpr int most = 64;
  DenseMap<Value, Response> responses{{extreme, {.shift = 1}}};
  for (Operation *op = extreme->getNextNode(); op; op = op->getNextNode()) {
    if (llvm::all_of(op->getOperands(), [&](Value operand) {
          return responses.lookup(operand).isNone();
        }))
      continue;
    std::optional<Response> own =
        respond(op, responses.lookup(op->getOperand(0)),
                responses.lookup(op->getOperands().back()), axes.of(extreme));
    if (!own || std::abs(own->shift + own->growth) > most)
      return false;
    responses[op->getResult(0)] = *own;
  }
  return true;
}

struct DetachShifts : impl::DetachShiftsBase<DetachShifts> {
  void runOnOperation() override {
    norm::AxisAnalysis axes;
    for (norm::ReduceOp op : getOperation().getOps<norm::ReduceOp>()) {
      if (op.getKind() != norm::Reduction::Max ||
          !isa<FloatType>(op.getType()) || !changesNoResult(op, axes))
        continue;
      Builder b(op.getLoc(), op->getNextNode());
      auto detached = norm::DetachOp::create(b, op);
      op.getResult().replaceAllUsesExcept(detached, detached);
    }
  }
};

} // namespace
} // namespace normc
