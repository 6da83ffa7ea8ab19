// Conversions. Operators.cpp and Shapes.cpp have the rest of the Emitter.

#include "compiler/Frontend/Emitter.h"

#include "compiler/Frontend/Float4.h"
#include "compiler/Frontend/Folding.h"
#include "compiler/Frontend/Promotion.h"
#include "compiler/Frontend/Rows.h"
#include "compiler/Frontend/Torch/Prelude.h"
#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using llvm::Expected;

namespace normc::frontend {

static std::string describeValue(Value value, std::string_view what) {
  std::string text = (what.starts_with('i') ? "an " : "a ") + std::string(what);
  int64_t length = tile::lengthOf(value);
  if (ShapedType::isDynamic(length))
    return text + " row";
  return text + (length ? " tile of " + describeShape(tile::shapeOf(value))
                        : " scalar");
}

std::string Object::describe() const {
  if (const auto *value = as<Constant>())
    return toString(*value);
  if (const auto *tensor = as<Tensor>())
    return describeValue(tensor->value, nameOf(tensor->dtype));
  if (const auto *pointer = as<Pointer>())
    return (tile::isTile(pointer->offsets) ? "a tile of pointers to "
                                           : "a pointer to ") +
           std::string(nameOf(pointer->element));
  if (const auto *array = as<Array>())
    return "a tensor of " + std::string(nameOf(array->dtype)) + " and shape " +
           describeDims(array->dims);
  if (const auto *size = as<Size>())
    return std::to_string(size->getExample());
  if (const auto *real = as<Real>())
    return toString(real->example);
  if (const auto *tuple = as<Tuple>())
    return "a tuple of " + std::to_string(tuple->items.size());
  if (const auto *symbol = as<Symbol>())
    return symbol->path;
  if (as<BlockPointer>())
    return "a block pointer";
  if (as<PerGroup>())
    return "a value for each group, which can only be returned";
  if (as<Range>() || as<Slice>())
    return as<Range>() ? "a range" : "a slice";
  if (const auto *lost = as<Unbound>())
    return "no value: " + lost->reason;
  return as<PointerDType>() ? "a pointer's dtype (use its .element_ty)"
                            : "a function";
}

void Emitter::moveTo(SourceLoc loc) {
  // What goes wrong in PyTorch's functions is the mistake of their caller.
  if (tensors && isInTorchPrelude(loc))
    return;
  // Far into a line, counting its characters for every op would be quadratic.
  constexpr size_t maxCountedBytes = 1024;
  size_t bytes = loc.offset - loc.file->startOfLine(loc.offset);
  here = loc;
  files.insert(loc.file);
  builder.setLoc(FileLineColLoc::get(
      builder.getContext(), loc.file->getName(), loc.file->lineOf(loc.offset),
      bytes > maxCountedBytes ? bytes + 1 : loc.file->columnOf(loc.offset)));
}

Type Emitter::typeOf(DType dtype) {
  switch (dtype) {
  case DType::Bool:
    return builder.getI1Type();
  case DType::Float16:
    return builder.getF16Type();
  case DType::BFloat16:
    return builder.getBF16Type();
  case DType::Float32:
    return builder.getF32Type();
  case DType::Float64:
    return builder.getF64Type();
  case DType::Float8E4M3:
    return builder.getType<Float8E4M3FNType>();
  case DType::Float8E5M2:
    return builder.getType<Float8E5M2Type>();
  case DType::Float8E4M3Fnuz:
    return builder.getType<Float8E4M3FNUZType>();
  case DType::Float8E5M2Fnuz:
    return builder.getType<Float8E5M2FNUZType>();
  case DType::Float8E8M0:
    return builder.getType<Float8E8M0FNUType>();
  default:
    return builder.getIntegerType(8 * bytesOf(dtype));
  }
}

Value Emitter::index(int64_t value) {
  return arith::ConstantIntOp::create(builder, value, 64);
}

Value Emitter::filledLike(Value like, int64_t value) {
  Type type = getElementTypeOrSelf(like);
  TypedAttr attr =
      isa<FloatType>(type)
          ? TypedAttr(builder.getFloatAttr(type, static_cast<double>(value)))
          : builder.getIntegerAttr(
                type, APInt(type.getIntOrFloatBitWidth(), value,
                            /*isSigned=*/true, /*implicitTrunc=*/true));
  Value scalar = arith::ConstantOp::create(builder, attr);
  if (rows && tile::isTile(like))
    return rows->spread(scalar, rows->axesOf(like));
  return tile::splatLike(builder, builder.getLoc(), scalar, like.getType());
}

Object Emitter::extent(Value tile, int64_t length) {
  if (rows)
    return {Tensor{norm::ExtentOp::create(builder, rows->axesOf(tile)),
                   DType::Int64}};
  return constantObject(length);
}

Tensor Emitter::narrowIndex(Value value) {
  if (takesValues)
    return {value, DType::Int64};
  auto narrow = arith::TruncIOp::create(
      builder, tile::withElementType(value.getType(), builder.getI32Type()),
      value);
  narrow.setOverflowFlags(arith::IntegerOverflowFlags::nsw);
  return {narrow, DType::Int32};
}

Object Emitter::strengthen(Object value) const {
  if (takesValues)
    return value;
  if (value.isLiteral())
    return {narrow(*value.as<Constant>()), /*isStrong=*/true};
  if (auto *tuple = std::get_if<Tuple>(&value.content))
    for (Object &item : tuple->items)
      item = strengthen(std::move(item));
  return value;
}

Expected<DType> Emitter::naturalDType(const Object &number) {
  if (const auto *tensor = number.as<Tensor>())
    return tensor->dtype;
  if (number.constant<bool>())
    return DType::Bool;
  if (const auto *integer = number.constant<int64_t>())
    return llvm::isInt<32>(*integer)                    ? DType::Int32
           : llvm::isUInt<32>(*integer) && !takesValues ? DType::UInt32
                                                        : DType::Int64;
  if (const auto *real = number.constant<double>())
    return takesValues || fitsFloat32(*real) ? defaultFloat : DType::Float64;
  return fail("expected a number, but this is " + number.describe() +
              (number.as<Pointer>() ? "; read it with nl.load" : ""));
}

Expected<Tensor> Emitter::toTensor(const Object &number) {
  if (const auto *tensor = number.as<Tensor>())
    return *tensor;
  return convert(number, NORMC_TRY(naturalDType(number)));
}

Expected<Tensor> Emitter::convert(const Object &number, DType dtype) {
  if (const auto *tensor = number.as<Tensor>())
    return cast(*tensor, dtype);
  NORMC_CHECK(naturalDType(number).takeError());
  // A literal starts in a dtype that holds it exactly, and folding does the
  // rest.
  const Constant &literal = *number.as<Constant>();
  if (std::optional<int64_t> integer = asInteger(literal);
      integer && !isFloat(dtype))
    return cast({index(*integer), DType::Int64}, dtype);
  double real = asReal(literal).value_or(0);
  if (dtype == DType::Float4Pair && real == 0)
    return Tensor{arith::ConstantIntOp::create(builder, 0, 8), dtype};
  DType start = isFloat(dtype) && !isFloat8(dtype) ? dtype : DType::Float64;
  return cast({arith::ConstantOp::create(
                   builder, builder.getFloatAttr(typeOf(start), real)),
               start},
              dtype);
}

Tensor Emitter::cast(Tensor from, DType dtype) {
  if (getElementTypeOrSelf(from.value).isF32())
    from.dtype = DType::Float32;
  if (from.dtype == dtype)
    return from;
  // All arithmetic on a narrow float comes through here.
  if (from.dtype == DType::Float4Pair || dtype == DType::Float4Pair)
    refuseFloat4(*this);
  if (isNarrow(from.dtype) && dtype != DType::Float32)
    from = cast(from, DType::Float32);
  Value value = from.value;
  Type type = tile::withElementType(value.getType(), typeOf(dtype));
  if (dtype == DType::Bool)
    return {isFloat(from.dtype)
                ? floatOp(Operator::NotEqual, value, filledLike(value, 0))
                : integerOp(Operator::NotEqual, from, filledLike(value, 0)),
            dtype};

  bool widens =
      from.dtype == DType::Bool || bytesOf(dtype) > bytesOf(from.dtype);
  if (isFloat(from.dtype) && isFloat(dtype))
    value = widens ? Value(arith::ExtFOp::create(builder, type, value))
                   : arith::TruncFOp::create(builder, type, value);
  else if (isFloat(from.dtype))
    value = isSigned(dtype)
                ? Value(arith::FPToSIOp::create(builder, type, value))
                : arith::FPToUIOp::create(builder, type, value);
  else if (isFloat(dtype))
    value = isSigned(from.dtype)
                ? Value(arith::SIToFPOp::create(builder, type, value))
                : arith::UIToFPOp::create(builder, type, value);
  else if (widens)
    value = isSigned(from.dtype)
                ? builder.createOrFold<arith::ExtSIOp>(type, value)
                : builder.createOrFold<arith::ExtUIOp>(type, value);
  else if (type != value.getType())
    value = builder.createOrFold<arith::TruncIOp>(type, value);
  // Unsigned arithmetic wraps by design, so no address is widened past here.
  if (dtype == DType::Int32 && !takesValues && !isFloat(from.dtype) &&
      !isSigned(from.dtype) && !widens &&
      !value.getDefiningOp<arith::TruncIOp>())
    value = arith::BitcastOp::create(builder, type, value);
  return {value, dtype};
}

Expected<DType> Emitter::commonDType(const Object &lhs, const Object &rhs) {
  DType left = NORMC_TRY(naturalDType(lhs));
  DType right = NORMC_TRY(naturalDType(rhs));
  if (!takesValues && isFloat8(left) && isFloat8(right) && left != right &&
      std::max(left, right) <= DType::Float8E5M2Fnuz)
    return DType::Float16;
  return promote({left, lhs.isLiteral() && !lhs.isStrong},
                 {right, rhs.isLiteral() && !rhs.isStrong});
}

Expected<std::pair<Tensor, Tensor>> Emitter::unify(const Object &lhs,
                                                   const Object &rhs) {
  return unifyIn(NORMC_TRY(commonDType(lhs, rhs)), lhs, rhs);
}

Expected<std::pair<Tensor, Tensor>>
Emitter::unifyIn(DType dtype, const Object &lhs, const Object &rhs) {
  for (const Object *side : {&lhs, &rhs}) {
    const auto *integer = side->constant<int64_t>();
    unsigned bits = 8 * bytesOf(dtype);
    if (integer && !side->isStrong && !isFloat(dtype) && !trialLength &&
        !(isSigned(dtype) ? llvm::isIntN(bits, *integer)
                          : *integer >= 0 && llvm::isUIntN(bits, *integer)))
      return fail(Twine(*integer) + " does not fit in " + nameOf(dtype) +
                  "; convert the other side with .to() first");
  }
  auto isRounded = [&](const Object &side) {
    const auto *tensor = side.as<Tensor>();
    return tensor && getElementTypeOrSelf(tensor->value) == typeOf(dtype);
  };
  bool staysWide =
      takesValues && isNarrow(dtype) && !(isRounded(lhs) && isRounded(rhs));
  DType held = staysWide ? DType::Float32 : dtype;
  Value left = NORMC_TRY(convert(lhs, held)).value;
  Value right = NORMC_TRY(convert(rhs, held)).value;
  NORMC_CHECK(broadcast({&left, &right}));
  return std::pair(Tensor{left, dtype}, Tensor{right, dtype});
}

Tensor Emitter::computeIn(DType dtype, ArrayRef<Tensor> operands,
                          function_ref<Value(ArrayRef<Value>)> compute) {
  DType working = isNarrow(dtype) ? DType::Float32 : dtype;
  SmallVector<Value, 2> values;
  for (Tensor operand : operands)
    values.push_back(cast(operand, working).value);
  Value result = compute(values);
  if (getElementTypeOrSelf(result).isInteger(1))
    return {result, DType::Bool};
  return takesValues ? Tensor{result, dtype} : cast({result, working}, dtype);
}

} // namespace normc::frontend
