#include "compiler/Driver/Passes.h"

#include "compiler/Lowering/ThreadCode.h"
#include "compiler/Targets/Targets.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace normc::driver {

#define GEN_PASS_DEF_LOWERTOTHREADS
#define GEN_PASS_DEF_CONVERTTHREADSTOLLVM
#include "compiler/Driver/Passes.h.inc"

namespace {

bool canPack(const TargetInfo &info, int64_t threads, int64_t rows,
             int64_t blocks) {
  if (blocks != 1)
    return rows == 1 && llvm::isPowerOf2_64(blocks) &&
           blocks <= info.clusterBlocks && threads > 0 &&
           threads % (blocks * info.lanes) == 0;
  if (info.kind == TargetInfo::Host)
    return threads == 1 && rows > 0;
  return threads > 0 && rows > 0 && threads * rows % info.lanes == 0 &&
         (info.lanes % threads == 0 || threads % info.lanes == 0);
}

struct LowerToThreads : impl::LowerToThreadsBase<LowerToThreads> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<LLVM::LLVMDialect, scf::SCFDialect>();
    if (std::optional<const Target *> machine =
            llvm::expectedToStdOptional(findTarget(target)))
      (*machine)->registerDialects(registry);
  }

  LogicalResult lower(ModuleOp module) {
    llvm::Expected<const Target *> machine = findTarget(target);
    if (!machine)
      return module.emitError(llvm::toString(machine.takeError()));
    if (!canPack((*machine)->getInfo(), threads, rows, blocks))
      return module.emitError("these threads and rows do not fill whole warps");
    for (auto kernel :
         llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      if (failed(lowerToThreads(kernel, **machine,
                                {.threadsPerRow = threads,
                                 .rowsPerBlock = rows,
                                 .blocksPerRow = blocks,
                                 .prefetchRounds = prefetchRounds,
                                 .minBlocksPerSm = minBlocksPerSm,
                                 .usesPdl = pdl && (*machine)->getInfo().hasPdl,
                                 .fencesShared = fencesShared})))
        return failure();
    return success();
  }

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }
};

struct ConvertThreadsToLLVM
    : impl::ConvertThreadsToLLVMBase<ConvertThreadsToLLVM> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<LLVM::LLVMDialect, cf::ControlFlowDialect>();
  }

  void runOnOperation() override {
    LLVMTypeConverter types(&getContext());
    RewritePatternSet patterns(&getContext());
    populateSCFToControlFlowConversionPatterns(patterns);
    cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    arith::populateArithToLLVMConversionPatterns(types, patterns);
    LLVMConversionTarget legal(getContext());
    legal.addIllegalDialect<arith::ArithDialect, cf::ControlFlowDialect,
                            scf::SCFDialect>();
    if (failed(
            applyPartialConversion(getOperation(), legal, std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace
} // namespace normc::driver
