// Decides which kernels a call takes.

#include "runtime/Jit/Variants.h"

#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Targets.h"
#include "runtime/Launch/BoundCall.h"

namespace normc {

namespace {

/// A second-stage reduction.
struct SecondStage {
  /// The columns of one program.
  int32_t span;
  std::string schedule;
};

/// The sums of a sample or of a head have many elements with few partials each.
/// So a GPU then has two kernels, of which a launch may need only one.
std::vector<SecondStage> listStages(const Place &place, bool hasGroups) {
  if (place.isCpu)
    return {{64}};
  TargetInfo target = targetFor(place);
  // Few threads an element, so that a warp reads neighbouring elements.
  std::vector<SecondStage> stages{
      {1, "threads_per_row=16,rows_per_block=8,vector_width=1,BLOCK_SIZE_N=" +
              std::to_string(target.profile.secondStageChunk)}};
  if (hasGroups)
    stages.push_back({256, "rows_per_block=4,vector_width=1,threads_per_row=" +
                               std::to_string(target.lanes)});
  return stages;
}

const TypedKernel &findSecondStage(llvm::ArrayRef<DType> totals, int32_t span,
                                   bool widens) {
  Key key;
  key.add(span);
  key.add(widens);
  for (DType total : totals)
    key.add(total);
  return immortal<Memo<TypedKernel>>().get(key.str(), [&] {
    return std::make_unique<TypedKernel>(typeSecondStage(totals, span, widens));
  });
}

} // namespace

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
  const Place &place = *request.place;
  std::vector<SecondStage> stages =
      listStages(place, layout.rank > layout.looped);
  for (const auto &[span, schedule] : stages) {
    std::vector<Slot> parameters;
    Grid grid =
        layout.visitSecondStage(span, stages.size() > 1,
                                [&](Slot slot) { parameters.push_back(slot); });
    // It assumes nothing, so one kernel serves any shapes.
    std::vector<Assumption> nothing(parameters.size());
    program.steps.push_back(
        {parameters,
         grid,
         {findSecondStage(totals, span, /*widens=*/place.isCpu),
          {.place = &place, .assumptions = nothing, .schedule = schedule}}});
  }
  return program;
}

} // namespace normc
