#include "compiler/Lowering/Float8.h"

#include "compiler/Lowering/Lanes.h"
#include "compiler/Lowering/Numerics.h"

using namespace mlir;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

namespace normc {
namespace {

/// The bits of 2 ** -127, which is E8M0's least, and a subnormal in float32.
constexpr int64_t leastPower = 1 << 22;

/// These have no infinity, and their NaN is in the place of -0.
bool isFnuz(Type format) {
  return isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(format);
}

Type like(Value value, Type element) {
  return laneType(element, laneCount(value));
}

/// An E8M0 is the exponent of a float32.
Value widenPower(Builder &b, Value bytes) {
  Value code = arith::ExtUIOp::create(b, like(bytes, b.getI32Type()), bytes);
  auto word = [&](int64_t number) {
    return integer(b, code.getType(), number);
  };
  Value bits = arith::MaxUIOp::create(
      b, arith::ShLIOp::create(b, code, word(23)), word(leastPower));
  return reinterpret(b,
                     arith::SelectOp::create(b, isEqual(b, code, word(0xff)),
                                             word(0x7fc00000), bits),
                     b.getF32Type());
}

/// As in PyTorch, the sign is dropped and a tie goes up.
Value roundToPower(Builder &b, Value value) {
  Value bits = reinterpret(b, LLVM::FAbsOp::create(b, value), b.getI32Type());
  auto word = [&](int64_t number) {
    return integer(b, bits.getType(), number);
  };
  Value code = arith::ShRUIOp::create(
      b, arith::AddIOp::create(b, bits, word(leastPower)), word(23));
  // Subnormals are evenly spaced, so their midpoint is not where others' is.
  Value isLeast = arith::CmpIOp::create(b, CmpIPredicate::ult, bits,
                                        word(leastPower + leastPower / 2));
  code = arith::SelectOp::create(b, isLeast, word(0),
                                 arith::MinUIOp::create(b, code, word(0xfe)));
  Value isNaN = arith::CmpFOp::create(b, CmpFPredicate::UNO, value, value);
  return arith::TruncIOp::create(
      b, like(value, b.getI8Type()),
      arith::SelectOp::create(b, isNaN, word(0xff), code));
}

constexpr float integerMaker = 0x1p23;

/// The bits of `integerMaker` plus an E2M1's code without its sign. That is the
/// least of three lines, and of 7, which a NaN gets too.
Value roundSizeToFloat4(Builder &b, Value value) {
  auto bitsOf = [&](Value number) {
    return reinterpret(b, number, b.getI32Type());
  };
  auto number = [&](double size) { return real(b, value.getType(), size); };
  Value size = LLVM::FAbsOp::create(b, value),
        code = bitsOf(number(integerMaker + 7));
  for (auto [slope, start] : {std::pair(2.0, 0.0), {1, 2}, {0.5, 4}})
    code = arith::MinUIOp::create(
        b, code,
        bitsOf(LLVM::FMulAddOp::create(b, size, number(slope),
                                       number(integerMaker + start))));
  return code;
}

/// Words with the codes of up to eight values, the first in the low bits. That
/// takes a multiply-add and a funnel shift for each.
Value packBitsOfFloat4(Builder &b, ArrayRef<Value> values) {
  auto word = [&](int64_t bits) {
    return integer(b, like(values[0], b.getI32Type()), bits);
  };
  Value sizes = word(0), tops = sizes;
  for (Value value : llvm::reverse(values)) {
    Value size =
        arith::SubIOp::create(b, roundSizeToFloat4(b, value),
                              word(std::bit_cast<int32_t>(integerMaker)));
    sizes = arith::AddIOp::create(b, arith::ShLIOp::create(b, sizes, word(4)),
                                  size);
    tops = LLVM::FshlOp::create(b, tops, reinterpret(b, value, b.getI32Type()),
                                word(4));
  }
  Value signs =
      arith::AndIOp::create(b, tops, word(static_cast<int32_t>(0x88888888)));
  return arith::OrIOp::create(b, sizes, signs);
}

/// A GPU's lanes come out of packed words, which LLVM finds again where they
/// are stored.
Value roundToFloat4(Builder &b, const Target &target, Value value) {
  int64_t lanes = laneCount(value);
  if (target.getInfo().kind == TargetInfo::Host || lanes == 1)
    return arith::TruncIOp::create(b, like(value, b.getI4Type()),
                                   packBitsOfFloat4(b, value));
  SmallVector<Value> scalars, codes;
  for (int64_t lane = 0; lane < lanes; ++lane)
    scalars.push_back(slice(b, value, lane, 1));
  for (ArrayRef<Value> rest = scalars; !rest.empty();) {
    Value packed = target.roundToFloat4(b, rest[0], rest[1]);
    ArrayRef<Value> taken = rest.take_front(packed ? 2 : 8);
    rest = rest.drop_front(taken.size());
    if (!packed)
      packed = packBitsOfFloat4(b, taken);
    for (int64_t shift = 0; shift < 4 * std::ssize(taken); shift += 4)
      codes.push_back(arith::TruncIOp::create(
          b, b.getI4Type(),
          arith::ShRUIOp::create(b, packed,
                                 integer(b, packed.getType(), shift))));
  }
  return concatenate(b, codes);
}

Value roundBitsToFloat8(Builder &b, Value value, Type format) {
  constexpr int floatBias = 127, floatFraction = 23;
  const llvm::fltSemantics &semantics =
      cast<FloatType>(format).getFloatSemantics();
  int fraction = static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1;
  int leastExponent = APFloat::semanticsMinExponent(semantics);
  int dropped = floatFraction - fraction;
  Type words = like(value, b.getI32Type());
  auto word = [&](int64_t number) { return integer(b, words, number); };
  auto number = [&](double size) { return real(b, value.getType(), size); };

  Value size = LLVM::FAbsOp::create(b, value);
  Value largest = number(APFloat::getLargest(semantics).convertToDouble());
  size = arith::SelectOp::create(
      b, arith::CmpFOp::create(b, CmpFPredicate::OLT, size, largest), size,
      largest);
  Value bits = reinterpret(b, size, b.getI32Type());
  // As for bfloat16 in Conversions.cpp, with the change of the exponent's bias
  // added in.
  int64_t bias = int64_t{floatBias + leastExponent - 1} << floatFraction;
  Value odd = arith::AndIOp::create(
      b, arith::ShRUIOp::create(b, bits, word(dropped)), word(1));
  Value normal = arith::ShRUIOp::create(
      b,
      arith::AddIOp::create(b, arith::AddIOp::create(b, bits, odd),
                            word((1 << (dropped - 1)) - 1 - bias)),
      word(dropped));
  // The last place of this sum is that of a subnormal.
  Value subnormal = reinterpret(
      b,
      arith::AddFOp::create(b, size,
                            number(std::ldexp(1.0, leastExponent + dropped))),
      b.getI32Type());
  Value isSubnormal = arith::CmpFOp::create(
      b, CmpFPredicate::OLT, size, number(std::ldexp(1.0, leastExponent)));
  Value sign = arith::AndIOp::create(
      b,
      arith::ShRUIOp::create(b, reinterpret(b, value, b.getI32Type()),
                             word(24)),
      word(0x80));
  Value code = arith::SelectOp::create(b, isSubnormal, subnormal, normal);
  if (isFnuz(format))
    sign = arith::SelectOp::create(
        b, isEqual(b, arith::AndIOp::create(b, code, word(0x7f)), word(0)),
        word(0), sign);
  Value rounded = arith::OrIOp::create(b, sign, code);
  Value isNaN = arith::CmpFOp::create(b, CmpFPredicate::UNO, value, value);
  return arith::TruncIOp::create(
      b, like(value, b.getI8Type()),
      arith::SelectOp::create(b, isNaN, word(isFnuz(format) ? 0x80 : 0x7f),
                              rounded));
}

} // namespace

/// An E5M2 is the top half of a float16. So is an E4M3 times 2 ** -8, once its
/// exponent has a fifth bit. An FNUZ number is half of that with its bits.
Value widenFloat8(Builder &b, const Target &target, Value bytes, Type format) {
  if (isa<Float8E8M0FNUType>(format))
    return widenPower(b, bytes);
  Value bits = arith::ExtUIOp::create(b, like(bytes, b.getI16Type()), bytes);
  auto half = [&](int64_t number) {
    return integer(b, bits.getType(), number);
  };
  auto widen = [&](Value top) {
    return convertLanes(b, target, top, b.getF16Type(), b.getF32Type(),
                        /*isSigned=*/true);
  };
  if (isa<Float8E5M2Type>(format))
    return widen(arith::ShLIOp::create(b, bits, half(8)));
  Value size = arith::AndIOp::create(b, bits, half(0x7f));
  Value sign =
      arith::ShLIOp::create(b, arith::XOrIOp::create(b, bits, size), half(8));
  Value isNaN = isFnuz(format) ? isEqual(b, bits, half(0x80))
                               : isEqual(b, size, half(0x7f));
  auto factor = [&](double number) {
    return real(b, like(bytes, b.getF32Type()), number);
  };
  Value top = arith::ShLIOp::create(b, size, half(7));
  Value scale = factor(isFnuz(format) ? 128 : 256);
  if (isa<Float8E5M2FNUZType>(format)) {
    // Its largest exponent is that of a float16's infinity.
    Value isLarge =
        arith::CmpIOp::create(b, CmpIPredicate::uge, size, half(0x7c));
    size = arith::SelectOp::create(
        b, isLarge, arith::SubIOp::create(b, size, half(4)), size);
    top = arith::ShLIOp::create(b, size, half(8));
    scale = arith::SelectOp::create(b, isLarge, factor(1), factor(0.5));
  }
  top = arith::SelectOp::create(b, isNaN, half(0x7e00), top);
  return arith::MulFOp::create(b, widen(arith::OrIOp::create(b, sign, top)),
                               scale);
}

Value roundToFloat8(Builder &b, const Target &target, Value value,
                    Type format) {
  if (isa<Float8E8M0FNUType>(format))
    return roundToPower(b, value);
  if (isa<Float4E2M1FNType>(format))
    return roundToFloat4(b, target, value);
  Value rounded = target.roundToFloat8(b, value, format);
  return rounded ? rounded : roundBitsToFloat8(b, value, format);
}

} // namespace normc
