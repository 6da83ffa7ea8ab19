// The elementary functions, with no library behind them. Each is an exact range
// reduction and a polynomial, or an instruction where a GPU has one.

#ifndef NORMC_COMPILER_LOWERING_REALS_H
#define NORMC_COMPILER_LOWERING_REALS_H

#include "compiler/Lowering/Lanes.h"
#include "compiler/Norm/Accuracy.h"

#include <cmath>

namespace normc {

/// Works on lanes of float32 or of float64. MLIR's own approximations are for
/// float32 alone.
class Reals {
public:
  Reals(Builder &b, const Target &target, mlir::Value like,
        Accuracy accuracy = Accuracy::Full)
      : b(b), target(target), accuracy(accuracy), type(like.getType()),
        element(getElementTypeOrSelf(type)), isDouble(element.isF64()),
        fractionBits(isDouble ? 52 : 23), bias(isDouble ? 1023 : 127),
        bitsType(laneType(b.getIntegerType(element.getIntOrFloatBitWidth()),
                          laneCount(like))) {}

  // Exponentials.cpp

  mlir::Value exp(mlir::Value x);
  /// Exact where x is an integer.
  mlir::Value exp2(mlir::Value x);
  mlir::Value expm1(mlir::Value x);
  mlir::Value sigmoid(mlir::Value x);
  mlir::Value tanh(mlir::Value x);
  mlir::Value erf(mlir::Value x);

  // Powers.cpp

  mlir::Value rsqrt(mlir::Value x);
  mlir::Value log(mlir::Value x, bool inBits = false);
  mlir::Value log1p(mlir::Value x);
  /// With C's special cases.
  mlir::Value pow(mlir::Value x, mlir::Value y);

  // Sines.cpp

  mlir::Value sine(mlir::Value x, bool isCosine);

private:
  using Value = mlir::Value;
  using Predicate = mlir::arith::CmpFPredicate;

  /// Below this, a narrow result takes the first terms of a series. From here
  /// on, an absolute error of 2^-22 is a relative one of 2^-15.
  static constexpr double nearZero = 0x1p-7;

  Value exp2BySeries(Value x);
  Value erfOfDouble(Value size);
  /// e^x = 2^exponent (1 + excess).
  std::pair<Value, Value> splitExp(Value x);
  Value scale(Value excess, Value exponent);
  /// For a function that is odd, and `slope` times x near zero.
  Value joinOdd(Value x, Value large, double slope, double limit,
                llvm::ArrayRef<double> fit);

  Value logBySeries(Value x, bool inBits);
  Value logByInstruction(Value x, Value excess, FastMath function, bool inBits);
  Value powOfSize(Value size, Value y);

  std::pair<Value, Value> countTurns(Value x, bool isFloat32);
  Value foldAngle(std::pair<Value, Value> parts, bool isCosine);
  Value sineOfSmall(Value x);

  bool has(FastMath function) const {
    return !isDouble && target.has(function);
  }
  Value fast(FastMath function, Value x) {
    return mapLanes(b, x, [&](mlir::ValueRange scalar) {
      return target.emitFastMath(b, function, scalar);
    });
  }
  /// It may be zero in place of a subnormal.
  Value invert(Value x) {
    return has(FastMath::FlushedReciprocal)
               ? fast(FastMath::FlushedReciprocal, x)
               : div(number(1), x);
  }
  /// The highest power comes first.
  Value evaluate(llvm::ArrayRef<double> coefficients, Value x) {
    Value sum = number(coefficients.front());
    for (double coefficient : coefficients.drop_front())
      sum = mulAdd(sum, x, number(coefficient));
    return sum;
  }
  /// Adding this leaves the nearest integer in the low bits.
  Value shifter() { return number(std::ldexp(1.5, fractionBits)); }
  /// The leading bits of ln 2: few enough that any exponent times it is exact.
  double ln2High() const;
  double ln2Low() const;
  Value twoTo(Value exponent);

  Value where(Predicate predicate, Value x, double limit, Value yes, Value no) {
    return mlir::arith::SelectOp::create(
        b, mlir::arith::CmpFOp::create(b, predicate, x, number(limit)), yes,
        no);
  }
  Value number(double value) { return real(b, type, value); }
  Value whole(int64_t value) { return integer(b, bitsType, value); }
  Value toBits(Value x) {
    return mlir::LLVM::BitcastOp::create(b, bitsType, x);
  }
  Value fromBits(Value bits) { return reinterpret(b, bits, element); }
  Value abs(Value x) { return mlir::LLVM::FAbsOp::create(b, x); }
  Value copySign(Value x, Value sign) {
    return mlir::LLVM::CopySignOp::create(b, x, sign);
  }
  Value add(Value x, Value y) { return mlir::arith::AddFOp::create(b, x, y); }
  Value sub(Value x, Value y) { return mlir::arith::SubFOp::create(b, x, y); }
  Value mul(Value x, Value y) { return mlir::arith::MulFOp::create(b, x, y); }
  Value div(Value x, Value y) { return mlir::arith::DivFOp::create(b, x, y); }
  /// Fused where the machine can.
  Value mulAdd(Value x, Value y, Value z) {
    return mlir::LLVM::FMulAddOp::create(b, x, y, z);
  }

  Builder &b;
  const Target &target;
  Accuracy accuracy;
  mlir::Type type, element;
  bool isDouble;
  int fractionBits;
  int64_t bias;
  mlir::Type bitsType;
};

} // namespace normc

#endif // NORMC_COMPILER_LOWERING_REALS_H
