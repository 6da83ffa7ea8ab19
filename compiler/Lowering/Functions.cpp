// The elementary functions: an exact range reduction, then a Taylor series.

#include "compiler/Lowering/Lanes.h"
#include "compiler/Lowering/Numerics.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using arith::CmpFPredicate;

namespace normc {
namespace {

/// Arithmetic on lanes of one float type, and on the integers of their bits.
class Reals {
public:
  Reals(Builder &b, Value like, bool fuses = false)
      : b(b), fuses(fuses), type(like.getType()),
        element(getElementTypeOrSelf(type)), isDouble(element.isF64()),
        fractionBits(isDouble ? 52 : 23), bias(isDouble ? 1023 : 127),
        bitsType(laneType(b.getIntegerType(element.getIntOrFloatBitWidth()),
                          laneCount(like))) {}

  Value exp(Value x) {
    // Beyond these the result is zero or infinite anyway.
    double limit =
        std::numbers::ln2 * static_cast<double>(bias + fractionBits + 2);
    x = where(CmpFPredicate::OGT, x, limit, number(limit), x);
    x = where(CmpFPredicate::OLT, x, -limit, number(-limit), x);
    auto [exponent, excess] = splitExp(x);
    return scale(excess, exponent);
  }

  /// Exact where x is an integer.
  Value exp2(Value x) {
    auto limit = static_cast<double>(bias + fractionBits + 2);
    x = where(CmpFPredicate::OGT, x, limit, number(limit), x);
    x = where(CmpFPredicate::OLT, x, -limit, number(-limit), x);
    Value shifter = number(std::ldexp(1.5, fractionBits));
    Value shifted = add(x, shifter);
    auto [exponent, excess] =
        splitExp(mul(sub(x, sub(shifted, shifter)), number(std::numbers::ln2)));
    Value nearest = arith::SubIOp::create(b, toBits(shifted), toBits(shifter));
    return scale(excess, arith::AddIOp::create(b, exponent, nearest));
  }

  Value expm1(Value x) {
    Value size = LLVM::FAbsOp::create(b, x);
    auto [exponent, excess] =
        splitExp(where(CmpFPredicate::OLT, size, 1, x, number(0)));
    Value power = twoTo(exponent);
    Value small = add(mul(power, excess), sub(power, number(1)));
    return where(CmpFPredicate::OLT, size, 1, small, sub(exp(x), number(1)));
  }

  /// The logarithm of 1 + x as rounded, corrected for that rounding.
  Value log1p(Value x) {
    Value sum = add(x, number(1));
    Value result = mul(log(sum), div(x, sub(sum, number(1))));
    result = where(CmpFPredicate::OEQ, sum, 1, x, result);
    return where(CmpFPredicate::OEQ, x, HUGE_VAL, x, result);
  }

  /// With C's special cases. The error grows with |y log x|.
  /// A large logarithm and its product lose digits to their roundings, which
  /// are found again and put back.
  Value powOfSize(Value size, Value y) {
    Value bits = log(size, /*inBits=*/true), power = mul(y, bits);
    Value half = exp2(mul(bits, number(-0.5)));
    Value rest = where(CmpFPredicate::OGT, LLVM::FAbsOp::create(b, bits), 4,
                       sub(mul(mul(size, half), half), number(1)), number(0));
    Value lost = LLVM::FMAOp::create(b, y, bits, mul(power, number(-1)));
    Value error = add(mul(y, rest), mul(lost, number(std::numbers::ln2)));
    error = where(CmpFPredicate::OLT, LLVM::FAbsOp::create(b, error), 0.01,
                  error, number(0));
    return mul(exp2(power), add(number(1), error));
  }

