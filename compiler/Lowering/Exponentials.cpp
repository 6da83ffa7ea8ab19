// The exponential, and the functions that are made of it.

#include "compiler/Lowering/Reals.h"

#include <numbers>

using namespace mlir;

namespace normc {

double Reals::ln2High() const {
  int bits = fractionBits - 11;
  return std::ldexp(std::floor(std::ldexp(std::numbers::ln2, bits)), -bits);
}

double Reals::ln2Low() const {
  // Not by way of long double, whose precision depends on the host.
  constexpr double beyondDouble = 0x1.acp-56;
  return std::numbers::ln2 - ln2High() + beyondDouble;
}

Value Reals::twoTo(Value exponent) {
  return fromBits(arith::ShLIOp::create(
      b, arith::AddIOp::create(b, exponent, whole(bias)), whole(fractionBits)));
}

/// Two factors, because 2^exponent itself may not be a normal number.
Value Reals::scale(Value excess, Value exponent) {
  Value half = arith::ShRSIOp::create(b, exponent, whole(1));
  Value rest = arith::SubIOp::create(b, exponent, half);
  return mul(mul(add(excess, number(1)), twoTo(half)), twoTo(rest));
}

std::pair<Value, Value> Reals::splitExp(Value x) {
  Value shifted = mulAdd(x, number(std::numbers::log2e), shifter());
  Value n = sub(shifted, shifter());
  Value r = mulAdd(n, number(-ln2Low()), mulAdd(n, number(-ln2High()), x));
  SmallVector<double> series;
  for (int power = isDouble ? 13 : 7; power > 1; --power)
    series.push_back(1 / std::tgamma(power + 1));
  return {arith::SubIOp::create(b, toBits(shifted), toBits(shifter())),
          mulAdd(r, mul(evaluate(series, r), r), r)};
}

Value Reals::exp(Value x) {
  if (has(FastMath::Exp2))
    return fast(FastMath::Exp2, mul(x, number(std::numbers::log2e)));
  // Beyond these the result is zero or infinite anyway.
  double limit =
      std::numbers::ln2 * static_cast<double>(bias + fractionBits + 2);
  x = where(Predicate::OGT, x, limit, number(limit), x);
  x = where(Predicate::OLT, x, -limit, number(-limit), x);
  auto [exponent, excess] = splitExp(x);
  return scale(excess, exponent);
}

Value Reals::exp2(Value x) {
  return has(FastMath::Exp2) ? fast(FastMath::Exp2, x) : exp2BySeries(x);
}

Value Reals::exp2BySeries(Value x) {
  auto limit = static_cast<double>(bias + fractionBits + 2);
  x = where(Predicate::OGT, x, limit, number(limit), x);
  x = where(Predicate::OLT, x, -limit, number(-limit), x);
  Value shifted = add(x, shifter());
  auto [exponent, excess] =
      splitExp(mul(sub(x, sub(shifted, shifter())), number(std::numbers::ln2)));
  Value nearest = arith::SubIOp::create(b, toBits(shifted), toBits(shifter()));
  return scale(excess, arith::AddIOp::create(b, exponent, nearest));
}

Value Reals::expm1(Value x) {
  if (accuracy != Accuracy::Full && has(FastMath::FlushedExp2)) {
    Value power =
        fast(FastMath::FlushedExp2, mul(x, number(std::numbers::log2e)));
    return where(Predicate::OLT, abs(x), nearZero,
                 mul(x, evaluate({0.5, 1}, x)), sub(power, number(1)));
  }
  // From here on, the 1 is lost in the rounding, or the exponential is.
  double limit = std::numbers::ln2 * (fractionBits + 2);
  Value bounded = where(Predicate::OLT, x, -limit, number(-limit), x);
  double overflow = std::numbers::ln2 * static_cast<double>(bias + 2);
  auto [exponent, excess] =
      splitExp(where(Predicate::OGT, x, overflow, number(overflow), bounded));
  Value power = twoTo(exponent);
  Value small = mulAdd(power, excess, sub(power, number(1)));
  return where(Predicate::OGT, x, limit, scale(excess, exponent), small);
}

Value Reals::sigmoid(Value x) {
  Value power =
      has(FastMath::FlushedExp2)
          ? fast(FastMath::FlushedExp2, mul(x, number(-std::numbers::log2e)))
          : exp(mul(x, number(-1)));
  return invert(add(number(1), power));
}

/// `large` is the value at |x|, with the absolute error of a number near 1.
/// Below `limit`, f(x) / x - 1 is `fit` in the square of x.
Value Reals::joinOdd(Value x, Value large, double slope, double limit,
                     ArrayRef<double> fit) {
  large = copySign(large, x);
  if (accuracy == Accuracy::Absolute)
    return large;
  if (accuracy == Accuracy::Narrow)
    return where(Predicate::OLT, abs(x), nearZero, mul(x, number(slope)),
                 large);
  return where(Predicate::OLT, abs(x), limit,
               mulAdd(evaluate(fit, mul(x, x)), x, x), large);
}

Value Reals::tanh(Value x) {
  Value size = abs(x);
  if (has(FastMath::FlushedExp2)) {
    Value power =
        fast(FastMath::FlushedExp2, mul(size, number(2 * std::numbers::log2e)));
    Value large = mulAdd(invert(add(power, number(1))), number(-2), number(1));
    return joinOdd(x, large, 1, 0.75,
                   {0.0019095024520644527, -0.00793380762324533,
                    0.021615318898136636, -0.053935853550589274,
                    0.13333179635256995, -0.3333333213635708, 0});
  }
  // It is t / (t + 2), where t = e^(2|x|) - 1 is found without cancelling.
  constexpr double saturated = 20;
  size = where(Predicate::OGT, size, saturated, number(saturated), size);
  auto [exponent, excess] = splitExp(add(size, size));
  Value power = twoTo(exponent);
  Value t = mulAdd(power, excess, sub(power, number(1)));
  return copySign(div(t, add(t, number(2))), x);
}

/// In float32, log2(erfc a) / a is a minimax fit up to 4.2, where erf has
/// rounded to 1. Beyond that it goes on falling.
Value Reals::erf(Value x) {
  Value size = abs(x);
  if (isDouble)
    return copySign(erfOfDouble(size), x);
  static constexpr std::array fromZero{
      -1.65547805e-05, 0.000203418445, -0.00070342626, -0.00203519612,
      0.029311338,     -0.148932659,   -0.918329923,   -1.62791389};
  static constexpr std::array fromLimit{
      -2.3339939e-05, 0.000532787186, -0.00550740754, 0.0347693272,
      -0.153779136,   -0.916053049,   -1.62835588};
  Value bits = mul(size, evaluate(accuracy == Accuracy::Full
                                      ? ArrayRef<double>(fromLimit)
                                      : fromZero,
                                  size));
  Value rest = has(FastMath::FlushedExp2) ? fast(FastMath::FlushedExp2, bits)
                                          : exp2(bits);
  return joinOdd(x, sub(number(1), rest), 2 * std::numbers::inv_sqrtpi, 0.875,
                 {-0.000620322302, 0.00503217576, -0.0267914597, 0.112824552,
                  -0.376125505, 0.128379157});
}

/// A Taylor series below 1. From there on, erfc(a) e^(a^2) is a polynomial in
/// 1 / (a + 2) - 1/4, from a Chebyshev fit up to where erf rounds to 1.
Value Reals::erfOfDouble(Value size) {
  static constexpr std::array fit{
      239.24359154423945,  1113.014517279472,  -124.78405966087504,
      -237.67173049181665, 115.93361526636036, 28.89912445218672,
      -45.7086789412631,   2.8542667062102476, 16.088712994391187,
      -3.4698982315685205, -7.165400820941389, 0.9556204548240508,
      5.054629185005612,   3.866531107879802,  1.708743389655834,
      0.2553956763105057};
  constexpr double saturated = 6;
  size = where(Predicate::OGT, size, saturated, number(saturated), size);
  Value negated = sub(number(0), mul(size, size));
  SmallVector<double> series;
  for (int n = 17; n >= 0; --n)
    series.push_back(2 * std::numbers::inv_sqrtpi / std::tgamma(n + 1) /
                     (2 * n + 1));
  series.back() -= 1;
  Value small = mulAdd(size, evaluate(series, negated), size);
  Value t = sub(invert(add(size, number(2))), number(0.25));
  Value large = sub(number(1), mul(evaluate(fit, t), exp(negated)));
  return where(Predicate::OLT, size, 1, small, large);
}

} // namespace normc
