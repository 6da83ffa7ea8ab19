// The sine and the cosine.

#include "compiler/Lowering/Reals.h"

#include <numbers>

using namespace mlir;

namespace normc {

/// For float64 lanes: x / 2 pi, less the nearest integer. Each product of a
/// part of x and 24 bits of 1 / 2 pi is exact, so its whole turns can be
/// dropped. The bits suffice for any float32, and for a float64 as large.
/// For a float64, the second result has what the sums have rounded off.
std::pair<Value, Value> Reals::countTurns(Value x, bool isFloat32) {
  static constexpr std::array bits{0x28be60, 0xdb9391, 0x054a7f, 0x09d5f4,
                                   0x7d4d37, 0x7036d8, 0xa5664f, 0x10e410};
  constexpr int64_t highBits = -(int64_t{1} << 27);
  Value high = fromBits(arith::AndIOp::create(b, toBits(x), whole(highBits)));
  SmallVector<Value, 2> parts{high};
  if (!isFloat32)
    parts.push_back(sub(x, high));
  auto wrap = [&](Value v) { return sub(v, LLVM::RoundEvenOp::create(b, v)); };
  Value turns = number(0), lost = turns;
  for (int place = 0; int piece : bits) {
    Value factor = number(std::ldexp(piece, place -= 24));
    for (Value part : parts) {
      Value term = wrap(mul(part, factor)), sum = add(turns, term);
      if (Value taken = sub(sum, turns); !isFloat32)
        lost = add(lost, add(sub(turns, sub(sum, taken)), sub(term, taken)));
      turns = wrap(sum);
    }
  }
  return {where(Predicate::OLT, abs(x), 0x1p128, turns, number(std::nan(""))),
          lost};
}

/// For float64 lanes: the angle in [-pi/2, pi/2] whose sine is wanted.
Value Reals::foldAngle(std::pair<Value, Value> parts, bool isCosine) {
  auto [turns, lost] = parts;
  Value size = abs(turns), sign = copySign(number(1), turns);
  Value left = sub(sub(number(isCosine ? 0.25 : 0.5), size), mul(sign, lost));
  turns = isCosine ? left
                   : where(Predicate::OGT, size, 0.25, mul(sign, left),
                           add(turns, lost));
  return mul(turns, number(2 * std::numbers::pi));
}

/// (sin(x) / x - 1) / x^2 is a Taylor series in x^2, or in float32 a minimax
/// fit.
Value Reals::sineOfSmall(Value x) {
  SmallVector<double> series{-2.38591646e-08, 2.75237138e-06, -0.000198408361,
                             0.00833333087, -0.166666666};
  if (isDouble) {
    series.clear();
    for (int power = 21; power > 1; power -= 2)
      series.push_back((power & 2 ? -1 : 1) / std::tgamma(power + 1));
  }
  Value square = mul(x, x);
  return mulAdd(mul(evaluate(series, square), square), x, x);
}

Value Reals::sine(Value x, bool isCosine) {
  if (isDouble)
    return sineOfSmall(foldAngle(countTurns(x, /*isFloat32=*/false), isCosine));
  // The angle less a multiple of pi, which three floats hold well enough up to
  // here. The fused products round nothing that would cancel.
  constexpr double limit = 0x1p16;
  Value shifted =
      isCosine
          ? add(mulAdd(x, number(std::numbers::inv_pi), number(0.5)), shifter())
          : mulAdd(x, number(std::numbers::inv_pi), shifter());
  Value halfTurns = sub(sub(shifted, shifter()), number(isCosine ? 0.5 : 0));
  Value near = x;
  for (double part : {0x1.921fb6p1, -0x1.777a5cp-24, -0x1.ee59dap-49})
    near = LLVM::FMAOp::create(b, halfTurns, number(-part), near);
  near = fromBits(arith::XOrIOp::create(
      b, toBits(near), arith::ShLIOp::create(b, toBits(shifted), whole(31))));
  Value isNear =
      arith::CmpFOp::create(b, Predicate::ULT, abs(x), number(limit));
  return sineOfSmall(branchOnMask(
      b, isNear, [&] { return near; },
      [&]() -> Value {
        Value wide =
            arith::ExtFOp::create(b, laneType(b.getF64Type(), laneCount(x)), x);
        Reals doubles(b, target, wide);
        Value far = doubles.foldAngle(
            doubles.countTurns(wide, /*isFloat32=*/true), isCosine);
        return arith::SelectOp::create(b, isNear, near,
                                       arith::TruncFOp::create(b, type, far));
      }));
}

} // namespace normc
