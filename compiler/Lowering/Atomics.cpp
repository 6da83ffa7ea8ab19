// Atomic updates, an element at a time.

#include "compiler/Lowering/Numerics.h"
#include "compiler/Lowering/ThreadCode.h"

using namespace mlir;

namespace normc {

static LLVM::AtomicBinOp binOpFor(std::optional<tile::ReduceKind> kind,
                                  bool isFloat) {
  using Op = LLVM::AtomicBinOp;
  if (!kind)
    return Op::xchg;
  switch (*kind) {
  case tile::ReduceKind::Sum:
    return isFloat ? Op::fadd : Op::add;
  case tile::ReduceKind::Max:
    return isFloat ? Op::fmax : Op::max;
  case tile::ReduceKind::Min:
    return isFloat ? Op::fmin : Op::min;
  case tile::ReduceKind::UnsignedMax:
    return Op::umax;
  case tile::ReduceKind::Maximum:
    return Op::fmaximum;
  case tile::ReduceKind::Minimum:
    return Op::fminimum;
  case tile::ReduceKind::UnsignedMin:
    break;
  }
  return Op::umin;
}

/// `operands` are the value, and what is expected if anything is.
Value ThreadCode::updateElement(tile::AtomicOp op, Value address,
                                ValueRange operands, bool hasReleased) {
  using Order = LLVM::AtomicOrdering;
  Type element = getElementTypeOrSelf(op.getType());
  Type bits = b.getIntegerType(element.getIntOrFloatBitWidth());
  bool acquires = op.getOrdered() && !op->use_empty();
  Order order = acquires ? Order::acquire : Order::monotonic;
  if (op.getOrdered() && !hasReleased)
    order = acquires ? Order::acq_rel : Order::release;
  Value found;
  if (op.getExpected())
    found = LLVM::ExtractValueOp::create(
        b,
        LLVM::AtomicCmpXchgOp::create(
            b, address, reinterpret(b, operands[1], bits),
            reinterpret(b, operands[0], bits), order,
            acquires ? Order::acquire : Order::monotonic,
            target.getAtomicScope()),
        0);
  else
    found = LLVM::AtomicRMWOp::create(
        b, binOpFor(op.getKind(), isa<FloatType>(element)), address,
        reinterpret(b, operands[0], op.getKind() ? element : bits), order,
        target.getAtomicScope());
  if (acquires)
    target.emitAcquire(b);
  return reinterpret(b, found, bits);
}

ThreadCode::Registers ThreadCode::update(const Access &access,
                                         tile::AtomicOp op) {
  Shape shape = shapeOf(op.getType());
  Registers results;
  bool hasReleased = op.getOrdered() && target.emitRelease(b);
  for (int64_t reg = 0; reg < shape.count; ++reg) {
    Registers parts;
    for (int64_t lane = 0; lane < shape.lanesOf(reg); ++lane) {
      Registers operands;
      for (Value operand : {op.getValue(), op.getExpected()})
        if (operand)
          operands.push_back(slice(b, registers.at(operand)[reg], lane, 1));
      Piece piece = locate(access, reg, lane, 1);
      parts.push_back(branchOnMask(
          b, piece.mask,
          [&] {
            return updateElement(op, piece.address, operands, hasReleased);
          },
          [&] {
            return integer(b, b.getIntegerType(8 * access.elementBytes()), 0);
          }));
    }
    Partial found{tile::ReduceKind::Sum, concatenate(b, parts)};
    // One thread has found a scalar, and the others hold zero.
    if (!tile::isTile(op) && !op->use_empty())
      target.combineThreads(b, position, found);
    results.push_back(reinterpret(b, found.value, memoryElement(op.getType())));
  }
  return results;
}

} // namespace normc