  Value pow(Value x, Value y) {
    Value size = LLVM::FAbsOp::create(b, x);
    Value result =
        where(CmpFPredicate::OEQ, size, 1, number(1), powOfSize(size, y));
    auto fraction = [&](Value v) {
      return sub(v, LLVM::FFloorOp::create(b, v));
    };
    Value real =
        where(CmpFPredicate::OEQ, size, HUGE_VAL, result, number(std::nan("")));
    Value ofNegative = where(CmpFPredicate::OGT, fraction(y), 0, real, result);
    result = where(CmpFPredicate::OLT, x, 0, ofNegative, result);
    result = where(CmpFPredicate::OEQ, fraction(mul(y, number(0.5))), 0.5,
                   LLVM::CopySignOp::create(b, result, x), result);
    result = where(CmpFPredicate::UNO, y, 0,
                   where(CmpFPredicate::OEQ, x, 1, x, y), result);
    return where(CmpFPredicate::OEQ, y, 0, number(1), result);
  }

  /// For float64 lanes: x / 2 pi, less the nearest integer. Each product of a
  /// part of x and 24 bits of 1 / 2 pi is exact, so its whole turns can be
  /// dropped. The bits suffice for any float32, and for a float64 as large.
  /// For a float64, the second result has what the sums have rounded off.
  std::pair<Value, Value> countTurns(Value x, bool isFloat32) {
    static constexpr std::array bits{0x28be60, 0xdb9391, 0x054a7f, 0x09d5f4,
                                     0x7d4d37, 0x7036d8, 0xa5664f, 0x10e410};
    constexpr int64_t highBits = -(int64_t{1} << 27);
    Value high = fromBits(arith::AndIOp::create(b, toBits(x), whole(highBits)));
    SmallVector<Value, 2> parts{high};
    if (!isFloat32)
      parts.push_back(sub(x, high));
    auto wrap = [&](Value v) {
      return sub(v, LLVM::RoundEvenOp::create(b, v));
    };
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
    return {where(CmpFPredicate::OLT, LLVM::FAbsOp::create(b, x), 0x1p128,
                  turns, number(std::nan(""))),
            lost};
  }

  /// For float64 lanes: the angle in [-pi/2, pi/2] whose sine is wanted.
  Value foldAngle(std::pair<Value, Value> parts, bool isCosine) {
    auto [turns, lost] = parts;
    Value size = LLVM::FAbsOp::create(b, turns),
          sign = LLVM::CopySignOp::create(b, number(1), turns);
    Value left = sub(sub(number(isCosine ? 0.25 : 0.5), size), mul(sign, lost));
    turns = isCosine ? left
                     : where(CmpFPredicate::OGT, size, 0.25, mul(sign, left),
                             add(turns, lost));
    return mul(turns, number(2 * std::numbers::pi));
  }

  Value sineOfSmall(Value x) {
    Value negated = sub(number(0), mul(x, x)), series = number(0);
    for (int power = isDouble ? 21 : 13; power > 1; power -= 2)
      series = mul(add(series, number(1 / std::tgamma(power + 1))), negated);
    return add(x, mul(x, series));
  }

  /// tanh |x| = t / (t + 2), where t = e^(2|x|) - 1 is found without
  /// cancelling.
  Value tanh(Value x) {
    constexpr double saturated = 20;
    Value size = LLVM::FAbsOp::create(b, x);
    size = where(CmpFPredicate::OGT, size, saturated, number(saturated), size);
    auto [exponent, excess] = splitExp(add(size, size));
    Value power = twoTo(exponent);
    Value t = add(mul(power, excess), sub(power, number(1)));
    return LLVM::CopySignOp::create(b, div(t, add(t, number(2))), x);
  }

