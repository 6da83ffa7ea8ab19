#include "compiler/Targets/CodeGen.h"

#include "compiler/Lowering/GpuTarget.h"
#include "support/Interruption.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace normc {

std::unique_ptr<TargetMachine> createMachineFor(const std::string &triple,
                                                StringRef processor,
                                                StringRef features,
                                                CodeGenOptLevel level) {
  std::string problem;
  const llvm::Target *target =
      TargetRegistry::lookupTarget(Triple(triple), problem);
  TargetOptions options;
  // Only where the lowering asks for it. Left to LLVM, fusing would make the
  // last bit depend on which variant is running.
  options.AllowFPOpFusion = FPOpFusion::Standard;
  return std::unique_ptr<TargetMachine>(
      target->createTargetMachine(Triple(triple), processor, features, options,
                                  Reloc::PIC_, std::nullopt, level));
}

void retarget(Module &module, const TargetMachine &machine) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
}

void optimise(Module &module, TargetMachine &machine) {
  // The lowering has already chosen the vectors and the unrolling.
  PipelineTuningOptions tuning;
  tuning.LoopInterleaving = tuning.LoopVectorization = false;
  tuning.LoopUnrolling = tuning.SLPVectorization = false;
  PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback(
      [](StringRef, const Any &) { return !isAbandoned(); });
  PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager calls;
  ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  builder.buildPerModuleDefaultPipeline(OptimizationLevel::O2)
      .run(module, modules);
}

Expected<std::string> emitFile(Module &module, TargetMachine &machine,
                               CodeGenFileType type) {
  if (isAbandoned())
    return makeError(ErrorKind::Internal, "interrupted");
  SmallString<0> bytes;
  raw_svector_ostream stream(bytes);
  if (verifyModule(module, &stream))
    return makeError(ErrorKind::Internal,
                     "normc made invalid LLVM IR: " + bytes);
  legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
    return makeError(ErrorKind::Internal,
                     "LLVM cannot write this kind of file");
  // By default LLVM would print a back end's diagnostics, and exit at an error.
  std::string errors;
  module.getContext().setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *info, void *text) {
        raw_string_ostream out(*static_cast<std::string *>(text));
        DiagnosticPrinterRawOStream printer(out);
        if (info->getSeverity() == DS_Error)
          info->print(printer);
      },
      &errors);
  passes.run(module);
  module.getContext().setDiagnosticHandlerCallBack(nullptr);
  if (!errors.empty())
    return makeError(ErrorKind::Internal,
                     "LLVM could not compile the kernel: " + errors);
  return std::string(bytes);
}

uint64_t countSharedBytes(const llvm::GlobalVariable &array) {
  return llvm::alignTo(array.getDataLayout()
                           .getTypeAllocSize(array.getValueType())
                           .getFixedValue(),
                       GpuTarget::sharedAlignment);
}

} // namespace normc
