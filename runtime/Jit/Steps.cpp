// Decides which kernels a call takes.

#include "runtime/Jit/Variants.h"

#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Targets.h"
#include "runtime/Jit/Unwrap.h"
#include "runtime/Launch/BoundCall.h"

#include "llvm/Support/FormatVariadic.h"

namespace normc {

/// Each sum's tiles have a length of their own, so that it is streamed in a
/// loop of its own, which the programs of other sums skip.
static constexpr const char *gpuStep = R"(
    own = (element >= 0) & (element < elements{0})
    lanes = nl.arange(0, 2**40 - 4096 * {0})
    column = element % columns{0}
    first = partials{0} + (element - column) * count{0} + column
    mask = lanes < nl.where(own, count{0}, 0)
    parts = nl.where(mask, nl.load(first + lanes * columns{0}, mask), 0)
    nl.store(total{0} + element, nl.sum(parts), own)
    element -= elements{0})";

/// Few threads an element, so that a warp reads neighbouring elements.
static constexpr const char *gpuSchedule =
    "threads_per_row=16,rows_per_block=8,vector_width=1,BLOCK_SIZE_N=";

/// The partials are added one after the other, which float64 can bear.
static constexpr int32_t cpuSpan = 64;
static constexpr const char *cpuStep = R"(
    if (element >= 0) & (element < elements{0}):
        spans{0} = nl.cdiv(columns{0}, SPAN)
        start{0} = element // spans{0} * columns{0}
        at{0} = element % spans{0} * SPAN + nl.arange(0, SPAN)
        first{0} = partials{0} + start{0} * count{0} + at{0}
        sum{0} = nl.zeros((SPAN,), nl.float64)
        for i{0} in range(count{0}):
            sum{0} += nl.load(first{0} + i{0} * columns{0}, at{0} < columns{0})
        nl.store(total{0} + start{0} + at{0}, sum{0}, at{0} < columns{0})
    element -= elements{0})";

/// Its parameters are those of RowLayout::visitSecondStage.
static const TypedKernel &findSecondStage(size_t sumCount, Types types,
                                          bool onCpu) {
  return immortal<Memo<JitKernel>>()
      .get(std::to_string(2 * sumCount + onCpu),
           [&] {
             std::string head = "def second_stage(",
                         body =
                             "):\n    element = nl.program_id(0).to(nl.int64)";
             for (size_t i = 0; i < sumCount; ++i) {
               head += llvm::formatv(
                   "partials{0}, total{0}, elements{0}, count{0}, columns{0}, ",
                   i);
               body += llvm::formatv(onCpu ? cpuStep : gpuStep, i);
             }
             return std::make_unique<JitKernel>(unwrap(frontend::Module::define(
                 "<second stage>", 1, head + body, FunctionForm::Pointers,
                 {{"nl", frontend::Symbol{"normc.language"}},
                  {"SPAN", Constant(int64_t{cpuSpan})}})));
           })
      .getTyped(types);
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

  Sharing sharing;
  for (unsigned result : layout.summed) {
    program.buffers.push_back(layout.inputs + static_cast<int32_t>(result));
    sharing.buffers.push_back(
        signature.describePartials(program.buffers.back(), 1));
  }
  bool onCpu = request.place->isCpu;
  std::vector<Slot> parameters;
  std::vector<ArgumentType> types;
  Grid grid = layout.visitSecondStage(onCpu ? cpuSpan : 1, [&](Slot slot) {
    parameters.push_back(slot);
    if (slot.kind <= Slot::Written)
      types.push_back({ArgumentType::Pointer,
                       signature.getTensor(slot.operand, sharing).dtype});
    else
      types.push_back({ArgumentType::Integer, DType::Int64});
  });
  std::string schedule;
  if (!onCpu)
    schedule =
        gpuSchedule +
        std::to_string(targetFor(*request.place).profile.secondStageChunk);
  // It assumes nothing, so one kernel serves any shapes.
  std::vector<Assumption> nothing(types.size());
  program.steps.push_back({parameters,
                           grid,
                           {findSecondStage(layout.summed.size(), types, onCpu),
                            {.place = request.place,
                             .assumptions = nothing,
                             .schedule = schedule}}});
  return program;
}

} // namespace normc