  /// With x = m 2^e and m near 1, log m = 2 atanh((m - 1) / (m + 1)).
  Value log(Value x, bool inBits = false) {
    double least = std::ldexp(1.0, static_cast<int>(1 - bias));
    Value bits =
        toBits(where(CmpFPredicate::OLT, x, least,
                     mul(x, number(std::ldexp(1.0, fractionBits))), x));
    Value exponent = arith::ShRSIOp::create(
        b, arith::SubIOp::create(b, bits, toBits(number(std::sqrt(0.5)))),
        whole(fractionBits));
    Value m = fromBits(arith::SubIOp::create(
        b, bits, arith::ShLIOp::create(b, exponent, whole(fractionBits))));
    Value e = sub(
        arith::SIToFPOp::create(b, type, exponent),
        where(CmpFPredicate::OLT, x, least, number(fractionBits), number(0)));

    Value s = div(sub(m, number(1)), add(m, number(1)));
    Value square = mul(s, s);
    Value series = number(0);
    for (int power = isDouble ? 21 : 9; power > 1; power -= 2)
      series = mul(add(series, number(2.0 / power)), square);
    Value result;
    if (inBits) {
      result = add(
          e, mul(add(add(s, s), mul(s, series)), number(std::numbers::log2e)));
    } else {
      Value small = add(mul(s, series), mul(e, number(ln2Low())));
      result = add(mul(e, number(ln2High())), add(add(s, s), small));
    }

    result = where(CmpFPredicate::OEQ, x, HUGE_VAL, x, result);
    result = where(CmpFPredicate::OEQ, x, 0, number(-HUGE_VAL), result);
    return where(CmpFPredicate::ULT, x, 0, number(std::nan("")), result);
  }

  /// A Taylor series below 1. From there on, erfc(a) e^(a^2) is a polynomial
  /// in 1 / (a + 2) - 1/4, from a Chebyshev fit up to where erf rounds to 1.
  Value erf(Value x) {
    static constexpr std::array shortFit{-3.432347396924676, -6.97460749423169,
                                         0.9554871702885234, 5.053971592187823,
                                         3.866531224408963,  1.7087439590739468,
                                         0.25539567631050575};
    static constexpr std::array longFit{
        239.24359154423945,  1113.014517279472,  -124.78405966087504,
        -237.67173049181665, 115.93361526636036, 28.89912445218672,
        -45.7086789412631,   2.8542667062102476, 16.088712994391187,
        -3.4698982315685205, -7.165400820941389, 0.9556204548240508,
        5.054629185005612,   3.866531107879802,  1.708743389655834,
        0.2553956763105057};
    double saturated = isDouble ? 6 : 4;
    Value size = LLVM::FAbsOp::create(b, x);
    size = where(CmpFPredicate::OGT, size, saturated, number(saturated), size);
    Value negated = sub(number(0), mul(size, size));
    Value series = number(0);
    for (int n = isDouble ? 17 : 9; n > 0; --n)
      series = mul(add(series, number(2 * std::numbers::inv_sqrtpi /
                                      std::tgamma(n + 1) / (2 * n + 1))),
                   negated);
    Value small = add(
        size, mul(size, add(series, number(2 * std::numbers::inv_sqrtpi - 1))));

    Value t = sub(div(number(1), add(size, number(2))), number(0.25));
    Value fit = number(0);
    for (double coefficient : isDouble ? ArrayRef<double>(longFit) : shortFit)
      fit = add(mul(fit, t), number(coefficient));
    Value large = sub(number(1), mul(fit, exp(negated)));
    return LLVM::CopySignOp::create(
        b, where(CmpFPredicate::OLT, size, 1, small, large), x);
  }

private:
  /// Two factors, because 2^exponent itself may not be a normal number.
  Value scale(Value excess, Value exponent) {
    Value half = arith::ShRSIOp::create(b, exponent, whole(1));
    Value rest = arith::SubIOp::create(b, exponent, half);
    return mul(mul(add(excess, number(1)), twoTo(half)), twoTo(rest));
  }

  /// e^x = 2^exponent (1 + excess).
  std::pair<Value, Value> splitExp(Value x) {
    // Adding this leaves the nearest integer in the low bits.
    Value shifter = number(std::ldexp(1.5, fractionBits));
    Value shifted = mulAdd(x, number(std::numbers::log2e), shifter);
    Value n = sub(shifted, shifter);
    Value r = subProduct(subProduct(x, n, ln2High()), n, ln2Low());
    int power = isDouble ? 13 : 7;
    Value series = number(1 / std::tgamma(power + 1));
    while (--power > 1)
      series = mulAdd(series, r, number(1 / std::tgamma(power + 1)));
    series = mul(series, r);
    return {arith::SubIOp::create(b, toBits(shifted), toBits(shifter)),
            add(r, mul(r, series))};
  }

