// Decides which kernels a call takes.

#include "runtime/Jit/Variants.h"

#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Targets.h"
#include "runtime/Launch/BoundCall.h"

namespace normc {

/// Few threads an element, so that a warp reads neighbouring elements.
static constexpr const char *gpuSchedule =
    "threads_per_row=16,rows_per_block=8,vector_width=1,BLOCK_SIZE_N=";

/// The columns of one program.
static constexpr int32_t cpuSpan = 64;

static const TypedKernel &findSecondStage(llvm::ArrayRef<DType> totals,
                                          bool onCpu) {
  Key key;
  key.add(onCpu);
  for (DType total : totals)
    key.add(total);
  return immortal<Memo<TypedKernel>>().get(key.str(), [&] {
    return std::make_unique<TypedKernel>(
        typeSecondStage(totals, onCpu ? cpuSpan : 0));
  });
}

Program<KernelRequest> listSteps(const BoundCall &call,
                                 const VariantRequest &request) {
  Program<KernelRequest> program;
  program.steps.push_back({{request.layout.begin(), request.layout.end()},
                           gridOfCall,
                           {JitInstance::of(call).typed, request}});
  const Signature &signature = call.getSignature();
  RowLayout layout = signature.getLayout();
  if (layout.summed.empty())
    return program;

  std::vector<DType> totals;
  for (unsigned result : layout.summed) {
    program.buffers.push_back(layout.inputs + static_cast<int32_t>(result));
    totals.push_back(
        signature.getTensor(program.buffers.back(), Sharing()).dtype);
  }
  bool onCpu = request.place->isCpu;
  std::vector<Slot> parameters;
  Grid grid = layout.visitSecondStage(
      onCpu ? cpuSpan : 1, [&](Slot slot) { parameters.push_back(slot); });
  std::string schedule;
  if (!onCpu)
    schedule =
        gpuSchedule +
        std::to_string(targetFor(*request.place).profile.secondStageChunk);
  // It assumes nothing, so one kernel serves any shapes.
  std::vector<Assumption> nothing(parameters.size());
  program.steps.push_back({parameters,
                           grid,
                           {findSecondStage(totals, onCpu),
                            {.place = request.place,
                             .assumptions = nothing,
                             .schedule = schedule}}});
  return program;
}

} // namespace normc
