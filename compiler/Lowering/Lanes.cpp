#include "compiler/Lowering/Lanes.h"

#include "compiler/Lowering/Numerics.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace normc {

Type laneType(Type element, int64_t lanes) {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

int64_t laneCount(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : 1;
}

Value constant(Builder &b, Type type, Attribute scalar) {
  if (auto vector = dyn_cast<VectorType>(type))
    scalar = SplatElementsAttr::get(vector, scalar);
  return arith::ConstantOp::create(b, cast<TypedAttr>(scalar));
}

Value integer(Builder &b, Type type, int64_t value) {
  return constant(b, type, b.getIntegerAttr(getElementTypeOrSelf(type), value));
}

Value real(Builder &b, Type type, double value) {
  return constant(b, type, b.getFloatAttr(getElementTypeOrSelf(type), value));
}

Value callIntrinsic(Builder &b, StringRef name, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(b, operands[0].getType(),
                                       b.getStringAttr(name), operands)
      .getResults();
}

static Value shuffle(Builder &b, Value lhs, Value rhs, int64_t start,
                     int64_t lanes) {
  auto first = static_cast<int32_t>(start);
  return LLVM::ShuffleVectorOp::create(
      b, lhs, rhs,
      llvm::to_vector(llvm::seq(first, first + static_cast<int32_t>(lanes))));
}

static Value insertScalars(Builder &b, ArrayRef<Value> scalars, int64_t lanes) {
  Value vector =
      LLVM::PoisonOp::create(b, laneType(scalars[0].getType(), lanes));
  for (auto [lane, scalar] : llvm::enumerate(scalars))
    vector = LLVM::InsertElementOp::create(
        b, vector, scalar, index(b, static_cast<int64_t>(lane)));
  return vector;
}

Value broadcast(Builder &b, Value scalar, int64_t lanes) {
  if (lanes == 1)
    return scalar;
  Value first = insertScalars(b, scalar, lanes);
  return LLVM::ShuffleVectorOp::create(b, first, first,
                                       SmallVector<int32_t>(lanes, 0));
}

Value slice(Builder &b, Value value, int64_t start, int64_t lanes) {
  if (lanes == laneCount(value))
    return value;
  if (lanes == 1)
    return LLVM::ExtractElementOp::create(b, value, index(b, start));
  return shuffle(b, value, value, start, lanes);
}

Value concatenate(Builder &b, ArrayRef<Value> parts) {
  if (parts.size() == 1)
    return parts[0];
  if (laneCount(parts[0]) == 1)
    return insertScalars(b, parts, static_cast<int64_t>(parts.size()));
  Value low = concatenate(b, parts.take_front(parts.size() / 2));
  Value high = concatenate(b, parts.drop_front(parts.size() / 2));
  return shuffle(b, low, high, 0, 2 * laneCount(low));
}

Value reinterpret(Builder &b, Value value, Type element) {
  int64_t bits =
      laneCount(value) * getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  Type type = laneType(element, bits / element.getIntOrFloatBitWidth());
  return type == value.getType() ? value
                                 : LLVM::BitcastOp::create(b, type, value);
}

Value mapLanes(Builder &b, ValueRange operands,
               function_ref<Value(ValueRange)> function) {
  SmallVector<Value> results;
  for (int64_t lane = 0; lane < laneCount(operands[0]); ++lane) {
    SmallVector<Value, 2> scalars;
    for (Value operand : operands)
      scalars.push_back(slice(b, operand, lane, 1));
    results.push_back(function(scalars));
  }
  return concatenate(b, results);
}

Value advance(Builder &b, Value pointer, Type element, Value offset) {
  return LLVM::GEPOp::create(b, pointer.getType(), element, pointer,
                             ValueRange(offset));
}

Value createVariable(Builder &b, const Target &target, Type type) {
  auto function =
      b.getBlock()->getParent()->getParentOfType<LLVM::LLVMFuncOp>();
  Builder entry = Builder::atBlockBegin(b.getLoc(), &function.front());
  Value slot = LLVM::AllocaOp::create(
      entry, b.getType<LLVM::LLVMPointerType>(target.getPrivateAddressSpace()),
      type, index(entry, 1));
  LLVM::StoreOp::create(entry, integer(entry, type, 0), slot);
  return slot;
}

void emitIf(Builder &b, Value condition, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(b);
  if (condition)
    b.setInsertionPoint(scf::IfOp::create(b, condition).thenYield());
  body();
}

Value toMemory(Builder &b, Value reg) {
  Type type = laneType(memoryElement(reg.getType()), laneCount(reg));
  return type == reg.getType() ? reg : arith::ExtUIOp::create(b, type, reg);
}

Value fromMemory(Builder &b, Value stored, Type tileType) {
  if (!getElementTypeOrSelf(tileType).isInteger(1))
    return stored;
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, stored,
                               integer(b, stored.getType(), 0));
}

Value branchOnMask(Builder &b, Value mask, function_ref<Value()> whole,
                   function_ref<Value()> partial) {
  if (!mask)
    return whole();
  if (int64_t lanes = laneCount(mask); lanes > 1) {
    Value bits = reinterpret(b, mask, b.getIntegerType(lanes));
    mask = isEqual(
        b, bits,
        constant(b, bits.getType(),
                 b.getIntegerAttr(bits.getType(), APInt::getAllOnes(lanes))));
  }
  auto yield = [&](Value value) {
    scf::YieldOp::create(b, value ? ValueRange(value) : ValueRange());
  };
  auto branch = scf::IfOp::create(
      b, mask, [&](OpBuilder &, Location) { yield(whole()); },
      [&](OpBuilder &, Location) { yield(partial()); });
  return branch.getNumResults() ? branch.getResult(0) : Value();
}

} // namespace normc
