#include "compiler/Driver/Session.h"

#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Norm/Norm.h"
#include "support/Interruption.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace normc {

namespace {
struct StopIfAbandoned : PassInstrumentation {
  void runBeforePass(Pass *pass, Operation *) override {
    if (isAbandoned())
      signalPassFailure(pass);
  }
};
} // namespace

Session::Session(frontend::SourceFiles files) : files(std::move(files)) {
  context.loadDialect<norm::NormDialect, tile::TileDialect, func::FuncDialect,
                      math::MathDialect, scf::SCFDialect>();
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    llvm::raw_string_ostream(diagnostics)
        << "\n"
        << diagnostic.getLocation() << ": " << diagnostic;
    if (isRefusal(diagnostic) && refusal.empty())
      refusal = describeAt(diagnostic.getLocation(), diagnostic.str());
  });
}

llvm::Expected<OwningOpRef<ModuleOp>> Session::parse(StringRef ir) {
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(ir, &context);
  if (!module)
    return getError();
  return module;
}

llvm::Error Session::run(ModuleOp module,
                         function_ref<void(OpPassManager &)> addPasses) {
  PassManager passes(&context, ModuleOp::getOperationName(),
                     PassManager::Nesting::Implicit);
  if (std::getenv("NORMC_DUMP"))
    passes.enableIRPrinting([](Pass *, Operation *) { return false; });
  passes.addInstrumentation(std::make_unique<StopIfAbandoned>());
  addPasses(passes);
  return succeeded(passes.run(module)) ? llvm::Error::success() : getError();
}

llvm::Error Session::getError() const {
  if (!refusal.empty())
    return makeError(ErrorKind::Source, refusal);
  return makeError(
      ErrorKind::Internal,
      "normc failed to compile this kernel; please report this bug:" +
          diagnostics);
}

std::string Session::describeAt(Location loc, const Twine &message) const {
  if (auto place = loc->findInstanceOf<FileLineColLoc>())
    for (const auto &file : files)
      if (std::optional<size_t> offset =
              file->offsetOf(place.getLine(), place.getColumn());
          offset && file->getName() == place.getFilename().getValue())
        return frontend::describeAt({file.get(), *offset}, "error", message);
  return message.str();
}

void addCleanUp(OpPassManager &passes) {
  passes.addPass(createCanonicalize());
  passes.addPass(createCSEPass());
}

std::string print(ModuleOp module, bool withLocations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().enableDebugInfo(withLocations));
  return text;
}

} // namespace normc
