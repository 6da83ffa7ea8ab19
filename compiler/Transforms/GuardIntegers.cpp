// Defines the integer operations that MLIR leaves undefined for some operands.

#include "compiler/Transforms/Passes.h"
#include "compiler/Transforms/Rewriting.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_GUARDINTEGERS
#include "compiler/Transforms/Passes.h.inc"

namespace {

class Guard {
public:
  explicit Guard(Operation *op)
      : op(op), b(op->getLoc(), op), type(op->getResult(0).getType()),
        bits(getElementTypeOrSelf(type).getIntOrFloatBitWidth()) {}

  /// A CPU traps on x / 0 and on the least integer / -1, and a masked-off lane
  /// may well hold either.
  void divideSafely() {
    Value divisor = op->getOperand(1);
    Value traps = equals(divisor, APInt::getZero(bits));
    if (isa<arith::DivSIOp, arith::RemSIOp>(op)) {
      Value isLeast = equals(op->getOperand(0), APInt::getSignedMinValue(bits));
      Value overflows = arith::AndIOp::create(
          b, isLeast, equals(divisor, APInt::getAllOnes(bits)));
      traps = arith::OrIOp::create(b, traps, overflows);
    }
    op->setOperand(
        1, arith::SelectOp::create(b, traps, filled(APInt(bits, 1)), divisor));
  }

  void shiftSafely() {
    Value count = op->getOperand(1), most = filled(APInt(bits, bits - 1));
    op->setOperand(1, arith::MinUIOp::create(b, count, most));
    if (isa<arith::ShRSIOp>(op))
      return;
    Value fits =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ule, count, most);
    Value shifted = b.clone(*op)->getResult(0);
    replace(op, arith::SelectOp::create(b, fits, shifted,
                                        filled(APInt::getZero(bits))));
  }

private:
  Value filled(const APInt &number) {
    Value scalar = arith::ConstantOp::create(
        b, b.getIntegerAttr(getElementTypeOrSelf(type), number));
    return tile::splatLike(b, b.getLoc(), scalar, type);
  }
  Value equals(Value value, const APInt &number) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, value,
                                 filled(number));
  }

  Operation *op;
  ImplicitLocOpBuilder b;
  Type type;
  unsigned bits;
};

struct GuardIntegers : impl::GuardIntegersBase<GuardIntegers> {
  void runOnOperation() override {
    for (Operation *op : listOps(getOperation()))
      if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
              op))
        Guard(op).divideSafely();
      else if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op))
        Guard(op).shiftSafely();
  }
};

} // namespace
} // namespace normc
