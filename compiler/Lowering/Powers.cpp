// Roots, logarithms and powers.

#include "compiler/Lowering/Reals.h"

#include <numbers>

using namespace mlir;

namespace normc {

Value Reals::rsqrt(Value x) {
  return has(FastMath::Rsqrt) ? fast(FastMath::Rsqrt, x)
                              : div(number(1), LLVM::SqrtOp::create(b, x));
}

/// With x = m 2^e and m near 1. In float64, log m = 2 atanh((m - 1) / (m + 1)).
/// In float32 it is a minimax fit in m - 1, which needs no division.
Value Reals::logBySeries(Value x, bool inBits) {
  double least = std::ldexp(1.0, static_cast<int>(1 - bias));
  Value bits = toBits(where(Predicate::OLT, x, least,
                            mul(x, number(std::ldexp(1.0, fractionBits))), x));
  Value exponent = arith::ShRSIOp::create(
      b, arith::SubIOp::create(b, bits, toBits(number(std::sqrt(0.5)))),
      whole(fractionBits));
  Value m = fromBits(arith::SubIOp::create(
      b, bits, arith::ShLIOp::create(b, exponent, whole(fractionBits))));
  Value e =
      sub(arith::SIToFPOp::create(b, type, exponent),
          where(Predicate::OLT, x, least, number(fractionBits), number(0)));

  Value first = sub(m, number(1)), rest;
  if (isDouble) {
    Value s = div(first, add(m, number(1))), square = mul(s, s);
    SmallVector<double> series;
    for (int power = 21; power > 1; power -= 2)
      series.push_back(2.0 / power);
    first = add(s, s);
    rest = mul(s, mul(evaluate(series, square), square));
  } else {
    rest = mul(
        mul(first, first),
        evaluate({-0.0763454457, 0.127616544, -0.131602013, 0.142017491,
                  -0.166233546, 0.200012272, -0.250008211, 0.333333317, -0.5},
                 first));
  }
  Value result = inBits
                     ? mulAdd(add(first, rest), number(std::numbers::log2e), e)
                     : mulAdd(e, number(ln2High()),
                              add(first, mulAdd(e, number(ln2Low()), rest)));
  result = where(Predicate::OEQ, x, HUGE_VAL, x, result);
  result = where(Predicate::OEQ, x, 0, number(-HUGE_VAL), result);
  return where(Predicate::ULT, x, 0, number(std::nan("")), result);
}

/// `excess` is x - 1. Near 1, the instruction has only an absolute accuracy.
Value Reals::logByInstruction(Value x, Value excess, FastMath function,
                              bool inBits) {
  double unit = inBits ? std::numbers::log2e : 1;
  Value large = fast(function, x);
  return where(Predicate::OLT, abs(excess), nearZero,
               mul(excess, evaluate({-unit / 2, unit}, excess)),
               inBits ? large : mul(large, number(std::numbers::ln2)));
}

Value Reals::log(Value x, bool inBits) {
  if (accuracy == Accuracy::Full || !has(FastMath::Log2))
    return logBySeries(x, inBits);
  return logByInstruction(x, sub(x, number(1)), FastMath::Log2, inBits);
}

/// The logarithm of 1 + x as rounded, corrected for that rounding.
Value Reals::log1p(Value x) {
  Value sum = add(x, number(1));
  if (accuracy != Accuracy::Full && has(FastMath::FlushedLog2))
    return logByInstruction(sum, x, FastMath::FlushedLog2, /*inBits=*/false);
  Value lost = mul(sub(x, sub(sum, number(1))), invert(sum));
  Value result = add(logBySeries(sum, /*inBits=*/false),
                     where(Predicate::UNO, lost, 0, number(0), lost));
  return where(Predicate::OEQ, sum, 1, x, result);
}

/// A large logarithm and its product lose digits to their roundings, which
/// are found again and put back.
Value Reals::powOfSize(Value size, Value y) {
  Value bits = logBySeries(size, /*inBits=*/true), power = mul(y, bits);
  if (accuracy != Accuracy::Full)
    return exp2(power);
  Value half = exp2BySeries(mul(bits, number(-0.5)));
  Value rest = where(Predicate::OGT, abs(bits), 4,
                     sub(mul(mul(size, half), half), number(1)), number(0));
  Value lost = LLVM::FMAOp::create(b, y, bits, mul(power, number(-1)));
  Value error = add(mul(y, rest), mul(lost, number(std::numbers::ln2)));
  error = where(Predicate::OLT, abs(error), 0.01, error, number(0));
  return mul(exp2BySeries(power), add(number(1), error));
}

Value Reals::pow(Value x, Value y) {
  Value size = abs(x);
  Value result = where(Predicate::OEQ, size, 1, number(1), powOfSize(size, y));
  auto fraction = [&](Value v) { return sub(v, LLVM::FFloorOp::create(b, v)); };
  Value real =
      where(Predicate::OEQ, size, HUGE_VAL, result, number(std::nan("")));
  Value ofNegative = where(Predicate::OGT, fraction(y), 0, real, result);
  result = where(Predicate::OLT, x, 0, ofNegative, result);
  result = where(Predicate::OEQ, fraction(mul(y, number(0.5))), 0.5,
                 copySign(result, x), result);
  result =
      where(Predicate::UNO, y, 0, where(Predicate::OEQ, x, 1, x, y), result);
  return where(Predicate::OEQ, y, 0, number(1), result);
}

} // namespace normc
