// Python's numbers and tuples in a tensor function. A number that comes from
// the call stays a run-time value until the source needs it to be known.

#include "compiler/Frontend/Folding.h"
#include "compiler/Frontend/Torch/Tensors.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using llvm::Expected;

namespace normc::frontend {

Object Tensors::wrap(Size size) const {
  return size.isConstant() ? constantObject(size.getExample()) : Object{size};
}

Value Tensors::emit(Size size) {
  return size.isConstant() ? e.index(size.getExample())
                           : norm::SizeOp::create(e.builder, size.getId());
}

static bool isInteger(const Object &number) {
  return number.as<Size>() || number.constant<int64_t>() ||
         number.constant<bool>();
}

static bool isNumber(const Object &number) {
  return number.isLiteral() || number.as<Size>() || number.as<Real>();
}

Expected<Size> Tensors::toSize(const Object &number, StringRef role) {
  if (!isInteger(number))
    return e.fail(role + " must be an integer, not " + number.describe());
  return number.as<Size>()
             ? *number.as<Size>()
             : sizes.constant(asInteger(*number.as<Constant>()).value_or(0));
}

Object Tensors::pin(Object value) {
  if (const auto *size = value.as<Size>())
    return constantObject(size->pin());
  if (const auto *real = value.as<Real>()) {
    for (Size source : real->sources)
      source.pin();
    return constantObject(real->example);
  }
  if (auto *tuple = std::get_if<Tuple>(&value.content))
    for (Object &item : tuple->items)
      item = pin(std::move(item));
  return value;
}

/// Guards only the side of `limit` that a float argument is on. The bits of
/// floats that are not negative have their order.
static Object placeAgainst(const Object &number, const Object &limit) {
  const auto *real = number.as<Real>();
  std::optional<double> bound =
      limit.isLiteral() ? asReal(*limit.as<Constant>()) : std::nullopt;
  if (!real || !isa<BlockArgument>(real->value) || !bound ||
      std::signbit(*bound) || real->sources.front().isBelow(0) ||
      !real->sources.front().isBelow(std::bit_cast<int64_t>(HUGE_VAL)))
    return number;
  if (auto bits = std::bit_cast<int64_t>(*bound);
      !real->sources.front().isBelow(bits))
    real->sources.front().equals(bits);
  return constantObject(real->example);
}

Object Tensors::decide(const Object &value) {
  if (const auto *size = value.as<Size>())
    return constantObject(!size->equals(0));
  if (const auto *tuple = value.as<Tuple>())
    return constantObject(!tuple->items.empty());
  return pin(placeAgainst(value, constantObject(0.0)));
}

Expected<Tensor> Tensors::toScalar(const Object &number) {
  if (const auto *size = number.as<Size>())
    return Tensor{emit(*size), DType::Int64};
  if (const auto *real = number.as<Real>())
    return Tensor{real->value, DType::Float64};
  return e.convert(number, number.constant<bool>()      ? DType::Bool
                           : number.constant<int64_t>() ? DType::Int64
                                                        : DType::Float64);
}

Expected<Object> Tensors::toReal(const Object &number) {
  if (number.as<Real>())
    return number;
  Real real{e.cast(NORMC_TRY(toScalar(number)), DType::Float64).value};
  if (const auto *size = number.as<Size>()) {
    real.example = static_cast<double>(size->getExample());
    real.sources = {*size};
  } else {
    real.example = asReal(*number.as<Constant>()).value_or(0);
  }
  return Object{real};
}

namespace {

std::optional<Object> computeOnSizes(Tensors &t, Operator op, Size lhs,
                                     Size rhs) {
  switch (op) {
  case Operator::Add:
    return t.wrap(lhs + rhs);
  case Operator::Subtract:
    return t.wrap(lhs - rhs);
  case Operator::Multiply:
    return t.wrap(lhs * rhs);
  case Operator::FloorDivide:
    return t.wrap(lhs / rhs);
  case Operator::Remainder:
    return t.wrap(lhs % rhs);
  case Operator::Equal:
  case Operator::NotEqual:
    return constantObject(lhs.equals(rhs) == (op == Operator::Equal));
  case Operator::Less:
  case Operator::GreaterEqual:
    return constantObject(lhs.isBelow(rhs) == (op == Operator::Less));
  case Operator::Greater:
  case Operator::LessEqual:
    return constantObject(rhs.isBelow(lhs) == (op == Operator::Greater));
  default:
    return std::nullopt;
  }
}

Expected<Object> computeOnReals(Tensors &t, Operator op, const Object &lhs,
                                const Object &rhs) {
  Real left = *NORMC_TRY(t.toReal(lhs)).as<Real>();
  Real right = *NORMC_TRY(t.toReal(rhs)).as<Real>();
  Constant example =
      NORMC_TRY(foldBinary(t.e.getLoc(), op, left.example, right.example));
  Object result = NORMC_TRY(t.e.binary(
      op, {Tensor{left.value, DType::Float64}},
      op == Operator::Power ? rhs
                            : Object{Tensor{right.value, DType::Float64}}));
  for (Size source : right.sources)
    if (!std::ranges::count(left.sources, source.getId(), &Size::getId))
      left.sources.push_back(source);
  return Object{Real{result.as<Tensor>()->value, std::get<double>(example),
                     left.sources}};
}

Expected<Object> computeOnTuple(Tensors &t, Operator op, Tuple tuple,
                                const Object &other) {
  const auto *more = other.as<Tuple>();
  if (op == Operator::Equal || op == Operator::NotEqual) {
    bool areEqual = more && more->items.size() == tuple.items.size();
    for (size_t i = 0; areEqual && i < tuple.items.size(); ++i)
      areEqual = isTrue(
          NORMC_TRY(t.binary(Operator::Equal, tuple.items[i], more->items[i])));
    return constantObject(areEqual == (op == Operator::Equal));
  }
  int64_t copies = 1;
  if (op == Operator::Multiply)
    copies = NORMC_TRY(integerArg(t.e, t.pin(other), "the number of copies"));
  else if (op != Operator::Add || !more)
    return t.e.binary(op, {tuple}, other);
  Args added = more ? Args(more->items) : Args();
  if (copies > Tuple::maxItems ||
      copies * std::ssize(tuple.items) + std::ssize(added) > Tuple::maxItems)
    return t.e.fail("a tuple holds at most " + Twine(Tuple::maxItems) +
                    " items");
  Tuple result;
  while (copies-- > 0)
    llvm::append_range(result.items, tuple.items);
  llvm::append_range(result.items, added);
  return Object{result};
}

} // namespace

Expected<Object> Tensors::computeOnHost(Operator op, const Object &lhs,
                                        const Object &rhs) {
  if (const auto *tuple = lhs.as<Tuple>())
    return computeOnTuple(*this, op, *tuple, rhs);
  if (const auto *tuple = rhs.as<Tuple>(); tuple && op != Operator::Add)
    return computeOnTuple(*this, op, *tuple, lhs);
  if (isNumber(lhs) && isNumber(rhs) && !(lhs.isLiteral() && rhs.isLiteral())) {
    if (isInteger(lhs) && isInteger(rhs))
      if (std::optional<Object> result =
              computeOnSizes(*this, op, NORMC_TRY(toSize(lhs, "")),
                             NORMC_TRY(toSize(rhs, ""))))
        return *result;
    const auto *exponent = rhs.constant<double>();
    if (op <= Operator::Divide ||
        (op == Operator::Power && exponent && std::abs(*exponent) == 0.5))
      return computeOnReals(*this, op, lhs, rhs);
  }
  if (isComparison(op))
    return e.binary(op, pin(placeAgainst(lhs, rhs)),
                    pin(placeAgainst(rhs, lhs)));
  return e.binary(op, pin(lhs), pin(rhs));
}

std::string show(const Object &value) {
  const auto *tuple = value.as<Tuple>();
  return tuple
             ? "[" + llvm::join(llvm::map_range(tuple->items, show), ", ") + "]"
             : value.describe();
}

namespace {

Expected<Object> callPython(Emitter &e, StringRef name, Args args) {
  SmallVector<Object> known;
  for (const Object &arg : args) {
    if (arg.as<Array>())
      return e.fail(name + "() takes a Python number, and a tensor's values "
                           "are not known while it is compiled; use PyTorch's "
                           "function");
    known.push_back(e.tensors->pin(arg));
  }
  return findPythonBuiltin(name)->emit(e, known);
}

Expected<Object> length(Emitter &e, Args args) {
  const auto *array = args[0].as<Array>();
  if (array && !array->dims.empty())
    return e.tensors->wrap(array->dims[0].extent);
  return findPythonBuiltin("len")->emit(e, args);
}

Expected<Object> toInt(Emitter &e, Args args) {
  return args[0].as<Size>() ? args[0] : callPython(e, "int", args);
}

Expected<Object> toFloat(Emitter &e, Args args) {
  return args[0].as<Size>() || args[0].as<Real>()
             ? e.tensors->toReal(args[0])
             : callPython(e, "float", args);
}

Expected<Object> range(Emitter &e, Args args) {
  Object numbers = NORMC_TRY(callPython(e, "range", args));
  return Object{Tuple{NORMC_TRY(listRange(e, *numbers.as<Range>()))}};
}

Expected<Object> toTuple(Emitter &e, Args args) {
  if (!args[0].as<Tuple>())
    return e.fail("expected a tuple or a list, not " + args[0].describe());
  return args[0];
}

Expected<Object> isInstance(Emitter &e, Args args) {
  bool holds = false;
  for (const Object &type : listArg(args[1])) {
    const auto *builtin = type.as<BoundBuiltin>();
    const auto *symbol = type.as<Symbol>();
    StringRef name = builtin  ? StringRef(builtin->builtin->name)
                     : symbol ? StringRef(symbol->path)
                              : "";
    if (name == "python_int")
      holds |= isInteger(args[0]);
    else if (name == "python_float")
      holds |= isNumber(args[0]) && !isInteger(args[0]);
    else if (name == "python_tuple" || name == "python_list")
      holds |= args[0].as<Tuple>() != nullptr;
    else if (name == "torch.Tensor")
      holds |= args[0].as<Array>() != nullptr;
    else
      return e.fail("isinstance() knows int, float, tuple, list and "
                    "torch.Tensor, not " +
                    type.describe());
  }
  return constantObject(holds);
}

Expected<Object> logarithm(Emitter &e, Args args) {
  Object known = NORMC_TRY(callPython(e, "float", args));
  return constantObject(std::log(*known.constant<double>()));
}

/// The other arguments make up the message.
Expected<Object> require(Emitter &e, Args args) {
  Args parts = args[0].as<Tuple>()->items;
  if (isTrue(e.tensors->decide(parts.consume_front())))
    return Object();
  std::string message;
  for (const Object &part : parts)
    message += part.constant<std::string>() ? *part.constant<std::string>()
                                            : show(part);
  return e.tensors->failCall(message);
}

Expected<Object> isDevice(Emitter &, Args args) {
  const auto *symbol = args[0].as<Symbol>();
  return constantObject(symbol && symbol->path == "a device");
}

constexpr Builtin builtins[] = {
    {"_is_device", "x", isDevice},
    {"python_len", "x", length},
    {"python_int", "x", toInt},
    {"python_float", "x", toFloat},
    {"python_range", "start stop? step?", range},
    {"python_tuple", "x", toTuple},
    {"python_list", "x", toTuple},
    {"python_isinstance", "x types", isInstance},
    {"python_log", "x", logarithm},
    {"_require", "*parts", require},
};

} // namespace

ArrayRef<Builtin> getHostBuiltins() { return builtins; }

} // namespace normc::frontend
