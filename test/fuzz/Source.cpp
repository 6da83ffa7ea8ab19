// Kernel source, from its text to IR that must verify.

#include "compiler/Frontend/Frontend.h"
#include "dialects/Norm/Norm.h"
#include "dialects/Tile/Tile.h"
#include "test/fuzz/Targets.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Verifier.h"

using namespace normc::frontend;

namespace normc::fuzz {

/// A context is slow to make, and never frees what it has interned.
static mlir::MLIRContext &getContext() {
  constexpr int usesEach = 1000;
  static std::optional<mlir::MLIRContext> context;
  static int uses = 0;
  if (uses++ % usesEach == 0)
    context.emplace(mlir::MLIRContext::Threading::DISABLED)
        .loadDialect<norm::NormDialect, tile::TileDialect,
                     mlir::func::FuncDialect, mlir::math::MathDialect,
                     mlir::scf::SCFDialect>();
  return *context;
}

/// The name decides, so that a mutation of the text can change a type.
static ArgumentType guessType(const Function &function,
                              const Parameter &parameter) {
  llvm::StringRef name = parameter.name;
  if (parameter.isConstexpr)
    return {.constant = int64_t{64}};
  if (name.starts_with("n"))
    return {ArgumentType::Integer};
  if (name.starts_with("e"))
    return {ArgumentType::Real};
  ArgumentType::Kind row =
      name.starts_with("c") ? ArgumentType::PerRow : ArgumentType::Row;
  return {function.form != FunctionForm::Pointers ? row : ArgumentType::Pointer,
          dtypeNamed(name.rsplit('_').second).value_or(DType::Float32)};
}

static llvm::Error emit(const FunctionRef &kernel) {
  mlir::MLIRContext &context = getContext();
  std::vector<ArgumentType> types;
  for (const Parameter &parameter : kernel.function->parameters)
    if (parameter.defaultValue)
      types.push_back({.constant = NORMC_TRY(evaluateDefault(
                           context, kernel, *parameter.defaultValue))});
    else
      types.push_back(guessType(*kernel.function, parameter));
  Example example;
  for (ArgumentType &type : types) {
    if (kernel.function->form == FunctionForm::Tensors && type.isTensor())
      type = {.kind = ArgumentType::Array, .dtype = type.dtype, .rank = 3};
    if (type.kind != ArgumentType::Known)
      example.push_back({{2, 6, 4}, {24, 4, 1}, std::vector<bool>(3), 0, 2});
  }
  EmittedKernel emitted =
      NORMC_TRY(emitKernel(context, kernel, types, example));
  require(mlir::succeeded(mlir::verify(*emitted.module)), "the IR is invalid");
  return llvm::Error::success();
}

/// Of its kernels, the last is emitted. It may call the others.
static llvm::Error compile(std::string_view text) {
  auto module = NORMC_TRY(Module::parse("k.py", text));
  std::vector<const Function *> kernels = module->getKernels();
  return kernels.empty() ? llvm::Error::success()
                         : emit({module, kernels.back()});
}

bool readSource(std::string_view input) {
  llvm::Error error = compile(input);
  if (!error)
    return true;
  std::string message = llvm::toString(std::move(error));
  require(message.starts_with("k.py:") ||
              message.starts_with("<normc.language>:"),
          "the refusal has no place: " + message);
  return false;
}

} // namespace normc::fuzz
