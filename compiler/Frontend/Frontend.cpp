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

llvm::Error emitPointerKernel(Emitter &emitter, func::FuncOp function,
                              const FunctionRef &kernel,
                              ArrayRef<ArgumentType> types) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  Block &body = function.front();
  std::vector<Object> arguments;
  for (auto [type, parameter] : llvm::zip(types, kernel.function->parameters)) {
    if (!type.isTensor()) {
      arguments.push_back(addNumberArgument(emitter, body, type, parameter));
      continue;
    }
    Value base = body.addArgument(
        builder.getType<tile::PointerType>(emitter.typeOf(type.dtype)),
        builder.getLoc());
    arguments.push_back({Pointer{base, emitter.index(0), type.dtype}});
  }
  if (!NORMC_TRY(Interpreter(emitter).run(kernel, std::move(arguments)))
           .isNone())
    return emitter.fail("a @normc.jit kernel cannot return a value; write it "
                        "with nl.store, or use @normc.rowwise");
  func::ReturnOp::create(builder);
  function.setType(builder.getFunctionType(body.getArgumentTypes(), {}));
  return llvm::Error::success();
}

} // namespace

Object addNumberArgument(Emitter &emitter, Block &body,
                         const ArgumentType &type, const Parameter &parameter) {
  std::optional<DType> declared = parameter.numberType;
  auto add = [&](Type irType) {
    return body.addArgument(irType, emitter.builder.getLoc());
  };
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
  default:
    return {emitter.cast(
        {add(emitter.typeOf(DType::Float64)), DType::Float64},
        declared && isFloat(*declared) ? *declared : emitter.defaultFloat)};
  }
}

Expected<EmittedKernel> emitKernel(MLIRContext &context,
                                   const FunctionRef &kernel,
                                   ArrayRef<ArgumentType> types,
                                   const Example &example) {
  Emitter emitter(&context);
  ImplicitLocOpBuilder &builder = emitter.builder;
  emitter.takesValues = kernel.function->form != FunctionForm::Pointers;
  if (emitter.takesValues && llvm::any_of(types, [](const ArgumentType &type) {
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
  auto emit = kernel.function->form == FunctionForm::Rows ? emitRowFunction
                                                          : emitTensorFunction;
  NORMC_CHECK(
      emitter.takesValues
          ? emit(emitter, function, kernel, types, example, emitted.typing)
          : emitPointerKernel(emitter, function, kernel, types));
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