  /// The leading bits of ln 2: few enough that any exponent times it is exact.
  double ln2High() const {
    int bits = fractionBits - 11;
    return std::ldexp(std::floor(std::ldexp(std::numbers::ln2, bits)), -bits);
  }
  double ln2Low() const {
    return static_cast<double>(std::numbers::ln2_v<long double> - ln2High());
  }

  Value twoTo(Value exponent) {
    return fromBits(arith::ShLIOp::create(
        b, arith::AddIOp::create(b, exponent, whole(bias)),
        whole(fractionBits)));
  }
  Value where(CmpFPredicate predicate, Value x, double limit, Value yes,
              Value no) {
    return arith::SelectOp::create(
        b, arith::CmpFOp::create(b, predicate, x, number(limit)), yes, no);
  }
  Value number(double value) { return real(b, type, value); }
  Value whole(int64_t value) { return integer(b, bitsType, value); }
  Value toBits(Value x) { return LLVM::BitcastOp::create(b, bitsType, x); }
  Value fromBits(Value bits) { return reinterpret(b, bits, element); }
  Value add(Value x, Value y) { return arith::AddFOp::create(b, x, y); }
  Value sub(Value x, Value y) { return arith::SubFOp::create(b, x, y); }
  Value mul(Value x, Value y) { return arith::MulFOp::create(b, x, y); }
  Value mulAdd(Value x, Value y, Value z) {
    return fuses ? LLVM::FMulAddOp::create(b, x, y, z) : add(mul(x, y), z);
  }
  Value subProduct(Value x, Value y, double factor) {
    return fuses ? mulAdd(y, number(-factor), x)
                 : sub(x, mul(y, number(factor)));
  }
  Value div(Value x, Value y) { return arith::DivFOp::create(b, x, y); }

  Builder &b;
  bool fuses;
  Type type, element;
  bool isDouble;
  int fractionBits;
  int64_t bias;
  Type bitsType;
};

} // namespace

Value expandErf(Builder &b, Value x) { return Reals(b, x).erf(x); }
Value expandExp(Builder &b, Value x, bool fuses) {
  return Reals(b, x, fuses).exp(x);
}
Value expandLog(Builder &b, Value x) { return Reals(b, x).log(x); }
Value expandExp2(Builder &b, Value x) { return Reals(b, x).exp2(x); }
Value expandExpm1(Builder &b, Value x) { return Reals(b, x).expm1(x); }
Value expandLog2(Builder &b, Value x) {
  return Reals(b, x).log(x, /*inBits=*/true);
}
Value expandLog1p(Builder &b, Value x) { return Reals(b, x).log1p(x); }
Value expandPow(Builder &b, Value x, Value y) { return Reals(b, x).pow(x, y); }

Value expandSine(Builder &b, Value x, bool isCosine) {
  Type wideType = laneType(b.getF64Type(), laneCount(x));
  bool isFloat32 = x.getType() != wideType;
  Value wide = isFloat32 ? arith::ExtFOp::create(b, wideType, x) : x;
  Reals doubles(b, wide);
  Value angle =
      doubles.foldAngle(doubles.countTurns(wide, isFloat32), isCosine);
  if (isFloat32)
    angle = arith::TruncFOp::create(b, x.getType(), angle);
  return Reals(b, x).sineOfSmall(angle);
}

Value expandTanh(Builder &b, Value x) { return Reals(b, x).tanh(x); }

/// (tanh(x) / x - 1) / x^2 is a polynomial in x^2, from a Chebyshev fit.
Value expandSmallTanh(Builder &b, Value x) {
  static constexpr std::array fit{0.0019095024520644527, -0.00793380762324533,
                                  0.021615318898136636,  -0.053935853550589274,
                                  0.13333179635256995,   -0.3333333213635708};
  Value square = arith::MulFOp::create(b, x, x);
  Value series = real(b, x.getType(), fit.front());
  for (double coefficient : llvm::drop_begin(fit))
    series = LLVM::FMulAddOp::create(b, series, square,
                                     real(b, x.getType(), coefficient));
  return LLVM::FMulAddOp::create(b, arith::MulFOp::create(b, series, square), x,
                                 x);
}

} // namespace normc
