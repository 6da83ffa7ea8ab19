#include "compiler/Frontend/Frontend.h"

#include "compiler/Frontend/Interpreter.h"
#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using llvm::Expected;

namespace normc::frontend {
namespace {

/// Safe as a symbol in PTX and in an object file, whatever the source called
/// it.
std::string symbolFor(StringRef name) {
  std::string symbol = "normc_";
  for (char c : name.take_front(100))
    symbol += llvm::isAlnum(c) ? c : '_';
  return symbol;
}

Object addArgument(Emitter &emitter, Block &body, const ArgumentType &type,
                   const Parameter &parameter) {
  std::optional<DType> declared = parameter.numberType;
  auto add = [&](Type irType) {
    return body.addArgument(irType, emitter.builder.getLoc());
  };
  Type element = emitter.typeOf(type.dtype);
  switch (type.kind) {
  case ArgumentType::Known:
    if (type.isTrial)
      emitter.trialLength = std::get<int64_t>(type.constant);
    // Under Triton a bool is a run-time value.
    return parameter.isConstexpr ? Object{type.constant}
                                 : emitter.strengthen({type.constant});
  case ArgumentType::Integer: {
    Value number = add(emitter.typeOf(DType::Int64));
    if (type.dtype == DType::Int32 &&
        declared.value_or(type.dtype) == type.dtype)
      return {emitter.narrowIndex(number)};
    return {
        emitter.cast({number, DType::Int64}, declared.value_or(DType::Int64))};
  }
  case ArgumentType::Real:
    return {emitter.cast(
        {add(emitter.typeOf(DType::Float64)), DType::Float64},
        declared && isFloat(*declared) ? *declared : emitter.defaultFloat)};
  case ArgumentType::Pointer:
    return {Pointer{add(tile::PointerType::get(element.getContext(), element)),
                    emitter.index(0), type.dtype}};
  case ArgumentType::Row:
    return {Tensor{add(RankedTensorType::get(ShapedType::kDynamic, element)),
                   type.dtype}};
  case ArgumentType::PerRow:
  case ArgumentType::Array:
    return {Tensor{add(element), type.dtype}};
  }
  llvm_unreachable("unknown kind of argument");
}

Expected<SmallVector<Value>>
collectResults(Emitter &emitter, const Object &returned, Typing &kernel) {
  SmallVector<Value> values;
  if (!emitter.inRowFunction) {
    if (!returned.isNone())
      return emitter.fail("a @normc.jit kernel cannot return a value; write it "
                          "with nl.store, or use @normc.rowwise");
    return values;
  }
  const auto *tuple = returned.as<Tuple>();
  kernel.returnsTuple = tuple != nullptr;
  for (const Object &item :
       tuple && !tuple->items.empty() ? ArrayRef(tuple->items) : returned) {
    if (const auto *groups = item.as<PerGroup>()) {
      Tensor row = emitter.cast(groups->row, groups->row.dtype);
      values.push_back(
          tile::PerGroupOp::create(emitter.builder, row.value, groups->size));
      kernel.results.push_back({.kind = ArgumentType::Row,
                                .dtype = groups->row.dtype,
                                .group = groups->size});
      continue;
    }
    if (!item.as<Tensor>() && !item.isLiteral())
      return emitter.fail("a row function must return rows or per-row scalars, "
                          "but this one returns " +
                          item.describe());
    Tensor result = NORMC_TRY(emitter.toTensor(item));
    values.push_back(emitter.cast(result, result.dtype).value);
    kernel.results.push_back(
        {tile::isTile(result.value) ? ArgumentType::Row : ArgumentType::PerRow,
         result.dtype});
  }
  return values;
}

llvm::Error emitTileFunction(Emitter &emitter, func::FuncOp function,
                             const FunctionRef &kernel,
                             ArrayRef<ArgumentType> types, Typing &typing) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  Block &body = function.front();
  std::vector<Object> arguments;
  SmallVector<unsigned> perRow;
  for (auto [type, parameter] : llvm::zip(types, kernel.function->parameters)) {
    if (type.kind == ArgumentType::PerRow)
      perRow.push_back(body.getNumArguments());
    arguments.push_back(addArgument(emitter, body, type, parameter));
  }

  Object returned =
      NORMC_TRY(Interpreter(emitter).run(kernel, std::move(arguments)));
  SmallVector<Value> results =
      NORMC_TRY(collectResults(emitter, returned, typing));
  func::ReturnOp::create(builder, results);
  function.setType(builder.getFunctionType(body.getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  if (emitter.inRowFunction)
    function->setAttr(tile::rowwiseAttrName, builder.getUnitAttr());
  for (unsigned index : perRow)
    function.setArgAttr(index, tile::perRowAttrName, builder.getUnitAttr());
  return llvm::Error::success();
}

} // namespace

Expected<EmittedKernel> emitKernel(MLIRContext &context,
                                   const FunctionRef &kernel,
                                   ArrayRef<ArgumentType> types,
                                   const Example &example) {
  Emitter emitter(&context);
  ImplicitLocOpBuilder &builder = emitter.builder;
  emitter.inRowFunction = kernel.function->form != FunctionForm::Pointers;
  if (emitter.inRowFunction &&
      llvm::any_of(types, [](const ArgumentType &type) {
        return type.isTensor() && type.dtype == DType::Float64;
      }))
    emitter.defaultFloat = DType::Float64;
  emitter.moveTo(kernel.function->loc);

  EmittedKernel emitted{ModuleOp::create(builder.getLoc())};
  builder.setInsertionPointToEnd(emitted.module->getBody());
  auto function =
      func::FuncOp::create(builder, symbolFor(kernel.function->name),
                           builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  NORMC_CHECK(
      kernel.function->form == FunctionForm::Tensors
          ? emitTensorFunction(emitter, function, kernel, types, example,
                               emitted.typing)
          : emitTileFunction(emitter, function, kernel, types, emitted.typing));
  for (const SourceFile *file : emitter.files)
    emitted.files.emplace_back(kernel.module, file);
  return emitted;
}

Expected<Constant> evaluateDefault(MLIRContext &context,
                                   const FunctionRef &kernel,
                                   const Expr &value) {
  Block scratch;
  Emitter emitter(&context);
  emitter.builder.setInsertionPointToEnd(&scratch);
  Object object =
      NORMC_TRY(Interpreter(emitter).evaluateDefault(kernel, value));
  if (const auto *constant = object.as<Constant>())
    return *constant;
  if (const auto *tuple = object.as<Tuple>();
      tuple && kernel.function->form == FunctionForm::Tensors) {
    Integers items;
    for (const Object &item : tuple->items)
      if (const auto *integer = item.constant<int64_t>())
        items.push_back(*integer);
    if (items.size() == tuple->items.size())
      return items;
  }
  return errorAt(value.loc, "a default must be None, a number, a string or a "
                            "dtype, not " +
                                object.describe());
}

} // namespace normc::frontend
